"""Reading DICOM headers, classic or enhanced, as scanners and anonymisers leave them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset

from mri_bundles.io.folders import visible_files


def read_header(path: Path) -> Dataset | None:
    """The header of a DICOM image, or None for any other file."""
    with path.open("rb") as file:
        start = file.read(132)
        # Old archives leave out the preamble and begin with group 0002 or 0008.
        if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
            return None
        file.seek(0)
        try:
            with quietly():
                header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
                # An MR image that is cut short stays in its series, to be refused there.
                image = "Rows" in header or header.get("SOPClassUID") == pydicom.uid.MRImageStorage
                return header if image and header.get("SeriesInstanceUID") else None
        except Exception:  # a damaged header is a stray file; a gap that it leaves in a series is refused later
            return None


def first_header(path: Path) -> Dataset | None:
    """The header of the file, or of the first DICOM image under the folder."""
    return next(filter(None, map(read_header, visible_files(path))), None)


def patient_key(header: Dataset) -> str:
    with quietly():
        return str(header.get("PatientID") or header.get("PatientName") or "").strip()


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
    except ValueError:
        return np.array([])


def first_number(value: Any) -> float:
    return float(next(iter(numbers(value)), 0))
