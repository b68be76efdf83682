"""The Multi-image U-net: fastMRI's U-net with n images in and n out."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mri_bundles.networks.kernels.layers import Conv2d, InstanceNorm, Pointwise


def _activated(convolution: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [convolution, InstanceNorm(convolution.out_channels), nn.LeakyReLU(0.2, inplace=True)]


def _block(inputs: int, outputs: int) -> nn.Sequential:
    first, second = (Conv2d(channels, outputs) for channels in (inputs, outputs))
    return nn.Sequential(*_activated(first), *_activated(second))


class MultiImageUnet(nn.Module):
    """Refines (batch, images, height, width) jointly; `channels` is the X of "Unet-X"."""

    def __init__(self, *, images: int, channels: int, levels: int = 4) -> None:
        super().__init__()
        widths = [channels * 2**level for level in range(levels)]
        self.down = nn.ModuleList(map(_block, [images, *widths], widths))
        self.bottom = _block(widths[-1], 2 * widths[-1])
        self.enlarge = nn.ModuleList(
            nn.Sequential(*_activated(nn.ConvTranspose2d(2 * width, width, 2, stride=2, bias=False)))
            for width in reversed(widths)
        )
        self.up = nn.ModuleList(_block(2 * width, width) for width in reversed(widths))
        self.out = Pointwise(channels, images)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, features: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(features))
            features = functional.avg_pool2d(skips[-1], 2)
        features = self.bottom(features)
        for enlarge, block in zip(self.enlarge, self.up):  # noqa: B905 (TorchScript has no strict)
            features, skip = enlarge(features), skips.pop()
            if features.shape[2:] != skip.shape[2:]:
                features = functional.pad(features, [0, skip.shape[3] % 2, 0, skip.shape[2] % 2], "reflect")
            features = block(torch.cat([features, skip], 1))
        return self.out(features)
