"""The grades that readers send back: the file that the reader page saves, or a sheet filled in by hand."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.io.tables import read_table
from mri_bundles.wording import instead, some

GRADES = {
    "consistent": "You would report A and B the same way.",
    "minor variation": "A and B differ, but not enough to change your report.",
    "inconsistent": "A finding shows on one side only, or you would report it differently.",
}
SPELLINGS = {spelling: grade for grade in GRADES for spelling in (grade, grade.split()[0], grade[0])}


@dataclass(frozen=True)
class Sheet:
    """`grades` are by pair, in the order of the pairs. `reader` is empty where the file names none."""

    path: Path
    reader: str
    grades: dict[str, str]


def read_sheet(path: Path) -> Sheet:
    grades, rows = {}, read_table(path, key="grade")
    for row in rows:
        pair, text = row.get("pair", "").upper(), re.sub(r"[\s_-]+", " ", row["grade"].lower()).strip(" .")
        if not text:
            continue
        if not pair:
            raise InputError(f'{path}: the grade "{row["grade"]}" has no pair. Put its ID in the column "pair".')
        if pair in grades:
            raise InputError(
                f"{path}: {pair} is graded twice. Keep one row for each pair, and one file for each reader."
            )
        if text not in SPELLINGS:
            raise InputError(f'{path}: the grade of {pair} is "{row["grade"]}". {instead(text, GRADES)}')
        grades[pair] = SPELLINGS[text]
    if not grades:
        raise InputError(
            f"{path} has no grades yet. Give the file that the reader saved from pairs.html, "
            f'or fill in the column "grade" with {some(list(GRADES))}.'
        )
    readers = list(dict.fromkeys(row["reader"] for row in rows if row.get("reader")))
    if len(readers) > 1:
        raise InputError(f"{path} holds grades of {some(readers)}. Give each reader a file of their own.")
    return Sheet(path, "".join(readers), dict(sorted(grades.items())))


def read_sheets(paths: Sequence[Path]) -> dict[str, Sheet]:
    """By the reader's name, or else by the file's. A reader who counted twice would seem to agree with another."""
    if twice := [path for path, count in Counter(path.resolve() for path in paths).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice. Give each reader's file once.")
    sheets: dict[str, Sheet] = {}
    for sheet in map(read_sheet, paths):
        if (earlier := sheets.setdefault(sheet.reader or str(sheet.path), sheet)) is not sheet:
            raise InputError(
                f'{earlier.path} and {sheet.path} are both from the reader "{sheet.reader}". Give only the newer one. '
                'To compare two readings by one person, change the column "reader" in one file.'
            )
    return sheets
