"""BART's ESPIRiT reconstruction as an arm of a study.

    BART: {command: [python, bart_espirit.py, "{input}", "{output}"], acceleration: 4}

It estimates two sets of sensitivity maps, runs `pics` with an L1-wavelet penalty, and puts the measured lines back.
It needs the program `bart`, NumPy and h5py.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np


def centred(transform, values, axes=(-2, -1)):
    return np.fft.fftshift(transform(np.fft.ifftshift(values, axes), axes=axes, norm="ortho"), axes)


def read_bart(path):
    """A BART array as (set, coil, readout, phase)."""
    readout, width, _, coils, sets = map(int, path.with_suffix(".hdr").read_text().splitlines()[1].split()[:5])
    return np.fromfile(path, np.complex64).reshape(sets, coils, width, readout).swapaxes(-2, -1)


def reconstruct(kspace, mask, rows, weight, folder):
    """The magnitude image of one slice's `kspace` (coil, readout, phase)."""
    if not kspace.any():
        return np.zeros((rows, kspace.shape[2]))
    # Scanners record twice the rows that the image shows. Dropping the others halves the time.
    top = (kspace.shape[1] - rows) // 2
    kspace = centred(np.fft.fftn, centred(np.fft.ifftn, kspace, (1,))[:, top : top + rows], (1,))
    coils, readout, width = kspace.shape
    (folder / "kspace.hdr").write_text(f"# Dimensions\n{readout} {width} 1 {coils}\n")
    kspace.transpose(0, 2, 1).astype(np.complex64).tofile(folder / "kspace.cfl")
    central = 2 * min(np.argmin(np.r_[side, False]) for side in (mask[width // 2 :], mask[width // 2 :: -1])) - 1
    maps = f"ecalib -m{min(coils, 2)} -c0 -k{min(6, central - 1)} kspace maps"  # the kernel must fit the central lines
    for command in (maps, f"pics -S -e -l1 -r{weight} -i60 kspace maps image"):
        subprocess.run(["bart", *command.split()], cwd=folder, check=True)
    predicted = centred(np.fft.fftn, (read_bart(folder / "maps.cfl") * read_bart(folder / "image.cfl")).sum(0))
    return np.linalg.norm(centred(np.fft.ifftn, np.where(mask, kspace, predicted)), axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--weight", type=float, default=0.002, help="of the penalty; try 0.01 for noisy scans")
    options = parser.parse_args()
    for path in sorted(options.input.glob("*.h5")):
        with h5py.File(path) as file, tempfile.TemporaryDirectory() as folder:
            mask, (rows, _) = file["mask"][()], file.attrs["size"]
            images = [reconstruct(kspace, mask, rows, options.weight, Path(folder)) for kspace in file["kspace"]]
        np.save(options.output / f"{path.stem}.npy", np.stack(images))


if __name__ == "__main__":
    main()
