"""The fully sampled scans, as the probe sees them: a few slices, their region, and the same with discs in them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mri_bundles.errors import InputError
from mri_bundles.io.band import acquired_band
from mri_bundles.io.cases import Case
from mri_bundles.io.formats import is_raw
from mri_bundles.io.raw import RawScan, open_raw
from mri_bundles.io.volumes import Volume
from mri_bundles.kspace.fourier import centre_crop, fftc, ifftc
from mri_bundles.simulate.regions import brain_region, prostate_region, read_region, region_files, without_dark_tissue
from mri_bundles.study.probe.settings import Probe
from mri_bundles.transforms import LoadKspaced, LoadScand
from mri_bundles.transforms.sample import Sample
from mri_bundles.transforms.undersampling import simulated_phase

PROSTATE_SLICES, BRAIN_SLICES = 48, 18  # in all scans together; a slice of a brain has room for many more sites
FEWEST_SLICES = 2  # of each scan


@dataclass(frozen=True)
class Scan(ABC):
    """`images` and `region` are (slice, row, column), and hold only the `slices` that are probed.

    Aliasing runs along the rows if `row_axis` is 1, and down the columns if it is 2.
    """

    case: Case
    slices: np.ndarray
    images: np.ndarray
    region: np.ndarray
    pixel_mm: tuple[float, float]
    row_axis: int

    @abstractmethod
    def with_discs(self, factor: np.ndarray, wanted: np.ndarray) -> Iterator[Sample]:
        """What an arm must undersample to give `images[wanted]`, with the object multiplied by `factor`."""

    @abstractmethod
    def probed_part(self, reconstructed: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The `wanted` slices, from the arm's result (slice, readout, phase) for those samples."""


@dataclass(frozen=True)
class ProstateScan(Scan):
    """An arm gets the whole volume, since a network may look at neighbouring slices."""

    sample: Sample

    def volume_with(self, factor: np.ndarray) -> Sample:
        image = self.sample["scan"].clone()
        image.as_tensor()[0, :, :, self.slices] = torch.from_numpy((self.images * factor).T)
        return self.sample | {"image": image, "scan": image}

    def with_discs(self, factor: np.ndarray, wanted: np.ndarray) -> Iterator[Sample]:
        yield self.volume_with(factor)

    def probed_part(self, reconstructed: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return reconstructed[self.slices[wanted]].swapaxes(1, self.row_axis)


@dataclass(frozen=True)
class BrainScan(Scan):
    """An arm gets only the wanted slices. Every coil's image is multiplied."""

    raw: RawScan

    def with_discs(self, factor: np.ndarray, wanted: np.ndarray) -> Iterator[Sample]:
        for index in wanted:
            sample = _load_slice(self.case, self.raw, int(self.slices[index]))
            kspace = torch.tensor(sample["kspace"], dtype=torch.complex64)
            coil_images = ifftc(kspace)
            centre_crop(coil_images, self.raw.size).mul_(torch.from_numpy(factor[index]))
            yield sample | {"kspace": (fftc(coil_images) * (kspace != 0).any(0)).numpy()}  # zero padding stays zero

    def probed_part(self, reconstructed: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return reconstructed


def opener(probe: Probe, cases: Sequence[Case], acquisition: Mapping[str, Any]) -> Callable[[Case], Scan]:
    """Opens one of `cases`, for an arm that meets `acquisition`. R1 meets none."""
    masks = region_files(probe.regions, cases) if probe.regions else {}

    def slices(in_all: int) -> int:
        return max(FEWEST_SLICES, ceil(in_all / len(cases)))

    def open_scan(case: Case) -> Scan:
        if is_raw(case.image):
            return _brain_scan(case, masks.get(case.name), slices(BRAIN_SLICES), probe.pixel_mm)
        return _prostate_scan(case, masks.get(case.name), slices(PROSTATE_SLICES), acquisition)

    return open_scan


def _prostate_scan(case: Case, mask: Path | None, slices: int, acquisition: Mapping[str, Any]) -> ProstateScan:
    sample = LoadScand()({"case": case})
    image = sample["scan"]
    volume = Volume(image.numpy()[0], image.affine.numpy())
    axis = 0 if acquisition.get("direction", "left_right") == "left_right" else sample["phase_axis"] or 0
    # Both would otherwise be read from the image, and could change with the discs.
    if acquisition.get("phase"):
        sample["phase"] = simulated_phase(image, axis, acquisition["mask_seed"])
    sample["acquired_lines"] = {axis: sample["acquired_lines"].get(axis) or acquired_band(volume.array, axis)}
    region = (read_region(mask, volume) if mask else without_dark_tissue(volume, prostate_region(volume))).T
    chosen = _spread_over(region, slices, case)
    pixel_mm = float(volume.spacing[1]), float(volume.spacing[0])
    return ProstateScan(case, chosen, volume.array.T[chosen], region[chosen], pixel_mm, 1 + axis, sample)


def _brain_scan(case: Case, mask: Path | None, slices: int, pixel_mm: tuple[float, float] | None) -> BrainScan:
    raw = open_raw(case.image)
    pixel = raw.pixel_mm or pixel_mm
    if not pixel:
        raise InputError(
            f"{case.image} does not record its field of view, so a lesion's size in mm is unknown. Give the pixel "
            "size, as `--pixel-mm 0.7`, or in study.yaml as `probe: {pixel_mm: 0.7}`."
        )
    images = np.stack([_root_sum_of_squares(case, raw, index) for index in range(raw.slices)])
    if mask:
        region = read_region(mask, Volume(images.T, raw.affine)).T
    else:
        region = np.moveaxis(brain_region(np.moveaxis(images, 0, 2), pixel), 2, 0)
    chosen = _spread_over(region, slices, case)
    return BrainScan(case, chosen, images[chosen], region[chosen], pixel, 1, raw)


def _load_slice(case: Case, raw: RawScan, index: int) -> Sample:
    return LoadKspaced(target=False)({"case": case, "raw": raw, "slice": index, "slices": raw.slices})


def _root_sum_of_squares(case: Case, raw: RawScan, index: int) -> np.ndarray:
    """From the k-space itself: an image that is stored beside it may have been filtered or scaled."""
    kspace = _load_slice(case, raw, index)["kspace"]
    coil_images = centre_crop(ifftc(torch.tensor(kspace, dtype=torch.complex64)), raw.size)
    return coil_images.abs().double().norm(dim=0).float().numpy()  # squares of raw values can leave single precision


def _spread_over(region: np.ndarray, most: int, case: Case) -> np.ndarray:
    """Up to `most` slices, at even steps through the region's volume."""
    if not region.any():
        raise InputError(f"The probe finds no place for lesions in {case.image}. Give masks of the organ as `regions`.")
    area = region.sum((1, 2)).cumsum()
    return np.unique(np.searchsorted(area, (np.arange(most) + 0.5) / most * area[-1]))
