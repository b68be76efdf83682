"""How good the images look: SSIM, PSNR and NMSE per volume, then averaged."""

from statistics import fmean

import torch
from monai.data import MetaTensor
from torch import Tensor

from mri_bundles.errors import InputError
from mri_bundles.handlers.scores import CaseMetric, Row, Tables
from mri_bundles.kspace.fourier import centre_crop, keep_measured, power
from mri_bundles.metrics.image import GAUSSIAN_MARGIN, gaussian_ssim_map, image_quality, match_intensities
from mri_bundles.transforms.geometry import regrid
from mri_bundles.transforms.sample import Sample, as_volume

LINES = ("lines_kept", "lines_acquired")


def _slices(volume: Tensor) -> Tensor:
    return volume.as_subclass(Tensor)[0].movedim(-1, 0).contiguous()


class ImageQuality(CaseMetric):
    """Scores "pred" against "reference" with a "uniform" (fastMRI) or "gaussian" (prostate paper) SSIM `window`.

    With `details`, a prostate case also gets the SSIM inside its lesions and the split of its error.
    """

    def __init__(self, *, window: str, details: bool = False) -> None:
        self.window, self.details = window, details

    def measure(self, case: Sample) -> Row:
        prediction, target = _slices(case["pred"]), _slices(case["reference"])
        if self.window == "uniform":  # fastMRI scores the central square of a tall image
            square = (min(target.shape[-2:]), target.shape[-1])
            prediction, target = centre_crop(prediction, square), centre_crop(target, square)
        if not target.max() > 0:
            raise InputError(f"{case['case'].image} has a blank or NaN reference image where it is scored.")
        row = image_quality(prediction, target, self.window) | {key: case.get(key) for key in LINES}
        if self.details and "lesions" in case:
            lesions = regrid(
                case["lesions"], case["reference"].shape[1:], as_volume(case["reference"]).affine, "nearest"
            )
            inside = _slices(lesions)[:, GAUSSIAN_MARGIN:-GAUSSIAN_MARGIN, GAUSSIAN_MARGIN:-GAUSSIAN_MARGIN] > 0
            if inside.any():
                row["lesion_ssim"] = float(gaussian_ssim_map(prediction, target)[inside].mean())
        return row | (_split_error(case) if self.details and "mask" in case else {})

    def conclude(self, measures: dict[str, Row]) -> tuple[Row, Tables]:
        columns = ["ssim", "psnr", "nmse", *(["lesion_ssim", "error_measured", "error_unmeasured"] * self.details)]
        values = {column: [row[column] for row in measures.values() if column in row] for column in columns}
        summary = {column: fmean(found) for column, found in values.items() if found} | {"cases": len(measures)}
        return summary, {
            "metrics": (["case", *columns, *LINES], [{"case": name} | row for name, row in measures.items()])
        }


def _split_error(case: Sample) -> Row:
    """The error on the measured lines and on the others, as shares of the reference's energy (Bhadra et al., 2021).

    Approximate: the crop leaks between neighbouring lines, and a magnitude has lost the measurement's phase.
    """
    label, scan = as_volume(case["reference"]), case["scan"]
    error = match_intensities(as_volume(case["pred"]).as_tensor()[0], label.as_tensor()[0])[None] - label.as_tensor()
    both = regrid(
        MetaTensor(torch.cat([error, label.as_tensor()]), affine=label.affine), scan.shape[1:], scan.affine, "nearest"
    )
    phase_axis = 1 if case["mask"].shape[1] > 1 else 2
    error, reference = both.as_tensor().movedim(phase_axis, -1)
    measured = float(power(keep_measured(error, case["mask"].reshape(1, -1))).sum())
    energy = float(reference.square().sum())
    return {"error_measured": measured / energy, "error_unmeasured": (float(error.square().sum()) - measured) / energy}
