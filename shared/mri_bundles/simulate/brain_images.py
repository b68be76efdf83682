"""Multi-coil scans of real brain images: as they are, or in endless variety."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, assign_splits, read_cases
from mri_bundles.io.formats import is_dicom, scan_name
from mri_bundles.kspace.calibration import enlarged
from mri_bundles.kspace.fourier import centre_crop, fftc, ifftc, power
from mri_bundles.simulate.coils import beside, coil_arrays, measure

NOISE = 0.01


def image_cases(images: Path, seed: int) -> list[Case]:
    """A list or a folder of scans as any bundle reads it, or else a folder of scan files for each patient."""
    if not images.exists():
        raise InputError(f"{images} does not exist. Give a folder of brain images.")
    files = sorted(file for file in images.glob("*/*") if not is_dicom(file) and not file.name.startswith("."))
    if not files or (images / "cases.csv").exists():
        return read_cases(images, kind="volume", seed=seed)
    return assign_splits(
        [Case(f"{file.parent.name}_{scan_name(file)}", file.parent.name, file) for file in files], seed
    )


def _square(images: Tensor) -> Tensor:
    side = 2 * -(-max(images.shape[1:]) // 2)
    rows, columns = side - images.shape[1], side - images.shape[2]
    return functional.pad(images.clamp_min(0), [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])


def _to_scan(images: Tensor, size: int) -> Tensor:
    """Square slices with a peak of one, at `size` or, where they have the detail, at twice that."""
    size = 2 * size if 2 * size <= images.shape[-1] else size
    extra = max(0, size - images.shape[-1] + 1) // 2
    resized = power(ifftc(centre_crop(functional.pad(fftc(images), [extra] * 4), (size, size)))).sqrt()
    return resized / resized.max().clamp_min(1e-30)


def _posed(images: Tensor, random: np.random.Generator) -> Tensor:
    """Each slice under any quarter turn, mirror, tilt, zoom and shift."""
    count = len(images)
    angle = random.integers(4, size=count) * np.pi / 2 + random.normal(0, 0.15, count)
    turn = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], 1).reshape(count, 2, 2)
    stretch = random.triangular(0.68, 0.9, 1.45, (count, 1, 1)) * random.uniform(0.9, 1.1, (count, 1, 2))
    pose = np.dstack([turn * stretch * random.choice([-1, 1], (count, 1, 2)), random.normal(0, 0.04, (count, 2))])
    line = torch.linspace(-1, 1, images.shape[-1], device=images.device)
    x, y, shift = beside(images, pose)[:, None, None].unbind(-1)
    grid = line[:, None] * x + (line[:, None, None] * y + shift)
    return functional.grid_sample(images[:, None], grid, "bicubic", align_corners=True)[:, 0].clamp_min(0)


def _recontrasted(images: Tensor, random: np.random.Generator) -> Tensor:
    """Each slice under a random curve over its grey values, which leaves the air dark."""

    def draw(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, (len(images), 1, 1))

    grey = images / images.amax((1, 2), keepdim=True).clamp_min(1e-30)
    curved, wobble = grey ** beside(images, np.exp(draw(-0.9, 0.4))), draw(0, 0.4)
    waves = sum(beside(images, wobble * draw(-1, 1) / order) * (torch.pi * order * curved).sin() for order in (1, 2, 4))
    return (curved + waves).abs() * grey.square() / (grey.square() + beside(images, draw(0.005, 0.06) ** 2))


def _scalp(images: Tensor, random: np.random.Generator) -> Tensor:
    """A weight from 0 to 1 for the outer layer of each head."""
    tissue = (images > 0.15 * images.amax((1, 2), keepdim=True)).float()
    sides = [tissue.cummax(axis).values * tissue.flip(axis).cummax(axis).values.flip(axis) for axis in (1, 2)]
    depth = (sides[0] * sides[1])[:, None]
    reach = max(1, round(images.shape[-1] * random.uniform(0.02, 0.045)))
    for window in 2 * [(2 * reach + 1, 1), (1, 2 * reach + 1)]:
        depth = functional.avg_pool2d(depth, window, 1, (window[0] // 2, window[1] // 2))
    return ((0.96 - depth[:, 0]) * 20).clamp(0, 1)


def _off_resonant(images: Tensor, random: np.random.Generator) -> Tensor:
    """Complex slices, with the abrupt phases of real scans.

    The scalp's fat has its own brightness and phase, and is shifted along the readout. The field is disturbed in
    patches, as near the sinuses and in vessels. The echo is a little off centre.
    """
    count, size = len(images), images.shape[-1]

    def draw(low: float, high: float, chance: float = 1.0) -> Tensor:
        return beside(images, random.uniform(low, high, (count, 1, 1)) * (random.random((count, 1, 1)) < chance))

    def field(knots: int) -> Tensor:
        return enlarged(beside(images, random.normal(size=(count, knots, knots))), (size, size))

    grey = images / images.amax((1, 2), keepdim=True).clamp_min(1e-30)
    fat = images * _scalp(images, random) * (10 * (grey + 0.1 * field(40) - draw(0, 0.5))).sigmoid()
    shifted = fat.roll(round(random.normal(0, size / 150)), 1) * draw(-0.5, 1).exp()
    mixed = images - fat + shifted * (1j * draw(-np.pi, np.pi, 0.5)).exp()
    patches = (field(6) - 0.8).clamp_min(0) * field(20) * draw(0, 2, 0.3)
    vessels = (field(size // 2) - 2.2).clamp_min(0) * draw(-3, 3, 0.3)
    line = torch.linspace(-np.pi, np.pi, size, device=images.device)
    return mixed * (1j * (patches + vessels + line * draw(-2, 2, 0.4) + line[:, None] * draw(-2, 2, 0.4))).exp()


def _arrays(count: int, coils: int, images: Tensor, random: np.random.Generator, one_array: bool) -> Tensor:
    return (
        coil_arrays(1, coils, images, np.random.default_rng(0))
        if one_array
        else coil_arrays(count, coils, images, random)
    )


def plain_scan(
    volume: Tensor, slices: int, size: int, coils: int, random: np.random.Generator, *, one_array: bool
) -> Tensor:
    """Coil images (slice, coil, size, size) of the central `slices` of `volume` (slice, y, x).

    With `one_array` every scan has the same coils, as on one scanner.
    """
    images = _to_scan(_square(volume[max(0, (len(volume) - slices) // 2) :][:slices]), size)
    return measure(images, _arrays(1, coils, images, random, one_array), size, np.array(NOISE), random)


def varied_scan(
    volume: Tensor,
    slices: int,
    size: int,
    coils: int,
    random: np.random.Generator,
    *,
    one_array: bool = False,
    width: int | None = None,
) -> Tensor:
    """The same of random slices, each with its own pose, contrast, phase, array and noise."""
    picks = random.integers(int(0.08 * len(volume)), int(0.92 * len(volume) + 1), slices)
    images = _square(volume[beside(volume, picks).long()])
    if images.shape[-1] > 2 * size:  # the rest would only take time
        images = _to_scan(images, size)
    images = _to_scan(_recontrasted(_posed(images, random), random), size)
    noise = NOISE * np.exp(random.uniform(-2.0, 2.0, slices))
    arrays = _arrays(slices, coils, images, random, one_array)
    return measure(_off_resonant(images, random), arrays, size, noise, random, width)
