"""tables/probe.csv: a row for each arm and size, with 95% intervals over patients."""

from collections.abc import Mapping
from math import ceil

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from mri_bundles.study.probe.limit import detection_limit, false_contrast

FEWEST_PATIENTS = 3  # for an interval over patients
MOST_REPLICATES = 600
ENOUGH_KEPT = 0.5
_FEWEST_BANDS = 8
_LOG_OFFSET = 0.05


def summarise(sites: pd.DataFrame, patients: Mapping[str, object], *, replicates: int, seed: int) -> pd.DataFrame:
    """`sites` holds the readings of all arms, and `patients` names the patient of each case."""
    patient = sites["case"].map(patients)
    units = pd.factorize(patient)[0] if patient.nunique() >= FEWEST_PATIENTS else _bands(sites)
    # The Bayesian bootstrap: random weights in place of random counts, which is smoother for a few patients.
    weights = np.random.default_rng(seed).exponential(size=(1 + min(replicates, MOST_REPLICATES), units.max() + 1))
    weights[0] = 1
    rows = [
        {"arm": arm, "size_mm": size} | _row(group, weights) | {"patients": patient.nunique()}
        for (arm, size), group in sites.assign(unit=units).groupby(["arm", "size_mm"], sort=False)
    ]
    return pd.DataFrame(rows)


def _bands(sites: pd.DataFrame) -> np.ndarray:
    """What is resampled in place of patients. Neighbouring sites share their errors, so these are bands of rows."""
    per_slice = ceil(_FEWEST_BANDS / sites.groupby(["case", "slice"]).ngroups)
    band = pd.cut(sites["row"], per_slice, labels=False)
    return sites.groupby(["case", "slice", band]).ngroup().to_numpy()


def _row(sites: pd.DataFrame, unit_weights: np.ndarray) -> dict[str, object]:
    weights, stretch = unit_weights[:, sites["unit"]], _stretch(sites["unit"].nunique())
    first = (sites["trial"] == 1).to_numpy()
    discs = sites[first]
    effect, full = (discs["reading"] - discs["without"]).to_numpy(), discs["full"].to_numpy()
    kept = _interval((weights[:, first] @ effect) / (weights[:, first] @ full), stretch).clip(0)
    false = _skewed_interval(false_contrast(sites, weights), stretch)
    limit = _skewed_interval(detection_limit(sites, weights), stretch)
    contrast = float(discs["contrast"].iloc[0])
    measures = {"contrast_kept": kept, "false_contrast": false, "detection_limit": limit}
    return {
        f"{name}{suffix}": round(float(value), 5)
        for name, values in measures.items()
        for suffix, value in zip(("", "_low", "_high"), values, strict=True)
    } | {
        "largest_false_contrast": max(0.0, float(sites["without"].max())),
        "lesion_contrast": contrast,
        "verdict": _verdict(kept, limit, contrast),
        "sites": len(discs),
    }


def _verdict(kept: np.ndarray, limit: np.ndarray, contrast: float) -> str:
    """A lesion is kept if it stands out from the arm's errors and keeps at least half of its contrast.

    The verdict is only "probably" so if the intervals allow the opposite.
    """
    # At the estimates, at the intervals' bad ends, and at their good ends.
    likely, at_worst, at_best = (limit[[0, 2, 1]] <= contrast) & (kept >= ENOUGH_KEPT)
    if likely:
        return "kept" if at_worst else "probably kept"
    return "probably lost" if at_best else "lost"


def _stretch(units: int) -> float:
    """A bootstrap of few patients is too narrow. This factor widens it to what Student's t gives for a mean."""
    units = max(units, 2)
    return float(np.sqrt((units + 1) / (units - 1)) * stdtrit(units - 1, 0.975) / ndtri(0.975))


def _interval(replicates: np.ndarray, stretch: float) -> np.ndarray:
    """The estimate, which is the first of `replicates`, and its lower and upper bound."""
    estimate = replicates[0]
    low, high = np.quantile(replicates[1:], [0.025, 0.975], method="inverted_cdf")
    if np.isinf(estimate):
        return np.array([estimate, low, estimate])
    return estimate + stretch * np.array([0, min(low - estimate, 0), max(high - estimate, 0)])


def _skewed_interval(replicates: np.ndarray, stretch: float) -> np.ndarray:
    """The same for a measure that cannot be negative, widened on a logarithmic scale.

    The worst patient decides a 95th percentile, and a bootstrap draws none who is worse. So the interval reaches at
    least as far up as down.
    """
    estimate, low, high = _interval(np.log1p(replicates / _LOG_OFFSET), stretch)
    high = max(high, 2 * estimate - low) if np.isfinite(estimate) else high
    return _LOG_OFFSET * np.expm1([estimate, low, high]).clip(0)
