"""DLDetect: the 3D attention U-Net with squeeze-and-excitation of van Lohuizen et al., European Radiology 2024."""

import math
from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from mri_bundles.errors import InputError
from mri_bundles.networks.kernels.layers import Conv3d, InstanceNorm, Pointwise

Stride = tuple[int, int, int]


def _normed(inputs: int, outputs: int, stride: Stride = (1, 1, 1)) -> list[nn.Module]:
    return [Conv3d(inputs, outputs, stride), InstanceNorm(outputs, affine=True)]


class _ResidualBlock(nn.Module):
    """Two convolutions whose channels are reweighted by squeeze-and-excitation, added to a projection of the input."""

    def __init__(self, inputs: int, outputs: int, se_ratio: int, stride: Stride = (1, 1, 1)) -> None:
        super().__init__()
        self.stride = stride
        self.body = nn.Sequential(*_normed(inputs, outputs, stride), nn.ReLU(inplace=True), *_normed(outputs, outputs))
        self.shortcut = Pointwise(inputs, outputs)
        squeezed = max(1, outputs // se_ratio)
        self.excite = nn.Sequential(nn.Linear(outputs, squeezed), nn.ReLU(), nn.Linear(squeezed, outputs), nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        shortcut = self.shortcut(features[:, :, :: self.stride[0], :: self.stride[1], :: self.stride[2]])
        body = self.body(features)
        # Squeezed after the ReLU: the norm leaves every channel with the same mean for every scan.
        combined = (body + shortcut).relu_()
        return combined * self.excite(combined.permute(0, 2, 3, 4, 1).flatten(1, 3).mean(1))[:, :, None, None, None]


class _GatedUpBlock(nn.Module):
    """Enlarges coarse features, lets them decide where the skip matters, and merges the two."""

    def __init__(self, coarse: int, fine: int, se_ratio: int, stride: Stride) -> None:
        super().__init__()
        self.enlarge = nn.ConvTranspose3d(coarse, fine, stride, stride)
        self.from_skip, self.from_coarse = Pointwise(fine, fine // 2), Pointwise(fine, fine // 2)
        self.attention = nn.Sequential(nn.ReLU(inplace=True), Pointwise(fine // 2, 1), nn.Sigmoid())
        self.merge = _ResidualBlock(2 * fine, fine, se_ratio)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        features = self.enlarge(features)
        gated = skip * self.attention(self.from_skip(skip) + self.from_coarse(features))
        return self.merge(torch.cat([features, gated], 1))


class AttentionUnet(nn.Module):
    """A z-scored volume (batch, 1, x, y, z) of any size to the logit of a lesion at each voxel."""

    def __init__(self, *, filters: Sequence[int], strides: Sequence[Sequence[int]], se_ratio: int) -> None:
        super().__init__()
        if len(strides) != len(filters) - 1:
            raise InputError(f"{len(filters)} filters need {len(filters) - 1} strides, not {len(strides)}.")
        levels = list(zip(filters[:-1], filters[1:], [(x, y, z) for x, y, z in strides], strict=True))
        self.multiple = [math.prod(axis) for axis in zip(*strides, strict=True)]
        self.first = _ResidualBlock(1, filters[0], se_ratio)
        self.down = nn.ModuleList(_ResidualBlock(fine, coarse, se_ratio, stride) for fine, coarse, stride in levels)
        self.bottom = nn.Sequential(*_normed(filters[-1], filters[-1]), nn.ReLU(inplace=True))
        self.up = nn.ModuleList(_GatedUpBlock(coarse, fine, se_ratio, stride) for fine, coarse, stride in levels[::-1])
        self.out = Pointwise(filters[0], 1)
        nn.init.constant_(self.out.bias, -3.0)  # lesions are rare: start there instead of spending epochs on it
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, volume: Tensor) -> Tensor:
        x, y, z = volume.shape[2], volume.shape[3], volume.shape[4]
        extra = [
            (self.multiple[axis] - size % self.multiple[axis]) % self.multiple[axis]
            for axis, size in enumerate([x, y, z])
        ]
        features = self.first(functional.pad(volume, [0, extra[2], 0, extra[1], 0, extra[0]]))
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(features)
            features = block(features)
        features = self.bottom(features)
        for block in self.up:
            features = block(features, skips.pop())
        return self.out(features)[:, :, :x, :y, :z].float()


def one_logit(output: Tensor) -> Tensor:
    """The logit of a lesion, from one channel, or from the two of a softmax over background and lesion."""
    return output[:, 1:] - output[:, :1] if output.shape[1] == 2 else output


class Ensemble(nn.Module):
    """One copy of `member` per fold; the output has a channel for each."""

    def __init__(self, *, member: nn.Module, folds: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(deepcopy(member) for _ in range(folds))

    def forward(self, volume: Tensor) -> Tensor:
        return torch.cat([one_logit(member(volume)) for member in self.members], 1)
