"""Which scans are of one patient, where no case list says so."""

import re
from collections.abc import Mapping
from pathlib import Path

from mri_bundles.io.formats import is_dicom, is_raw
from mri_bundles.io.raw import patient_in_raw

# PI-CAI's <patient>_<study>, PROSTATEx's identifiers and BIDS's sub-<patient>.
_PATIENT_IN_NAME = re.compile(r"(?i)(?<![a-z0-9])(1\d{4}(?=_1\d{6}(?!\d))|ProstateX-\d{4}|sub-[a-z0-9]+)")


def patient_in_name(name: str) -> str:
    return match[0] if (match := _PATIENT_IN_NAME.search(name)) else name


def patient_in_file(path: Path) -> str:
    """The patient's identifier in a DICOM or raw header, or "". It is for grouping: never write it out."""
    if is_raw(path):
        return patient_in_raw(path)
    if is_dicom(path):
        from mri_bundles.io.dicom.header import first_header, patient_key

        return patient_key(header) if (header := first_header(path)) else ""
    return ""


def name_patients(identifiers: Mapping[str, str]) -> dict[str, str]:
    """Map cases to patients, given each case's identifier or "". A patient is named after their first case."""
    first: dict[str, str] = {}
    return {
        case: first.setdefault(identifier, patient_in_name(case)) if identifier else patient_in_name(case)
        for case, identifier in sorted(identifiers.items())
    }
