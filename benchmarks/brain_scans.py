"""The slices and masks that the brain benchmarks score on. All k-space is (coil, readout, phase)."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from mri_bundles.kspace.fourier import centre_crop, fftc, ifftc
from mri_bundles.kspace.masks import brain_mask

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
