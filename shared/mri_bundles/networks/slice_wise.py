"""A 2D network over the slices of a volume."""

import torch
from torch import Tensor, nn


class SliceWise(nn.Module):
    """Runs a `network` over the slices of (batch, 1, x, y, z), with a `mask` (batch, 1, x or 1, 1 or y, 1)."""

    def __init__(self, *, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, volume: Tensor, mask: Tensor | None = None) -> Tensor:
        phase_axis = 2 if mask is None or mask.shape[2] > 1 else 3
        at_once = 32 if volume.is_cuda else 4  # a processor is fastest while they fit its cache
        results = []
        for index, slices in enumerate(volume.movedim(phase_axis, 3)):
            lines = None if mask is None else mask[index].view(1, 1, 1, -1)
            parts = slices.movedim(-1, 0).contiguous().split(at_once)
            results.append(torch.cat([self.network(part, lines) for part in parts]).movedim(0, -1))
        return torch.stack(results).movedim(3, phase_axis)
