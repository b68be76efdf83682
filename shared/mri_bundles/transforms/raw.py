"""From one slice of a raw file to the lines that an accelerated scan measures."""

import numpy as np
import torch
from monai.transforms import RandomizableTransform, Transform

from mri_bundles.errors import InputError
from mri_bundles.io.raw.scan import RawScan, reading, sampling_of
from mri_bundles.kspace.coils import combined, compress_coils
from mri_bundles.kspace.fourier import centre_crop, ifftc
from mri_bundles.kspace.masks import brain_mask
from mri_bundles.transforms.sample import Sample


class LoadKspaced(Transform):
    """Adds "kspace" (coil, readout, phase) of slice "slice" of "scan" and, with `target`, its RSS as "reference"."""

    def __init__(self, *, target: bool) -> None:
        self.target = target

    def __call__(self, data: Sample) -> Sample:
        scan: RawScan = data["scan"]
        top = (scan.readout - scan.size[0]) // 2
        with reading(scan.path):
            data = data | {"kspace": scan.file.kspace(data["slice"]), "rows": range(top, top + scan.size[0])}
            stored = scan.file.target(data["slice"]) if self.target else None
        if stored is not None:
            data["reference"] = torch.from_numpy(stored)[None]
        elif self.target:
            data["reference"] = combined(
                centre_crop(ifftc(torch.tensor(data["kspace"], dtype=torch.complex64)), scan.size).abs()
            )
        return data


class MaskKspaced(RandomizableTransform):
    """Replaces "kspace" by the "lines" that an accelerated scan measures, their "columns" and the "mask".

    `redraw` gives every slice a new mask, for training; otherwise a volume has one, seeded by its file name as in
    fastMRI. Several accelerations are drawn from in turn. A scan that is already undersampled keeps its own mask,
    unless that is far sparser than `acceleration` or lacks the centre, and the model cannot cope with that.
    """

    def __init__(
        self,
        *,
        acceleration: int | list[int],
        centre_fraction: float | None,
        pattern: str,
        redraw: bool = False,
        any_acceleration: bool = True,
        needs_centre: bool = False,
    ) -> None:
        super().__init__()
        self.accelerations = np.atleast_1d(acceleration).tolist()
        self.centre_fraction, self.pattern = centre_fraction, pattern
        self.redraw, self.any_acceleration, self.needs_centre = redraw, any_acceleration, needs_centre

    def __call__(self, data: Sample) -> Sample:
        data = dict(data)
        scan, kspace = data["scan"], data.pop("kspace")
        mask = self._own_mask(scan, kspace) if scan.undersampled else self._drawn_mask(scan)
        padding = ~np.isin(np.arange(scan.width), scan.acquired)
        columns = np.flatnonzero(mask.any(0) & ~padding)
        lines = torch.from_numpy(kspace.take(columns, -1).astype(np.complex64, copy=False))
        if not torch.view_as_real(lines).sum().isfinite():
            raise InputError(f"{scan.path} holds NaN or infinite samples in slice {data['slice']}. Export it again")
        # Zero padding is known to be zero, which to a data-consistent model is the same as measured.
        return data | {"lines": lines, "columns": torch.from_numpy(columns), "mask": torch.tensor(mask | padding)[None]}

    def _drawn_mask(self, scan: RawScan) -> np.ndarray:
        random = self.R if self.redraw else np.random.RandomState([ord(letter) for letter in scan.path.name])
        acceleration = self.accelerations[random.randint(len(self.accelerations))]
        return brain_mask(scan.width, acceleration, self.centre_fraction, self.pattern, random)[None]

    def _own_mask(self, scan: RawScan, kspace: np.ndarray) -> np.ndarray:
        if not self.any_acceleration and scan.acceleration > 1.5 * max(self.accelerations):
            raise InputError(
                f"{scan.path} is already undersampled {scan.acceleration:.1f} times, and the weights are for "
                f"R{max(self.accelerations)}. Choose the matching overlay, or consistent.json"
            )
        mask = sampling_of(kspace)
        if not mask.any():
            raise InputError(f"{scan.path} has a slice without any samples. Export it again")
        if self.needs_centre and not mask[len(mask) // 2, scan.width // 2 - 1 : scan.width // 2 + 2].all():
            raise InputError(
                f"{scan.path} has no block of lines at the centre of k-space, which every network here relies on. "
                "Scans with a separate calibration can only be zero-filled, with naive.json"
            )
        return mask


class CompressCoilsd(Transform):
    """Reduces "lines" to `coils` virtual coils, fitted on the measured lines alone."""

    def __init__(self, *, coils: int) -> None:
        self.coils = coils

    def __call__(self, data: Sample) -> Sample:
        return data | {"lines": compress_coils(data["lines"], self.coils)} if len(data["lines"]) > self.coils else data
