"""Agreement between a reader's returned sheet and the detector."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.tables import read_table
from mri_bundles.metrics.statistics import Bootstrap, cohens_kappa
from mri_bundles.wording import instead, some

GRADES = ("consistent", "minor variation", "inconsistent")
SPELLINGS = {spelling: grade for grade in GRADES for spelling in (grade, grade.split()[0], grade[0])}
DETECTOR_GRADES = ("consistent", "inconsistent")


def agreement(sheet: Path, key: Path, *, minor_counts_as: str = "consistent") -> dict[str, Any]:
    """Cohen's kappa with its 95% bootstrap interval, and the table of reader's grades by detector's.

    `key` is a key file, or a study's output folder, where the sheet's own key is looked up.
    """
    files = [*key.glob("reader_keys/*.csv")] if key.is_dir() else [key]
    keys = [{row["pair"]: row["detector"] for row in read_table(file, key="detector")} for file in files]
    grades = _read_grades(sheet)
    detector = max(keys, key=lambda pairs: len(pairs.keys() & grades.keys()), default={})
    if unknown := [pair for pair in grades if pair not in detector]:
        raise InputError(f"{key} has no key to {some(unknown)} of {sheet}. Give the study that wrote this sheet.")

    reader = np.array([minor_counts_as if grade == "minor variation" else grade for grade in grades.values()])
    machine = np.array([detector[pair] for pair in grades])
    kappa = Bootstrap(len(grades), 10_000, seed=0)(
        lambda weights: cohens_kappa(reader == "consistent", machine == "consistent", weights)
    )
    cells = list(zip(grades.values(), machine, strict=True))
    return {
        "kappa": kappa.estimate,
        "interval": kappa.interval(),
        "agreement": float((reader == machine).mean()),
        "pairs": len(grades),
        "ungraded": [pair for pair in detector if pair not in grades],
        "minor_counts_as": minor_counts_as,
        "table": {grade: {word: cells.count((grade, word)) for word in DETECTOR_GRADES} for grade in GRADES},
    }


def _read_grades(sheet: Path) -> dict[str, str]:
    """By pair, in the order of the pairs, so that sorting the sheet changes nothing."""
    grades = {}
    for row in read_table(sheet, key="grade"):
        pair, text = row.get("pair", "").upper(), re.sub(r"[\s_-]+", " ", row["grade"].lower()).strip(" .")
        if not text:
            continue
        if not pair or pair in grades:
            raise InputError(f'{sheet}: the grade "{row["grade"]}" has no `pair`, or one that is graded twice: {pair}.')
        if text not in SPELLINGS:
            raise InputError(f'{sheet}: the grade of {pair} is "{row["grade"]}". {instead(text, GRADES)}')
        grades[pair] = SPELLINGS[text]
    if not grades:
        raise InputError(f"{sheet} has no grades yet. A reader fills its `grade` column with {some(GRADES)}.")
    return dict(sorted(grades.items()))
