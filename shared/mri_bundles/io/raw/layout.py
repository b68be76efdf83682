"""How a k-space array is laid out: where its echo is, which samples were measured, and which are zero padding.

Zero padding interpolates the image, so its samples are known to be zero. It lies evenly around the echo. The side
that a partial echo or partial Fourier scan leaves out is unknown, like the lines that an accelerated scan skips.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mri_bundles.io.raw.echo import find_echo, shift_to_middle, split_axes

_CHANCE_ZEROS = 0.05  # the share of a line's samples that may be zero by chance, as in data stored as integers
_UNEVEN = 1 / 16  # partial Fourier leaves out an eighth of the lines or more


@dataclass(frozen=True)
class Layout:
    """What `find_layout` found in one slice. It holds for all slices of that scan.

    `shift` rolls the echo to the middle, and `split` says along which axes the image lies half a field of view off.
    `rows` and `acquired` are the rows and columns of the centred k-space that the scan covers. It is `undersampled`
    if it skips samples between them, and it then measures one in `acceleration`. It `has_holes` if it skips
    samples within its lines, as a 2D mask does.
    """

    shape: tuple[int, int]
    shift: tuple[int, int]
    split: tuple[bool, bool]
    rows: range
    acquired: range
    has_holes: bool
    acceleration: float

    @property
    def undersampled(self) -> bool:
        return self.acceleration > 1

    @property
    def whole_lines(self) -> bool:
        """False for a 2D mask and for a partial echo."""
        return not self.has_holes and _evened(self.rows, self.shape[0]) == self.rows

    def centred(self, kspace: np.ndarray) -> np.ndarray:
        """`kspace` (..., readout, phase) with its echo in the middle. Rolling it changes only the image's phase."""
        if any(self.shift):
            kspace = np.roll(kspace, self.shift, (-2, -1))
        if any(self.split):  # a phase ramp moves the image by half its size
            down, across = (
                np.exp(2j * np.pi * split * (size // 2) / size * np.arange(size))
                for split, size in zip(self.split, self.shape, strict=True)
            )
            kspace = kspace * np.outer(down, across).astype(np.complex64)
        return kspace

    def measured(self, kspace: np.ndarray) -> np.ndarray:
        """Where a centred slice (coil, readout, phase) has samples: (1, phase) for whole lines, else (readout, phase).

        An empty slice counts as measured, and as zero, everywhere.
        """
        filled = _amplitude(kspace) > 0
        if not filled.any():
            filled = ~self.padding
        return np.any(filled, 0, keepdims=True) if self.whole_lines and not _has_holes(filled) else filled

    def known(self, measured: np.ndarray) -> np.ndarray:
        """The `measured` samples and the zero padding: the mask that a data-consistent model must respect."""
        return measured | (self.padding if len(measured) > 1 else self.padding.all(0))

    @property
    def padding(self) -> np.ndarray:
        """Where the centred k-space (readout, phase) is zero padding."""
        return ~self._block(_evened(self.rows, self.shape[0]), _evened(self.acquired, self.shape[1]))

    @property
    def covered(self) -> np.ndarray:
        """Where the centred k-space (readout, phase) lies within `rows` and `acquired`."""
        return self._block(self.rows, self.acquired)

    def _block(self, rows: range, columns: range) -> np.ndarray:
        inside = np.zeros(self.shape, bool)
        inside[rows.start : rows.stop, columns.start : columns.stop] = True
        return inside


def typical_slice(read: Callable[[int], np.ndarray], slices: int) -> np.ndarray:
    """The slice nearest to the middle of a stack that is not empty."""
    for index in sorted(range(slices), key=lambda index: abs(index - slices // 2)):
        kspace = read(index)
        if kspace[0].any() or kspace.any():
            return kspace
    raise ValueError("all its samples are zero")


def find_layout(
    kspace: np.ndarray, *, echo: Sequence[int | None] = (None, None), limits: range | None = None
) -> Layout:
    """The layout of a slice (coil, readout, phase) that is zero where it was not measured.

    `echo` (row, column) and `limits` (the columns that the scan covers) are what its file says. Each counts only
    where the data agree with it.
    """
    amplitude = _amplitude(kspace)
    if not amplitude.any():
        raise ValueError("all its samples are zero")
    readout, width = amplitude.shape
    found = find_echo(amplitude)
    shift = (0, 0) if found is None else shift_to_middle(amplitude, found, echo)
    filled = np.roll(amplitude > 0, shift, (0, 1))
    holes = _has_holes(filled)
    rows, columns = (np.flatnonzero(filled.any(axis)) for axis in (1, 0))

    # An accelerated scan may have skipped its outermost lines too. They are then no padding.
    sparseness = round(len(rows) * len(columns) / filled.sum()) if holes else 0
    limits = range(limits.start + shift[1], limits.stop + shift[1]) if limits else range(width)
    spanned = _spanned(rows, range(readout), readout, sparseness)
    acquired = _spanned(columns, limits, width, sparseness)
    acceleration = len(spanned) * len(acquired) / filled.sum() if holes else len(acquired) / len(columns)
    centred = np.roll(kspace, shift, (1, 2)) if any(shift) else kspace
    split = (False, False) if found is None else split_axes(centred)
    return Layout((readout, width), shift, split, spanned, acquired, holes, float(acceleration))


def _amplitude(kspace: np.ndarray) -> np.ndarray:
    """The coils' summed magnitudes, zero where nothing was measured."""
    amplitude = np.zeros(kspace.shape[1:], np.float32)
    for coil in kspace:
        amplitude += np.abs(coil)
    if not np.isfinite(amplitude).all():
        raise ValueError("it holds NaN or infinite samples")
    # After a transform to an image and back, skipped samples hold rounding errors, far below any measured sample.
    floor = 1e-5 * np.sqrt(np.square(amplitude, dtype=float).mean())
    tiny = amplitude < floor
    if np.count_nonzero(~tiny & (amplitude < 10 * floor)) < 0.01 * np.count_nonzero(amplitude[tiny]):
        amplitude[tiny] = 0
    return amplitude


def _has_holes(filled: np.ndarray) -> bool:
    """Whether samples are missing inside the lines. Lines that are merely short, as under a round filter, have none."""
    rows, lines = np.flatnonzero(filled.any(1)), filled[:, filled.any(0)]
    lengths = len(lines) - lines.argmax(0) - lines[::-1].argmax(0)
    return bool(len(rows) <= rows[-1] - rows[0] or lines.sum() < (1 - _CHANCE_ZEROS) * lengths.sum())


def _spanned(filled: np.ndarray, limits: range, size: int, sparseness: int) -> range:
    """From the first `filled` position to the last, or on to `limits` where that gap is like those in between."""
    first, stop = int(filled[0]), int(filled[-1]) + 1
    slack = 2 * max(int(np.diff(filled).max(initial=1)) - 1, sparseness)
    start = max(0, limits.start) if 0 <= first - limits.start <= slack else first
    return range(start, min(size, limits.stop) if 0 <= limits.stop - stop <= slack else stop)


def _evened(covered: range, size: int) -> range:
    """`covered`, with its shorter side extended to the length of the longer one if it is clearly shorter."""
    before, after = size // 2 - covered.start, covered.stop - size // 2
    reach = max(before, after)
    if reach - min(before, after) <= max(2, _UNEVEN * 2 * reach):
        return covered
    return range(max(0, size // 2 - reach), min(size, size // 2 + reach))
