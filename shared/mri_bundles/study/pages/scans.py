"""One scan in several arms, as a radiologist sees it: axial, anterior up, the patient's left on the right."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mri_bundles.io.volumes import read_volume, resample, to_axial

WINDOW_PERCENTILES = (0.5, 99.8)
THREADS = 4  # that read and compress scans at once; each holds one case in memory


@dataclass(frozen=True)
class Scans:
    """`images` are (slice, row, column), with 0 as black and 1 as white. `affine` takes (column, row, slice) to mm."""

    images: list[np.ndarray]
    affine: np.ndarray

    @property
    def pixel_mm(self) -> float:
        return float(np.linalg.norm(self.affine[:3, 0]))

    @property
    def aspect(self) -> float:
        return float(np.linalg.norm(self.affine[:3, 1])) / self.pixel_mm


def read_alike(paths: Sequence[Path], *, rescaled: Collection[Path]) -> Scans:
    """The images on the first one's grid, and in one window. Those `rescaled` get its mean and spread of brightness.

    A window from each image's own percentiles would show a smoother image brighter.
    """
    volumes = [to_axial(read_volume(path)) for path in paths]
    shape, affine = volumes[0].array.shape, volumes[0].affine
    images = [resample(volume, shape, affine, nearest=False).T.astype(np.float32) for volume in volumes]
    mean, spread = images[0].mean(), images[0].std()
    for index in (index for index, path in enumerate(paths) if path in rescaled):
        images[index] = (images[index] - images[index].mean()) * (spread / (images[index].std() or 1)) + mean
    black, white = np.percentile([image[:, ::3, ::3] for image in images], WINDOW_PERCENTILES).tolist()
    return Scans([(image - black) / (white - black or 1) for image in images], affine)
