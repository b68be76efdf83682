"""Stock layers with the same values and weights, on the kernels that are fast for channels-last tensors.

Exports take PyTorch's ordinary route, and so do convolutions on a GPU or in reduced precision.
"""

from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mri_bundles.networks.kernels.winograd import Winograd2d, Winograd3d


def _exporting() -> bool:
    return torch.jit.is_tracing() or torch.compiler.is_compiling()


def _eager_cpu(features: Tensor) -> bool:
    reduced = features.dtype != torch.float32 or torch.is_autocast_enabled("cpu")
    return features.is_cpu and torch.backends.mkldnn.is_available() and not (_exporting() or reduced)


class _NormaliseOne(torch.autograd.Function):
    """For a single sample group norm and batch norm agree: take the first's forward and the second's backward."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
        channels, size = features.shape[1], features.shape[2:].numel()
        result, mean, inverse_spread = torch.native_group_norm(features, weight, bias, 1, channels, size, channels, eps)
        context.save_for_backward(features, weight, mean[0], inverse_spread[0])
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, mean, inverse_spread = context.saved_tensors
        wanted = context.needs_input_grad[:3]
        gradient = gradient.movedim(1, -1).contiguous().movedim(-1, 1)
        gradients = torch.ops.aten.native_batch_norm_backward(
            gradient, features, weight, None, None, mean, inverse_spread, True, 0.0, wanted
        )
        return *gradients, None


class InstanceNorm(nn.GroupNorm):
    """Instance norm as one group per channel, whose kernel keeps channels last."""

    def __init__(self, channels: int, *, affine: bool = False) -> None:
        super().__init__(channels, channels, affine=affine)

    def forward(self, features: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # TorchScript skips a branch only under this bare test
            if features.is_cuda and not _exporting():  # there, only batch norm keeps channels last and stays in bf16
                settings = (self.weight, self.bias, None, None, True, 0.0, self.eps)
                if len(features) == 1:
                    return torch.native_batch_norm(features, *settings)[0]
                return torch.cat([self(sample) for sample in features.split(1)])
            if not _exporting() and len(features) == 1 and features.movedim(1, -1).is_contiguous():
                return _NormaliseOne.apply(features, self.weight, self.bias, self.eps)
        return functional.group_norm(features, self.num_groups, self.weight, self.bias, self.eps)


def _convolve_on_cpu(features: Tensor, layer: nn.Conv2d | nn.Conv3d) -> Tensor:
    # Thinner layers are bound by memory, and smaller images by the transform of the weights.
    if len(features) == 1 and layer.in_channels >= 8:
        if layer.stride == (1, 1, 1) and features.shape[2] >= 16:
            return Winograd3d.apply(features, layer.weight)
        if layer.stride == (1, 1) and features.shape[2] >= 36:
            return Winograd2d.apply(features, layer.weight)
    if layer.in_channels > 1 or max(layer.stride) > 1:
        # Left to itself, PyTorch gives a single sample of modest size to a much slower kernel.
        return torch.mkldnn_convolution(features, layer.weight, None, layer.padding, layer.stride, layer.dilation, 1)  # type: ignore[arg-type]
    # One input channel has no fast channels-last kernel, but is a small matrix product over the shifted image.
    size = features.shape[2:]
    padded = functional.pad(features[:, 0], [1, 1] * len(size))
    windows = product(*([slice(shift, shift + length) for shift in range(3)] for length in size))
    shifted = torch.stack([padded[:, *window] for window in windows]).flatten(1)
    return (shifted.T @ layer.weight.flatten(1).T).view(len(features), *size, -1).movedim(-1, 1)


class Conv2d(nn.Conv2d):
    """A 3×3 convolution without bias, which the norm after it would remove."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102
            if _eager_cpu(features):
                return _convolve_on_cpu(features, self)
        return functional.conv2d(features, self.weight, None, self.stride, self.padding)


class Conv3d(nn.Conv3d):
    """A 3×3×3 convolution without bias."""

    def __init__(self, inputs: int, outputs: int, stride: tuple[int, int, int] = (1, 1, 1)) -> None:
        super().__init__(inputs, outputs, 3, stride, padding=1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102
            if _eager_cpu(features):
                return _convolve_on_cpu(features, self)
        return functional.conv3d(features, self.weight, None, self.stride, self.padding)


class Pointwise(nn.Linear):
    """A convolution of size one, in any dimension."""

    def forward(self, features: Tensor) -> Tensor:
        last = features.dim() - 1
        return functional.linear(features.movedim(1, last), self.weight, self.bias).movedim(last, 1)
