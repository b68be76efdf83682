"""Find DICOM series by their headers, whatever the files are called, and tell which is the axial T2W."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mri_bundles.errors import InputError
from mri_bundles.io.dicom.header import first_number, identity_of, patient_key, quietly, read_header
from mri_bundles.io.dicom.sequences import is_diffusion, is_reference_picture, why_unsuitable
from mri_bundles.io.folders import visible_files
from mri_bundles.io.identity import Identity

_CLOCK_TICK_NS = 2 * 10**7  # two changes to a folder within this time may get one time stamp


@dataclass(frozen=True)
class Series:
    """The slices of one series. `patient` and `identity` are never written out."""

    files: tuple[Path, ...]
    patient: str
    identity: Identity
    number: int
    description: str
    centre: str
    unsuitable: str  # why this is not an axial T2W series; empty when it is

    @property
    def study(self) -> str:
        return self.identity.study

    def __repr__(self) -> str:
        return f"series {self.number} ({self.identity.hide(self.description) or 'no description'})"


class _File(NamedTuple):
    series: str = ""  # its UID; empty for a file that is no DICOM image
    diffusion: bool = False
    reference_picture: bool = False


def find_series(files: Iterable[Path]) -> list[Series]:
    """Group the DICOM images among `files` by series."""
    return [_describe(tuple(paths)) for paths in _by_series(files).values()]


def series_files(path: Path) -> tuple[Path, ...]:
    """The files of this file's series in its folder; none if it is no DICOM image."""
    if not (uid := _summary(path).series):
        return ()
    folder = path.parent.absolute()
    changed, now = folder.stat().st_mtime_ns, time.time_ns()
    # A file that is rewritten in place leaves its folder's time as it was, so an index is kept for a minute only.
    period = now if abs(now - changed) < _CLOCK_TICK_NS else now // (60 * 10**9)
    indexed = _index(folder, changed, period).get(uid, [])
    if path.absolute() not in indexed or not all(file.exists() and _summary(file).series == uid for file in indexed):
        indexed = _index(folder, changed, now).get(uid, [])
    return tuple(path.with_name(file.name) for file in indexed)


def series_at(path: Path) -> Series:
    """The series that a file belongs to in its folder, or a folder's only series or only axial T2W series."""
    if path.is_file():
        if not (files := series_files(path)):
            raise InputError(f"{path} is not a DICOM, NIfTI, MetaImage or NRRD image.")
        return _describe(files)
    found = find_series(visible_files(path))
    if not found:
        raise InputError(f"{path} holds no DICOM images.")
    suitable = found if len(found) == 1 else [series for series in found if not series.unsuitable]
    if len(suitable) == 1:
        return suitable[0]
    choices = "".join(f"\n  {series}: {series.files[0]}" for series in (suitable or found)[:10])
    raise InputError(
        f"{path} holds {len(found)} DICOM series, {len(suitable) or 'none'} of them axial T2W. Run "
        f"`mri-bundles prepare` on it, or give one file of the series that you mean:{choices}"
    )


@lru_cache(maxsize=16)
def _index(folder: Path, changed: int, period: int) -> dict[str, list[Path]]:
    """Every case of a flat export is in the same folder, which is too large to go through for each."""
    return _by_series(sorted(filter(Path.is_file, folder.glob("[!.]*"))))


def _by_series(files: Iterable[Path]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for path in files:
        if uid := _summary(path).series:
            groups[uid].append(path)
    return groups


def _summary(path: Path) -> _File:
    status = path.stat()
    return _cached_summary(path.absolute(), status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=2**17)
def _cached_summary(path: Path, size: int, changed: int) -> _File:
    if not (header := read_header(path)):
        return _File()
    with quietly():
        return _File(str(header.SeriesInstanceUID), is_diffusion(header), is_reference_picture(header))


def _describe(files: tuple[Path, ...]) -> Series:
    summaries = {path: _summary(path) for path in files}
    slices = [path for path in files if not summaries[path].reference_picture] or files
    header = read_header(slices[len(slices) // 2])
    assert header is not None
    with quietly():
        description = str(header.get("SeriesDescription") or header.get("ProtocolName") or "")
        return Series(
            tuple(slices),
            patient=patient_key(header),
            identity=identity_of(header),
            number=int(first_number(header.get("SeriesNumber"))),
            description=description,
            centre=str(header.get("InstitutionName") or ""),
            unsuitable=why_unsuitable(header, description, diffusion=any(one.diffusion for one in summaries.values())),
        )
