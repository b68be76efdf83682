"""Which phase-encoding lines an accelerated scan measures. Every mask is boolean and centred."""

import math

import numpy as np

from mri_bundles.errors import InputError

BRAIN_PATTERNS = ("random", "equispaced", "equispaced_fraction")  # fastMRI's
MASK_PATTERNS = (*BRAIN_PATTERNS, "scanner")
SCANNER_CENTRAL_LINES = 24


def brain_mask(
    width: int,
    acceleration: int,
    centre_fraction: float | None,
    pattern: str,
    random: np.random.RandomState,
    centre: int | None = None,
) -> np.ndarray:
    """A block of central lines, and lines around it. The patterns that fastMRI has equal its masks, draw for draw.

    "random" and "equispaced_fraction" keep width / acceleration lines in all, on average. "equispaced" and "scanner"
    keep every acceleration-th line, and the block besides. Without a `centre_fraction`, the block is 24 lines for
    "scanner", and else fastMRI's: 8% of the lines at R4 and 4% at R8. It lies around the line `centre`, which is the
    middle one unless the scan is partial Fourier.
    """
    if acceleration == 1:
        return np.ones(width, bool)
    if centre_fraction is None and pattern == "scanner":
        central = min(SCANNER_CENTRAL_LINES, width)
    else:
        central = round(width * (centre_fraction or 0.32 / acceleration))
    mask = np.zeros(width, bool)
    if pattern in ("equispaced", "scanner"):
        mask[random.randint(acceleration) :: acceleration] = True
    elif central >= width / acceleration:
        raise InputError(
            f"With centre_fraction {centre_fraction}, the central lines alone are more than R{acceleration} keeps. "
            "Lower it, or use --mask_pattern equispaced, which adds the central lines to the others."
        )
    else:
        share = (width / acceleration - central) / (width - central)
        if pattern == "random":
            mask = random.uniform(size=width) < share
        else:
            mask[np.arange(random.randint(round(1 / share)), width - 1, 1 / share).round().astype(int)] = True
    start = (width - central + 1) // 2 + (0 if centre is None else centre - width // 2)
    mask[max(0, start) : start + central] = True
    return mask


def prostate_mask(
    width: int, acquired: int, acceleration: float, seed: int, *, centre_share: float = 0.2, spread: float = 0.4
) -> np.ndarray:
    """The prostate paper's mask over `acquired` lines, zero-padded to an image `width` as the scanner pads k-space.

    Exactly ceil(acquired / acceleration) lines are kept. `centre_share` of those form the central block; the
    others lie at an exponential distance from it, with a mean of `spread` times the lines on one side.
    """
    kept = math.ceil(acquired / acceleration)
    start, stop = (math.floor(acquired / 2 + side * centre_share / 2 * kept) for side in (-1, 1))
    stop = max(stop, acquired // 2 + 1)  # the DC line, which a block of under two lines would miss
    mask = np.zeros(acquired, bool)
    mask[start:stop] = True
    random = np.random.default_rng(seed)
    while mask.sum() < kept:
        distance = int(random.exponential(spread * (acquired - (stop - start)) / 2))
        line = start - 1 - distance if random.random() < 0.5 else stop + distance
        if 0 <= line < acquired:
            mask[line] = True
    frequencies = np.arange(width) - width // 2
    return np.isin(frequencies, np.flatnonzero(mask) - acquired // 2)
