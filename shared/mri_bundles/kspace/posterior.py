"""The most probable images, given the measured lines and a prior with a mean and a variance in every pixel.

Images are (batch, set, readout, phase), one for each set of sensitivities. The noise has variance one.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mri_bundles.kspace.coils import COIL
from mri_bundles.kspace.fourier import keep_measured, power

LEAST_VARIANCE = 0.01


class Fit(NamedTuple):
    """`images`, and the `residual`: the part of the measured coil images that they leave unexplained."""

    images: Tensor
    residual: Tensor


class Measurement:
    """Zero-filled coil `images`, with their `mask` and their `sensitivities` (batch, set, coil, readout, phase)."""

    def __init__(self, images: Tensor, mask: Tensor, sensitivities: Tensor) -> None:
        self.images, self.mask, self.sensitivities = images, mask, sensitivities
        self.conjugates = sensitivities.conj_physical()
        self.share = mask.float().mean((-2, -1), keepdim=True)

    def spread(self, images: Tensor) -> Tensor:
        """What the coils would see of `images` in a full scan."""
        first, second = self.sensitivities.unbind(1)
        return (first * images[:, :1]).addcmul_(second, images[:, 1:])

    def gather(self, coil_images: Tensor) -> Tensor:
        """The adjoint of `spread`."""
        return torch.stack([(one * coil_images).sum(COIL) for one in self.conjugates.unbind(1)], 1)

    def fit_of(self, images: Tensor) -> Fit:
        return Fit(images, self.images - keep_measured(self.spread(images), self.mask))

    def improve(self, fit: Fit, mean: Tensor, variance: Tensor, steps: int, *, uncertain_first: bool = False) -> Fit:
        """Conjugate-gradient `steps` from `fit` on ‖residual‖² + Σ |images − mean|² / variance.

        With `uncertain_first`, pixels of a high variance move soonest, which suits a start far from the solution.
        """
        # A mask of whole lines makes each row a problem of its own, which converges sooner with its own step size.
        dim = (-2, -1) if self.mask.shape[-2] > 1 else (-1,)

        def dot(a: Tensor, b: Tensor) -> Tensor:
            return (a.conj() * b).real.sum((1, *dim), keepdim=True) + 1e-6

        trust = variance.reciprocal()
        usual = variance[:, :1].mean(dim, keepdim=True) if uncertain_first else 0
        pace = (trust + 1 / (usual + 1 / self.share)).reciprocal()
        images, residual = fit
        direction, slope = torch.zeros_like(images), torch.ones_like(self.share)
        for _ in range(steps):
            gradient = self.gather(residual) - trust * (images - mean)
            paced = pace * gradient
            slope, last_slope = dot(gradient, paced), slope
            direction = paced + slope / last_slope * direction
            encoded = keep_measured(self.spread(direction), self.mask)
            curvature = torch.view_as_real(encoded).flatten(-2).norm(dim=-1, keepdim=True).square()
            length = slope / (curvature.sum((1, *dim), keepdim=True) + dot(direction, trust * direction))
            images, residual = images + length * direction, torch.addcmul(residual, encoded, -length)
        return Fit(images, residual)


def local_variance(deviations: Tensor) -> Tensor:
    """The mean power of complex `deviations` over a few pixels around each."""
    variance = power(deviations)
    for axis in (-2, -1):
        for _ in range(3):
            variance = (variance + variance.roll(1, axis) + variance.roll(-1, axis)) / 3
    return variance + LEAST_VARIANCE
