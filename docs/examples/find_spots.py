"""A simple detector for a study. It shows the format, and is no tool for diagnosis.

    detector: {command: [python, find_spots.py, "{images}", "{heatmaps}"]}

It marks spots that are brighter than the tissue around them, such as MS lesions on FLAIR. With --dark it marks
darker ones, such as prostate lesions on T2W. It needs NumPy, SciPy and nibabel.
"""

import argparse
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

SPOT_MM, SURROUNDINGS_MM, EDGE_MM = 0.5, 5, 5
FAINTEST = 0.1  # contrasts below this count as none


def heatmap_of(image, voxel_mm, *, dark):
    """Values from 0 to 1 that grow with a voxel's contrast against the tissue around it."""
    body = ndimage.binary_fill_holes(ndimage.gaussian_filter(image, 2 / voxel_mm) > image.mean() / 2)
    tissue = (body & (image > np.median(image[body]) / 2)).astype(np.float32)  # without fluid and air
    weight, total = (ndimage.gaussian_filter(part, SURROUNDINGS_MM / voxel_mm) for part in (tissue, tissue * image))
    around = np.where(weight > 0.1, total / weight.clip(0.1), np.inf)
    contrast = ndimage.gaussian_filter(image, SPOT_MM / voxel_mm) / around - 1
    inner = (ndimage.distance_transform_edt(body, voxel_mm) > EDGE_MM) & (weight > 0.1)
    return np.tanh(2 * ((-contrast if dark else contrast) - FAINTEST).clip(0)) * inner


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("heatmaps", type=Path)
    parser.add_argument("--dark", action="store_true")
    options = parser.parse_args()
    for path in sorted(options.images.glob("*.nii.gz")):
        scan = nibabel.load(path)
        heatmap = heatmap_of(scan.get_fdata(dtype=np.float32), np.array(scan.header.get_zooms()), dark=options.dark)
        nibabel.save(nibabel.Nifti1Image(heatmap.astype(np.float32), scan.affine), options.heatmaps / path.name)


if __name__ == "__main__":
    main()
