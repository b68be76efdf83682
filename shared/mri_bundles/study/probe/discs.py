"""A soft-edged disc on a pixel grid: inserting it, and reading its contrast."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mri_bundles.metrics.contrast import contrast_of, ring_around, ring_reach

EDGE_MM = 1.0


class Disc:
    """A disc of diameter `size_mm`. Its arrays cover a window that holds it and its ring, around a middle pixel.

    Images are (slice, row, column), and `sites` is (site, 3), in the same order.
    """

    def __init__(self, size_mm: float, pixel_mm: tuple[float, float]) -> None:
        edge = max(EDGE_MM, *pixel_mm)
        self.size_mm = size_mm
        self.outer_mm = (size_mm + edge) / 2  # where the soft edge ends
        self.reach_mm = size_mm / 2 + ring_reach(pixel_mm)  # where the ring ends
        self.half = np.ceil(self.reach_mm / np.array(pixel_mm)).astype(int)
        down, across = (np.arange(-half, half + 1) * step for half, step in zip(self.half, pixel_mm, strict=True))
        distance = np.hypot(down[:, None], across)
        self.profile = np.clip((self.outer_mm - distance) / edge, 0, 1).astype(np.float32)
        self.inside = distance <= size_mm / 2 + 1e-6
        self.ring = ring_around(self.inside, pixel_mm)

    def draw(self, factor: np.ndarray, sites: np.ndarray, contrast: float) -> None:
        """Multiply `factor` in place by 1 + contrast × the disc, at each site."""
        height, width = self.profile.shape
        for index, top, left in sites - [0, *self.half]:
            factor[index, top : top + height, left : left + width] *= 1 + contrast * self.profile

    def read(self, difference: np.ndarray, scan: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """At each site, the disc's mean of `difference` minus the ring's, over the brightness of `scan` there."""
        return contrast_of(self._windows(difference, sites), self._windows(scan, sites), self.inside, self.ring)

    def _windows(self, images: np.ndarray, sites: np.ndarray) -> np.ndarray:
        index, top, left = (sites - [0, *self.half]).T
        return sliding_window_view(images, (1, *self.profile.shape))[index, top, left, 0]
