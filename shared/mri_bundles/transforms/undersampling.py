"""Simulating an accelerated prostate scan."""

import zlib

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import RandomizableTransform
from torch import Tensor
from torch.nn import functional

from mri_bundles.errors import InputError
from mri_bundles.io.band import acquired_band
from mri_bundles.io.prostate import check_magnitudes
from mri_bundles.kspace.fourier import keep_measured, power
from mri_bundles.kspace.masks import prostate_mask
from mri_bundles.transforms.sample import Sample, as_volume


def smooth_phase(slices: Tensor, random: np.random.RandomState) -> Tensor:
    """Radians for `slices` (z, 1, readout, phase): an offset, and swings of about ±π over a sixth of the width."""
    shape = slices.shape
    knots = [max(2, round(6 * size / shape[-1]) + 1) for size in shape[-2:]]
    coarse = random.normal(0, 1, (*shape[:2], *knots)) + random.uniform(-np.pi, np.pi, (*shape[:2], 1, 1))
    return functional.interpolate(torch.tensor(coarse).to(slices), shape[-2:], mode="bicubic", align_corners=True)


def _as_slices(image: Tensor, axis: int) -> Tensor:
    """(1, x, y, z) as (z, 1, readout, phase), where the in-plane `axis` is phase-encoded."""
    return image.movedim((3, 1 + axis), (0, 3)).contiguous()


def _random_of(image: MetaTensor, axis: int, mask_seed: int) -> np.random.RandomState:
    """Seeded by a hash of the first slice, so that a scan gets the same phase whatever its name or format."""
    first = _as_slices(image.as_tensor()[..., :1], axis).cpu().numpy()
    return np.random.RandomState([mask_seed, zlib.crc32(first.data)])


def simulated_phase(image: MetaTensor, axis: int, mask_seed: int) -> Tensor:
    """The radians (1, x, y, z) that `Undersampled` gives this scan."""
    phase = smooth_phase(_as_slices(image.as_tensor(), axis), _random_of(image, axis, mask_seed))
    return phase.movedim((0, 3), (3, 1 + axis))


class Undersampled(RandomizableTransform):
    """FFT → the paper's mask → inverse FFT → magnitude, slice by slice on the scan's own grid.

    Replaces "image", and adds the "mask" and the counts "lines_kept" and "lines_acquired". Where the sample's
    "acquired_lines" has no count for the axis, the image's own spectrum gives it.

    With `simulate_phase` the scan gets a smooth phase first, since a magnitude image has a symmetric k-space that no
    real scan has, and the complex "measured" is added. A sample may bring its own "phase".
    Without a `mask_seed`, every call draws a new mask, a new phase and one of the accelerations.
    """

    def __init__(
        self,
        *,
        acceleration: int | list[int],
        mask_seed: int | None,
        direction: str = "left_right",
        simulate_phase: bool = False,
        centre_share: float = 0.2,
        spread: float = 0.4,
    ) -> None:
        super().__init__()
        if not 0 <= centre_share <= 1 or spread < 0.1:  # a smaller spread would hardly ever reach the outer lines
            raise InputError(f"centre_share is {centre_share} and spread is {spread}. Use 0 to 1, and 0.1 or more.")
        self.accelerations = np.atleast_1d(acceleration).tolist()
        self.mask_seed, self.direction, self.simulate_phase = mask_seed, direction, simulate_phase
        self.mask_shape = {"centre_share": centre_share, "spread": spread}

    def __call__(self, data: Sample) -> Sample:
        axis = 0 if self.direction == "left_right" else data["phase_axis"]
        if axis not in (0, 1):
            raise InputError(f'{data["case"].image} does not record its phase direction. Use "--direction left_right"')
        full = as_volume(data["image"])
        slices = _as_slices(full.as_tensor(), axis)
        if "case" in data and self.mask_seed is not None:  # random draws run on a GPU, which this would hold up
            check_magnitudes(data["case"].image, float(slices.min()))
        if self.mask_seed is None:
            random, mask_seed = self.R, self.R.randint(2**31)
        else:
            random, mask_seed = _random_of(full, axis, self.mask_seed), self.mask_seed
        width, acceleration = slices.shape[-1], self.accelerations[random.randint(len(self.accelerations))]
        acquired = data["acquired_lines"].get(axis) or acquired_band(full.as_tensor()[0].cpu().numpy(), axis)
        acquired = min(acquired, width)  # a scan that was cropped or shrunk holds no more lines than columns
        lines = prostate_mask(width, acquired, acceleration, mask_seed, **self.mask_shape)
        mask = torch.from_numpy(lines).to(slices.device)
        if self.simulate_phase:
            phase = _as_slices(data["phase"], axis) if "phase" in data else smooth_phase(slices, random)
            slices = torch.polar(slices, phase)
        measured = keep_measured(slices, mask[None])
        image, measured, mask = (
            tensor.movedim((0, 3), (3, 1 + axis))
            for tensor in (power(measured).sqrt_(), measured, mask[None, None, None])
        )
        image = MetaTensor(image.contiguous(), affine=full.affine)
        data = data | {"image": image, "mask": mask, "lines_kept": int(lines.sum()), "lines_acquired": acquired}
        return data | {"measured": measured} if self.simulate_phase else data
