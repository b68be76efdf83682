"""Multi-coil scans of real brain images: as they are, or in endless variety."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, assign_splits, read_cases
from mri_bundles.io.formats import is_dicom, scan_name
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
    stretch = random.uniform(0.72, 1.15, (count, 1, 1)) * random.uniform(0.9, 1.1, (count, 1, 2))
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
    volume: Tensor, slices: int, size: int, coils: int, random: np.random.Generator, *, one_array: bool = False
) -> Tensor:
    """The same of random slices, each with its own pose, contrast, array and noise."""
    picks = random.integers(int(0.08 * len(volume)), int(0.92 * len(volume) + 1), slices)
    images = _to_scan(_recontrasted(_posed(_square(volume[beside(volume, picks).long()]), random), random), size)
    noise = NOISE * np.exp(random.uniform(-2.3, 1.5, slices))
    return measure(images, _arrays(slices, coils, images, random, one_array), size, noise, random)
