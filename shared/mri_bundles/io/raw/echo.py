"""Finding the echo: the centre of k-space, where the signal is strongest. Positions are (row, column)."""

from collections.abc import Sequence
from itertools import product

import numpy as np

NEAR = 3  # samples; the coils' phase and small timing errors move the strongest sample about this far
_REACH = 4  # an echo is judged by the 9 × 9 samples around it, so that a spike does not pass for one
_SPIKES = 32


def find_echo(amplitude: np.ndarray) -> tuple[int, int] | None:
    """The strongest sample in the strongest patch of `amplitude` (readout, phase). None if no patch stands out."""
    values = amplitude[amplitude > 0]
    if len(values) <= _SPIKES:
        return None
    ranks = len(values) // 2, len(values) - _SPIKES
    typical, ceiling = np.partition(values, ranks)[list(ranks)]
    patches = np.sqrt(np.minimum(amplitude, ceiling))
    offsets = np.arange(-_REACH, _REACH + 1)
    for axis in (0, 1):
        patches = np.sum([np.roll(patches, offset, axis) for offset in offsets], 0)
    middle = np.unravel_index(patches.argmax(), patches.shape)
    rows, columns = ((at + offsets) % size for at, size in zip(middle, amplitude.shape, strict=True))
    patch = amplitude[np.ix_(rows, columns)]
    if np.quantile(patch[patch > 0], 0.85) < 3 * typical:
        return None
    row, column = np.unravel_index(patch.argmax(), patch.shape)
    return int(rows[row]), int(columns[column])


def shift_to_middle(
    amplitude: np.ndarray, echo: tuple[int, int], stated: Sequence[int | None] = (None, None)
) -> tuple[int, int]:
    """How far to roll each axis to bring the `echo` to the middle.

    A position that the file has `stated` is more exact than the strongest sample, so it counts if the data agree
    with it. The middle itself comes next, and then the strongest sample.
    """

    def along(axis: int) -> int:
        filled, middle = np.asarray(amplitude.any(1 - axis)), amplitude.shape[axis] // 2
        agreeing = (at for at in (stated[axis], middle) if at is not None and _is_near(echo[axis], at, filled))
        return middle - next(agreeing, echo[axis])

    return along(0), along(1)


def _is_near(echo: int, position: int, filled: np.ndarray) -> bool:
    """Where only every Rth line was measured, the strongest one can lie up to R lines from the true centre."""
    distance = abs(echo - position)
    none_between = not filled[min(echo, position) + 1 : max(echo, position)].any()
    return distance <= NEAR or (none_between and distance <= 4 * NEAR)


def split_axes(kspace: np.ndarray) -> tuple[bool, bool]:
    """Along which axes the image of centred `kspace` (coil, readout, phase) is cut in two, with air in its middle.

    That is the result of `fftshift(fft2(image))`, which omits the shift of the image before the transform.
    """
    top, left = (max(0, size // 2 - 8) for size in kspace.shape[1:])
    coarse = np.abs(np.fft.ifft2(kspace[:, top : top + 16, left : left + 16], (16, 16))).sum(0)
    # Without any shift, this transform puts the image's middle at index 0 and its edges at index 8.
    patches = {at: np.roll(coarse, (2 - at[0], 2 - at[1]), (0, 1))[:5, :5].mean() for at in product((0, 8), repeat=2)}
    if patches[8, 8] == max(patches.values()) and patches[8, 8] > 3 * patches[0, 0]:
        return True, True
    # A head that is wider than the field of view has bright edges too, but no air in its middle.
    down, across = (bool(strips[6:11].min() > 3 * strips[0]) for strips in (coarse.mean(1), coarse.mean(0)))
    return down, across
