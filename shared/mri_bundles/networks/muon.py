"""Muon (Jordan et al., 2024) for convolutions. PyTorch's own takes only matrices."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from mri_bundles.hardware import choose_precision


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Bring the singular values of each wide matrix near one, by Newton–Schulz iteration."""
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)
    if matrices.is_cpu and choose_precision("auto", matrices.device) == "bf16":
        matrices = matrices.bfloat16()  # nearly three times as fast, and the result need not be exact
    for _ in range(4):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(
            matrices, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445
        )
    return matrices


class Muon(torch.optim.Optimizer):
    """Momentum whose step is as large in every direction of a layer's weights; a vector's step is normalised.

    Steps are sized like Adam's, so the same learning rates apply.
    """

    def __init__(
        self, params: Iterable[Tensor], *, lr: float, weight_decay: float = 0.0, momentum: float = 0.9
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    alike[weight.shape].append(weight)
            for weights in alike.values():
                self._step_alike(weights, group)

    def _step_alike(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        """Weights of one shape move together, which on a GPU takes as long as one alone."""
        for weight in weights:
            # A resumed training may find that a layer has gained channels.
            if not self.state[weight] or self.state[weight]["velocity"].shape != weight.shape:
                self.state[weight]["velocity"] = torch.zeros_like(weight)
        velocities = [torch.atleast_1d(self.state[weight]["velocity"]) for weight in weights]
        gradients = [torch.atleast_1d(weight.grad) for weight in weights]
        weights = [torch.atleast_1d(weight) for weight in weights]
        torch._foreach_lerp_(velocities, gradients, 1 - group["momentum"])
        directions = torch.cat(torch._foreach_lerp(gradients, velocities, group["momentum"]))
        matrices = directions.reshape(len(weights), len(weights[0]) if directions.ndim > 1 else 1, -1)
        directions.copy_(_orthogonalised(matrices).view(directions.shape))
        if directions.ndim > 1:
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        size = 0.2 * group["lr"] * max(matrices.shape[1:]) ** 0.5
        torch._foreach_sub_(weights, directions.chunk(len(weights)), alpha=size)
