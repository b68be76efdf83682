"""Which column of a user's table is which.

If a patient column is overlooked, one patient can land in both training and test. If a split column is overlooked,
test cases are trained on. So both are recognised under their usual names, and a table that leaves doubt is refused.
"""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from mri_bundles.errors import InputError

Rows = Sequence[Mapping[str, str]]
SPLITS = {"train": "train", "training": "train", "val": "val", "validation": "val", "test": "test", "testing": "test"}

_PERSON = r"(patient|pat|pt|subject|subj|sub|participant|person)s?"
# Other names for a column, without spaces or punctuation. The earlier one wins.
_NAMES = {
    "patient": (
        rf"{_PERSON}(id)?",
        rf"{_PERSON}(number|num|no|nr|code|key|uid|identifier)|pid|(patient)?mrn|medicalrecord(number)?",
        rf"{_PERSON}name",
    ),
    "label": ("(label|labels|mask)(id|path|file)?",),
    "split": ("splits?(id)?",),
    "fold": ("folds?(id)?", "(cv|k|val|validation)fold|fold(number|num|no|nr|index)"),
}
_PSEUDONYM = re.compile(rf"{_PERSON}(id)?")
# Words that mark a column as a fact about the scan, which neither groups patients nor splits them.
_FACT = re.compile(
    r"(?<![a-z])(age|sex|gender|weight|height|bmi|psad?|volume|size|pi_?rads|isup|gleason|gs|grade|score|cs_?pca|cancer"
    r"|diagnosis|lesions?|finding|zone|biopsy|site|cent(er|re)|institution|scanner|vendor|manufacturer|model|field"
    r"|sequence|contrast|protocol|acquisition|modality|coils?|slices?|spacing|quality|reader|date|year|visit|session"
    r"|notes?|comments?|remarks?|description)(?![a-z])"
)
_IDENTIFIER = re.compile(r"(?<![a-z])(id|number|no|nr|code|key|split|set)(?![a-z])")
# Blanks as programs write them, a spreadsheet's errors, and long numbers that it has rounded, such as 1.2E+11.
_NO_VALUE = re.compile(r"(?i)#?n/?a|nan|inf|null|none|unknown|[?-]+|#.*[!?]|#+|\d[.,]\d+e\+\d+")


def find_columns(path: Path, rows: Rows, columns: Sequence[str]) -> dict[str, str]:
    """The header of each of our `columns` that the table has. A filled column wins over an empty one."""
    headers = sorted(rows[0], key=lambda header: not any(row[header] for row in rows))
    found = {}
    for column in columns:
        names = (re.escape(_compact(column)), *_NAMES.get(column, (f"{_compact(column)}(id|path|file)",)))
        fitting = [header for name in names for header in headers if re.fullmatch(name, _compact(header))]
        if column == "split" and not any(row[header] for header in fitting for row in rows):
            fitting = [*_split_by_values(path, rows), *fitting]
        if fitting:
            found[column] = next((header for header in fitting if any(row[header] for row in rows)), fitting[0])
    for header in sorted(set(headers) - set(found.values())):
        if close := difflib.get_close_matches(header, set(columns) - set(found), 1, cutoff=0.75):
            raise InputError(
                f'{path} has a column "{header}" but no "{close[0]}". '
                f'If that is what it holds, rename it. If not, add an empty column "{close[0]}".'
            )
    return found


def refuse_doubtful_columns(path: Path, rows: Rows, found: Mapping[str, str], patients: Sequence[str]) -> None:
    """Refuse an unknown column whose values could be the missing patient or split. `patients` is our own guess."""
    for header in (header for header in rows[0] if header not in found.values()):
        if _FACT.search(header) and not _IDENTIFIER.search(header):
            continue
        cells = [spelling(row[header]) if row[header] else "" for row in rows]
        groups = {(cell, patient) for cell, patient in zip(cells, patients, strict=True) if cell}
        values = set(cells)
        could_be = {
            "patient": len(values) > 1 and len(groups) > len(values - {""}),  # it joins cases that we would part
            "split": 1 < len(values) < min(4, len(rows)) or not values.isdisjoint(SPLITS),
        }
        if missing := [column for column, possible in could_be.items() if possible and column not in found]:
            options = " or ".join(f'"{column}"' for column in missing)
            raise InputError(
                f'{path} has no column {options}, and its column "{header}" could be that. If it is, rename it. '
                f"If not, add {' and '.join(missing)} to the header as empty columns, and they are filled in for you."
            )


def is_identifying(header: str) -> bool:
    """Whether a patient column may hold names or hospital numbers, which must stay out of results."""
    return not _PSEUDONYM.fullmatch(_compact(header))


def check_patients(path: Path, patients: Mapping[str, str]) -> None:
    """Refuse a case without a patient, and a patient who is spelled in two ways. `patients` is by case."""
    first: dict[str, str] = {}
    for case, patient in patients.items():
        if not patient or (patient != case and _NO_VALUE.fullmatch(patient)):
            raise InputError(f'{path}: case "{case}" has no patient. Give every row one, in a column of text.')
        other = first.setdefault(spelling(patient), case)
        if patients[other] != patient:
            raise InputError(
                f'{path}: the cases "{other}" and "{case}" have patients that differ only in leading zeros, spaces, '
                "punctuation or capitals. If they are one patient, spell them alike. If not, rename one."
            )


def spelling(patient: str) -> str:
    """What stays of an identifier when people or spreadsheets retype it: `P-007` is `p7`, and `7.0` is `7`."""
    text = "".join(unicodedata.normalize("NFKC", patient).casefold().split()).lstrip("'")
    text = "".join(filter(str.isprintable, text))
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", text)
    text = re.sub(r"(?<=[^\W\d_])[-_.,^]+(?=\w)", "", text)
    return re.sub(r"(?<!\d)0+(?=\d)", "", text)


def _split_by_values(path: Path, rows: Rows) -> list[str]:
    """A column that says train or test is the split, whatever it is called."""
    headers = [header for header in rows[0] if 2 * sum(row[header].lower() in SPLITS for row in rows) > len(rows)]
    if len(headers) > 1:
        raise InputError(f'{path}: both "{headers[0]}" and "{headers[1]}" look like the split. Name one "split".')
    return headers


def _compact(header: str) -> str:
    return re.sub(r"[\W_]", "", header)
