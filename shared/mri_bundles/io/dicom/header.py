"""Reading DICOM headers, classic or enhanced, as scanners and anonymisers leave them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.filereader import read_partial

from mri_bundles.io.folders import visible_files
from mri_bundles.io.identity import Identity, identity_from

_PIXEL_DATA = {0x7FE00008, 0x7FE00009, 0x7FE00010}  # as floats, doubles or integers
_MR_IMAGES = (pydicom.uid.MRImageStorage, pydicom.uid.EnhancedMRImageStorage)
_PATIENT_NUMBERS = ("PatientID", "OtherPatientIDs", "PatientBirthDate", "AccessionNumber")


def read_header(path: Path) -> Dataset | None:
    """The header of a DICOM image, or None for any other file, such as Philips's companion without pixels."""
    has_pixels = False

    def at_pixels(tag: int, *_: object) -> bool:
        nonlocal has_pixels
        has_pixels = tag in _PIXEL_DATA
        return has_pixels

    with path.open("rb") as file:
        start = file.read(132)
        # Old archives leave out the preamble and begin with group 0002 or 0008.
        if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
            return None
        file.seek(0)
        try:
            with quietly():
                header = read_partial(file, at_pixels, force=True)
                # An MR image that is cut short stays in its series, to be refused there.
                image = has_pixels or header.get("SOPClassUID") in _MR_IMAGES
                return header if image and header.get("SeriesInstanceUID") else None
        except Exception:  # a damaged header is a stray file; a gap that it leaves in a series is refused later
            return None


def first_header(path: Path) -> Dataset | None:
    """The header of the file, or of the first DICOM image under the folder."""
    return next(filter(None, map(read_header, visible_files(path))), None)


def patient_key(header: Dataset) -> str:
    with quietly():
        return str(header.get("PatientID") or header.get("PatientName") or "").strip()


def identity_of(header: Dataset) -> Identity:
    with quietly():
        study = f"{header.get('StudyDate', '')} {header.get('StudyInstanceUID', '')}"  # sorts by date
        known = [str(number) for keyword in _PATIENT_NUMBERS for number in np.ravel(header.get(keyword) or [])]
        return identity_from(study, str(header.get("PatientName") or ""), known)


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom warns of values that break the standard by quoting them, and they can be a patient's."""
    with warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
        yield


def frame_value(header: Dataset, frame: int, group: str, keyword: str) -> Any:
    """An attribute of one frame: from its own functional group, the shared one, or a classic file's top level."""
    for holder, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if header.get(holder) and (items := header[holder][index].get(group)) and keyword in items[0]:
            return items[0].get(keyword)
    return header.get(keyword)


def numbers(value: Any) -> np.ndarray:
    """An attribute's numbers. There are none where it is absent, or where an anonymiser has left words in it."""
    try:
        return np.array([] if value is None else value, float, ndmin=1)
    except (ValueError, TypeError):
        return np.array([])


def first_number(value: Any) -> float:
    return float(next(iter(numbers(value)), 0))
