"""Training without k-space files: every step simulates new scans of real brain images, where the network runs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from monai.transforms import RandomizableTransform

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, select
from mri_bundles.kspace.fourier import keep_measured, power
from mri_bundles.kspace.masks import BRAIN_PATTERNS, brain_mask
from mri_bundles.simulate.brain_images import image_cases, varied_scan
from mri_bundles.transforms.sample import Sample
from mri_bundles.workflow.cohort import Cohort, prostate_cohort


def image_cohort(*, images: str | None, cases: Sequence[Case], fold: int) -> Cohort:
    """The scans in `images` of the patients whom `cases`, simulated from that folder, keep for training."""
    patients = {case.patient for case in select(cases, "train", fold)} if cases else set()
    chosen = [case for case in image_cases(Path(images), 0) if case.patient in patients] if images else []
    if cases and not chosen:
        raise InputError("starter.json needs --images: the folder that `mri-bundles simulate brain` was given.")
    return prostate_cohort(cases=chosen, split="all", fold=fold)


class RandScansd(RandomizableTransform):
    """Turns the "scan" (1, x, y, z) into samples of "measured", "mask" and "reference", about `pixels` in all.

    They share one of `shapes`, a size and a coil count, and each has its own acceleration and kind of mask.
    """

    MOST_SLICES = 48

    def __init__(self, *, shapes: Sequence[tuple[int, int]], pixels: int, accelerations: Sequence[int]) -> None:
        super().__init__()
        self.shapes, self.pixels, self.accelerations = shapes, pixels, accelerations

    def __call__(self, data: Sample) -> list[Sample]:
        size, coils = self.shapes[self.R.randint(len(self.shapes))]
        slices, volume = min(self.MOST_SLICES, max(1, self.pixels // size**2)), data["scan"].as_tensor()[0]
        images = varied_scan(volume.permute(2, 1, 0), slices, size, coils, np.random.default_rng(self.R.randint(2**31)))
        masks, padding = torch.tensor(np.stack([self._mask(size) for _ in range(slices)], 1)).to(images.device)
        images = keep_measured(images, ~padding)
        measured = keep_measured(images, masks)
        spread = power(measured).sum(1, keepdim=True).sqrt().std((1, 2, 3), keepdim=True).clamp_min(1e-30)
        labels = power(images).sum(1, keepdim=True).sqrt() / spread
        return [
            {"measured": one, "mask": mask, "reference": label}
            for one, mask, label in zip(measured / spread, masks, labels, strict=True)
        ]

    def _mask(self, size: int) -> np.ndarray:
        """The lines that are known, and those of them that are zero padding, as some scanners leave at the edges."""
        acceleration, pattern = self.R.choice(self.accelerations), self.R.choice(BRAIN_PATTERNS, p=(0.7, 0.1, 0.2))
        mask = brain_mask(size, acceleration, self.R.uniform(0.28, 0.38) / acceleration, pattern, self.R)
        padding = np.abs(np.arange(size) - size // 2) > size * self.R.uniform(0.36, 1.0)
        return np.stack([mask | padding, padding])[:, None, None]
