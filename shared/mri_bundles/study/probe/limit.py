"""The false contrast and the detection limit of one arm at one size, from its readings.

`sites` has a row for each site: the `contrast` that was inserted (0 at an empty site), the reading `without` the
disc, the `reading` with it, and what the `full` scan reads with it. All are positive in the lesion's direction.
`weights` is (replicate, site), so that one call serves a whole bootstrap.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

LEVEL = 0.95
FAINTEST, STRONGEST = 0.02, 1.0  # the contrasts that are inserted
STRONG_DISCS = 25
PAIRINGS = 5
UNEVEN = 0.35  # the spread of the discs' effects over their mean, from which on the limit needs more discs
NEAR = np.log(1.2)  # scaling a disc's effect by less than this is safe for any smooth arm


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    """For each replicate, the least of `values` with over `shares` (replicate, any) of the weight at or below it."""
    order = np.atleast_2d(np.argsort(values))
    below = np.take_along_axis(weights, order, 1).cumsum(1)
    wanted = shares * below[:, -1:] * (1 + 1e-9)
    places = np.array([np.searchsorted(sums, targets) for sums, targets in zip(below, wanted, strict=True)])
    return np.take_along_axis(np.take_along_axis(np.atleast_2d(values), order, 1), places, 1)


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of the weight below each value, counting half of its own."""
    order = np.argsort(values)
    ordered = weights[:, order]
    return ((ordered.cumsum(1) - ordered / 2) / ordered.sum(1, keepdims=True))[:, np.argsort(order)]


def _normal_scores(count: int) -> np.ndarray:
    return ndtri((np.arange(count) + 0.5) / count)


def false_contrast(sites: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    """The reading that only one empty site in twenty exceeds."""
    empty = (sites["contrast"] == 0).to_numpy()
    return _quantiles(sites["without"].to_numpy()[empty], weights[:, empty], LEVEL)[:, 0].clip(0)


def _trend(errors: np.ndarray, effects: np.ndarray) -> float:
    """How a disc's effect changes with the error at its site, or 0 if that is within three standard errors of 0."""
    covariance = np.mean((errors - errors.mean()) * effects)
    clear = abs(covariance) * np.sqrt(len(errors)) > 3 * errors.std() * effects.std() > 0
    return float(covariance / errors.var()) if clear else 0.0


def _needed_contrasts(discs: pd.DataFrame, errors: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """The contrast at which each disc would just read `threshold`, at a site that has the error `errors`."""
    contrast, without, reading, full = discs[["contrast", "without", "reading", "full"]].to_numpy(float).T
    effect = reading - without
    # An arm without errors has no false contrast. The trace of a disc that it erased must not count as found.
    erased = reading < np.minimum(FAINTEST, full / 4)
    gap = np.where(erased, threshold.clip(FAINTEST), threshold) - errors
    effect = effect + _trend(without[::PAIRINGS], effect[::PAIRINGS]) * (errors - without)
    return np.divide(contrast * gap.clip(0), effect, out=np.where(effect > gap, 0, np.inf), where=effect > 0)


def limits_by_contrast(sites: pd.DataFrame, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The contrasts that were inserted, how many discs each had, and the limit (replicate, contrast) that each gives.

    Each limit supposes that a disc's effect is proportional to its contrast. The limit depends on the sites with
    the worst errors, and few discs fall on those. Empty sites cost nothing, so they are many. Each disc is therefore
    paired with several empty sites, whose errors rank about where that of its own site does.
    """
    contrast, without = sites["contrast"].to_numpy(), sites["without"].to_numpy()
    empty = contrast == 0
    contrasts, counts = np.unique(contrast[~empty], return_counts=True)
    pairs, ranks = [], []
    for inserted, count in zip(contrasts, counts, strict=True):
        discs = np.flatnonzero(contrast == inserted)
        by_error = discs[np.argsort(without[discs], kind="stable")]
        pairs.append(by_error.repeat(PAIRINGS))
        scores = _normal_scores(count)[:, None] + _normal_scores(PAIRINGS)
        ranks.append(_ranks(scores.ravel(), weights[:, pairs[-1]]))
    errors = _quantiles(without[empty], weights[:, empty], np.hstack(ranks))
    threshold = false_contrast(sites, weights)[:, None]
    limits = [
        _quantiles(_needed_contrasts(sites.iloc[rows], met, threshold), weights[:, rows], LEVEL)
        for rows, met in zip(pairs, np.split(errors, PAIRINGS * counts.cumsum()[:-1], axis=1), strict=True)
    ]
    return contrasts, counts, np.hstack(limits)


def detection_limit(sites: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    """The least contrast from which on 95% of discs read above the false contrast; infinite if there is none.

    It lies between the strongest inserted contrast that failed and the next, which passed. Each of the two gives an
    estimate, and the one that had to scale less counts more. For an arm that erases all discs below some contrast,
    both are far off, and the result is the middle of the two contrasts.
    """
    contrasts, counts, limits = limits_by_contrast(sites, weights)
    result = limits[:, 0].copy()
    for index, contrast in enumerate(contrasts):
        failed = limits[:, index] > contrast
        if index == len(contrasts) - 1:
            result[failed] = limits[failed, index]
        else:
            pair = slice(index, index + 2)
            estimates = np.log(limits[failed, pair].clip(*contrasts[pair]))
            trust = counts[pair] / (np.abs(estimates - np.log(contrasts[pair])) + NEAR)
            result[failed] = np.exp(np.average(estimates, 1, trust)) if failed.any() else []
    return result


def next_trial(sites: pd.DataFrame, count: int) -> tuple[float, int] | None:
    """The contrast and number of the discs to insert next, or None once discs near the limit have confirmed it."""
    weights = np.ones((1, len(sites)))
    contrasts, counts, limits = limits_by_contrast(sites, weights)
    target = float(detection_limit(sites, weights)[0].clip(FAINTEST, STRONGEST))
    near = (np.abs(np.log(contrasts / target)) < NEAR) & (counts >= count)
    agreeing = np.abs(np.log(limits[0].clip(FAINTEST, STRONGEST) / target)) < NEAR
    close = contrasts[np.abs(np.log(contrasts / target)) < NEAR / 4]
    enclosed = (close < target).any() and (close > target).any()
    if not (enclosed or (near & agreeing).any()):
        return round(target, 3), count
    discs = sites[sites["contrast"].isin(contrasts[near])]
    effects = (discs["reading"] - discs["without"]) / discs["contrast"]
    if FAINTEST < target < STRONGEST and effects.std() > UNEVEN * effects.mean() and len(discs) < 3 * count:
        return float(discs["contrast"].iloc[-1]), 3 * count - len(discs)
    if contrasts[-1] < STRONGEST / 2:  # an arm might keep faint discs and erase strong ones
        return STRONGEST, min(count, STRONG_DISCS)
    return None
