"""Connected regions of mostly empty volumes, worked out inside their bounding box."""

import numpy as np
from scipy import ndimage

Box = tuple[slice, ...]


def bounding_box(array: np.ndarray) -> Box:
    """The smallest box around the non-zero voxels; an empty one when there are none.

    The slowest axis in memory goes first, so the whole array is read once, in order, whatever its layout.
    """
    box = [slice(None)] * array.ndim
    for axis in np.argsort(np.abs(array.strides))[::-1]:
        others = tuple(other for other in range(array.ndim) if other != axis)
        filled = np.flatnonzero(array[tuple(box)].any(axis=others))
        if not filled.size:
            return (slice(0, 0),) * array.ndim
        box[axis] = slice(int(filled[0]), int(filled[-1]) + 1)
    return tuple(box)


def blank_like(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Zeros in `array`'s shape and layout. Unlike `np.zeros_like`, it touches no memory until written."""
    return np.zeros(array.shape, dtype, order="F" if np.isfortran(array) else "C")


def components(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """The 26-connected components of a boolean volume, numbered from 1 in C order, and their count."""
    return ndimage.label(mask, np.ones((3, 3, 3)))


def label_regions(array: np.ndarray) -> np.ndarray:
    """Number the 26-connected regions of non-zero voxels, in the smallest integer type that holds them."""
    box = bounding_box(array)
    inside, count = components(array[box] != 0)
    labels = blank_like(array, np.min_scalar_type(count))
    labels[box] = inside
    return labels


def places(labels: np.ndarray, affine: np.ndarray, count: int = 0) -> list[dict[str, float]]:
    """The volume in ml and the centre in RAS mm of each numbered region, and of at least `count` of them.

    A region without voxels, which resampling can leave, lies at the centre of the volume.
    """
    box = bounding_box(labels)
    regions = ndimage.value_indices(labels[box], ignore_value=0) if labels[box].size else {}
    corner, voxel_ml = [side.start for side in box], abs(np.linalg.det(affine)) / 1000
    rows = []
    for number in range(1, max([count, *map(int, regions)]) + 1):
        voxels = regions.get(number)
        middle = np.mean(voxels, axis=1) + corner if voxels else np.array(labels.shape) / 2
        x, y, z, _ = (affine @ [*middle, 1]).round(2).tolist()
        rows.append({"volume_ml": round(len(voxels[0]) * voxel_ml, 4) if voxels else 0.0, "x": x, "y": y, "z": z})
    return rows
