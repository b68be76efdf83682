"""Learning without a reference: the network must predict measured lines that it is not shown (Yaman et al., 2020)."""

import numpy as np
import torch
from monai.transforms import RandomizableTransform

from mri_bundles.errors import InputError
from mri_bundles.kspace.calibration import central_block
from mri_bundles.kspace.fourier import fftc, keep_measured, power
from mri_bundles.transforms.sample import Sample

MOST_CENTRAL_LINES = 24  # of a wider block, the outer lines can be hidden too


class HideLinesd(RandomizableTransform):
    """Moves some of the measured lines from "measured" and "mask" into the k-space "hidden". The centre stays.

    Each slice has a fixed share of its lines `set_aside`. Validation hides those, and training never sees them.
    Training hides a new `share` of the others at every step. Under a 2D mask, single samples take the place of lines.
    """

    def __init__(self, *, set_aside: float, share: float | None = None) -> None:
        super().__init__()
        self.set_aside, self.share = set_aside, share

    def __call__(self, data: Sample) -> Sample:
        kspace, known = fftc(data["measured"]), data["mask"].clone()
        order = np.random.default_rng(data["slice"]).permutation(self._outer_lines(kspace, known[0]))
        if len(order) < 2 and kspace.any():
            raise InputError(f"{data['raw'].path} has too few lines outside its centre to hide any. Leave it out")
        hidden, others = np.split(order, [max(1, round(self.set_aside * len(order)))])
        known.view(-1)[hidden] = False
        if self.share is not None:
            hidden = self.R.permutation(others)[: max(1, round(self.share * len(others)))]
            known.view(-1)[hidden] = False
        scored = torch.zeros_like(known)
        scored.view(-1)[hidden] = True
        return data | {"measured": keep_measured(data["measured"], known), "mask": known, "hidden": kspace * scored}

    @staticmethod
    def _outer_lines(kspace: torch.Tensor, known: torch.Tensor) -> np.ndarray:
        """The flat indices into `known` of what was measured outside the centre. Zero padding is not measured."""
        energy = power(kspace).sum(0).sum_to_size(known.shape)
        outer = known & (energy > 1e-11 * energy.max())
        down, across = ((torch.arange(size, device=known.device) - size // 2).abs() for size in known.shape)
        block = central_block(known)
        outer[block] &= (torch.maximum(down[:, None], across) > MOST_CENTRAL_LINES // 2)[block]
        return np.flatnonzero(outer.cpu().numpy())
