"""The losses that the configs name."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mri_bundles.kspace.fourier import fftc
from mri_bundles.metrics.image import gaussian_ssim_map
from mri_bundles.networks.attention_unet import one_logit


class SliceSsimLoss(nn.Module):
    """1 − SSIM over the slices of volumes (batch, 1, x, y, z) in [0, 1], plus `l1` times the mean absolute error.

    SSIM hardly minds how large an outlier grows, so a network with an unbounded output needs the second term.
    """

    def __init__(self, *, l1: float = 0.0) -> None:
        super().__init__()
        self.l1 = l1

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        ssim = gaussian_ssim_map(prediction.movedim(-1, 2).contiguous(), target.movedim(-1, 2).contiguous()).mean()
        return 1 - ssim + self.l1 * functional.l1_loss(prediction, target)


class LogErrorLoss(nn.Module):
    """The mean over images of the logarithm of their error, which adds the L2 and the L1 norm.

    Halving the error counts the same in an easy scan as in a hard one, whose error would otherwise decide alone.
    """

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        error = (prediction - target).flatten(1)
        return ((error.square().mean(1) + 1e-10).sqrt() + error.abs().mean(1)).log().mean()


class HiddenLinesLoss(nn.Module):
    """The error of complex coil images on the samples of `hidden` k-space that are not zero, relative to their size.

    As in SSDU (Yaman et al., 2020), it adds the relative errors in the L2 and the L1 norm.
    """

    def forward(self, coils: Tensor, hidden: Tensor) -> Tensor:
        error, size = (torch.view_as_real(one).flatten(1) for one in (fftc(coils) * (hidden != 0) - hidden, hidden))
        return torch.stack([error.norm(p, 1) / size.norm(p, 1).clamp_min(1e-6) for p in (1, 2)]).mean()


class WeightedBceLoss(nn.Module):
    """Binary cross-entropy of logits, with one weight for lesion voxels and one for the background."""

    def __init__(self, *, background: float, lesion: float) -> None:
        super().__init__()
        self.background, self.lesion = background, lesion

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        weights = torch.where(target > 0, self.lesion, self.background)
        return functional.binary_cross_entropy_with_logits(one_logit(logits), target.float(), weights)
