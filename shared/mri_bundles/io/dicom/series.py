"""Find DICOM series by their headers, whatever the files are called, and tell which is the axial T2W."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from pydicom import Dataset

from mri_bundles.errors import InputError
from mri_bundles.io.dicom.header import first_number, frame_value, numbers, patient_key, quietly, read_header
from mri_bundles.io.folders import visible_files

OTHER_SEQUENCE = re.compile(
    r"locali[sz]er|scout|survey|diffusion|flair|ktrans|t2.?(map|star)"
    r"|(?<![a-z])(loc|dwi|diff|adc|hbv|bval|dce|ep2d|trace|t1w?(?!\d))(?![a-z])",
    re.IGNORECASE,
)
_COMPLEX_PARTS = {"PHASE", "REAL", "IMAGINARY", "PHASE MAP", "P"}  # the standard's words, and the makers' letter


@dataclass(frozen=True)
class Series:
    """The files of one series. `patient` and `study` are for grouping alone and are never written out."""

    files: tuple[Path, ...]
    patient: str
    study: str  # sorts by date
    number: int
    description: str
    centre: str
    unsuitable: str  # why this is not an axial T2W series; empty when it is

    def __repr__(self) -> str:
        return f"series {self.number} ({self.description or 'no description'})"


def find_series(files: Iterable[Path]) -> list[Series]:
    """Group the DICOM images among `files` by series."""
    groups: dict[str, list[Path]] = {}
    for path in files:
        if uid := _series_uid(path):
            groups.setdefault(uid, []).append(path)
    return [_describe(tuple(paths)) for paths in groups.values()]


def series_files(path: Path) -> tuple[Path, ...]:
    """The files of this file's series in its folder; none if it is no DICOM image."""
    beside = filter(Path.is_file, path.parent.glob("[!.]*")) if (uid := _series_uid(path)) else ()
    return tuple(sorted(file for file in beside if _series_uid(file) == uid))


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


def _series_uid(path: Path) -> str:
    status = path.stat()
    return _cached_series_uid(os.fspath(path.absolute()), status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=2**17)  # every case in a flat export looks through the same folder
def _cached_series_uid(path: str, size: int, changed: int) -> str:
    header = read_header(Path(path))
    return str(header.SeriesInstanceUID) if header else ""


def _describe(files: tuple[Path, ...]) -> Series:
    header = read_header(files[len(files) // 2])
    assert header is not None
    with quietly():
        description = str(header.get("SeriesDescription") or header.get("ProtocolName") or "")
        return Series(
            files,
            patient=patient_key(header),
            study=f"{header.get('StudyDate', '')} {header.get('StudyInstanceUID', '')}",
            number=int(first_number(header.get("SeriesNumber"))),
            description=description,
            centre=str(header.get("InstitutionName") or ""),
            unsuitable=_unsuitable(header, description),
        )


def _unsuitable(header: Dataset, description: str) -> str:
    cosines = numbers(frame_value(header, 0, "PlaneOrientationSequence", "ImageOrientationPatient"))
    if header.get("Modality", "MR") != "MR" or len(cosines) != 6:
        return "not an MR slice stack"
    component = frame_value(header, 0, "MRImageFrameTypeSequence", "ComplexImageComponent")
    if _COMPLEX_PARTS.intersection([component, *np.ravel(header.get("ImageType"))]):
        return "not a magnitude image"
    echo = first_number(frame_value(header, 0, "MREchoSequence", "EffectiveEchoTime") or header.get("EchoTime"))
    repetition = first_number(frame_value(header, 0, "MRTimingAndRelatedParametersSequence", "RepetitionTime"))
    echo_planar = "EP" in (header.get("ScanningSequence") or "") or header.get("EchoPlanarPulseSequence") == "YES"
    kinds = f"{description} {header.get('ImageType', '')} {header.get('AcquisitionContrast', '')}"
    t2 = echo >= 60 and repetition >= 1000 if echo and repetition else "t2" in kinds.lower()  # times in milliseconds
    if not t2 or echo_planar or OTHER_SEQUENCE.search(kinds):
        return "not a T2W scan"
    normal = np.cross(*cosines.reshape(2, 3))
    return "" if np.abs(normal).argmax() == 2 else "not axial"
