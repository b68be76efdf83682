"""From one slice of a raw file to the lines that an accelerated scan measures."""

import numpy as np
import torch
from monai.transforms import RandomizableTransform, Transform

from mri_bundles.errors import InputError
from mri_bundles.io.raw.fastmri import FastMriFile
from mri_bundles.io.raw.scan import RawScan, reading
from mri_bundles.kspace.coils import combined, compress_coils
from mri_bundles.kspace.fourier import centre_crop, ifftc
from mri_bundles.kspace.masks import brain_mask
from mri_bundles.transforms.sample import Sample, with_tensors

_USUAL_PADDING = 0.25  # fastMRI's masks span the padding too; up to this share, R4 stays above R3.7


class LoadKspaced(Transform):
    """Adds "kspace" (coil, readout, phase) of slice "slice" of "raw" and, with `target`, its RSS as "reference".

    Where the file has them, it also adds "noise" (coil, sample) and the separate "calibration" (coil, readout, lines).
    """

    def __init__(self, *, target: bool) -> None:
        self.target = target

    def __call__(self, data: Sample) -> Sample:
        scan = data["raw"]
        top = (scan.readout - scan.size[0]) // 2
        data = data | {"kspace": scan.kspace(data["slice"]), "rows": range(top, top + scan.size[0])}
        with reading(scan.path):
            extras = {"noise": scan.file.noise(), "calibration": scan.file.calibration(data["slice"])}
        for key, samples in extras.items():
            if samples is not None and samples.any() and np.isfinite(samples).all():
                data = with_tensors(data, {key: torch.from_numpy(np.ascontiguousarray(samples))})
        if self.target:
            data["reference"] = _reference(scan, data["slice"], data["kspace"])
        return data


def _reference(scan: RawScan, index: int, kspace: np.ndarray) -> torch.Tensor:
    if (stored := scan.target(index)) is not None:
        return torch.from_numpy(stored)[None]
    return combined(centre_crop(ifftc(torch.from_numpy(kspace.astype(np.complex64))), scan.size).abs())


def drawn_mask(
    scan: RawScan,
    acceleration: int | list[int],
    pattern: str,
    centre_fraction: float | None,
    random: np.random.RandomState | None = None,
) -> np.ndarray:
    """The columns that an accelerated scan would measure, of those that `scan` acquired.

    Without `random`, the draw is seeded by the file's name, as in fastMRI. Of several accelerations, one is drawn.
    """
    random = random or np.random.RandomState([ord(letter) for letter in scan.path.name])
    choices = np.atleast_1d(acceleration)
    chosen = int(choices[random.randint(len(choices))])
    as_fastmri = isinstance(scan.file, FastMriFile) and len(scan.acquired) >= (1 - _USUAL_PADDING) * scan.width
    lines = range(scan.width) if as_fastmri else scan.acquired
    mask = np.zeros(scan.width, bool)
    mask[lines] = brain_mask(len(lines), chosen, centre_fraction, pattern, random, scan.width // 2 - lines.start)
    return mask & ~_not_acquired(scan)


def _not_acquired(scan: RawScan) -> np.ndarray:
    columns = np.arange(scan.width)
    return (columns < scan.acquired.start) | (columns >= scan.acquired.stop)


class MaskKspaced(RandomizableTransform):
    """Replaces "kspace" by the measured "lines" and their "columns". Adds the "mask" of the samples that are known.

    A full scan gets a drawn mask, unless `undersample` is off. `redraw` gives every slice a new one, for training.
    A scan that is already undersampled keeps its own mask. It is refused if that is far sparser than `acceleration`
    or not of whole lines (unless `any_acceleration`), or lacks the centre (with `needs_centre`).

    "lines_kept" and "lines_acquired" count the result. A 2D mask counts as the lines that hold as many samples.
    """

    def __init__(
        self,
        *,
        acceleration: int | list[int],
        centre_fraction: float | None,
        pattern: str,
        undersample: bool = True,
        redraw: bool = False,
        any_acceleration: bool = True,
        needs_centre: bool = False,
    ) -> None:
        super().__init__()
        self.accelerations = np.atleast_1d(acceleration).tolist()
        self.centre_fraction, self.pattern, self.undersample = centre_fraction, pattern, undersample
        self.redraw, self.any_acceleration, self.needs_centre = redraw, any_acceleration, needs_centre

    def __call__(self, data: Sample) -> Sample:
        data = data.copy()
        scan, kspace = data["raw"], data.pop("kspace")
        if scan.undersampled or not self.undersample:
            with reading(scan.path):
                measured = scan.layout.measured(kspace)
            known = scan.layout.known(measured)
            self._check_own_mask(scan, known)
        else:
            measured = self._retrospective_mask(data, kspace)[None]
            # The goal is the full scan's own image, in which all that it did not acquire is zero.
            known = measured | _not_acquired(scan)

        columns = np.flatnonzero(measured.any(0))
        lines = torch.from_numpy(kspace.take(columns, -1).astype(np.complex64, copy=False))
        if not torch.view_as_real(lines).sum().isfinite():
            raise InputError(f"{scan.path} holds NaN or infinite samples in slice {data['slice']}. Export it again")
        return data | {
            "lines": lines,
            "columns": torch.from_numpy(columns),
            "mask": torch.tensor(known)[None],
            "lines_kept": round(len(scan.acquired) / scan.acceleration) if scan.undersampled else len(columns),
            "lines_acquired": len(scan.acquired),
        }

    def _retrospective_mask(self, data: Sample, kspace: np.ndarray) -> np.ndarray:
        """A drawn mask, or the slice's own if it is undersampled although the scan's middle slice is not."""
        scan = data["raw"]
        if not kspace[:, scan.readout // 2, scan.acquired].any(0).all():  # one row is far quicker to test than all
            filled = np.asarray(kspace.any((0, 1)))
            if filled.any() and not filled[scan.acquired].all():
                if "reference" in data:
                    raise InputError(
                        f"Slice {data['slice']} of {scan.path} is already undersampled, so it has no reference to "
                        "train or score on. Leave the scan out, or give it to inference.json"
                    )
                return filled
        random = self.R if self.redraw else None
        return drawn_mask(scan, self.accelerations, self.pattern, self.centre_fraction, random)

    def _check_own_mask(self, scan: RawScan, known: np.ndarray) -> None:
        if len(known) > 1 and scan.layout.whole_lines:
            raise InputError(f"Some slices of {scan.path} have whole lines, and others a 2D mask. Save them apart")
        if not self.any_acceleration and scan.acceleration > 1.5 * max(self.accelerations):
            raise InputError(
                f"{scan.path} is already undersampled {scan.acceleration:.1f} times, and the weights are for "
                f"R{max(self.accelerations)}. Choose the matching overlay, or consistent.json"
            )
        if not self.any_acceleration and scan.layout.has_holes:
            raise InputError(
                f"{scan.path} is undersampled along its readout, and the weights are for whole lines. Use "
                "consistent.json. If its axes are only swapped, name them, such as --axes slice,coil,phase,readout"
            )
        row, column = len(known) // 2, scan.width // 2
        if self.needs_centre and not known[max(0, row - 1) : row + 2, column - 1 : column + 2].all():
            raise InputError(
                f"{scan.path} has no block of lines at the centre of k-space, and this network needs one. If the "
                "file has a separate calibration scan, use consistent.json. If not, use naive.json"
            )


class CompressCoilsd(Transform):
    """Reduces "lines" to `coils` virtual coils, fitted on the measured lines alone."""

    def __init__(self, *, coils: int) -> None:
        self.coils = coils

    def __call__(self, data: Sample) -> Sample:
        if len(data["lines"]) <= self.coils:
            return data
        data = data | {"lines": compress_coils(data["lines"], self.coils)}
        data.pop("noise", None)  # these two are of the real coils
        data.pop("calibration", None)
        return data
