"""Reconstructing only the slices and rows that the discs are in, with a network that treats each slice alone."""

import numpy as np
from monai.data import MetaTensor
from monai.utils import convert_to_tensor

from mri_bundles.study.probe.scans import ProstateScan
from mri_bundles.transforms.sample import Sample
from mri_bundles.workflow.model import Model

MARGIN_MM = 12  # of context on each side of the region
ROW_MULTIPLE = 16  # so that a U-net's coarse grids lie as they do on the whole slice
TOLERANCE = 0.1  # of the discs' own size, pixel by pixel
ALL_ROWS = slice(None)


class Strips:
    """The image without discs comes from whole slices. What discs change in it comes from a strip around the region.

    The first slice with discs is reconstructed both ways. If the two differ, whole slices are used throughout.
    """

    def __init__(self, model: Model, scan: ProstateScan) -> None:
        self.model, self.scan = model, scan
        self.every_slice = np.arange(len(scan.slices))
        self.plain = self._reconstruct(model.acquire(scan.sample), self.every_slice, ALL_ROWS)
        self.rows, self.plain_strips = _rows_around(scan), np.empty(0)

    def __call__(self, factor: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        if (factor == 1).all():
            return self.plain[wanted]
        (acquired,) = map(self.model.acquire, self.scan.with_discs(factor, wanted))
        if self.rows != ALL_ROWS and not self.plain_strips.size:
            self.plain_strips = self._reconstruct(self.model.acquire(self.scan.sample), self.every_slice, self.rows)
            if not self._strips_agree(acquired, factor, wanted[:1]):
                self.rows = ALL_ROWS
        if self.rows == ALL_ROWS:
            return self._reconstruct(acquired, wanted, ALL_ROWS)
        return self._from_strips(acquired, wanted)

    def _strips_agree(self, acquired: Sample, factor: np.ndarray, one: np.ndarray) -> bool:
        difference = self._from_strips(acquired, one) - self._reconstruct(acquired, one, ALL_ROWS)
        discs = (self.scan.images * (factor - 1))[one]
        return bool(np.linalg.norm(difference[self.scan.region[one]]) <= TOLERANCE * np.linalg.norm(discs))

    def _from_strips(self, acquired: Sample, wanted: np.ndarray) -> np.ndarray:
        images = self.plain[wanted]
        images[:, self.rows] += self._reconstruct(acquired, wanted, self.rows) - self.plain_strips[wanted]
        return images

    def _reconstruct(self, acquired: Sample, wanted: np.ndarray, rows: slice) -> np.ndarray:
        part = (..., rows, self.scan.slices[wanted])
        volumes = {key: convert_to_tensor(acquired[key])[part] for key in ("image", "measured") if key in acquired}
        image = MetaTensor(volumes["image"], affine=acquired["image"].affine)
        return self.model.reconstruct(acquired | volumes | {"image": image})["pred"].numpy()[0].T


def _rows_around(scan: ProstateScan) -> slice:
    """The strip, or all rows if aliasing runs down the columns."""
    if scan.row_axis != 1:
        return ALL_ROWS
    filled, margin = np.flatnonzero(scan.region.any((0, 2))), MARGIN_MM / scan.pixel_mm[0]
    top = max(0, round((filled[0] - margin) / ROW_MULTIPLE))
    bottom = round((filled[-1] + 1 + margin) / ROW_MULTIPLE)
    return slice(top * ROW_MULTIPLE, bottom * ROW_MULTIPLE)
