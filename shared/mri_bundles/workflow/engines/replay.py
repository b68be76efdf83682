"""CUDA graphs. On a slice or a small volume, launching thousands of kernels takes longer than running them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import torch
from torch import nn

from mri_bundles.workflow.engines.call import Tensors
from mri_bundles.workflow.engines.inferer import PrecisionInferer

EAGER_CALLS = 2  # cuDNN and cuFFT make their plans in these, and a shape that is rare is never recorded
MOST_GRAPHS = 64
MOST_VOXELS = 2**20  # beyond this the kernels outlast their launches, and a graph would only hold memory


class Replayed:
    """`function` of named tensors, recorded once for each shape that recurs on a GPU, and replayed from then on.

    A replay skips all Python. So it is used only where the `modules` that run are ours or PyTorch's, and our `inferer`
    takes the input whole. A module whose steps depend on its data says so with `replayable = False`.
    """

    def __init__(
        self, function: Callable[[Tensors], Tensors], inferer: object, modules: Sequence[nn.Module | None]
    ) -> None:
        self.function, self.most_voxels = function, 0
        parts = [part for module in modules if module for part in module.modules()]
        known = all(type(part).__module__.startswith(("mri_bundles.", "torch.nn.modules.")) for part in parts)
        weighted = any(list(part.parameters(recurse=False)) for part in parts)  # a baseline has nothing to record
        fixed = all(getattr(part, "replayable", True) for part in parts)
        if known and weighted and fixed and type(inferer) is PrecisionInferer:
            self.most_voxels = min(MOST_VOXELS, math.prod(inferer.largest_tile or [MOST_VOXELS]))
        self.calls: Counter[tuple[torch.Size, ...]] = Counter()
        self.graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Tensors, Tensors]] = {}

    def __call__(self, inputs: Tensors) -> Tensors:
        first = next(iter(inputs.values()))
        if not (first.is_cuda and first[:, 0].numel() <= self.most_voxels):
            return self.function(inputs)
        shapes = tuple(tensor.shape for tensor in inputs.values())
        self.calls[shapes] += 1
        if shapes not in self.graphs:
            if self.calls[shapes] <= EAGER_CALLS or len(self.graphs) == MOST_GRAPHS:
                return self.function(inputs)
            self.graphs[shapes] = self._record({name: tensor.clone() for name, tensor in inputs.items()})
        graph, slots, results = self.graphs[shapes]
        for name, tensor in inputs.items():
            slots[name].copy_(tensor)
        graph.replay()
        return {name: result.clone() for name, result in results.items()}  # the graphs share their memory

    def _record(self, slots: Tensors) -> tuple[torch.cuda.CUDAGraph, Tensors, Tensors]:
        pool = next((graph.pool() for graph, _, _ in self.graphs.values()), None)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):  # the loader pins memory meanwhile
            results = self.function(slots)
        return graph, slots, results
