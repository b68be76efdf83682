"""Walk a folder, and settle on one scan for each case."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.io.dicom.series import find_series
from mri_bundles.io.formats import VOLUME_SUFFIXES, has_suffix, scan_name
from mri_bundles.io.patients import identity_in_file, neutral_names, patient_in_file
from mri_bundles.io.scan_files import raw_among, scan_files
from mri_bundles.prepare.dicom_scans import dicom_scans
from mri_bundles.prepare.file_scans import file_scans
from mri_bundles.prepare.found import Scan, Skipped
from mri_bundles.wording import counted


def find_scans(root: Path, files: Sequence[Path]) -> Iterator[Scan | Skipped]:
    """Account for every file. A list serves one bundle, so of raw data and images the fewer are skipped."""
    raw = raw_among(files)
    volumes = [path for path in files if has_suffix(path, VOLUME_SUFFIXES)]
    others = set(files).difference(*map(scan_files, raw), volumes)
    series = find_series(sorted(others))
    strays = others.difference(*(one.files for one in series))
    for folder, count in Counter(path.parent for path in sorted(strays)).items():
        yield Skipped(folder, f"not an image: {counted(count, 'file')}")
    found = [*dicom_scans(root, series), *file_scans(root, volumes)]
    images = [scan for scan in found if isinstance(scan, Scan)]
    if len(raw) > len(images):
        yield from (Skipped(scan.image, "an image among raw data: prepare it separately") for scan in images)
        yield from (row for row in found if isinstance(row, Skipped))
        yield from map(_raw_scan, raw)
    else:
        yield from (Skipped(path, "raw data among images: prepare it separately") for path in raw)
        yield from found


def _raw_scan(path: Path) -> Scan:
    return Scan(path, scan_name(path), str(path), path.name, patient_in_file(path), identity=identity_in_file(path))


def choose_scans(root: Path, scans: Sequence[Scan], choices: Sequence[str]) -> Iterator[Scan | Skipped]:
    """One scan per study. Among several, only the user chooses: `CASE=SERIES`, or `first` or `last` for the rest."""
    studies = defaultdict(list)
    for scan in scans:
        studies[scan.study].append(scan)
    named = _with_unique_names(root, list(studies.values()))
    renamed = neutral_names({case: rivals[0].identity for case, rivals in named.items()})
    # A label or a choice may still go by the folder's name.
    cases = {
        renamed.get(case, case): [replace(scan, aliases=(case, *scan.aliases)) for scan in rivals]
        for case, rivals in named.items()
    }
    wanted = {renamed.get(case, case): choice for case, _, choice in (text.rpartition("=") for text in choices)}
    for case, choice in wanted.items():
        if choice not in ([scan.choice for scan in cases.get(case, [])] if case else ("first", "last")):
            known = ", ".join(f"{case}={scan.choice}" for scan in cases.get(case, [])) or "CASE=SERIES, first or last"
            raise InputError(f'--choose has no "{choice}"' + (f' for "{case}"' if case else "") + f". Use {known}.")
    for case, rivals in cases.items():
        by_choice = {"first": rivals[0], "last": rivals[-1]} | {scan.choice: scan for scan in rivals}
        chosen = rivals[0] if len(rivals) == 1 else by_choice.get(wanted.get(case, wanted.get("", "")))
        options = " or ".join(f"--choose {shlex.quote(f'{case}={scan.choice}')}" for scan in rivals)
        listed = " and ".join(scan.description or scan.choice for scan in rivals)
        for scan in rivals:
            if chosen is None:
                yield Skipped(
                    scan.image, f"Ambiguous: {listed} are each axial T2W. Add {options}.", case, scan.identity
                )
            else:
                yield replace(scan, case=case) if scan is chosen else Skipped(scan.image, "not chosen")


def _with_unique_names(root: Path, studies: list[list[Scan]]) -> dict[str, list[Scan]]:
    """Studies that share a name, as site_a/001 and site_b/001 do, take their folders' names before it."""
    counts = Counter(rivals[0].case.casefold() for rivals in studies)
    named: dict[str, tuple[str, list[Scan]]] = {}
    for rivals in studies:
        case = rivals[0].case
        if counts[case.casefold()] > 1:
            folders = rivals[0].image.relative_to(root).parts[:-1]
            case = "_".join([*folders[: folders.index(case) if case in folders else None], case])
            rivals = [replace(scan, aliases=()) for scan in rivals]  # a label of the shared name could be either's
        while case.casefold() in named:
            case += "+"
        named[case.casefold()] = case, rivals
    return dict(named[key] for key in sorted(named))
