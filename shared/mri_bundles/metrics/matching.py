"""Which candidate found which lesion."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from mri_bundles.errors import InputError
from mri_bundles.metrics.candidates import Candidates
from mri_bundles.metrics.regions import bounding_box, label_regions


@dataclass(frozen=True)
class HitRule:
    """A hit overlaps its lesion by at least `min_overlap`; `prefer` decides between competing candidates."""

    overlap: Literal["iou", "dice"] = "iou"
    min_overlap: float = 0.1
    prefer: Literal["confidence", "overlap"] = "confidence"

    def __post_init__(self) -> None:
        known = self.overlap in ("iou", "dice") and self.prefer in ("confidence", "overlap")
        if not (known and 0 <= self.min_overlap <= 1):
            raise InputError(
                f"{self}: overlap is iou or dice, min_overlap lies in 0 to 1, and prefer is confidence or overlap."
            )


@dataclass(frozen=True)
class Finding:
    """A lesion, a candidate, or the two matched; 0 stands for none.

    Each lesion is one "hit" or one "miss". An "extra" is a further candidate on a hit lesion and counts as nothing.
    For a miss or a false positive, `overlap` is the nearest that it came.
    """

    kind: Literal["hit", "miss", "false_positive", "extra"]
    lesion: int
    candidate: int
    confidence: float
    overlap: float


def label_lesions(label: np.ndarray) -> np.ndarray:
    """Number the lesions of an annotation: the 26-connected regions of any non-zero value."""
    return label_regions(label)


def overlaps(candidates: Candidates, lesions: np.ndarray, measure: str) -> np.ndarray:
    """IoU or Dice as (lesion, candidate), from one contingency table of the lesions' voxels."""
    if candidates.labels.shape != lesions.shape:
        raise ValueError(f"candidates on a {candidates.labels.shape} grid cannot match lesions on {lesions.shape}")
    box = bounding_box(lesions)
    filled = lesions[box] != 0
    rows, columns = int(lesions[box].max(initial=0)), len(candidates.confidences) + 1
    if not rows:
        return np.zeros((0, columns - 1))
    cells = (lesions[box][filled].astype(np.intp) - 1) * columns + candidates.labels[box][filled]
    table = np.bincount(cells, minlength=rows * columns).reshape(rows, columns)
    labelled = candidates.labels[bounding_box(candidates.labels)]
    both_sizes = table.sum(axis=1, keepdims=True) + np.bincount(labelled[labelled != 0], minlength=columns)[1:]
    shared = table[:, 1:]
    return 2 * shared / both_sizes.clip(1) if measure == "dice" else shared / (both_sizes - shared).clip(1)


def pair_up(worth: np.ndarray) -> dict[int, int]:
    """At most one column for each row and one row for each column, with the highest sum of positive `worth`."""
    pairs = zip(*linear_sum_assignment(worth.clip(0), maximize=True), strict=True)
    return {int(row): int(column) for row, column in pairs if worth[row, column] > 0}


def match(candidates: Candidates, lesions: np.ndarray, rule: HitRule = HitRule()) -> list[Finding]:
    """One finding for each lesion of `label_lesions`, in order, then one for each candidate that is not a hit."""
    overlap = overlaps(candidates, lesions, rule.overlap)
    enough = (overlap >= rule.min_overlap) & (overlap > 0)
    # Any positive worth per candidate gives the most hits. Ranks give the most at every confidence threshold too.
    ranks = np.unique(candidates.confidences, return_inverse=True)[1]
    worth = 1 + overlap if rule.prefer == "overlap" else 1 + ranks + overlap / (len(overlap) + 1)
    hit_by = pair_up(worth * enough)

    confidences = candidates.confidences.tolist()
    findings = []
    for lesion, row in enumerate(overlap):
        if (hit := hit_by.get(lesion)) is None:
            findings.append(Finding("miss", lesion + 1, 0, 0.0, float(row.max(initial=0))))
        else:
            findings.append(Finding("hit", lesion + 1, hit + 1, confidences[hit], float(row[hit])))
    for candidate in sorted(set(range(len(confidences))) - set(hit_by.values())):
        column, confidence = overlap[:, candidate], confidences[candidate]
        if enough[:, candidate].any():
            findings.append(Finding("extra", int(column.argmax()) + 1, candidate + 1, confidence, float(column.max())))
        else:
            findings.append(Finding("false_positive", 0, candidate + 1, confidence, float(column.max(initial=0))))
    return findings
