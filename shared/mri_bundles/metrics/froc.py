"""The FROC curve and its summaries, from the findings of every case."""

from collections.abc import Mapping, Sequence
from math import nan

import numpy as np
from scipy import sparse

from mri_bundles.errors import InputError
from mri_bundles.metrics.matching import Finding

FP_RANGE = (0.1, 2.5)
Findings = Mapping[str, Sequence[Finding]]


class Froc:
    """Lesion sensitivity against false positives per patient, as one list of candidates sorted by confidence.

    `patients` maps each case to its patient; without it, each case is one. Patients are indexed in sorted order.
    `weights`, (patient, replicate), says how often each patient counts, so a bootstrap needs no new sort.
    """

    def __init__(self, findings: Findings, patients: Mapping[str, str] | None = None) -> None:
        self.patients, owners = np.unique([patients[c] if patients else c for c in findings], return_inverse=True)
        rows = [(owner, found) for owner, case in zip(owners, findings.values(), strict=True) for found in case]
        rows.sort(key=lambda row: -row[1].confidence)
        owner = np.array([owner for owner, _ in rows], int)
        kind = np.array([found.kind for _, found in rows], str)
        confidence = np.array([found.confidence for _, found in rows], float)
        hit, false = kind == "hit", kind == "false_positive"

        self.lesions = np.bincount(owner[hit | (kind == "miss")], minlength=len(self.patients))
        self.hit_owners, self.false_owners = owner[hit], owner[false]
        # Ties enter together: every candidate at least as confident as a hit comes in with it.
        self.false_by_hit = np.searchsorted(-confidence[false], -confidence[hit], side="right")
        self.hits_by_hit = np.searchsorted(-confidence[hit], -confidence[hit], side="right")
        starts = np.r_[0, self.false_by_hit]
        self.false_since_last_hit = sparse.csr_array(  # (hit, patient)
            (np.ones(starts[-1]), self.false_owners[: starts[-1]], starts), (len(self.hit_owners), len(self.patients))
        )
        self.patient_confidence = np.zeros(len(self.patients))
        np.maximum.at(self.patient_confidence, owner, confidence)

    def steps(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Where the curve rises (false positives per patient) and by how much, each as (hit, replicate)."""
        weights = np.ones((len(self.patients), 1)) if weights is None else weights
        false = (self.false_since_last_hit @ weights).cumsum(axis=0)
        return false / weights.sum(axis=0), weights[self.hit_owners] / self._lesions(weights)

    def pauc(self, fp_range: Sequence[float] = FP_RANGE, weights: np.ndarray | None = None) -> np.ndarray:
        """The raw area under the step curve over `fp_range`, per replicate; NaN without lesions."""
        low, high = fp_range
        if not 0 <= low < high:
            raise InputError(f"fp_range {low} to {high}: give two rising numbers of false positives per patient.")
        position, rise = self.steps(weights)
        return (rise * (high - position.clip(low, high))).sum(axis=0) + 0 * self._lesions(weights)

    def normalised_pauc(self, weights: np.ndarray | None = None, fp_range: Sequence[float] = FP_RANGE) -> np.ndarray:
        """The mean sensitivity over `fp_range`, per replicate."""
        return self.pauc(fp_range, weights) / (fp_range[1] - fp_range[0])

    def sensitivity(self, false_positives: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The step curve at rising numbers of false positives per patient, as (point, replicate)."""
        position, rise = self.steps(weights)
        points, replicates = len(false_positives) + 1, rise.shape[1]
        cells = np.searchsorted(false_positives, position) * replicates + np.arange(replicates)
        rises = np.bincount(cells.ravel(), rise.ravel(), points * replicates).reshape(points, replicates)
        return rises[:-1].cumsum(axis=0) + 0 * self._lesions(weights)

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the step curve: false positives per patient, and the sensitivity from there on."""
        corners = np.unique([0, *self.false_by_hit, len(self.false_owners)]) / len(self.patients)
        return corners, self.sensitivity(corners)[:, 0]

    def average_precision(self) -> float:
        """The mean over lesions of the precision at which each is found; a miss adds nothing."""
        precision = self.hits_by_hit / (self.hits_by_hit + self.false_by_hit)
        return float(precision.sum() / self._lesions(None))

    def auroc(self) -> float:
        """The chance that a patient with a lesion has a more confident candidate than one without; ties count half."""
        positive = self.patient_confidence[self.lesions > 0]
        negative = np.sort(self.patient_confidence[self.lesions == 0])
        if not (positive.size and negative.size):
            return nan
        beaten = np.searchsorted(negative, positive, side="left") + np.searchsorted(negative, positive, side="right")
        return float(beaten.mean() / (2 * negative.size))

    def _lesions(self, weights: np.ndarray | None) -> np.ndarray:
        """The number of lesions per replicate, with NaN for none, which leaves sensitivity undefined."""
        count = self.lesions.sum() if weights is None else self.lesions @ weights
        return np.where(count > 0, count, nan)


def case_row(findings: Sequence[Finding]) -> dict[str, float]:
    """One case's counts, and its most confident candidate."""
    kinds = [found.kind for found in findings]
    return {
        "lesions": kinds.count("hit") + kinds.count("miss"),
        "hits": kinds.count("hit"),
        "false_positives": kinds.count("false_positive"),
        "confidence": max((found.confidence for found in findings), default=0.0),
    }


def summarise(
    findings: Findings, patients: Mapping[str, str] | None = None, *, fp_range: Sequence[float] = FP_RANGE
) -> dict[str, float]:
    """pAUC, AP, patient AUROC and the counts behind them. `findings` lists every case, also those without any."""
    froc = Froc(findings, patients)
    return {
        "pauc": float(froc.pauc(fp_range)[0]),
        "pauc_normalised": float(froc.normalised_pauc(fp_range=fp_range)[0]),
        "ap": froc.average_precision(),
        "auroc": froc.auroc(),
        "cases": len(findings),
        "lesions": int(froc.lesions.sum()),
        "hits": len(froc.hit_owners),
        "false_positives": len(froc.false_owners),
    }
