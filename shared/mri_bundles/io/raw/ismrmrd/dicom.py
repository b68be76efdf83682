"""A reconstruction of an ISMRMRD scan as a DICOM series. It is the only output that carries the patient's details."""

import re
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import DataElement, Dataset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import format_number_as_ds

from mri_bundles.errors import InputError
from mri_bundles.io.dicom.write import write_series
from mri_bundles.io.geometry import Volume, axial_order, to_axial
from mri_bundles.io.raw.header import Fields
from mri_bundles.io.raw.scan import RawScan, header_fields

_FIELDS = {
    "PatientName": "subjectInformation/patientName",
    "PatientID": "subjectInformation/patientID",
    "PatientBirthDate": "subjectInformation/patientBirthdate",
    "PatientSex": "subjectInformation/patientGender",
    "StudyDate": "studyInformation/studyDate",
    "StudyTime": "studyInformation/studyTime",
    "StudyID": "studyInformation/studyID",
    "AccessionNumber": "studyInformation/accessionNumber",
    "ReferringPhysicianName": "studyInformation/referringPhysicianName",
    "StudyDescription": "studyInformation/studyDescription",
    "StudyInstanceUID": "studyInformation/studyInstanceUID",
    "FrameOfReferenceUID": "measurementInformation/frameOfReferenceUID",
    "PatientPosition": "measurementInformation/patientPosition",
    "MagneticFieldStrength": "acquisitionSystemInformation/systemFieldStrength_T",
    "RepetitionTime": "sequenceParameters/TR",
    "EchoTime": "sequenceParameters/TE",
}
_BRIGHTEST = 4095
_FIRST_SERIES = 1000  # above the scanner's own numbers


def write_dicom(folder: Path, scan: RawScan, images: np.ndarray, description: str) -> None:
    """Write `images` (column, row, slice) as one series, or as one in each subfolder for several echoes or repeats."""
    if (fields := header_fields(scan.path)) is None:
        raise InputError(f"The header of {scan.path} can no longer be read. Check the file, and run it again.")
    header = _header(fields, folder.name)
    if not scan.placed:
        header.FrameOfReferenceUID = uid.generate_uid(None)  # so that no viewer lays it over the scanner's images
    header.SeriesDescription = f"RESEARCH ONLY {'' if scan.placed else 'orientation unknown, '}{description}"[:64]
    header.SliceThickness = format_number_as_ds(scan.file.slice_mm) if scan.file.slice_mm else None
    # Raw values have no unit, and are often far below 1, which no DICOM window can show.
    stacks = np.split(images / (images.max() or 1) * _BRIGHTEST, scan.file.stacks, -1)
    if len(stacks) > 1:
        header.EchoTime = None  # the header's first one need not be theirs
    for number, stack in enumerate(stacks, 1):
        header.SeriesNumber, volume = _FIRST_SERIES + number, Volume(stack, scan.affine)
        is_axial = axial_order(scan.affine)[0][2] == 2  # viewers show the rows as they are stored
        write_series(
            folder / f"{number:03d}" if len(stacks) > 1 else folder, to_axial(volume) if is_axial else volume, header
        )


def _header(fields: Fields, case: str) -> Dataset:
    header = Dataset()
    header.SpecificCharacterSet, header.MRAcquisitionType, header.BodyPartExamined = "ISO_IR 192", "2D", "BRAIN"
    header.DerivationDescription = header.ImageComments = "Research output, not for diagnosis"
    header.SeriesDate, header.SeriesTime = datetime.now().strftime("%Y%m%d %H%M%S").split()
    # An archive would take all scans without an ID for one patient.
    header.PatientID = f"RESEARCH-{case}".encode()[:64].decode(errors="ignore")
    header.StudyInstanceUID, header.FrameOfReferenceUID = uid.generate_uid(None), uid.generate_uid(None)
    for keyword, path in _FIELDS.items():
        if (element := _element(keyword, fields(path))) is not None:
            header.add(element)
    if header.get("PatientSex") not in ("M", "F", "O"):
        header.PatientSex = None
    return header


def _element(keyword: str, text: str) -> DataElement | None:
    """None for a field that is empty or not valid in DICOM. pydicom's warning would print the value."""
    kind = dictionary_VR(keyword)
    if kind in ("DA", "TM"):  # XML writes 2024-01-31 and 13:05:00, perhaps with a time zone
        text = re.sub(r"[-:]", "", text[:10] if kind == "DA" else text[:8])
    try:
        value = format_number_as_ds(float(text)) if kind == "DS" else text.replace("\\", "/")
        return DataElement(keyword, kind, value, validation_mode=config.RAISE) if text else None
    except ValueError:
        return None
