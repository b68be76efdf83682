"""Multinet's frame with a data-consistent coil stage, for any coil count, matrix and Cartesian mask."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from mri_bundles.kspace.coils import (
    SmoothFields,
    estimate_sensitivities,
    refine_sensitivities,
    root_sum_of_squares,
    smooth_phase_of,
)
from mri_bundles.kspace.consistency import Encoding, toward_measured
from mri_bundles.kspace.fourier import measured_lines, power


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, padding=(size - stride) // 2, bias=False)


class _Residual(nn.Sequential):
    def __init__(self, channels: int, leak: float) -> None:
        super().__init__(
            _convolution(channels, channels), nn.LeakyReLU(leak, inplace=True), _convolution(channels, channels)
        )

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).add_(features)


class Corrector(nn.Module):
    """A small residual U-net at half resolution that hands its features on to the next one.

    It has neither biases nor normalisation, so it treats a strip like a whole image and a dark region like a
    bright one. Its output starts at zero.
    """

    def __init__(self, inputs: int, outputs: int, widths: tuple[int, ...], leak: float) -> None:
        super().__init__()
        self.enter = _convolution(inputs, widths[0], 4, 2)
        self.encode = nn.ModuleList(_Residual(width, leak) for width in widths)
        pairs = list(pairwise(widths))
        self.down = nn.ModuleList(_convolution(fine, coarse, 2, 2) for fine, coarse in pairs)
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2, bias=False) for fine, coarse in pairs)
        self.decode = _Residual(widths[0], leak)
        self.leave = _convolution(widths[0], 4 * outputs)
        nn.init.zeros_(self.leave.weight)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor, memory: Tensor | float) -> tuple[Tensor, Tensor]:
        height, width = images.shape[-2:]
        multiple = 2 ** len(self.encode)
        padded = functional.pad(images, [0, -width % multiple, 0, -height % multiple])
        levels = [self.encode[0](self.enter(padded).add_(memory))]
        for down, encode in zip(self.down, self.encode[1:], strict=True):
            levels.append(encode(down(levels[-1])))
        for up in reversed(self.up):
            levels.append(up(levels.pop()).add_(levels.pop()))
        features = self.decode(levels[0])
        return functional.pixel_shuffle(self.leave(features), 2)[..., :height, :width].float() * 0.1, features * 0.5


class ConsistentNet(nn.Module):
    """Zero-filled complex coil images (batch, coil, readout, phase) and their mask to a magnitude in the same units.

    Each round corrects the combined image with a U-net, pulls it toward the measured lines by conjugate gradients,
    and refines the sensitivities. Then the measured lines are put back, and RSS and an image U-net follow. With one
    coil, the sensitivity is the image's smooth phase. Without a mask, the lines that are not empty count as measured.
    `leak` is the activations' slope below zero; at 0, units can die in training and then misfire on rare inputs.
    """

    def __init__(self, *, rounds: int, widths: tuple[int, ...], gradient_steps: int, leak: float) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(Corrector(4, 2, widths, leak) for _ in range(rounds))
        self.log_trust = nn.Parameter(torch.full((rounds + 1,), -3.0))
        self.image_unet = Corrector(2, 1, widths, leak)
        self.gradient_steps = gradient_steps

    def forward(self, images: Tensor, mask: Tensor | None = None) -> Tensor:
        peak = torch.view_as_real(images).abs().amax((1, 2, 3, 4)).clamp_min(1e-30)[:, None, None, None]
        scale = peak * root_sum_of_squares(images / peak).mean((1, 2, 3), keepdim=True)
        mask = measured_lines(images / scale) if mask is None else mask
        coils, image, memory = self.coil_stage(images / scale, mask)
        combined = root_sum_of_squares(coils)
        correction, _ = self.image_unet(torch.cat([combined, (power(image) + 1e-12).sqrt()], 1), memory)
        result = (combined + correction) * scale
        return result if self.training else result.clamp_min(0)

    def coil_stage(self, measured: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor | float]:
        """Coil images that hold the `measured` lines exactly, the image behind them, and the last features."""
        fields = SmoothFields(measured)
        encoding = Encoding(estimate_sensitivities(measured, mask, fields), mask)
        prior = encoding.adjoint(measured)
        memory: Tensor | float = 0.0
        trusts = self.log_trust.exp()
        image, residual = toward_measured(prior, measured, encoding, trusts[0], self.gradient_steps)
        for corrector, trust in zip(self.rounds, trusts[1:], strict=True):
            with torch.no_grad():
                # The image's smooth phase moves into the sensitivities, so that the U-net sees a nearly real image.
                phase = smooth_phase_of(image, fields)
                sensitivities = refine_sensitivities(encoding.sensitivities, image, residual, fields) * phase
            encoding = Encoding(sensitivities, mask)
            image, pull = image * phase.conj(), (image - prior) * phase.conj()
            correction, memory = corrector(torch.cat([image.real, image.imag, pull.real, pull.imag], 1), memory)
            prior = image + torch.complex(correction[:, :1], correction[:, 1:])
            image, residual = toward_measured(prior, measured, encoding, trust, self.gradient_steps)
        return encoding.sensitivities * image + residual, image, memory
