"""The axial T2W series of a DICOM export. Cases are named after folders, never after tags."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from mri_bundles.io.dicom.series import Series
from mri_bundles.prepare.found import Scan, Skipped

_NO_NAME = re.compile(r"(?i)^dicom$|\d\d-\d\d-\d{4}|(19|20)\d\d-?[01]\d-?[0-3]\d")  # nor is a date


def dicom_scans(root: Path, found: Sequence[Series]) -> Iterator[Scan | Skipped]:
    held: dict[Path, list[Series]] = defaultdict(list)
    studies: dict[str, dict[str, list[Series]]] = defaultdict(lambda: defaultdict(list))
    for series in found:
        for folder in {folder for parent in {f.parent for f in series.files} for folder in _down_to(root, parent)}:
            held[folder].append(series)
        studies[series.patient or series.study][series.study].append(series)
    for patient, visits in studies.items():
        folders = {study: _down_to(root, _common_folder(visits[study])) for study in sorted(visits)}
        names = {
            study: _name(folders[study], held, patient) or visits[study][0].identity.neutral_name for study in folders
        }
        for study, name in names.items():
            namesakes = [other for other in names if names[other] == name]
            case = f"{name}_{namesakes.index(study) + 1}" if len(namesakes) > 1 else name
            aliases = (patient,) if len(visits) == 1 else (f"{name}_{folders[study][-1].name}",)
            suitable = sorted((s for s in visits[study] if not s.unsuitable), key=lambda series: series.number)
            identity = visits[study][0].identity
            for series in visits[study]:
                image = _address(series, held)
                if series.unsuitable:
                    yield Skipped(image or series.files[0], f"{series.unsuitable}: {series}", identity=identity)
            if not suitable:
                yield Skipped(folders[study][-1], "This study has no axial T2W series.", case, identity)
            for series in suitable:
                twins = [other for other in suitable if other.number == series.number]
                choice = f"{series.number}.{twins.index(series) + 1}" if len(twins) > 1 else str(series.number)
                if image := _address(series, held):
                    visit = f"{patient} {study}"
                    yield Scan(image, case, visit, choice, patient, series.centre, aliases, str(series), identity)
                else:
                    reason = f"{series} is spread over folders that it shares with others. Move it into one."
                    yield Skipped(series.files[0], reason, case, identity)


def _name(folders: list[Path], held: dict[Path, list[Series]], patient: str) -> str:
    """The name of the patient's own outermost folder, or "" where patients share their folders."""
    own = [folder for folder in folders if all((s.patient or s.study) == patient for s in held[folder])]
    if any(folder.name == patient for folder in own):
        return patient
    if len(own) == len(folders) > 1 and not _NO_NAME.search(own[1].name):
        return own[1].name  # one identifier throughout, as anonymisers leave it: the subfolders tell cases apart
    return own[0].name if own else ""


def _address(series: Series, held: dict[Path, list[Series]]) -> Path | None:
    """A path from which `read_volume` reads this series and no other."""
    folder = _common_folder([series])
    if len(held[folder]) > 1 and all(file.parent == folder for file in series.files):
        return series.files[0]
    return folder if all(other is series or other.unsuitable for other in held[folder]) else None


def _common_folder(found: Sequence[Series]) -> Path:
    return Path(os.path.commonpath([file.parent for series in found for file in series.files]))


def _down_to(root: Path, folder: Path) -> list[Path]:
    return [parent for parent in [*reversed(folder.parents), folder] if parent.is_relative_to(root)]
