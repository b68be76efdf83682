"""The most probable images, given the measured lines and a prior with a mean and a variance in every pixel.

Images are (batch, set, readout, phase), one for each set of sensitivities. The noise has variance one.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mri_bundles.kspace.fourier import PLANE, keep_measured, power

LEAST_VARIANCE = 0.01


class Fit(NamedTuple):
    """`images`, and the `pull` of the measured lines on them: Aᴴ(measured − A images)."""

    images: Tensor
    pull: Tensor


class Measurement:
    """Zero-filled coil `images`, with their `mask` and their `sensitivities` (batch, set, coil, readout, phase).

    A = FᴴMF S takes a set of images to the zero-filled coil images that they would give.
    """

    def __init__(self, images: Tensor, mask: Tensor, sensitivities: Tensor) -> None:
        self.images, self.mask, self.sensitivities = images, mask, sensitivities
        self.conjugates = sensitivities.conj_physical()
        self.share = mask.float().mean(PLANE, keepdim=True)
        # A mask of whole lines makes each row a problem of its own.
        self.axes = PLANE if mask.shape[-2] > 1 else (-1,)
        # Unshifted, and with the inverse transform's factor, which saves a pass over the data.
        self._filter = torch.fft.ifftshift(mask, self.axes).to(images.dtype) / mask[0, 0].numel()
        self.gathered = self.gather(images)

    def spread(self, images: Tensor) -> Tensor:
        """S: what the coils would see of `images` in a full scan."""
        first, second = self.sensitivities.unbind(1)
        return (first * images[:, :1]).addcmul_(second, images[:, 1:])

    def gather(self, coil_images: Tensor) -> Tensor:
        """Sᴴ. Adding coil by coil is much faster than a product and a sum."""
        images = self.conjugates[:, :, 0] * coil_images[:, :1]
        for coil in range(1, coil_images.shape[1]):
            images.addcmul_(self.conjugates[:, :, coil], coil_images[:, coil, None])
        return images

    def normal(self, images: Tensor) -> Tensor:
        """AᴴA."""
        kspace = torch.fft.fftn(self.spread(images), dim=self.axes).mul_(self._filter)
        return self.gather(torch.fft.ifftn(kspace, dim=self.axes, norm="forward"))

    def completed(self, images: Tensor) -> Tensor:
        """The coil images of the lines that were not measured."""
        return keep_measured(self.spread(images), ~self.mask)

    def residual(self, images: Tensor) -> Tensor:
        """The part of the measured coil images that `images` leave unexplained."""
        return self.images - keep_measured(self.spread(images), self.mask)

    def fit_of(self, images: Tensor) -> Fit:
        return Fit(images, self.gathered - _SelfAdjoint.apply(images, self.normal))

    def improve(self, fit: Fit, mean: Tensor, variance: Tensor, steps: int, *, uncertain_first: bool = False) -> Fit:
        """Conjugate-gradient `steps` from `fit` on ‖measured − A images‖² + Σ |images − mean|² / variance.

        With `uncertain_first`, pixels of a high variance move soonest, which suits a start far from the solution.
        """

        def dot(a: Tensor, b: Tensor) -> Tensor:
            products = torch.view_as_real(a).flatten(-2) * torch.view_as_real(b).flatten(-2)
            return products.sum(self.axes, keepdim=True).sum(1, keepdim=True) + 1e-6

        usual = variance[:, :1].mean(self.axes, keepdim=True) if uncertain_first else 0
        trust = variance.reciprocal()
        pace = (trust + 1 / (usual + 1 / self.share)).reciprocal().to(mean.dtype)
        trust, images = trust.to(mean.dtype), fit.images
        gradient = fit.pull - trust * (images - mean)
        direction = pace * gradient
        slope = dot(gradient, direction)
        for remaining in reversed(range(steps)):
            curvature = torch.addcmul(_SelfAdjoint.apply(direction, self.normal), trust, direction)
            length = slope / dot(direction, curvature)
            images, gradient = torch.addcmul(images, length, direction), torch.addcmul(gradient, -length, curvature)
            if remaining:
                paced = pace * gradient
                slope, last_slope = dot(gradient, paced), slope
                direction = torch.addcmul(paced, slope / last_slope, direction)
        return Fit(images, gradient + trust * (images - mean))


class _SelfAdjoint(torch.autograd.Function):
    """The gradient of a self-adjoint operator is that operator again, so training stores no coil images."""

    @staticmethod
    def forward(context: Any, images: Tensor, operator: Any) -> Tensor:
        context.operator = operator
        return operator(images)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.operator(gradient), None


@torch.no_grad()
def local_variance(deviations: Tensor) -> Tensor:
    """The mean power of complex `deviations` over a few pixels around each."""
    variance = functional.pad(power(deviations), [3] * 4, mode="circular")
    for _ in range(3):
        variance = (variance[..., 2:, :] + variance[..., :-2, :]).add_(variance[..., 1:-1, :])
        variance = (variance[..., 2:] + variance[..., :-2]).add_(variance[..., 1:-1])
    return variance / 3**6 + LEAST_VARIANCE
