"""One scan in several arms, as a radiologist sees it: axial, anterior up, the patient's left on the right."""

from collections.abc import Sequence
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


def read_alike(paths: Sequence[Path]) -> Scans:
    """The images on the first one's grid, all with the same mean and spread of brightness, and in one window.

    Arms may differ in their units. A window from each image's own percentiles would show a smoother image brighter.
    """
    volumes = [to_axial(read_volume(path)) for path in paths]
    shape, affine = volumes[0].array.shape, volumes[0].affine
    images = [resample(volume, shape, affine, nearest=False).T.astype(np.float32) for volume in volumes]
    for image in images:
        image -= image.mean()
        image /= image.std() or 1
    black, white = np.percentile([image[:, ::3, ::3] for image in images], WINDOW_PERCENTILES).tolist()
    return Scans([(image - black) / (white - black or 1) for image in images], affine)
