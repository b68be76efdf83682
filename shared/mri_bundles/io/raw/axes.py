"""Which axis of a k-space array is which, from the names that the user gives or from the data."""

import math
from collections.abc import Sequence

import numpy as np

ORDER = ("slice", "coil", "readout", "phase")
SMALLEST_MATRIX = 32  # the U-nets halve an image four times
_CLEARLY = 3  # how many times larger one measure must be than another to decide anything
_COILS_APART = 0.2  # see `_spread`: head coils give 0.3 to 0.7, and the central slices of a head under 0.1

Names = tuple[str, ...]


class UnclearAxesError(ValueError):
    """The data do not show which axis is which."""


def parse_axes(axes: str | Sequence[str]) -> Names:
    """Names such as "coil,readout,phase". Several axes may be named "slice"."""
    text = axes if isinstance(axes, str) else ",".join(map(str, axes))
    names = tuple(name.removesuffix("s") for name in text.lower().replace(",", " ").split())
    if set(names) - set(ORDER) or names.count("coil") > 1 or (names.count("readout"), names.count("phase")) != (1, 1):
        raise ValueError(f'the axes "{text}" are not valid. Name readout and phase, and coil and slice if it has them')
    return names


def name_axes(array: np.ndarray, axes: str | Sequence[str] | None = None, usual: Names = ()) -> Names:
    """A name for each axis of complex `array`: those in `axes`, which may omit axes of length 1, or else found ones.

    `usual` are the names in the file's format, if it has a rule. They count unless the data contradict them. Of the
    two axes of k-space, the first is taken for the readout.
    """
    if axes and len(parse_axes(axes)) == array.ndim:
        return parse_axes(axes)
    long = [axis for axis, size in enumerate(array.shape) if size > 1]
    names = parse_axes(axes) if axes else _found(array.squeeze(), tuple(usual[axis] for axis in long if usual))
    if len(names) != len(long):
        raise ValueError(f"it has the shape {array.shape}, but {len(names)} axes are named: {','.join(names)}")
    return tuple(names[long.index(axis)] if axis in long else "slice" for axis in range(array.ndim))


def shape_of(shape: Sequence[int], names: Names) -> tuple[int, int, int, int]:
    """(slices, coils, readout, phase) of an array of `shape` whose axes have these `names`."""
    sizes = [[size for size, name in zip(shape, names, strict=True) if name == wanted] for wanted in ORDER]
    slices, coils, readout, phase = map(math.prod, sizes)
    return slices, coils, readout, phase


def slice_of(array: np.ndarray, names: Names, index: int) -> np.ndarray:
    """One slice (coil, readout, phase) of `array`, as a view."""
    ordered = array.transpose(np.argsort([ORDER.index(name) for name in names], kind="stable"))
    one = ordered[np.unravel_index(index, ordered.shape[: names.count("slice")])] if "slice" in names else ordered
    return one if "coil" in names else one[None]


def kspace_axes(array: np.ndarray) -> tuple[int, int] | None:
    """The two axes of `array` that span k-space: the only long ones, or those along which an echo rises and falls."""
    long = [axis for axis, size in enumerate(array.shape) if size >= SMALLEST_MATRIX]
    if len(long) > 2:
        peaks = _peaks(array)
        *long, third = sorted(long, key=lambda axis: -peaks[axis])[:3]
        if peaks[long[1]] < _CLEARLY * max(peaks[third], 1):
            return None
    return (min(long), max(long)) if len(long) == 2 else None


def evident_coil_axis(array: np.ndarray, plane: tuple[int, int]) -> int | None:
    """The one axis outside the k-space `plane` that behaves like coils, if the data show it clearly."""
    others, spreads = [axis for axis in range(array.ndim) if axis not in plane], _spread(array, plane)
    widest, *rest = np.argsort(-spreads)
    return others[widest] if spreads[widest] > max([_COILS_APART, *_CLEARLY * spreads[rest]]) else None


def _found(array: np.ndarray, usual: Names) -> Names:
    if sum(size >= SMALLEST_MATRIX for size in array.shape) < 2:
        raise ValueError(f"it has the shape {array.shape}, and k-space needs two axes of {SMALLEST_MATRIX} or more")
    if not np.isfinite(array).all():
        raise ValueError("it holds NaN or infinite samples")
    if not array.any():
        raise ValueError("all its samples are zero")
    peaks = _peaks(array)
    if np.count_nonzero(peaks > 10) > 2:
        raise UnclearAxesError("it looks like a 3D scan, with an echo along three axes, and only 2D slices are read")
    plane = kspace_axes(array)
    if plane is None or max(peaks[list(plane)]) < _CLEARLY:
        raise UnclearAxesError("it shows no clear echo, so it may hold images or noise and not k-space")
    coil = evident_coil_axis(array, plane) if array.ndim > 2 else None
    fits = plane == tuple(axis for axis, name in enumerate(usual) if name in ("readout", "phase"))
    if fits and (coil is None or usual[coil] == "coil"):
        return usual
    if array.ndim > 2 and (fits or coil is None):
        raise UnclearAxesError("its data do not show which axis holds the coils and which the slices")
    named = {coil: "coil", plane[0]: "readout", plane[1]: "phase"}
    return tuple(named.get(axis, "slice") for axis in range(array.ndim))


def _peaks(array: np.ndarray) -> np.ndarray:
    """For each axis, how far the energy rises above its median on both sides of a peak. A spike has no such sides."""
    energy = np.abs(array).astype(np.float32, copy=False)
    energy /= energy.max() or 1
    energy *= energy
    peaks = np.zeros(array.ndim)
    for axis in range(array.ndim):
        profile = energy.sum(tuple(other for other in range(array.ndim) if other != axis))
        if len(profile := profile[profile > 1e-10 * profile.max()]):
            sides = np.array([np.roll(profile, 1), np.roll(profile, -1)])
            peaks[axis] = sides.min(0)[profile >= sides.max(0)].max() / np.median(profile)
    return peaks


def _spread(array: np.ndarray, plane: tuple[int, int]) -> np.ndarray:
    """For each axis outside `plane`, how far the images' centres of brightness move along it.

    Each coil sees its own side of the head, while all slices lie in about the same place. The correlation of
    neighbouring k-space samples gives that centre as a complex number, without a transform.
    """
    planes = np.moveaxis(array, plane, (-2, -1))
    sums = np.zeros((*planes.shape[:-2], 3), complex)
    for index in np.ndindex(planes.shape[:-2]):
        one = planes[index].astype(complex)
        sums[index] = np.vdot(one[:-1], one[1:]), np.vdot(one[:, :-1], one[:, 1:]), np.vdot(one, one)
    spreads = []
    for axis in range(sums.ndim - 1):
        totals = np.moveaxis(sums, axis, 0).reshape(sums.shape[axis], -1, 3).sum(1)
        totals = totals[totals[:, 2].real > 0]
        spreads.append(np.linalg.norm((totals[:, :2] / totals[:, 2:]).std(0)) if len(totals) else 0)
    return np.array(spreads)
