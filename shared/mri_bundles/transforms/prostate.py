"""Simulating an accelerated prostate scan, and giving a reconstruction its units."""

import zlib

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import RandomizableTransform, Transform
from torch import Tensor
from torch.nn import functional

from mri_bundles.errors import InputError
from mri_bundles.kspace.fourier import keep_measured, power
from mri_bundles.kspace.masks import prostate_mask
from mri_bundles.metrics.candidates import CandidateRule, extract_candidates
from mri_bundles.metrics.image import match_intensities
from mri_bundles.transforms.geometry import regrid
from mri_bundles.transforms.sample import Sample


def smooth_phase(slices: Tensor, random: np.random.RandomState) -> Tensor:
    """Radians for `slices` (z, 1, readout, phase): an offset, and swings of about ±π over a sixth of the width."""
    shape = slices.shape
    knots = [max(2, round(6 * size / shape[-1]) + 1) for size in shape[-2:]]
    coarse = random.normal(0, 1, (*shape[:2], *knots)) + random.uniform(-np.pi, np.pi, (*shape[:2], 1, 1))
    return functional.interpolate(torch.tensor(coarse).to(slices), shape[-2:], mode="bicubic", align_corners=True)


class Undersampled(RandomizableTransform):
    """FFT → the paper's mask → inverse FFT → magnitude, slice by slice on the scan's own grid.

    Replaces "image", and adds the complex "measured" and the "mask". With `simulate_phase` the scan gets a smooth
    phase first, since a magnitude image has a symmetric k-space that no real scan has. Without a `mask_seed`, every
    call draws a new mask, a new phase and one of the accelerations.
    """

    def __init__(
        self,
        *,
        acceleration: int | list[int],
        mask_seed: int | None,
        direction: str = "left_right",
        simulate_phase: bool = False,
    ) -> None:
        super().__init__()
        self.accelerations = np.atleast_1d(acceleration).tolist()
        self.mask_seed, self.direction, self.simulate_phase = mask_seed, direction, simulate_phase

    def __call__(self, data: Sample) -> Sample:
        axis = 0 if self.direction == "left_right" else data["phase_axis"]
        if axis not in (0, 1):
            raise InputError(f'{data["case"].image} does not record its phase direction. Use "--direction left_right"')
        slices = data["image"].as_tensor().movedim((3, 1 + axis), (0, 3)).contiguous()
        if self.mask_seed is None:
            random, mask_seed = self.R, self.R.randint(2**31)
        else:  # the same phase for the same scan, whatever its name or format
            content = zlib.crc32(slices[0].cpu().numpy())
            random, mask_seed = np.random.RandomState([self.mask_seed, content]), self.mask_seed
        width, acceleration = slices.shape[-1], self.accelerations[random.randint(len(self.accelerations))]
        acquired = data["acquired_lines"].get(axis, width)
        mask = torch.from_numpy(prostate_mask(width, acquired, acceleration, mask_seed)).to(slices.device)
        if self.simulate_phase:
            slices = torch.polar(slices, smooth_phase(slices, random))
        measured = keep_measured(slices, mask[None])
        image, measured, mask = (
            tensor.movedim((0, 3), (3, 1 + axis))
            for tensor in (power(measured).sqrt_(), measured, mask[None, None, None])
        )
        image = MetaTensor(image.contiguous(), affine=data["image"].affine)
        return data | {"image": image, "mask": mask} | ({"measured": measured} if self.simulate_phase else {})


class RestoreUnitsd(Transform):
    """Gives "pred", in [0, 1], the intensity units of "aliased": zero-filling leaves coarse contrast intact."""

    def __call__(self, data: Sample) -> Sample:
        prediction, aliased = data["pred"], data["aliased"]
        matched = match_intensities(prediction.as_tensor()[0], aliased.as_tensor()[0])
        return data | {"pred": MetaTensor(matched.clamp_min(0)[None], affine=aliased.affine), "image": aliased}


class Heatmapd(Transform):
    """Turns the logits in "pred" into likelihoods on the scan's grid, and marks where it looked as "searched".

    The channels of an ensemble's members follow their mean.
    """

    def __call__(self, data: Sample) -> Sample:
        logits, scan = data["pred"], data["scan"]
        heatmaps = logits.as_tensor().sigmoid()
        if len(heatmaps) > 1:
            heatmaps = torch.cat([heatmaps.mean(0, keepdim=True), heatmaps])
        cropped = MetaTensor(torch.cat([torch.ones_like(heatmaps[:1]), heatmaps]), affine=logits.affine)
        both = regrid(cropped, scan.shape[1:], scan.affine, "linear").as_tensor()
        return data | {"searched": both[:1] > 0, "pred": MetaTensor(both[1:], affine=scan.affine), "image": scan}


class Candidatesd(Transform):
    """Adds the lesion "candidates" of each heatmap in "pred"."""

    def __init__(self, *, rule: CandidateRule) -> None:
        self.rule = rule

    def __call__(self, data: Sample) -> Sample:
        return data | {"candidates": [extract_candidates(heatmap, self.rule) for heatmap in data["pred"].numpy()]}
