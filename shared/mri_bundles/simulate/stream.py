"""Training without k-space files: every step simulates new scans of real brain images, where the network runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from monai.transforms import RandomizableTransform

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, select
from mri_bundles.kspace.fourier import keep_measured, power
from mri_bundles.kspace.masks import brain_mask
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

    They share one of `shapes`, a size and a coil count, and some batches are folded over or have 2D masks. Each
    sample has its own acceleration and kind of mask.
    """

    MOST_SLICES = 48
    FOLDED, TWO_DIMENSIONAL, PARTIAL_FOURIER = 0.25, 0.08, 0.12  # how often
    PATTERNS: ClassVar = {"random": 0.5, "scanner": 0.35, "equispaced_fraction": 0.15}

    def __init__(self, *, shapes: Sequence[tuple[int, int]], pixels: int, accelerations: Sequence[int]) -> None:
        super().__init__()
        self.shapes, self.pixels, self.accelerations = shapes, pixels, accelerations

    def __call__(self, data: Sample) -> list[Sample]:
        size, coils = self.shapes[self.R.randint(len(self.shapes))]
        slices, volume = min(self.MOST_SLICES, max(1, self.pixels // size**2)), data["scan"].as_tensor()[0]
        width = 8 * round(size * self.R.uniform(0.55, 0.8) / 8) if self.R.rand() < self.FOLDED else None
        random = np.random.default_rng(self.R.randint(2**31))
        images = varied_scan(volume.permute(2, 1, 0), slices, size, coils, random, width=width)
        rows = size if self.R.rand() < self.TWO_DIMENSIONAL else 1
        drawn = np.stack([self._mask(rows, images.shape[-1]) for _ in range(slices)], 1)
        masks, padding = torch.tensor(drawn[:, :, None]).to(images.device)
        images = keep_measured(images, ~padding)
        measured = keep_measured(images, masks)
        spread = power(measured).sum(1, keepdim=True).sqrt().std((1, 2, 3), keepdim=True).clamp_min(1e-30)
        labels = power(images).sum(1, keepdim=True).sqrt() / spread
        return [
            {"measured": one, "mask": mask, "reference": label}
            for one, mask, label in zip(measured / spread, masks, labels, strict=True)
        ]

    def _mask(self, rows: int, width: int) -> np.ndarray:
        """The samples that are known, and those of them that are zero padding, as some scanners leave at the edges."""
        acceleration, frequencies = self.R.choice(self.accelerations), np.arange(width) - width // 2
        mask = self._lines(width, acceleration) if rows == 1 else self._points(rows, width, acceleration)
        if self.R.rand() < self.PARTIAL_FOURIER:
            mask &= frequencies * self.R.choice([-1, 1]) < width * self.R.uniform(1 / 8, 3 / 8)
        padding = np.abs(frequencies) > width * self.R.uniform(0.32, 1.3)
        return np.stack(np.broadcast_arrays(mask | padding, padding))

    def _lines(self, width: int, acceleration: int) -> np.ndarray:
        pattern = self.R.choice(list(self.PATTERNS), p=list(self.PATTERNS.values()))
        if pattern == "scanner":
            centre_fraction = min(self.R.randint(12, 28) / width, 0.6 / acceleration)
            return brain_mask(width, acceleration, centre_fraction, "equispaced", self.R)[None]
        centre_fraction = max(self.R.uniform(0.28, 0.42) / acceleration, min(5 / width, 0.6 / acceleration))
        return brain_mask(width, acceleration, centre_fraction, pattern, self.R)[None]

    def _points(self, rows: int, width: int, acceleration: int) -> np.ndarray:
        """Single samples, denser toward the centre, as in a plane of a 3D scan. These take higher accelerations."""
        down, across = np.abs(np.arange(rows) - rows // 2)[:, None], np.abs(np.arange(width) - width // 2)
        density = (0.1 + np.hypot(down / rows, across / width)) ** -self.R.uniform(0, 2)
        centre = np.maximum(down, across) <= self.R.randint(6, 12)
        return np.asarray(centre | (self.R.rand(rows, width) < density / density.mean() / (1.5 * acceleration)))
