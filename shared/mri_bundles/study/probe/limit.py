"""The false contrast and the detection limit of one arm at one size, from its readings.

`sites` has a row for each site: the `contrast` that was inserted (0 at an empty site), the reading `without` the
disc, the `reading` with it, and what the `full` scan reads with it. All are positive in the lesion's direction.
`weights` is (replicate, site), so that one call serves a whole bootstrap.
"""

import numpy as np
import pandas as pd

LEVEL = 0.95
FAINTEST, STRONGEST = 0.02, 1.0  # the contrasts that are inserted
NEAR = np.log(1.2)  # scaling a disc's effect by less than this is safe for any smooth arm


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    """For each replicate, the least of `values` with `shares` (replicate, any) of the weight at or below it."""
    order = np.atleast_2d(np.argsort(values))
    below = np.take_along_axis(weights, order, 1).cumsum(1)
    wanted = shares * below[:, -1:] * (1 - 1e-9)
    places = np.array([np.searchsorted(sums, targets) for sums, targets in zip(below, wanted, strict=True)])
    return np.take_along_axis(np.take_along_axis(np.atleast_2d(values), order, 1), places, 1)


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of the weight below each value, counting half of its own."""
    order = np.argsort(values)
    ordered = weights[:, order]
    return ((ordered.cumsum(1) - ordered / 2) / ordered.sum(1, keepdims=True))[:, np.argsort(order)]


def false_contrast(sites: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    """The reading that only one empty site in twenty exceeds."""
    empty = (sites["contrast"] == 0).to_numpy()
    return _quantiles(sites["without"].to_numpy()[empty], weights[:, empty], LEVEL)[:, 0].clip(0)


def limits_by_contrast(sites: pd.DataFrame, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The contrasts that were inserted, how many discs each had, and the limit (replicate, contrast) that each gives.

    Each limit supposes that a disc's effect is proportional to its contrast.
    """
    contrast, without, reading, full = sites[["contrast", "without", "reading", "full"]].to_numpy(float).T
    empty = contrast == 0
    contrasts, counts = np.unique(contrast[~empty], return_counts=True)
    groups = [contrast == one for one in contrasts]
    # Empty sites cost nothing, so they are many, and tell the spread of the arm's errors better than the discs'
    # few sites do. Each disc's site keeps its rank, and takes the error that the empty sites have at that rank.
    ranks = np.hstack([_ranks(without[group], weights[:, group]) for group in groups])
    errors = np.split(_quantiles(without[empty], weights[:, empty], ranks), counts.cumsum()[:-1], axis=1)
    threshold, limits = false_contrast(sites, weights)[:, None], []
    for inserted, group, error in zip(contrasts, groups, errors, strict=True):
        effect = reading[group] - without[group]
        # An arm without errors has no false contrast. The trace of a disc that it erased must not count as found.
        erased = reading[group] < np.minimum(FAINTEST, full[group] / 4)
        gap = np.where(erased, threshold.clip(FAINTEST), threshold) - error
        no_effect = np.where(effect > gap, 0, np.inf)
        needed = np.divide(inserted * gap.clip(0), effect, out=no_effect, where=effect > 0)
        limits.append(_quantiles(needed, weights[:, group], LEVEL)[:, 0])
    return contrasts, counts, np.stack(limits, 1)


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
    if contrasts[-1] < STRONGEST / 2:  # an arm might keep faint discs and erase strong ones
        return STRONGEST, count // 5
    return None
