"""Image quality of a stack of slices (..., height, width), always in fp32 or better."""

import math

import torch
from torch import Tensor
from torch.nn import functional

GAUSSIAN_MARGIN = 5


def _window_mean(images: Tensor, taps: Tensor) -> Tensor:
    """A separable filter over the valid region, as two products with banded matrices: fast both ways."""

    def band(size: int) -> Tensor:
        outputs = size - len(taps) + 1
        return functional.pad(taps.expand(outputs, -1), [0, outputs]).flatten()[: outputs * size].view(outputs, size)

    height, width = images.shape[-2:]
    return band(height) @ (images @ band(width).T)


def _ssim_map(a: Tensor, b: Tensor, taps: Tensor, covariance_scale: float) -> Tensor:
    with torch.autocast(a.device.type, enabled=False):
        a, b = a.float(), b.float()
        mean_a, mean_b, squares, products = (_window_mean(moment, taps) for moment in (a, b, a * a + b * b, a * b))
        squared_means, product_of_means = mean_a * mean_a + mean_b * mean_b, mean_a * mean_b
        variances = covariance_scale * (squares - squared_means)
        covariance = covariance_scale * (products - product_of_means)
        luminance = (2 * product_of_means + 0.01**2) / (squared_means + 0.01**2)
        return luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)


def gaussian_ssim_map(a: Tensor, b: Tensor) -> Tensor:
    """The prostate paper's SSIM for a range of 1: an 11×11 Gaussian of σ 1.5, so 10 smaller each way."""
    offsets = torch.arange(-GAUSSIAN_MARGIN, GAUSSIAN_MARGIN + 1.0, device=a.device)
    taps = (-offsets.square() / (2 * 1.5**2)).softmax(0)
    return _ssim_map(a, b, taps, 1.0)


def uniform_ssim_map(a: Tensor, b: Tensor) -> Tensor:
    """fastMRI's SSIM for a range of 1: a uniform 7×7 window with the sample covariance."""
    return _ssim_map(a, b, torch.full((7,), 1 / 7, device=a.device), 49 / 48)


SSIM_MAPS = {"gaussian": gaussian_ssim_map, "uniform": uniform_ssim_map}


def image_quality(prediction: Tensor, target: Tensor, window: str) -> dict[str, float]:
    """SSIM, PSNR and NMSE of one volume, with the target's maximum as the data range."""
    prediction, target = prediction / target.max(), target / target.max()
    squared_error = float((prediction - target).double().square().mean())
    return {
        "ssim": float(SSIM_MAPS[window](prediction, target).double().mean()),
        "psnr": -10 * math.log10(squared_error) if squared_error else math.inf,
        "nmse": squared_error / float(target.double().square().mean()),
    }


def match_intensities(image: Tensor, reference: Tensor) -> Tensor:
    """`image` (x, y, z) under the gain and offset that fit `reference` best at the scale of an eighth of a slice."""
    coarse, wanted = (
        functional.adaptive_avg_pool2d(volume.movedim(-1, 0), 8).flatten() for volume in (image, reference)
    )
    centred = coarse - coarse.mean()
    gain = centred @ wanted / (centred @ centred).clamp_min(1e-30)
    return (image - coarse.mean()) * gain + wanted.mean()
