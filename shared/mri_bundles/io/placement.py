"""Whether a mask, a heatmap or another image can be placed on its scan by world coordinates.

Programs that save a bare array often drop the tilt, the origin or the whole geometry. The array still overlaps its
scan, but in the wrong place. Such a file is refused, because its axes may have been swapped or flipped as well.
"""

import itertools
from pathlib import Path

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.geometry import Volume, axial_affine

_SAME_PLACE_MM = 1.0  # or half a voxel, where that is more: converters round and straighten a header a little


def holds(volume: Volume, points: np.ndarray) -> np.ndarray:
    """Which of the world `points` (..., 3) lie inside the volume."""
    voxels = _moved(np.linalg.inv(volume.affine), points) + 0.5
    return ((voxels >= 0) & (voxels <= volume.array.shape)).all(-1)


def in_world(volume: Volume, voxels: np.ndarray) -> np.ndarray:
    """The world positions of `voxels` (..., 3)."""
    return _moved(volume.affine, voxels)


def lie_apart(one: Volume, other: Volume) -> bool:
    """Whether neither volume holds the centre of the other."""
    return not (holds(one, _centre(other)) or holds(other, _centre(one)))


def check_geometry(path: Path, volume: Volume, scan: Volume, partner: str = "its scan") -> None:
    """Refuse the file at `path` if it, or the `partner` that it belongs to, lost its geometry on saving."""
    if (cause := _lost_geometry(volume, scan)) and volume.array.any():  # an empty volume is the same anywhere
        raise InputError(
            f"{path} does not line up with {partner}: {cause}. "
            "Save it with the scan's origin, spacing and orientation (in SimpleITK, call CopyInformation)."
        )


def _lost_geometry(one: Volume, other: Volume) -> str:
    if one.array.shape == other.array.shape and _same_place(one.affine, other.affine, one.array.shape):
        return ""
    if one.placed != other.placed:
        return "one of the two has no position in its header"
    (shape, affine), (other_shape, other_affine) = (axial_affine(v.array.shape, v.affine) for v in (one, other))
    if shape == other_shape and _same_place(affine, other_affine, shape):
        return ""
    same_spacing = np.allclose(np.sort(one.spacing), np.sort(other.spacing), rtol=0.01)
    if sorted(shape) == sorted(other_shape) and (same_spacing or _has_unit_voxels(one) or _has_unit_voxels(other)):
        return "the two have the same shape, but their headers give different positions"
    for suspect, partner in ((one, other), (other, one)):
        if _has_lost_its_origin(suspect, partner):
            return "one of the two has lost its origin, which is (0, 0, 0)"
        if same_spacing and _is_straight(suspect) and not _is_straight(partner) and _starts_on(suspect, partner):
            return "one is cut out of the other, but has lost its tilt"
    return ""


def _same_place(affine: np.ndarray, other: np.ndarray, shape: tuple[int, ...]) -> bool:
    corners = _corners(shape)
    shift = np.abs(_moved(np.linalg.solve(affine, other), corners) - corners)
    return bool((shift < np.maximum(0.5, _SAME_PLACE_MM / np.linalg.norm(affine[:3, :3], axis=0))).all())


def _has_unit_voxels(volume: Volume) -> bool:
    return bool(np.allclose(volume.spacing, 1))


def _is_straight(volume: Volume) -> bool:
    return np.count_nonzero(np.abs(volume.affine[:3, :3] / volume.spacing) > 2e-3) == 3


def _has_lost_its_origin(volume: Volume, partner: Volume) -> bool:
    """An origin of zero is genuine if the partner starts there too, or is cut out of this volume."""
    corners = in_world(partner, _corners(partner.array.shape))
    starts_there = np.linalg.norm(corners, axis=-1).min() <= partner.spacing.max()
    return not (volume.affine[:3, 3].any() or starts_there or holds(volume, corners).all())


def _starts_on(volume: Volume, grid: Volume) -> bool:
    """Whether the volume's first voxel is also a voxel of the `grid`."""
    first = _moved(np.linalg.inv(grid.affine), volume.affine[:3, 3])
    return bool(np.abs(first - first.round()).max() < 0.01)


def _corners(shape: tuple[int, ...]) -> np.ndarray:
    return np.array(list(itertools.product(*((0, size - 1) for size in shape))))


def _centre(volume: Volume) -> np.ndarray:
    return in_world(volume, (np.array(volume.array.shape) - 1) / 2)


def _moved(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ affine[:3, :3].T + affine[:3, 3]
