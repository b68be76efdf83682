"""What the readers of all raw formats have in common."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

MOST_SAMPLES_PER_SLICE = 2**27  # 1 GiB: 128 coils of 1024 × 1024
MOST_SLICES = 4096


class RawFile(ABC):
    """Reads one slice at a time and keeps no file open, so it can travel to a loader's workers.

    The defaults below stand for what a format does not say. Pairs are (row, column), which is (readout, phase).
    """

    path: Path
    shape: tuple[int, int, int, int]  # slices, coils, readout, phase
    size: tuple[int, int]  # of the final image
    pixel_mm: tuple[float, float] | None = None
    slice_mm: float | None = None
    affine: np.ndarray | None = None  # the place in the patient
    stacks: int = 1  # how many echoes or repetitions of the same slices follow each other
    acquisition: str = ""
    echo: tuple[int | None, int | None] = (None, None)
    limits: range | None = None  # the columns that the scan covers
    stored_rows = slice(None)  # the rows without the zeros that the reader adds

    @abstractmethod
    def kspace(self, index: int) -> np.ndarray:
        """A slice (coil, readout, phase) as the file lays it out. Its echo may be off the centre."""

    def target(self, index: int) -> np.ndarray | None:
        """The image that the file stores for a slice."""
        return None

    def noise(self) -> np.ndarray | None:
        """Samples (coil, sample) without any signal, as strong as the noise in k-space."""
        return None

    def calibration(self, index: int) -> np.ndarray | None:
        """The centred k-space (coil, readout, lines) of a slice's separate calibration scan."""
        return None


def check_size(slices: int, coils: int, readout: int, width: int) -> None:
    if not (0 < slices <= MOST_SLICES and 0 < coils * readout * width <= MOST_SAMPLES_PER_SLICE):
        raise ValueError(
            f"it claims {slices} slices of {coils} × {readout} × {width} samples; the limits are "
            f"1 to {MOST_SLICES} slices of 1 to {MOST_SAMPLES_PER_SLICE:,} samples"
        )
