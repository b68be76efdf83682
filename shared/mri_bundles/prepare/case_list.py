"""Read every chosen scan and label, split the patients, and write cases.csv and skipped.csv."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, assign_splits, write_cases
from mri_bundles.io.files import file_stem
from mri_bundles.io.folders import visible_files
from mri_bundles.io.formats import VOLUME_SUFFIXES, has_suffix, is_raw
from mri_bundles.io.patients import name_patients
from mri_bundles.io.raw import open_raw
from mri_bundles.io.tables import write_table
from mri_bundles.io.volumes import fingerprint, read_label, read_volume, to_axial, write_volume
from mri_bundles.prepare.file_scans import is_mask
from mri_bundles.prepare.found import Scan, Skipped
from mri_bundles.prepare.labels import labels_by_name, marksheet_centres, masks_of
from mri_bundles.prepare.survey import choose_scans, find_scans

_RECEIPT = ".cases.sha256"  # of the list as it was written, so that an edited one is known


@dataclass(frozen=True)
class _Checked:
    scan: Scan
    case: Case
    fingerprint: str
    # What the splits are balanced on: "lesion", "none", "unknown", or a raw file's coil count. Strata are dealt
    # in this order, so three labelled patients reach validation, training and test.
    finding: str


def prepare(
    folder: Path,
    output: Path,
    *,
    labels: Path | None = None,
    choices: Sequence[str] = (),
    seed: int = 0,
    overwrite: bool = False,
) -> tuple[list[Case], list[Skipped]]:
    """Write `output`/cases.csv and skipped.csv, and return their rows. The scans stay where they are."""
    for given in (folder, labels):
        if given and not given.is_dir():
            raise InputError(f"{given} is not a folder.")
    folder, output, labels = folder.resolve(), output.resolve(), labels and labels.resolve()
    listing, receipt = output / "cases.csv", output / _RECEIPT
    if listing.exists() and not overwrite and not (receipt.exists() and receipt.read_text() == _digest(listing)):
        raise InputError(f"{listing} was edited or written by someone else. Choose another --output, or --overwrite.")

    masks = [path for path in visible_files(labels) if has_suffix(path, VOLUME_SUFFIXES)] if labels else []
    if labels and folder.is_relative_to(labels):
        masks = [path for path in masks if is_mask(labels, path)]
    known = {*masks, listing, output / "skipped.csv"}
    files = [path for path in visible_files(folder) if path not in known]
    named = labels_by_name(labels, masks) if labels else {}
    if labels and not named:
        raise InputError(f"{labels} holds no lesion masks in NIfTI, MetaImage or NRRD.")

    skipped: list[Skipped] = []
    scans = _sift(choose_scans(folder, _sift(find_scans(folder, files), skipped), choices), skipped)
    checked, paired = [], set()
    for scan in tqdm(scans, "Checking", unit="scan", disable=None, leave=False):
        try:
            paired.update(own := masks_of(scan, named))
            checked.append(_check(scan, own, output))
        except InputError as error:
            skipped.append(Skipped(scan.image, str(error), scan.case))
    skipped += [Skipped(path, "a label without a case in the list") for paths in named.values() for path in paths]
    skipped = [row for row in skipped if row.path not in paired]
    cases = _split(_without_copies(checked, skipped), marksheet_centres(files, labels), seed)

    skipped.sort(key=lambda row: (not row.case, row.case, row.path))
    write_table(output / "skipped.csv", map(vars, skipped), ("case", "path", "reason"))
    if not cases:
        cause = f" The first: {skipped[0].path}: {skipped[0].reason}" if skipped else ""
        raise InputError(f"{folder} has no usable scan. {output / 'skipped.csv'} gives the reasons.{cause}")
    write_cases(listing, cases)
    receipt.write_text(_digest(listing))
    return cases, skipped


def _sift(found: Iterable[Scan | Skipped], skipped: list[Skipped]) -> list[Scan]:
    found = list(found)
    skipped += [row for row in found if isinstance(row, Skipped)]
    return [scan for scan in found if isinstance(scan, Scan)]


def _check(scan: Scan, masks: list[Path], output: Path) -> _Checked:
    case = Case(scan.case, "", scan.image)
    if is_raw(scan.image):
        raw = open_raw(scan.image)
        if raw.undersampled:
            raise InputError("It is undersampled, so it has no reference to train or score on. Give it to inference.")
        return _Checked(scan, case, raw.fingerprint(), str(raw.coils))
    volume = read_volume(scan.image)
    axial = to_axial(volume)
    if axial.spacing[:2].max() > 1.5 * axial.spacing[2]:
        raise InputError("Its slices are not axial.")
    if len(np.unique(axial.array[:, :, axial.array.shape[2] // 2])) < 8:
        raise InputError("It is blank or a mask, not a scan.")
    case = replace(case, acquired_lines=axial.acquired_lines.get(0))
    if not masks:
        return _Checked(scan, case, fingerprint(axial), "unknown")
    lesions, label = np.bitwise_or.reduce([read_label(path, volume) for path in masks]), masks[0]
    if len(masks) > 1:
        write_volume(label := output / "merged" / f"{file_stem(scan.case)}_lesions.nii.gz", lesions, volume.affine)
    return _Checked(scan, replace(case, label=label), fingerprint(axial), "lesion" if lesions.any() else "none")


def _without_copies(checked: list[_Checked], skipped: list[Skipped]) -> list[_Checked]:
    """One scan under two names could land in both training and test. A labelled copy is the one kept."""
    kept: dict[str, _Checked] = {}
    for entry in sorted(checked, key=lambda entry: not entry.case.label):
        if (first := kept.setdefault(entry.fingerprint, entry)) is not entry:
            skipped.append(Skipped(entry.case.image, f"It is a copy of {first.case.name}.", entry.case.name))
    return sorted(kept.values(), key=lambda entry: entry.case.name)


def _split(checked: list[_Checked], centres: dict[str, str], seed: int) -> list[Case]:
    patients = name_patients({entry.case.name: entry.scan.patient_key for entry in checked})
    strata = defaultdict(list)
    for entry in checked:
        strata[patients[entry.case.name]].append(entry)
    worst = {patient: min(own, key=lambda entry: entry.finding) for patient, own in strata.items()}
    return assign_splits(
        [replace(entry.case, patient=patients[entry.case.name]) for entry in checked],
        seed,
        {patient: f"{one.finding}/{centres.get(one.case.name, one.scan.centre)}" for patient, one in worst.items()},
    )


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
