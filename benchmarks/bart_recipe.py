"""A fair BART reconstruction: two sets of ESPIRiT maps, L1-wavelet `pics`, and the measured lines put back."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np

WEIGHTS = (0.002, 0.01)  # quality comparisons give BART the better of these, chosen with the truth in hand


def _read(path: Path) -> np.ndarray:
    """A BART array as (set, coil, readout, phase)."""
    readout, width, _, coils, sets = map(int, path.with_suffix(".hdr").read_text().splitlines()[1].split()[:5])
    return np.fromfile(path, np.complex64).reshape(sets, coils, width, readout).swapaxes(-2, -1)


def _centred(transform: Callable[..., np.ndarray], values: np.ndarray) -> np.ndarray:
    return np.fft.fftshift(transform(np.fft.ifftshift(values, (-2, -1)), norm="ortho"), (-2, -1))


def bart_reconstructions(
    kspace: np.ndarray, known: np.ndarray, folder: Path, weights: tuple[float, ...] = WEIGHTS
) -> list[np.ndarray]:
    """One RSS image per weight, of zero-filled `kspace` (coil, readout, phase). `known` is its mask."""
    coils, readout, width = kspace.shape
    (folder / "kspace.hdr").write_text(f"# Dimensions\n{readout} {width} 1 {coils}\n")
    kspace.transpose(0, 2, 1).astype(np.complex64).tofile(folder / "kspace.cfl")

    def bart(command: str) -> None:
        subprocess.run(["bart", *command.split()], cwd=folder, check=True, capture_output=True)

    bart("ecalib -m2 -c0 kspace maps")
    images = []
    for weight in weights:
        bart(f"pics -S -e -l1 -r{weight} -i60 kspace maps image")
        predicted = _centred(np.fft.fft2, (_read(folder / "maps.cfl") * _read(folder / "image.cfl")).sum(0))
        images.append(np.linalg.norm(_centred(np.fft.ifft2, np.where(known, kspace, predicted)), axis=0))
    return images
