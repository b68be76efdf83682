"""A detector's loss for scans in which some places are neither known lesion nor known to be normal."""

import torch
from torch import Tensor, nn
from torch.nn import functional

UNKNOWN, GLAND, LESION = -1.0, 0.5, 1.0  # a target's values; it is zero outside the gland


class PartialLabelLoss(nn.Module):
    """Cross-entropy plus soft Dice of a lesion's logits, over the voxels whose target is known.

    A lesion voxel weighs `lesion_weight` times as much as the background in the cross-entropy. The same logits must
    also outline the gland, at a lower threshold. Lesions are too few to teach a network quickly where the gland is.
    """

    GLAND_THRESHOLD = -6.0  # a likelihood of 0.002, too low to become a candidate

    def __init__(self, *, lesion_weight: float, gland_weight: float) -> None:
        super().__init__()
        self.lesion_weight, self.gland_weight = lesion_weight, gland_weight

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        known, gland, lesion = ((target >= least).float() for least in (0, GLAND, LESION))
        weights = torch.where(target == LESION, self.lesion_weight, known)
        entropy = functional.binary_cross_entropy_with_logits(logits, lesion, weights)
        outline = functional.binary_cross_entropy_with_logits(logits - self.GLAND_THRESHOLD, gland, known)
        found, lesion = (logits.sigmoid() * known).flatten(1), lesion.flatten(1)
        smooth = 100  # voxels, so that a crop with hardly any lesion has no steep loss
        dice = (2 * (found * lesion).sum(1) + smooth) / ((found + lesion).sum(1) + smooth)
        return entropy + self.gland_weight * outline + (1 - dice.mean()) / 4
