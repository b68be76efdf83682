"""Reading a prostate scan, and another image of it. The bundles, `prepare` and the study share these checks."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.geometry import Volume, resample, to_axial
from mri_bundles.io.placement import check_geometry, holds, in_world, lie_apart
from mri_bundles.io.volumes import read_volume

_ORGAN_MM = 64  # the central square that another image must show on every slice


def read_axial(path: Path) -> tuple[Volume, np.ndarray]:
    """An axial scan with its stored values, in the standard axis order, and the affine that its file has."""
    stored = read_volume(path)
    scan = to_axial(stored)
    if max(scan.spacing[:2]) > 1.5 * scan.spacing[2]:
        raise InputError(f"{path} is not axial, but sagittal or coronal. Give the axial T2W series.")
    if min(scan.array.shape[:2]) < 32 or scan.array.shape[2] < 2:
        raise InputError(f"{path} has only {scan.array.shape} voxels. Give the whole axial series.")
    if max(scan.array.shape * scan.spacing) > 1000:
        raise InputError(f"{path} spans over a metre. Check the voxel spacing in its header.")
    if scan.array.min() == scan.array.max():
        raise InputError(f"{path} is blank: all its voxels are equal. Export it again.")
    return scan, stored.affine


def without_padding(volume: Volume) -> Volume:
    """Set negative padding, and the small negative values that interpolation leaves, to zero.

    An image whose tissue is negative, such as a z-scored one, keeps its values. Only its padding is raised to them.
    """
    array = volume.array
    if array.dtype.kind == "u" or (lowest := array.min()) >= 0 or not (rest := array[array > lowest]).size:
        return volume
    peak = np.percentile(rest, 99)
    negative_tissue = np.mean(rest < -0.02 * peak) > 0.05
    return replace(volume, array=np.maximum(array, rest.min() if negative_tissue else 0))


def check_magnitudes(path: Path, lowest: float) -> None:
    """Refuse a scan whose `lowest` value is negative without its padding. Undersampling would turn dark to bright."""
    if lowest < 0:
        raise InputError(
            f"{path} has negative intensities, as a z-scored scan has, so it cannot be undersampled. "
            "Give the scan as the scanner wrote it, before any normalisation."
        )


def read_onto_scan(path: Path, scan: Volume) -> np.ndarray:
    """Another image of the same patient, such as a vendor's reconstruction, on the grid of the axial `scan`."""
    image = without_padding(to_axial(stored := read_volume(path)))
    if lie_apart(image, scan):
        raise InputError(f"{path} does not overlap its scan in world coordinates. Save it with the scan's geometry.")
    check_geometry(path, stored, scan)
    on_scan = resample(image, scan.array.shape, scan.affine, nearest=False)
    shown = holds(image, _central_points(scan)).mean((0, 1))
    lacking = (shown < 0.5) | (_is_blank(on_scan) & ~_is_blank(scan.array))
    if lacking.any():
        raise InputError(
            f"{path} lacks {lacking.sum()} of its scan's {len(lacking)} slices, and lesions there would count as lost. "
            "Export the whole series."
        )
    if shown.mean() < 0.9:
        raise InputError(f"{path} does not show the centre of its scan ({_ORGAN_MM} mm wide). Export the whole image.")
    return on_scan


def _central_points(scan: Volume) -> np.ndarray:
    """World positions (9, 9, slice, 3) across the central square of each slice."""
    shape = np.array(scan.array.shape)
    middle = (shape - 1) / 2
    reach = np.minimum(_ORGAN_MM / 2 / scan.spacing, middle)
    x, y = (middle[axis] + reach[axis] * np.linspace(-0.9, 0.9, 9) for axis in (0, 1))
    return in_world(scan, np.stack(np.meshgrid(x, y, np.arange(shape[2]), indexing="ij"), -1))


def _is_blank(array: np.ndarray) -> np.ndarray:
    return array.min((0, 1)) == array.max((0, 1))
