"""One image's quality against its scan."""

from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from torch import Tensor

from mri_bundles.io.volumes import Volume
from mri_bundles.kspace.fourier import centre_crop, keep_measured, power
from mri_bundles.metrics.image import GAUSSIAN_MARGIN, gaussian_ssim_map, image_quality
from mri_bundles.study.score.rules import Scoring
from mri_bundles.transforms.geometry import Resampled
from mri_bundles.transforms.sample import as_volume


def paper_quality(image: Volume, scan: Volume, mask: Volume | None, scoring: Scoring) -> dict[str, float]:
    """Of axial volumes, as in the prostate paper: on the scoring grid, with each crop scaled to 0–1."""
    prediction, target = (_unit_range(_on_grid(volume, scoring)) for volume in (image, scan))
    row = image_quality(prediction, target, scoring.window)
    if mask and mask.array.any():
        inner = slice(GAUSSIAN_MARGIN, -GAUSSIAN_MARGIN)
        inside = _on_grid(mask, scoring)[:, inner, inner] > 0
        if (shown := inside.any(dim=(1, 2))).any():
            row["lesion_ssim"] = float(gaussian_ssim_map(prediction[shown], target[shown])[inside[shown]].mean())
    return row


def fastmri_quality(image: Volume, scan: Volume, scoring: Scoring) -> dict[str, float]:
    """Of volumes (column, row, slice) in the scanner's units. fastMRI scores the central square of a tall image."""
    columns, rows, _ = scan.array.shape
    prediction, target = (
        centre_crop(torch.from_numpy(one.array.T), (min(rows, columns), columns)) for one in (image, scan)
    )
    return image_quality(prediction, target, scoring.window)


def split_error(image: Volume, scan: Volume, facts: dict[str, Any]) -> dict[str, float]:
    """The error on the measured lines and on the others, as shares of the scan's energy (Bhadra et al., 2021).

    It is approximate, since a magnitude has lost the measurement's phase.
    """
    error = torch.from_numpy(image.array - scan.array).movedim(facts["phase_axis"], -1).contiguous()
    mask = torch.zeros(1, error.shape[-1], dtype=torch.bool)
    mask[0, facts["lines"]] = True
    measured, energy = float(power(keep_measured(error, mask)).sum()), float(np.square(scan.array).sum())
    return {"error_measured": measured / energy, "error_unmeasured": (float(error.square().sum()) - measured) / energy}


def _on_grid(volume: Volume, scoring: Scoring) -> Tensor:
    """Slices (z, x, y). A scan smaller than the crop is not padded, since empty voxels would raise the SSIM."""
    assert scoring.spacing and scoring.crop
    tensor = MetaTensor(torch.from_numpy(volume.array)[None], affine=torch.tensor(volume.affine))
    resampled = Resampled(keys=["image"], spacing=scoring.spacing, modes=["nearest"])({"image": tensor})["image"]
    values = as_volume(resampled).as_tensor()[0]
    for axis, side in enumerate(map(min, scoring.crop, values.shape)):
        values = values.narrow(axis, values.shape[axis] // 2 - side // 2, side)
    return values.movedim(-1, 0).contiguous()


def _unit_range(values: Tensor) -> Tensor:
    low, high = values.aminmax()
    return (values - low) / (high - low).clamp_min(1e-30)
