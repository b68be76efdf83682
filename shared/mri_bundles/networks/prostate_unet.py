"""DLRecon: the 3D U-Net of van Lohuizen et al., European Radiology 2024."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mri_bundles.networks.kernels.layers import Conv3d, InstanceNorm, Pointwise


def _activation(channels: int) -> list[nn.Module]:
    return [InstanceNorm(channels, affine=True), nn.ReLU(inplace=True)]


def _block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        Conv3d(inputs, outputs), *_activation(outputs), Conv3d(outputs, outputs), *_activation(outputs)
    )


class _UpBlock(nn.Module):
    """Nearest upsampling, concatenation with the skip, and two convolutions.

    Upsampled voxels come in equal pairs, so the first convolution over them is a transposed one over the coarse
    features with neighbouring taps summed: 8 products a voxel instead of 27, and nothing upsampled in memory.
    """

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.from_coarse, self.from_skip = Conv3d(coarse, fine), Conv3d(fine, fine)
        self.rest = nn.Sequential(*_activation(fine), Conv3d(fine, fine), *_activation(fine))

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        taps = self.from_coarse.weight
        for axis in [2, 3, 4]:
            before, middle, after = taps.chunk(3, axis)
            taps = torch.cat([after, middle + after, before + middle, before], axis)
        enlarged = functional.conv_transpose3d(features, taps.transpose(0, 1), stride=2, padding=1)
        return self.rest(self.from_skip(skip).add_(enlarged[:, :, : skip.shape[2], : skip.shape[3], : skip.shape[4]]))


class ReconstructionUnet(nn.Module):
    """An aliased volume (batch, 1, x, y, z) of any size to a clean one, both in [0, 1]."""

    def __init__(self, *, filters: Sequence[int]) -> None:
        super().__init__()
        self.first = _block(1, filters[0])
        self.down = nn.ModuleList(map(_block, filters, filters[1:]))
        self.up = nn.ModuleList(map(_UpBlock, filters[::-1], filters[-2::-1]))
        self.out = Pointwise(filters[0], 1)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, volume: Tensor) -> Tensor:
        features = self.first(volume)
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(features)
            features = block(functional.max_pool3d(features, 2, ceil_mode=True))
        for block in self.up:
            features = block(features, skips.pop())
        return self.out(features).float().sigmoid()
