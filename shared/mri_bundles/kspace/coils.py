"""Receiver coils: their compression, and their sensitivities as the scan itself shows them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mri_bundles.kspace.fourier import centre_crop, keep_measured, power, zero_filled

COIL = -3
TINY = 1e-12  # beside images scaled to about one


def compress_coils(lines: Tensor, coils: int) -> Tensor:
    """The `coils` strongest virtual coils of `lines` (coil, readout, column), by singular value decomposition."""
    samples = lines.flatten(1)
    scaled = samples / samples.abs().max().clamp_min(torch.finfo().tiny)
    _, directions = torch.linalg.eigh(scaled @ scaled.mH)
    return torch.tensordot(directions.flip(1)[:, :coils].mH, lines, 1)


def combined(magnitudes: Tensor) -> Tensor:
    """The exact root sum of squares of coil `magnitudes` at any scale, for references and pictures."""
    return (magnitudes * magnitudes).sum(COIL, keepdim=True).sqrt()


def root_sum_of_squares(images: Tensor) -> Tensor:
    """Combine complex coil images scaled to about one; the gradient stays finite at zero."""
    return (power(images).sum(COIL, keepdim=True) + TINY).sqrt()


def scaled_zero_filled(
    lines: Tensor, columns: Tensor, width: int, rows: Sequence[int], size: tuple[int, int]
) -> tuple[Tensor, Tensor, Tensor]:
    """`zero_filled` images, their magnitudes cropped to `size`, and the spread of the RSS, which divides both."""
    # Raw values can be so small or so large that their squares leave single precision.
    peak = torch.view_as_real(lines).abs().max().clamp_min(1e-30)
    images = zero_filled(lines * peak.reciprocal(), columns, width, rows)
    magnitudes = power(centre_crop(images, size)).sqrt_()
    spread = combined(magnitudes).std().clamp_min(1e-12)
    return images.mul_(spread.reciprocal()), magnitudes.div_(spread), peak * spread


class SmoothFields:
    """The fields that vary as slowly as a coil's: Gaussian bumps on a coarse grid over images like `like`."""

    BUMPS_ACROSS = 40

    def __init__(self, like: Tensor) -> None:
        spacing = max(2.0, like.shape[-1] / self.BUMPS_ACROSS)
        self.down, across = (self._bumps(size, spacing, like.device) for size in like.shape[-2:])
        self.across = across.to(like.dtype)

    @staticmethod
    def _bumps(size: int, spacing: float, device: torch.device) -> Tensor:
        centres = torch.linspace(0, size - 1, round(size / spacing) + 1, device=device)
        distances = (torch.arange(size, device=device)[:, None] - centres) / spacing
        bumps = (-1.4 * distances.square()).softmax(1)
        return bumps * (bumps > 1e-6)  # denormal tails would slow every product

    def coarse(self, images: Tensor) -> Tensor:
        return self._along_rows(self.down.T, images) @ self.across

    def fine(self, weights: Tensor) -> Tensor:
        return self._along_rows(self.down, weights @ self.across.T)

    @staticmethod
    def _along_rows(matrix: Tensor, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            product = matrix.expand(*images.shape[:-2], -1, -1) @ torch.view_as_real(images).flatten(-2)
        return torch.view_as_complex(product.unflatten(-1, (-1, 2)))


def central_window(mask: Tensor) -> Tensor:
    """A Hann window over the fully sampled block at the centre of each `mask` (batch, 1, 1 or readout, phase)."""
    rows, columns = ((torch.arange(size, device=mask.device) - size // 2).abs() for size in mask.shape[-2:])
    distance = torch.maximum(rows[:, None], columns)
    first_gap = torch.where(mask, distance.max() + 1, distance).amin((-2, -1), keepdim=True).clamp_min(1)
    taper = [torch.cos(torch.pi / 2 * (axis / first_gap).clamp(max=1)).square() for axis in (rows[:, None], columns)]
    return taper[0] * taper[1]


def estimate_sensitivities(images: Tensor, mask: Tensor, fields: SmoothFields) -> Tensor:
    """Sensitivities of unit norm from the central lines of zero-filled `images` (batch, coil, readout, phase)."""
    blurred = fields.fine(fields.coarse(keep_measured(images, central_window(mask))))
    return blurred * root_sum_of_squares(blurred).reciprocal()


def smooth_phase_of(image: Tensor, fields: SmoothFields) -> Tensor:
    """The slowly varying phase of `image`, as numbers of magnitude one."""
    blurred = fields.fine(fields.coarse(image)) + 1e-4
    return blurred * (power(blurred) + TINY).rsqrt()
