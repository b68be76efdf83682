"""Convolutions of size 3 on the CPU with 8 products for every 18: Winograd's F(6, 3) along the first axis.

oneDNN's direct fp32 convolution already runs at the processor's limit, so only fewer operations are faster. In
channels-last memory the transforms along that axis are plain matrix products; the other axes are convolved directly.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

TILE, SPAN = 6, 8
WIDE = 64  # in 2D, fewer channels gain only in the weights' gradient, where the direct kernel is slow


def _evaluation(terms: int) -> Tensor:
    """(SPAN, terms): evaluates a polynomial at seven points and at infinity."""
    points = torch.tensor([0, 1, -1, 2, -2, 0.5, -0.5], dtype=torch.float64)
    return torch.cat([points[:, None] ** torch.arange(terms), torch.eye(terms)[-1:]])


# Toom–Cook's product of polynomials, transposed: y = OUTPUTᵀ ((TAPS w) ⊙ (INPUT x)).
_INPUT, _TAPS, _OUTPUT = _evaluation(SPAN).inverse().T.float(), _evaluation(3).float(), _evaluation(TILE).float()


def _factors(features: Tensor, matrix: Tensor, margins: tuple[int, int] = (0, 0)) -> tuple[Tensor, Tensor]:
    """`matrix` and the tiles of rows of `features` (1, channel, rows, ...), whose product is (tile, SPAN, rest)."""
    rows, border = features[0].movedim(0, -1), (matrix.shape[1] - TILE) // 2
    padding = [0, 0] * (rows.ndim - 2) + [*margins, border, border + -len(rows) % TILE]
    tiles = functional.pad(rows, padding).flatten(1).unfold(0, matrix.shape[1], TILE).mT
    return matrix.expand(len(tiles), -1, -1), tiles


def _rows(products: Tensor, shape: Sequence[int]) -> Tensor:
    """(tile, SPAN, rest) back to (1, channel, *shape)."""
    rows = torch.bmm(_OUTPUT.T.expand(len(products), -1, -1), products)
    return rows.view(1, len(products) * TILE, *shape[1:], -1)[:, : shape[0]].movedim(-1, 1)


def _weight_gradient(taps: Tensor) -> Tensor:
    """The gradient of the transformed weights (SPAN, out, in, ...) as that of the weights."""
    return (_TAPS.T @ taps.flatten(1)).view(3, *taps.shape[1:]).movedim(0, 2)


def _mirrored(weight: Tensor) -> Tensor:
    """The weights whose convolution carries a gradient back."""
    return weight.transpose(0, 1).flip(list(range(2, weight.ndim)))


def _planes(features: Tensor, matrix: Tensor) -> Tensor:
    """A volume's tiles as SPAN batches (tile, channel, y, z)."""
    matrices, tiles = _factors(features, matrix)
    planes = tiles.new_empty(SPAN, len(tiles), *features.shape[3:], features.shape[1])
    torch.bmm(matrices, tiles, out=planes.flatten(2).transpose(0, 1))
    return planes.movedim(-1, 2)


def _convolve_planes(planes: Tensor, weight: Tensor, shape: Sequence[int]) -> Tensor:
    taps = (_TAPS @ weight.movedim(2, 0).flatten(1)).view(SPAN, *weight.shape[:2], 3, 3)
    products = (
        torch.mkldnn_convolution(*pair, None, [1, 1], [1, 1], [1, 1], 1) for pair in zip(planes, taps, strict=True)
    )
    return _rows(torch.stack([product.movedim(1, -1).flatten(1) for product in products], 1), shape)


class Winograd3d(torch.autograd.Function):
    """Equals `conv3d` with stride 1 and padding 1, for one sample."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor) -> Tensor:
        planes = _planes(features, _INPUT)
        context.save_for_backward(planes, weight)
        return _convolve_planes(planes, weight, features.shape[2:]).detach()  # no view, so callers may write to it

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        planes, weight = context.saved_tensors
        taps = [
            conv2d_weight(part, weight[:, :, 0].shape, change, padding=1)
            for part, change in zip(planes, _planes(gradient, _OUTPUT), strict=True)
        ]
        carried = _convolve_planes(_planes(gradient, _INPUT), _mirrored(weight), gradient.shape[2:])
        return carried, _weight_gradient(torch.stack(taps))


def _lines(features: Tensor, matrix: Tensor, margins: tuple[int, int] = (1, 1)) -> list[Tensor]:
    """An image's tiles as SPAN long lines (pixel, channel), in three views that are each a pixel further along."""
    tiles, channels = torch.bmm(*_factors(features, matrix, margins)).transpose(0, 1), features.shape[1]
    memory = tiles.new_empty(tiles.numel() + 2 * channels)
    memory[: tiles.numel()].view(tiles.shape).copy_(tiles)
    memory[tiles.numel() :] = 0
    return [memory[shift * channels :][: tiles.numel()].view(SPAN, -1, channels) for shift in range(3)]


def _convolve_image(features: Tensor, weight: Tensor) -> Tensor:
    if features.shape[1] < WIDE:
        return torch.mkldnn_convolution(features, weight, None, [1, 1], [1, 1], [1, 1], 1)
    taps = torch.bmm(_TAPS.expand(len(weight), -1, -1), weight.movedim(1, -1).flatten(2))
    lines, (left, middle, right) = _lines(features, _INPUT), taps.view(len(weight), SPAN, 3, -1).permute(2, 1, 3, 0)
    products = torch.bmm(lines[0], left).baddbmm_(lines[1], middle).baddbmm_(lines[2], right)
    width = features.shape[3] * len(weight)  # the two pixels beyond it straddle two rows
    return _rows(products.view(SPAN, -1, width + 2 * len(weight))[..., :width].transpose(0, 1), features.shape[2:])


class Winograd2d(torch.autograd.Function):
    """Equals `conv2d` with stride 1 and padding 1, for one sample."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(features, weight)
        return _convolve_image(features, weight).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        features, weight = context.saved_tensors
        change = _lines(gradient, _OUTPUT, (0, 2))[0].mT
        taps = torch.stack([change @ line for line in _lines(features, _INPUT)], -1)
        carried = _convolve_image(gradient, _mirrored(weight)) if context.needs_input_grad[0] else None
        return carried, _weight_gradient(taps)
