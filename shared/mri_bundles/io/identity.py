"""Keeping patients' names and numbers out of results.

Results are named after cases, and cases after folders or files. Hospitals often name those after the patient. The
scan's own header shows when that is so, and such a case gets a neutral name.
"""

import hashlib
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field

# PI-CAI's <patient>_<study>, PROSTATEx's identifiers and BIDS's sub-<patient>.
PSEUDONYM = re.compile(r"(?i)(?<![a-z0-9])(1\d{4}(?=_1\d{6}(?!\d))|ProstateX-\d{4}|sub-[a-z0-9]+)")
_NO_NAME = re.compile(
    r"anon.*|deidentified|removed|redacted|unknown|none|patient|subject|case|test|phantom|prostate|x+"
)
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_LONG = 4  # a shorter name counts only as a whole word, since "Li" is also in "slices"


@dataclass(frozen=True)
class Identity:
    """The `words` of a patient's name and their `numbers`, as a header gives them. Both are empty if anonymised."""

    study: str = field(default="", repr=False)
    words: frozenset[str] = field(default=frozenset(), repr=False)
    numbers: frozenset[str] = field(default=frozenset(), repr=False)

    @property
    def neutral_name(self) -> str:
        return f"case-{hashlib.sha256(self.study.encode()).hexdigest()[:8]}"

    def is_in(self, text: str) -> bool:
        """Whether the text holds part of the patient's name, or one of their numbers."""
        own = _words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)) | _words(text)
        whole = _compact(text)
        return any(word in own or (len(word) >= _LONG and word in whole) for word in self.words) or any(
            number in whole for number in self.numbers
        )

    def hide(self, text: str) -> str:
        """A message or a path, with stars for each word or file name that gives the patient away."""
        return re.sub(r"[^\s/\\]+", lambda part: "***" if self.is_in(part[0]) else part[0], text)


ANONYMOUS = Identity()


def identity_from(study: str, name: str, numbers: Collection[str]) -> Identity:
    """`numbers` are the patient ID, birth date and so on. They identify nobody once the name is a pseudonym."""
    one_word = len(_words(name)) < 2
    is_code = re.search(r"\d", name) and (one_word or name in numbers)  # as ProstateX-0001 is
    spellings = (name, name.casefold().translate(_UMLAUTS))
    parts = [part for spelling in spellings for part in _words(spelling) if not _NO_NAME.fullmatch(part)]
    if is_code or not parts:
        return Identity(study)
    joined = (first + second for first in parts for second in parts if first != second)
    digits = (_compact(number).lstrip("0") for number in numbers if not PSEUDONYM.fullmatch(number))
    return Identity(study, frozenset([*parts, *joined]), frozenset(one for one in digits if len(one) >= _LONG))


def _plain(text: str) -> str:
    """Lower case, without accents."""
    return "".join(char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char))


def _words(text: str) -> set[str]:
    return {word for word in re.findall(r"[^\W\d_]+", _plain(text)) if len(word) > 1 or not word.isascii()}


def _compact(text: str) -> str:
    return re.sub(r"[\W_]", "", _plain(text))
