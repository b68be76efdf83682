"""The slices and masks that the brain benchmarks score on. All k-space is (coil, readout, phase)."""

import os
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from mri_bundles.io.volumes import read_volume, to_axial
from mri_bundles.kspace.fourier import centre_crop, fftc, ifftc
from mri_bundles.kspace.masks import brain_mask
from mri_bundles.simulate.brain_images import plain_scan, varied_scan

DATA = Path(os.environ["MRI_BUNDLES_DATA"]) / "brain"


class Trial(NamedTuple):
    """A `full` slice, and one `mask` of a `kind`."""

    name: str
    kind: str
    full: np.ndarray
    mask: np.ndarray


def rss(kspace: np.ndarray) -> np.ndarray:
    return ifftc(torch.tensor(kspace)).norm(dim=-3).numpy()


def nmse(image: np.ndarray, full: np.ndarray) -> float:
    truth = rss(full).astype(float)
    return float(np.square(image - truth).sum() / np.square(truth).sum())


def real_slices() -> dict[str, np.ndarray]:
    files = {name: np.load(DATA / f"kspace/{name}.npy") for name in ("mprage_4coil", "folded_8coil", "prescan_16coil")}
    files["prescan_16coil"] = files["prescan_16coil"].swapaxes(1, 2)
    return {name: np.ascontiguousarray(kspace, np.complex64) for name, kspace in files.items()}


def altered_slices() -> dict[str, np.ndarray]:
    """The real slices as other protocols would have measured them."""
    real, random = real_slices(), np.random.default_rng(0)
    mprage, folded = real["mprage_4coil"], real["folded_8coil"]
    noise = random.normal(size=(*folded.shape, 2)) @ np.array([1, 1j]) * 3 * folded[:, :20, :20].real.std()
    slices = {
        "mprage, other direction": mprage.swapaxes(1, 2),
        "mprage, 128 lines": centre_crop(torch.tensor(mprage), (128, 128)).numpy(),
        "folded, other direction": folded.swapaxes(1, 2),
        "folded, noisy": folded + noise,
    }
    images = ifftc(torch.tensor(mprage))
    narrow = images[..., 48:208].clone()
    narrow[..., :48] += images[..., 208:]
    narrow[..., -48:] += images[..., :48]
    slices["mprage, folded"] = fftc(narrow).numpy()
    return {name: np.ascontiguousarray(kspace, np.complex64) for name, kspace in slices.items()}


def scanner_mask(width: int, acceleration: int, offset: int) -> np.ndarray:
    """Every `acceleration`-th line, and 24 central ones."""
    lines = np.arange(width)
    return (lines % acceleration == offset) | (np.abs(lines - width // 2 + 0.5) < 12)


def trials(slices: dict[str, np.ndarray], most: int = 4) -> Iterator[Trial]:
    """Each slice under at most `most` offsets or draws of each kind of mask."""
    for name, full in slices.items():
        width = full.shape[-1]
        for acceleration in (2, 4):
            for offset in range(min(most, acceleration)):
                yield Trial(name, f"scanner R{acceleration}", full, scanner_mask(width, acceleration, offset))
        for seed in range(most * (width > 64)):  # of 64 lines, this mask leaves five to calibrate on: too few for BART
            yield Trial(name, "random R4", full, brain_mask(width, 4, None, "random", np.random.RandomState(seed)))


def volumes(patient: str) -> list[torch.Tensor]:
    files = sorted((DATA / "images" / patient).iterdir())
    return [torch.tensor(to_axial(read_volume(file)).array.T.astype(np.float32)) for file in files]


def simulated_trials() -> Iterator[Trial]:
    """Three slices of each scan of the test patient, 320 x 320 under 16 coils, with fastMRI's random masks."""
    for number, volume in enumerate(volumes("patient19")):
        scan = fftc(plain_scan(volume, 3, 320, 16, np.random.default_rng(number), one_array=False)).numpy()
        for (index, full), acceleration in product(enumerate(scan), (4, 8)):
            mask = brain_mask(320, acceleration, None, "random", np.random.RandomState(3 * number + index))
            yield Trial("simulated", f"random R{acceleration}", full, mask)


def varied_trials(patient: str, count: int) -> Iterator[Trial]:
    """Slices of one patient as the starter's training draws them: any pose, coils, noise, fold-over and mask."""
    scans, random = volumes(patient), np.random.default_rng(0)
    for number in range(count):
        size, coils = int(random.choice([64, 96, 128, 160, 192, 256])), int(random.choice([4, 6, 8, 12]))
        width = 8 * round(size * random.uniform(0.6, 0.8) / 8) if random.random() < 0.25 else size
        full = fftc(varied_scan(scans[number % len(scans)], 1, size, coils, random, width=width))[0].numpy()
        pattern = ("scanner", "random")[number // len(scans) % 2]
        acceleration = int(random.choice([2, 3, 4, 4, 6, 8]))
        mask = brain_mask(width, acceleration, None, pattern, np.random.RandomState(number))
        yield Trial("varied", f"{pattern} R{acceleration}", full, mask)
