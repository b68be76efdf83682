"""The small U-net that both consistent models repeat."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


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
    bright one. Its output starts at zero. `leak` is the activations' slope below zero.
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
