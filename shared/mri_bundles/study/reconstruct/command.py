"""The files that a reconstruction command is given, and those that it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.files import atomic, file_stem
from mri_bundles.study.steps.commands import Command

RESULT_SUFFIXES = (".h5", ".npy")


@dataclass(frozen=True)
class Reconstructor:
    program: Command

    def reconstruct(self, inputs: Path, outputs: Path, cases: Sequence[str]) -> None:
        """Raises `InputError` with the command's last lines if it fails or skips a case."""
        self.program.run({"input": inputs, "output": outputs}, cases, lambda case: result_file(outputs, case))


def write_input(folder: Path, case: str, kspace: np.ndarray, mask: np.ndarray, size: Sequence[int]) -> None:
    """`kspace` is (slice, coil, readout, phase), `mask` is (phase,), and `size` is the image's rows and columns."""
    with atomic(folder / f"{file_stem(case)}.h5") as partial, h5py.File(partial, "w") as file:
        file["kspace"], file["mask"] = kspace.astype(np.complex64, copy=False), mask.astype(bool)
        file.attrs["size"] = list(size)


def result_file(folder: Path, case: str) -> Path | None:
    return next(filter(Path.is_file, (folder / f"{file_stem(case)}{suffix}" for suffix in RESULT_SUFFIXES)), None)


def read_output(folder: Path, case: str, size: Sequence[int]) -> np.ndarray:
    """The magnitudes (slice, row, column) that were saved for `case`, cropped to the central `size`."""
    path = result_file(folder, case)
    if path is None:
        raise InputError(f'{folder} has no result for "{case}".')
    try:
        if path.suffix == ".npy":
            images = np.load(path)
        else:
            with h5py.File(path) as file:
                images = file["reconstruction"][()]
        images = np.abs(images).astype(np.float32)
    except (OSError, KeyError, ValueError, TypeError, EOFError):
        raise InputError(f"{path.name} is damaged, or has no array of numbers called `reconstruction`.") from None
    if images.ndim != 3 or np.less(images.shape[1:], size).any():
        raise InputError(
            f"{path.name} has the shape {images.shape}. Save (slice, readout, phase), "
            f"with images of at least {size[0]} × {size[1]}."
        )
    if not np.isfinite(images).all():
        raise InputError(f"{path.name} holds NaN or infinite values.")
    top, left = np.subtract(images.shape[1:], size) // 2
    return images[:, top : top + size[0], left : left + size[1]]
