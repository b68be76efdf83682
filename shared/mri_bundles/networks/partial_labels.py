"""A detector's loss for scans in which some places are neither known lesion nor known to be normal."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class PartialLabelLoss(nn.Module):
    """Cross-entropy plus soft Dice of logits, over the voxels whose target is 0 or 1. Negative targets are unknown.

    A lesion voxel weighs `lesion_weight` times as much as the background in the cross-entropy.
    """

    def __init__(self, *, lesion_weight: float) -> None:
        super().__init__()
        self.lesion_weight = lesion_weight

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        known, lesion = (target >= 0).float(), (target > 0).float()
        weights = torch.where(target > 0, self.lesion_weight, known)
        entropy = functional.binary_cross_entropy_with_logits(logits, lesion, weights)
        found, lesion = (logits.sigmoid() * known).flatten(1), lesion.flatten(1)
        smooth = 100  # voxels, so that a crop with hardly any lesion has no steep loss
        dice = (2 * (found * lesion).sum(1) + smooth) / ((found + lesion).sum(1) + smooth)
        return entropy + (1 - dice.mean()) / 4
