"""How readers' grades agree with the detector, and with each other."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations
from math import isnan, nan
from pathlib import Path
from typing import Any

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.tables import read_table
from mri_bundles.metrics.statistics import cohens_kappa
from mri_bundles.study.reader.sheets import GRADES, Sheet, read_sheets
from mri_bundles.wording import some

DETECTOR_GRADES = ("consistent", "inconsistent")
DRAWS = 20_000


def agreement(paths: Sequence[Path], key: Path, *, minor_counts_as: str = "consistent") -> dict[str, Any]:
    """Each of the `readers` against the detector, every two readers, and all of them if there are three or more.

    `key` is a key file, or a study's output folder, where each sheet's own key is looked up.
    """
    sheets = read_sheets(paths)
    consistent = {"consistent", "minor variation"} if minor_counts_as == "consistent" else {"consistent"}
    votes = {
        name: {pair: grade in consistent for pair, grade in sheet.grades.items()} for name, sheet in sheets.items()
    }
    readers = {name: _against_detector(sheet, votes[name], _key_to(sheet, key)) for name, sheet in sheets.items()}
    return {
        "minor_counts_as": minor_counts_as,
        "readers": readers,
        "between_readers": [{"readers": two} | cohen(votes[two[0]], votes[two[1]]) for two in combinations(votes, 2)],
        "all_readers": fleiss(list(votes.values())) if len(votes) > 2 else None,
    }


def _key_to(sheet: Sheet, key: Path) -> dict[str, str]:
    """The detector's grade of each pair, in every set that the sheet has pairs of."""
    files = sorted(key.glob("reader_keys/*.csv")) if key.is_dir() else [key]
    sets = [{row["pair"]: row["detector"] for row in read_table(file, key="detector")} for file in files]
    detector = {pair: grade for pairs in sets if pairs.keys() & sheet.grades.keys() for pair, grade in pairs.items()}
    if unknown := [pair for pair in sheet.grades if pair not in detector]:
        raise InputError(
            f"{key} has no key to {some(unknown)} of {sheet.path}. "
            "Give --key the output folder of the study that made these pairs."
        )
    return detector


def _against_detector(sheet: Sheet, votes: dict[str, bool], detector: dict[str, str]) -> dict[str, Any]:
    cells = Counter((grade, detector[pair]) for pair, grade in sheet.grades.items())
    return cohen(votes, {pair: grade == "consistent" for pair, grade in detector.items()}) | {
        "ungraded": [pair for pair in detector if pair not in votes],
        "table": {grade: {word: cells[grade, word] for word in DETECTOR_GRADES} for grade in GRADES},
    }


def cohen(first: dict[str, bool], second: dict[str, bool]) -> dict[str, Any]:
    """Cohen's kappa, on the pairs that both graded."""
    cells = Counter((first[pair], second[pair]) for pair in first.keys() & second.keys())
    outcomes = [(True, True), (False, False), (True, False), (False, True)]
    counts = np.array([cells[outcome] for outcome in outcomes])
    by_first, by_second = np.array(outcomes).T
    return _summary(counts, lambda shares: cohens_kappa(by_first, by_second, shares), agreed=counts[:2].sum())


def fleiss(readers: list[dict[str, bool]]) -> dict[str, Any]:
    """Fleiss's kappa, on the pairs that all graded. A pair's outcome is the number who call it consistent."""
    pairs, size = set.intersection(*map(set, readers)), len(readers)
    counts = np.bincount([sum(reader[pair] for reader in readers) for pair in pairs], minlength=size + 1)
    yes = np.arange(size + 1)

    def kappa(shares: np.ndarray) -> np.ndarray:
        disagreement, mean = yes * (size - yes) @ shares / (size * (size - 1)), yes @ shares / size
        return 1 - disagreement / (mean * (1 - mean))

    return _summary(counts, kappa, agreed=counts[0] + counts[-1])


def _summary(counts: np.ndarray, kappa: Callable[[np.ndarray], np.ndarray], agreed: int) -> dict[str, Any]:
    """`kappa` takes the outcomes' shares, (outcome, draw). Its 95% interval is Jeffreys's.

    A bootstrap cannot draw an outcome that was not seen, so 30 agreements in 30 pairs would give it "1 to 1".
    """
    pairs = int(counts.sum())
    with np.errstate(invalid="ignore"):
        estimate, share = float(kappa(counts[:, None] / pairs)[0]), float(np.divide(agreed, pairs))
    low, high = np.quantile(kappa(np.random.default_rng(0).dirichlet(counts + 0.5, DRAWS).T), [0.025, 0.975]).tolist()
    interval = (nan, nan) if isnan(estimate) else (min(low, estimate), max(high, estimate))
    return {"kappa": estimate, "interval": interval, "agreement": share, "pairs": pairs}
