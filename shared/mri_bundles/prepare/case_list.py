"""Check every chosen scan, split the patients, and write cases.csv and skipped.csv."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, assign_splits, kind_of, read_cases, write_cases
from mri_bundles.io.folders import visible_files
from mri_bundles.io.formats import VOLUME_SUFFIXES, has_suffix
from mri_bundles.io.patients import name_patients
from mri_bundles.io.tables import write_table
from mri_bundles.prepare import prostatex
from mri_bundles.prepare.checks import Checked, check
from mri_bundles.prepare.file_scans import is_mask
from mri_bundles.prepare.found import Scan, Skipped
from mri_bundles.prepare.labels import Labels, marksheet_centres
from mri_bundles.prepare.privacy import without_patient_details
from mri_bundles.prepare.survey import choose_scans, find_scans
from mri_bundles.wording import counted

Kept = TypeVar("Kept")
_RECEIPT = ".cases.sha256"  # of the list as it was written, so that an edited one is known


def prepare(
    folder: Path,
    output: Path,
    *,
    labels: Path | None = None,
    unlabelled: str | None = None,
    choices: Sequence[str] = (),
    seed: int = 0,
    overwrite: bool = False,
    ignored: Sequence[Path] = (),
) -> tuple[list[Case], list[Skipped]]:
    """Write `output`/cases.csv and skipped.csv, and return their rows. The scans stay where they are.

    `unlabelled` says what a case without a mask is: "negative", or by default "unknown". Files in the
    `ignored` folders are passed over.
    """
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
    known = {*masks, listing, output / "skipped.csv", *output.glob("merged/*")}
    passed_over = {one.resolve() for one in ignored}
    files = [path for path in visible_files(folder) if path not in known and passed_over.isdisjoint(path.parents)]
    pairing = Labels(labels, masks, files)

    skipped: list[Skipped] = []
    found = _sift(find_scans(folder, files), skipped)
    scans = _sift(choose_scans(folder, found, choices), skipped)
    checked = _sift(_check_all(scans, pairing, unlabelled, output), skipped)
    skipped = [row for row in (*skipped, *pairing.left_over()) if row.path not in pairing.used]
    cases = _split(_without_copies(checked, skipped), marksheet_centres(files, labels), seed)

    skipped = sorted(without_patient_details(skipped, found), key=lambda row: (not row.case, row.case, row.path))
    write_table(output / "skipped.csv", map(vars, skipped), ("case", "path", "reason"))
    if not cases:
        cause = f" The first: {skipped[0].case or skipped[0].path}: {skipped[0].reason}" if skipped else ""
        raise InputError(f"{folder} has no usable scan. {output / 'skipped.csv'} gives the reasons.{cause}")
    write_cases(listing, cases)
    receipt.write_text(_digest(listing))
    read_cases(listing, kind=kind_of(listing))  # refuses what only the user can settle, by editing the list
    return cases, skipped


def _sift(found: Iterable[Kept | Skipped], skipped: list[Skipped]) -> list[Kept]:
    found = list(found)
    skipped += [row for row in found if isinstance(row, Skipped)]
    return [row for row in found if not isinstance(row, Skipped)]


def _check_all(scans: list[Scan], labels: Labels, unlabelled: str | None, output: Path) -> Iterator[Checked | Skipped]:
    masks = {}
    for scan in scans:
        try:
            masks[scan] = labels.masks_of(scan)
        except InputError as error:
            yield Skipped(scan.image, str(error), scan.case, scan.identity)
    without = [scan for scan in masks if masks[scan] is None]
    if without and unlabelled is None and labels.omits_negatives:
        raise InputError(
            f"The masks are of single findings, so a negative patient has none. {counted(len(without), 'case')} "
            "without a mask could be negative or unknown. Add --unlabelled negative or --unlabelled unknown, "
            f"or put {prostatex.TABLE} beside the masks."
        )
    if unlabelled == "negative":
        masks |= {scan: [] for scan in without}
    for scan in tqdm(masks, "Checking", unit="scan", disable=None, leave=False):
        try:
            yield check(scan, masks[scan], output)
        except InputError as error:
            yield Skipped(scan.image, str(error), scan.case, scan.identity)


def _without_copies(checked: list[Checked], skipped: list[Skipped]) -> list[Checked]:
    """One scan under two names could land in both training and test. A labelled copy is the one kept."""
    kept: dict[str, Checked] = {}
    for entry in sorted(checked, key=lambda entry: not entry.case.label):
        if (first := kept.setdefault(entry.fingerprint, entry)) is not entry:
            skipped.append(Skipped(entry.case.image, f"It is a copy of {first.case.name}.", entry.case.name))
    return sorted(kept.values(), key=lambda entry: entry.case.name)


def _split(checked: list[Checked], centres: dict[str, str], seed: int) -> list[Case]:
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
