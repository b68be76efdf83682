"""Reading the cases of a list or a folder, and writing a list."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from mri_bundles.errors import InputError
from mri_bundles.io.cases.case import Case
from mri_bundles.io.cases.splits import assign_splits
from mri_bundles.io.columns import SPLITS, check_patients, find_columns, is_identifying, refuse_doubtful_columns
from mri_bundles.io.formats import RAW_SUFFIXES, VOLUME_SUFFIXES, has_suffix, is_raw, scan_name
from mri_bundles.io.patients import identity_in_file, name_patients, neutral_names, patient_in_file
from mri_bundles.io.scan_files import raw_among
from mri_bundles.io.tables import read_table, write_table
from mri_bundles.io.volumes import by_name, volumes_by_name

Kind = Literal["volume", "raw"]
COLUMNS = ("case", "patient", "image", "label", "split", "fold", "acquired_lines", "source")


def read_cases(dataset_dir: Path | str, *, kind: Kind, seed: int = 0, keep_names: bool = False) -> list[Case]:
    """The cases of a list, a folder with cases.csv, a folder of scans, or one scan. Never empty.

    Splits and folds that no list gives are dealt by patient from the seed. A case that would be named after its
    patient gets a neutral name, unless a list names it or `keep_names` is set, as for inference's output files.
    """
    path = _located(dataset_dir)
    rows = _rows(path)
    headers = find_columns(path, rows, COLUMNS) if rows else {}
    if rows is None:
        cases = [Case(name, "", image) for name, image in _scans(path, kind).items()]
    else:
        cases = [_parse(path, {column: row[header] for column, header in headers.items()}) for row in rows]
    if rows == []:
        raise InputError(f"{path} lists no cases. Add a row for each scan.")
    if not cases:
        formats = "raw k-space files" if kind == "raw" else "NIfTI, MetaImage, NRRD or DICOM scans"
        raise InputError(f"{path} has no {formats}. For scans in subfolders, run `mri-bundles prepare` on it first.")
    if wrong := [case.image for case in cases if is_raw(case.image) != (kind == "raw")]:
        needed = f"raw k-space ({', '.join(RAW_SUFFIXES)})" if kind == "raw" else "an image, but raw k-space"
        raise InputError(f"{wrong[0]} is not {needed}. Give it to the bundle for its kind of data.")
    _refuse_duplicates(path, cases)
    cases = _with_patients(path, cases, headers.get("patient", ""))
    if rows:
        refuse_doubtful_columns(path, rows, headers, [case.patient for case in cases])
    _refuse_leaks(path, cases)
    cases = assign_splits(cases, seed)
    if keep_names:
        return cases
    listed = {row[headers["case"]] for row in rows or [] if "case" in headers}
    renamed = neutral_names({case.name: identity_in_file(case.image) for case in cases if case.name not in listed})
    return [
        replace(case, name=renamed.get(case.name, case.name), patient=renamed.get(case.patient, case.patient))
        for case in cases
    ]


def kind_of(dataset_dir: Path | str) -> Kind:
    """Whether a list, a folder or a file holds raw k-space or images. In a folder with both, the majority decides."""
    path = _located(dataset_dir)
    if (rows := _rows(path)) is not None:
        return "raw" if any(is_raw(path.parent / row["image"]) for row in rows) else "volume"
    if not path.is_dir():
        return "raw" if is_raw(path) else "volume"
    files = list(path.glob("[!.]*"))
    return "raw" if len(raw_among(files)) > sum(has_suffix(file, VOLUME_SUFFIXES) for file in files) else "volume"


def write_cases(path: Path, cases: Iterable[Case]) -> None:
    """Write the list with paths relative to it. A file on another Windows drive keeps its whole path."""

    def relative(file: Path | None) -> str | None:
        if not file:
            return None
        whole = file.parent.resolve() / file.name
        try:
            return os.path.relpath(whole, path.parent.resolve())
        except ValueError:
            return str(whole)

    rows = (
        vars(case) | {"case": case.name, "image": relative(case.image), "label": relative(case.label)} for case in cases
    )
    write_table(path, rows, COLUMNS)


def _located(dataset_dir: Path | str) -> Path:
    path = Path(dataset_dir).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a folder of scans, or one that holds cases.csv.")
    return path / "cases.csv" if (path / "cases.csv").is_file() else path


def _rows(path: Path) -> list[dict[str, str]] | None:
    return read_table(path, key="image") if has_suffix(path, (".csv", ".tsv")) else None


def _scans(path: Path, kind: Kind) -> dict[str, Path]:
    if path.is_file():
        return {scan_name(path): path}
    files = [file for file in sorted(path.iterdir()) if file.is_file() and not file.name.startswith(".")]
    if kind == "raw":
        return by_name(raw_among(files))
    scans = volumes_by_name(path)
    if others := sorted(set(files) - set(scans.values())):
        from mri_bundles.io.dicom.series import find_series

        loose = find_series(others)
        if loose and not scans and len({series.study for series in loose}) == 1:
            return {path.resolve().name: path}
        if not all(len(series.files) == 1 for series in loose):
            raise InputError(f"{path} mixes loose DICOM files with other scans. Run `mri-bundles prepare` on it first.")
        scans = by_name([*scans.values(), *(series.files[0] for series in loose)])
    return scans


def _with_patients(path: Path, cases: list[Case], header: str) -> list[Case]:
    """Patients as the list's column `header` gives them, or else as the scans do."""
    patients = {case.name: case.patient for case in cases}
    if not any(patients.values()):
        patients = name_patients({case.name: patient_in_file(case.image) for case in cases})
    check_patients(path, patients)
    if cases[0].patient and is_identifying(header):
        patients = name_patients(patients)
    return [replace(case, patient=patients[case.name]) for case in cases]


def _parse(path: Path, row: dict[str, str]) -> Case:
    where = f'{path}, case "{row.get("case") or row["image"]}"'

    def file(column: str) -> Path | None:
        if not row.get(column):
            return None
        found = path.parent / Path(row[column].replace("\\", "/")).expanduser()
        if not found.exists():
            raise InputError(f"{where}: its {column} {found} does not exist. Paths are relative to the list.")
        return found.parent.resolve() / found.name

    def number(column: str, least: int) -> int | None:
        if not row.get(column):
            return None
        if not (match := re.fullmatch(r"(\d+)([.,]00?)?", row[column])) or int(match[1]) < least:
            raise InputError(f'{where}: {column} is "{row[column]}". Give a whole number from {least}, or nothing.')
        return int(match[1])

    if not (image := file("image")):
        raise InputError(f"{where} has no image. Give its path, or delete the row.")
    split = row.get("split", "").lower()
    if split and split not in SPLITS:
        raise InputError(f'{where}: split is "{split}". Use train, val or test.')
    split = SPLITS.get(split, "")
    return Case(
        name=row.get("case") or scan_name(image),
        patient=row.get("patient", "").replace("\xa0", " "),
        image=image,
        label=file("label"),
        split=split,
        fold=None if split in ("val", "test") else number("fold", 0),
        acquired_lines=number("acquired_lines", 1),
        source=row.get("source", "").lower(),
    )


def _refuse_duplicates(path: Path, cases: list[Case]) -> None:
    seen: dict[str | Path, Case] = {}
    for case in cases:
        # Outputs are named after cases, and some file systems ignore letter case.
        if seen.setdefault(case.name.casefold(), case) is not case:
            raise InputError(f'{path} has the case "{case.name}" twice. Give each scan a name of its own.')
        if (other := seen.setdefault(case.image.resolve(), case)) is not case:
            raise InputError(f'{path}: the cases "{other.name}" and "{case.name}" are one image. Remove one.')


def _refuse_leaks(path: Path, cases: list[Case]) -> None:
    blank = [case.name for case in cases if not case.split]
    if 0 < len(blank) < len(cases):
        raise InputError(f'{path}: case "{blank[0]}" has no split. Fill that column in every row, or in none.')
    first: dict[str, Case] = {}
    for case in sorted(cases, key=lambda case: case.fold is None):
        other = first.setdefault(case.patient, case)
        both = f'{path}: the cases "{other.name}" and "{case.name}"'
        if other.split != case.split:
            raise InputError(f"{both} put one patient in {other.split} and {case.split}. Keep a patient in one split.")
        if case.fold not in (None, other.fold):
            raise InputError(f"{both} put one patient in folds {other.fold} and {case.fold}. Keep a patient in one.")
