"""Our networks as one would build them from stock fastmri, MONAI and PyTorch parts."""

import torch
from fastmri.models import Unet
from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn import functional

from mri_bundles.networks import AttentionUnet
from mri_bundles.networks.kernels import layers

FILTERS = [16, 32, 64, 128, 256]


class Multinet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.coils, self.image = Unet(16, 16, chans=16), Unet(1, 1, chans=16)

    def forward(self, images: Tensor) -> Tensor:
        combined = self.coils(images).square().sum(1, keepdim=True).sqrt()
        return self.image(((combined - combined.mean()) / combined.std()).clamp(-6, 6))


def _block(inputs: int, outputs: int) -> nn.Module:
    options = {"norm": ("instance", {"affine": True}), "act": ("relu", {"inplace": True}), "bias": False}
    return nn.Sequential(Convolution(3, inputs, outputs, **options), Convolution(3, outputs, outputs, **options))  # type: ignore[arg-type]


class ReconstructionUnet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_block, [1, *FILTERS], FILTERS))
        self.up = nn.ModuleList(_block(3 * width, width) for width in FILTERS[-2::-1])
        self.out = nn.Conv3d(FILTERS[0], 1, 1)

    def forward(self, volume: Tensor) -> Tensor:
        skips = [self.down[0](volume)]
        for block in self.down[1:]:
            skips.append(block(functional.max_pool3d(skips[-1], 2, ceil_mode=True)))
        features = skips.pop()
        for block in self.up:
            features = block(torch.cat([functional.interpolate(features, skips[-1].shape[2:]), skips.pop()], 1))
        return self.out(features).sigmoid()


def detector() -> nn.Module:
    """Our detector with each tuned layer swapped for the stock one."""
    network = AttentionUnet(filters=FILTERS, strides=[[2, 2, 1]] * 2 + [[2, 2, 2]] * 2, se_ratio=8)
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, layers.Conv3d):
                setattr(parent, name, nn.Conv3d(layer.in_channels, layer.out_channels, 3, layer.stride, 1, bias=False))  # type: ignore[arg-type]
            elif isinstance(layer, layers.InstanceNorm):
                setattr(parent, name, nn.InstanceNorm3d(layer.num_channels, affine=True))
            elif isinstance(layer, layers.Pointwise):
                setattr(parent, name, nn.Conv3d(layer.in_features, layer.out_features, 1))
    return network.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
