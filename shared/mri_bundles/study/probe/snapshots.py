"""Small pictures of the sites and of the region, saved so that the report needs no scan."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from mri_bundles.io.files import atomic
from mri_bundles.study.pages.pictures import grey
from mri_bundles.study.probe.scans import Scan

FILE = "pictures.npz"
SITE_PIXELS, OVERVIEW_PIXELS, OVERVIEWS = 96, 256, 12
PLACE = ["case", "slice", "row", "column"]


def site_field_mm(size_mm: float) -> float:
    return max(30, 3 * size_mm)


class Snapshots:
    """Of every site of one size: its place, the scan there, and the arm's image with the disc. All are in 8 bits.

    The first scans also give an overview of their middle probed slice, with the region.
    """

    def __init__(self, size_mm: float) -> None:
        self.size_mm = size_mm
        self.arrays: dict[str, list[object]] = defaultdict(list)

    def add(self, scan: Scan, rows: pd.DataFrame, images: np.ndarray) -> None:
        for site in rows[rows["size_mm"] == self.size_mm][PLACE].to_dict("records"):
            index, centre = np.searchsorted(scan.slices, site["slice"]), (site["row"], site["column"])
            before, after = (
                _square(one[index], scan.pixel_mm, centre, site_field_mm(self.size_mm), SITE_PIXELS)
                for one in (scan.images, images)
            )
            white = 1.3 * np.percentile(before, 98)
            for name, value in (site | {"scan": grey(before, 0, white), "arm": grey(after, 0, white)}).items():
                self.arrays[str(name)].append(value)
        shown = self.arrays["overview_case"]
        if len(shown) < OVERVIEWS and scan.case.name not in shown:
            self._add_overview(scan)

    def _add_overview(self, scan: Scan) -> None:
        index, shape = len(scan.slices) // 2, np.array(scan.images.shape[1:])
        image, region = (
            _square(one[index], scan.pixel_mm, (shape - 1) / 2, max(shape * scan.pixel_mm), OVERVIEW_PIXELS)
            for one in (scan.images, scan.region)
        )
        self.arrays["overview_case"].append(scan.case.name)
        self.arrays["overview"].append(grey(image, 0, np.percentile(image, 99.5)))
        self.arrays["region"].append(region > 0.5)

    def save(self, folder: Path) -> None:
        with atomic(folder / FILE) as partial:
            np.savez(partial, allow_pickle=False, **{name: np.array(one) for name, one in self.arrays.items()})


def _square(
    image: np.ndarray, pixel_mm: tuple[float, float], centre: tuple[int, int] | np.ndarray, field_mm: float, pixels: int
) -> np.ndarray:
    """The square of side `field_mm` around the pixel `centre`, with square pixels."""
    steps = field_mm / pixels / np.array(pixel_mm)
    corner = centre - steps * (pixels - 1) / 2
    return ndimage.affine_transform(image.astype(np.float32), steps, corner, (pixels, pixels), order=1)
