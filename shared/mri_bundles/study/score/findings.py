"""What a heatmap found, by the code of `mri-bundles score`."""

from dataclasses import asdict

import numpy as np

from mri_bundles.io.volumes import Volume
from mri_bundles.metrics.candidates import Candidates
from mri_bundles.metrics.matching import Finding, HitRule, match, overlaps, pair_up
from mri_bundles.metrics.regions import bounding_box, places
from mri_bundles.study.tables import Row


def finding_rows(
    candidates: Candidates, lesions: Volume, rule: HitRule, reference: Candidates | None = None
) -> list[Row]:
    """A row for each lesion and each further candidate, with its place. With R1's candidates, also its `partner`."""
    findings = match(candidates, lesions.array, rule)
    at_lesion = places(lesions.array, lesions.affine)
    at_candidate = places(candidates.labels, lesions.affine, len(candidates.confidences))
    partners = _partners(candidates, findings, reference, match(reference, lesions.array, rule)) if reference else {}
    return [
        asdict(one)
        | (at_lesion[one.lesion - 1] if one.lesion else at_candidate[one.candidate - 1])
        | {"partner": partners.get(one.candidate, 0)}
        for one in findings
    ]


def _partners(now: Candidates, found: list[Finding], before: Candidates, found_before: list[Finding]) -> dict[int, int]:
    """Pair the false positives of an arm with those of R1, one to one, by their overlap."""
    shared = overlaps(now, before.labels, "iou")  # (before, now)
    false = np.zeros(shared.shape, bool)
    old, new = ([one.candidate - 1 for one in side if one.kind == "false_positive"] for side in (found_before, found))
    false[np.ix_([index for index in old if index < len(shared)], new)] = True
    return {column + 1: row + 1 for row, column in pair_up(shared * false).items()}


def lesions_not_searched(heatmap: np.ndarray, lesions: np.ndarray, rule: HitRule) -> int:
    """How many lesions lie so far outside the box that our detector fills that it could not hit them."""
    sizes = np.bincount(lesions[bounding_box(lesions)].ravel(), minlength=1)
    searched = np.bincount(lesions[bounding_box(heatmap)].ravel(), minlength=len(sizes))
    return int(np.count_nonzero(searched[1:] < rule.min_overlap * sizes[1:]))
