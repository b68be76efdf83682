"""Read a chosen scan and its label as the bundles will, so that a list holds nothing that they refuse."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case
from mri_bundles.io.files import file_stem
from mri_bundles.io.formats import is_raw
from mri_bundles.io.prostate import check_magnitudes, read_axial, without_padding
from mri_bundles.io.raw import open_raw
from mri_bundles.io.volumes import Volume, fingerprint, from_axial, read_label, write_volume
from mri_bundles.prepare.found import Scan


@dataclass(frozen=True)
class Checked:
    scan: Scan
    case: Case
    fingerprint: str
    # What the splits are balanced on: "lesion", "none" or "unknown", and a raw file's coil count. Strata are dealt
    # in this order, so three labelled patients reach validation, training and test.
    finding: str


def check(scan: Scan, masks: list[Path] | None, output: Path) -> Checked:
    """`masks` is None where the label is unknown. Several masks, or none, become one file under `output`."""
    if is_raw(scan.image):
        raw = open_raw(scan.image)
        if raw.undersampled:
            raise InputError("It is undersampled, so it has no reference to train or score on. Give it to inference.")
        grid = Volume(np.broadcast_to(0, (*raw.size[::-1], raw.slices)), raw.affine)
        label, finding = _label(scan, masks, grid, output)
        stratum = f"{finding} {raw.coils}" if label else str(raw.coils)
        return Checked(scan, Case(scan.case, "", scan.image, label), raw.fingerprint(), stratum)
    axial, file_affine = read_axial(scan.image)
    if len(np.unique(axial.array[:, :, axial.array.shape[2] // 2])) < 8:
        raise InputError("It is blank or a mask, not a scan.")
    check_magnitudes(scan.image, without_padding(axial).array.min())
    stored = Volume(from_axial(axial.array, file_affine), file_affine, placed=axial.placed)
    label, finding = _label(scan, masks, stored, output)
    case = Case(scan.case, "", scan.image, label, acquired_lines=axial.acquired_lines.get(0))
    return Checked(scan, case, fingerprint(axial), finding)


def _label(scan: Scan, masks: list[Path] | None, grid: Volume, output: Path) -> tuple[Path | None, str]:
    if masks is None:
        return None, "unknown"
    lesions = np.zeros(grid.array.shape, np.uint8)
    for path in masks:
        lesions |= read_label(path, grid)
    label = masks[0] if len(masks) == 1 else output / "merged" / f"{file_stem(scan.case)}_lesions.nii.gz"
    if len(masks) != 1:
        write_volume(label, lesions, grid.affine)
    return label, "lesion" if lesions.any() else "none"
