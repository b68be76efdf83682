"""Reconstructing only the part of a prostate volume that holds the discs, where that changes no reading."""

from math import ceil, floor

import numpy as np
from monai.data import MetaTensor
from torch import nn

from mri_bundles.networks import SliceWise, ZeroFilled
from mri_bundles.networks.single_coil import SingleCoilNet
from mri_bundles.study.probe.readings import Reconstruct
from mri_bundles.study.probe.scans import ProstateScan
from mri_bundles.workflow.model import Model

MARGIN_MM = 12  # of context on each side of the region
ROW_MULTIPLE = 8  # so that a U-net's coarse grids lie as they do on the whole slice
STRIP_TOLERANCE = 0.1  # of the discs themselves, pixel by pixel
SLICE_TOLERANCE = 2e-3  # of the image; about the rounding of 16 bits
ALL_ROWS = slice(None)


def works_on_strips(network: nn.Module) -> bool:
    """Whether we know that a row of the result depends on nearby rows only. Of a user's network we never do."""
    inner = network.network if type(network) is SliceWise else network
    return type(inner) in (nn.Identity, ZeroFilled, SingleCoilNet)


class Strips:
    """The image without discs comes from whole slices. What discs change in it comes from a strip around the region.

    The first slice with discs is reconstructed both ways. If the two differ, whole slices are used throughout.
    """

    def __init__(self, model: Model, scan: ProstateScan) -> None:
        self.model, self.scan, self.rows = model, scan, _rows_around(scan)
        self.no_discs = np.ones_like(scan.images)
        self.plain = _reconstruct(model, scan, self.no_discs, scan.slices)
        self.plain_strips = np.empty(0)

    def __call__(self, factor: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        if (factor == 1).all():
            return self.plain[wanted]
        if self.rows != ALL_ROWS and not self.plain_strips.size:
            self.plain_strips = _reconstruct(self.model, self.scan, self.no_discs, self.scan.slices, self.rows)
            if not self._strips_agree(factor, wanted[:1]):
                self.rows = ALL_ROWS
        return self._from_slices(factor, wanted) if self.rows == ALL_ROWS else self._from_strips(factor, wanted)

    def _strips_agree(self, factor: np.ndarray, one: np.ndarray) -> bool:
        difference = self._from_strips(factor, one) - self._from_slices(factor, one)
        discs = (self.scan.images * (factor - 1))[one]
        return bool(np.linalg.norm(difference[self.scan.region[one]]) <= STRIP_TOLERANCE * np.linalg.norm(discs))

    def _from_slices(self, factor: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return _reconstruct(self.model, self.scan, factor, self.scan.slices[wanted])

    def _from_strips(self, factor: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        images = self.plain[wanted]
        strips = _reconstruct(self.model, self.scan, factor, self.scan.slices[wanted], self.rows)
        images[:, self.rows] += strips - self.plain_strips[wanted]
        return images


def by_slices(model: Model, scan: ProstateScan, whole: Reconstruct) -> Reconstruct:
    """For a network that is declared `slice_wise`: only the wanted slices, if they come out as in the `whole` scan."""
    # A network's input is divided by the volume's peak, so the slice that holds it always goes along.
    brightest = int(model.acquire(scan.sample)["image"][0].amax((0, 1)).argmax())

    def alone(factor: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return _reconstruct(model, scan, factor, np.append(scan.slices[wanted], brightest))[:-1]

    trial = np.ones_like(scan.images), np.arange(0, len(scan.slices), 2)
    expected = whole(*trial)
    return alone if np.linalg.norm(alone(*trial) - expected) <= SLICE_TOLERANCE * np.linalg.norm(expected) else whole


def _reconstruct(
    model: Model, scan: ProstateScan, factor: np.ndarray, slices: np.ndarray, rows: slice = ALL_ROWS
) -> np.ndarray:
    """These `rows` of these `slices` of the volume, as (slice, row, column)."""
    sample = scan.volume_with(factor)
    image = MetaTensor(sample["scan"].as_tensor()[..., rows, slices], affine=sample["scan"].affine)
    sample |= {"image": image, "scan": image}
    if "phase" in sample:
        sample["phase"] = sample["phase"][..., rows, slices]
    return model.reconstruct(model.acquire(sample))["pred"].numpy()[0].T


def _rows_around(scan: ProstateScan) -> slice:
    """The strip, or all rows if aliasing runs down the columns."""
    if scan.row_axis != 1:
        return ALL_ROWS
    filled, margin = np.flatnonzero(scan.region.any((0, 2))), MARGIN_MM / scan.pixel_mm[0]
    top = max(0, floor((filled[0] - margin) / ROW_MULTIPLE))
    bottom = ceil((filled[-1] + 1 + margin) / ROW_MULTIPLE)
    return slice(top * ROW_MULTIPLE, bottom * ROW_MULTIPLE)
