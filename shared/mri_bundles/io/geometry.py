"""A volume in world coordinates, and moves between voxel grids."""

import hashlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mri_bundles.errors import InputError

MAX_VOXELS = 2**29  # 1024 × 1024 × 512
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # its own inverse
_SAME_GRID = 0.01  # voxels; headers round their geometry to float32 or a few decimals


@dataclass(frozen=True)
class Volume:
    """`array` is (x, y, z) in the file's own axis order; `affine` maps a voxel to RAS millimetres.

    DICOM also tells how many k-space lines were acquired along each in-plane array axis, and which
    of those axes was phase-encoded. A NIfTI file that states no position is not `placed`.
    """

    array: np.ndarray
    affine: np.ndarray
    acquired_lines: dict[int, int] = field(default_factory=dict)
    phase_axis: int | None = None
    placed: bool = True

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres between voxels along each array axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)


def checked_shape(path: Path, shape: Sequence[int]) -> tuple[int, ...]:
    """The three sizes that a header claims. Readers call this before they take any memory."""
    sizes = tuple(int(size) for size in shape)
    claim = " × ".join(map(str, sizes))
    if len(sizes) < 3 or min(sizes) < 1 or math.prod(sizes[3:]) > 1:
        raise InputError(f"{path} is {claim}, not one 3D volume. Save each volume as a file of its own.")
    if math.prod(sizes) > MAX_VOXELS:
        raise InputError(f"{path} claims {claim} voxels, over the limit of {MAX_VOXELS:,}. Export it again.")
    return sizes[:3]


def axial_order(affine: np.ndarray) -> tuple[list[int], tuple[int, ...]]:
    """The array axes closest to left, posterior and superior, and which of those three run backwards."""
    directions = (LPS_TO_RAS @ affine)[:3, :3]
    directions = directions / np.linalg.norm(directions, axis=0)
    order = list(max(itertools.permutations(range(3)), key=lambda axes: np.abs(directions[range(3), axes]).sum()))
    return order, tuple(axis for axis in range(3) if directions[axis, order[axis]] < 0)


def axial_affine(shape: Sequence[int], affine: np.ndarray) -> tuple[tuple[int, ...], np.ndarray]:
    """The shape and affine that a grid has after `to_axial`."""
    order, flips = axial_order(affine)
    shape, affine = tuple(shape[axis] for axis in order), affine[:, [*order, 3]]
    for axis in flips:
        affine[:, 3] += affine[:, axis] * (shape[axis] - 1)
        affine[:, axis] *= -1
    return shape, affine


def to_axial(volume: Volume) -> Volume:
    """Permute and flip, never interpolate, so that x runs to the left, y backwards and z up."""
    order, flips = axial_order(volume.affine)
    _, affine = axial_affine(volume.array.shape, volume.affine)
    lines = {order.index(axis): count for axis, count in volume.acquired_lines.items()}
    phase_axis = None if volume.phase_axis is None else order.index(volume.phase_axis)
    return Volume(_flipped(volume.array.transpose(order), flips), affine, lines, phase_axis, volume.placed)


def from_axial(array: np.ndarray, source_affine: np.ndarray) -> np.ndarray:
    """Undo `to_axial` for an array on the axial grid of the volume that had `source_affine`."""
    order, flips = axial_order(source_affine)
    return _flipped(array, flips).transpose(np.argsort(order))


def resample(volume: Volume, shape: Sequence[int], affine: np.ndarray, *, nearest: bool) -> np.ndarray:
    """The volume's values on another grid: nearest voxel or trilinear, and zero outside the volume."""
    shape = tuple(shape)
    if volume.array.shape == shape and _moves_no_voxel(np.linalg.solve(volume.affine, affine) - np.eye(4), shape):
        return volume.array
    from scipy import ndimage

    source = to_axial(volume)  # so that a tie between two voxels falls the same way for any stored order
    mapping = np.linalg.solve(source.affine, affine)
    if _moves_no_voxel(mapping - mapping.round(), shape):  # a crop, pad or flip needs no interpolation
        mapping, nearest = mapping.round(), True
    # Halving the spacing puts points exactly between voxels, where rounding noise would pick unevenly.
    nudged = mapping.copy()
    nudged[:3, 3] += 1e-3

    def pick(array: np.ndarray) -> np.ndarray:
        return ndimage.affine_transform(array, nudged, output_shape=shape, order=0, mode="grid-constant")

    if nearest:
        return pick(source.array)
    values = ndimage.affine_transform(source.array, mapping, 0, shape, np.float32, order=1, mode="nearest")
    return values * pick(np.ones(source.array.shape, np.uint8))


def fingerprint(volume: Volume) -> str:
    """A hash of the voxel values, equal for one scan in any format, data type, axis order or flip."""
    values = np.ascontiguousarray(to_axial(volume).array.T, dtype="<f4") + np.float32(0)  # -0.0 becomes 0.0
    digest = hashlib.sha256(str(values.shape).encode())
    digest.update(values.data)
    return digest.hexdigest()[:32]


def _flipped(array: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    return np.flip(array, axes).copy(order="K") if axes else array  # torch takes no negative strides


def _moves_no_voxel(difference: np.ndarray, shape: tuple[int, ...]) -> bool:
    return bool((np.abs(difference) @ [*shape, 1]).max() < _SAME_GRID)
