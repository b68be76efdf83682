"""Which scans are of one patient: by a table, by their headers, or by their names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.io.columns import check_patients, find_columns, spelling
from mri_bundles.io.formats import is_dicom, is_raw
from mri_bundles.io.identity import ANONYMOUS, PSEUDONYM, Identity, identity_from
from mri_bundles.io.tables import read_table
from mri_bundles.wording import some


def read_patients(path: Path, cases: Sequence[str]) -> dict[str, str]:
    """The patient of each of `cases`, from a table with the columns `case` and `patient`."""
    rows = read_table(path, key="case")
    column = find_columns(path, rows, ["patient"]).get("patient") if rows else None
    listed: dict[str, str] = {}
    for row in rows if column else []:
        if listed.setdefault(row["case"], row[str(column)]) != row[str(column)] and row["case"]:
            raise InputError(f'{path} has the case "{row["case"]}" twice, with different patients. Remove one row.')
    if missing := [case for case in cases if not listed.get(case)]:
        raise InputError(f"{path} has no patient for {some(missing)}. It needs the columns `case` and `patient`.")
    patients = {case: listed[case] for case in cases}
    check_patients(path, patients)
    return patients


def patient_in_name(name: str) -> str:
    return match[0] if (match := PSEUDONYM.search(name)) else name


def patient_in_file(path: Path) -> str:
    """The patient's identifier in a DICOM or raw header, or "". It is for grouping: never write it out."""
    if is_raw(path):
        from mri_bundles.io.raw import patient_in_raw

        return patient_in_raw(path)
    if is_dicom(path):
        from mri_bundles.io.dicom.header import first_header, patient_key

        return patient_key(header) if (header := first_header(path)) else ""
    return ""


def identity_in_file(path: Path) -> Identity:
    """What a scan's header says of its patient. Only DICOM and raw data have such a header."""
    if is_raw(path):
        from mri_bundles.io.raw import header_fields

        if fields := header_fields(path):
            study = fields("studyInformation/studyInstanceUID") + fields("measurementInformation/measurementID")
            known = [fields(f"subjectInformation/{name}") for name in ("patientID", "patientBirthdate")]
            return identity_from(study, fields("subjectInformation/patientName"), known)
    elif is_dicom(path):
        from mri_bundles.io.dicom.header import first_header, identity_of

        if header := first_header(path):
            return identity_of(header)
    return ANONYMOUS


def neutral_names(identities: Mapping[str, Identity]) -> dict[str, str]:
    """A new name for each case whose name gives its patient away."""
    renamed: dict[str, str] = {}
    taken = set(identities)
    for case, identity in sorted(identities.items()):
        if identity.is_in(case):
            name = identity.neutral_name
            while name in taken:
                name += "+"
            taken.add(name)
            renamed[case] = name
    return renamed


def name_patients(identifiers: Mapping[str, str]) -> dict[str, str]:
    """Map cases to patients, given each case's identifier or "". A patient is named after their first case."""
    first: dict[tuple[bool, str], str] = {}
    return {
        case: first.setdefault((bool(identifier), spelling(identifier or patient_in_name(case))), patient_in_name(case))
        for case, identifier in sorted(identifiers.items())
    }
