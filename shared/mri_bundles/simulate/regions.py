"""Where lesions may be inserted: inside the user's masks, or else inside a default region."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case
from mri_bundles.io.files import file_stem
from mri_bundles.io.formats import scan_name
from mri_bundles.io.volumes import Volume, read_label, volumes_by_name
from mri_bundles.metrics.regions import bounding_box
from mri_bundles.wording import some

PROSTATE_MM = (44, 36, 30)  # wide, deep and high: a small gland
SCALP_AND_SKULL_MM = 15


def region_files(folder: Path, cases: Sequence[Case]) -> dict[str, Path]:
    """The mask of each case, by the case's name, from a folder of masks that are named after the cases or scans."""
    masks, scans = volumes_by_name(folder), Counter(scan_name(case.image) for case in cases)
    of_one_scan = {name: mask for name, mask in masks.items() if scans[name] == 1}
    found = {case.name: masks.get(file_stem(case.name)) or of_one_scan.get(scan_name(case.image)) for case in cases}
    if missing := [name for name, mask in found.items() if not mask]:
        raise InputError(
            f"{folder} has no mask for {some(missing)}. Add a mask for each case, named after the case, "
            f"such as {file_stem(missing[0])}.nii.gz."
        )
    return {name: mask for name, mask in found.items() if mask}


def read_region(path: Path, scan: Volume) -> np.ndarray:
    """A mask file as a boolean volume on the grid of `scan`."""
    region = read_label(path, scan).astype(bool)
    if not region.any():
        raise InputError(f"{path} is empty. Mark the organ in it, so that lesions can be placed there.")
    return region


def prostate_region(scan: Volume, mask: Path | None = None) -> np.ndarray:
    """The `mask`, or else an ellipsoid in the middle of an axial `scan` (x, y, z), where a prostate exam is centred."""
    if mask:
        return read_region(mask, scan)
    offsets = np.ix_(*(np.arange(size) - (size - 1) / 2 for size in scan.array.shape))
    x, y, z = (2 * offset * step / mm for offset, step, mm in zip(offsets, scan.spacing, PROSTATE_MM, strict=True))
    return x**2 + y**2 + z**2 <= 1


def without_dark_tissue(scan: Volume, region: np.ndarray) -> np.ndarray:
    """`region` without what is much darker than its median. Beside a prostate, that is the rectum, muscle and bone."""
    box, kept = bounding_box(region), region.copy()
    smooth = ndimage.gaussian_filter(scan.array[box].astype(np.float32), (*(2 / scan.spacing[:2]), 0))
    kept[box] &= smooth > 0.7 * np.median(smooth[region[box]])
    return kept


def brain_region(images: np.ndarray, pixel_mm: Sequence[float]) -> np.ndarray:
    """Brain tissue in magnitude `images` (row, column, slice): under the skull, and neither very dark nor very bright.

    That leaves out air, scalp and most fluid, whatever the weighting. Slices with little such tissue are left out
    too: near the top and the base of the skull, marrow and muscle would pass for brain.
    """
    smooth = ndimage.gaussian_filter(images, (1.5 / pixel_mm[0], 1.5 / pixel_mm[1], 0))
    air, bright = np.percentile(smooth, [2, 99])
    depth = np.zeros(images.shape)
    for index in range(images.shape[2]):
        head = np.pad(ndimage.binary_fill_holes(smooth[..., index] > air + 0.1 * (bright - air)), 1)
        depth[..., index] = ndimage.distance_transform_edt(head, pixel_mm)[1:-1, 1:-1]
    inside = depth > min(SCALP_AND_SKULL_MM, depth.max() / 3)
    tissue = np.median(smooth[inside]) if inside.any() else 0
    region = inside & (smooth > tissue / 1.6) & (smooth < tissue * 1.6)
    area = region.sum((0, 1))
    return region & (area > 0.6 * area.max())
