"""Cohorts of prostate phantoms, written as real scans are: images, lesion masks and a case list."""

from pathlib import Path

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, assign_splits, write_cases
from mri_bundles.io.geometry import LPS_TO_RAS
from mri_bundles.io.volumes import Volume, write_volume
from mri_bundles.simulate.prostate_anatomy import draw_pelvis

FORMATS = {"nifti": ".nii.gz", "dicom": "", "mha": ".mha", "nrrd": ".nrrd"}
_SLICE_MM = 3.0


def prostate_phantom(
    seed: int, patient: int, *, size: int = 96, slices: int | None = None, lesions: int = 1
) -> tuple[Volume, np.ndarray]:
    """An axial T2W scan, (size, size, slices) int16, and its lesion mask.

    Up to size 192 the scan spans 96 mm in 8 slices. Beyond that the pixels stay 0.5 mm and the scan
    grows, to a clinical 192 mm in 20 slices at size 384.
    """
    pixel = max(96 / size, 0.5)
    shape = (size, size, slices or 8 + round((size * pixel - 96) / 8))
    spacing = (pixel, pixel, _SLICE_MM)
    axes = [(np.arange(count) - (count - 1) / 2) * step for count, step in zip(shape, spacing, strict=True)]
    rng = np.random.default_rng([seed, patient])
    image, mask = draw_pelvis(axes, rng, lesions)
    gain, sigma = rng.uniform(500, 1100), rng.uniform(0.015, 0.03)
    real, imaginary = sigma * rng.standard_normal((2, *shape), np.float32)
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = [axis[0] for axis in axes]
    return Volume((gain * np.hypot(image + real, imaginary)).round().astype(np.int16), LPS_TO_RAS @ affine), mask


def write_prostate_cohort(
    folder: Path, *, patients: int, seed: int = 0, size: int = 96, slices: int | None = None, file_format: str = "nifti"
) -> list[Case]:
    """Write images/, labels/ and cases.csv. Every other patient has a lesion, and a third of those have two."""
    if patients < 1 or seed < 0 or not 32 <= size <= 1024 or not 4 <= (slices or 8) <= 128:
        raise InputError("Phantoms need a patient or more, a seed from 0, a size of 32 to 1024 and 4 to 128 slices.")
    if file_format not in FORMATS:
        raise InputError(f'"{file_format}" is no format for phantoms. Use one of {", ".join(FORMATS)}.')
    cases, strata = [], {}
    for patient in range(patients):
        name, lesions = f"phantom-{patient:04d}", (1, 0, 2, 0, 1, 0)[patient % 6]
        scan, mask = prostate_phantom(seed, patient, size=size, slices=slices, lesions=lesions)
        image = folder / "images" / f"{name}{FORMATS[file_format]}"
        label = folder / "labels" / f"{name}{FORMATS[file_format] or '.nii.gz'}"
        if file_format == "dicom":
            _write_dicom(image, scan, identity=f"{seed}-{name}")
        else:
            write_volume(image, scan.array, scan.affine)
        write_volume(label, mask, scan.affine)
        cases.append(Case(name, name, image, label, source="phantom"))
        strata[name] = str(lesions)
    cases = assign_splits(cases, seed, strata)
    write_cases(folder / "cases.csv", cases)
    return cases


def _write_dicom(folder: Path, scan: Volume, identity: str) -> None:
    from pydicom import Dataset
    from pydicom.uid import generate_uid

    from mri_bundles.io.dicom.write import write_series

    header = Dataset()
    header.PatientName, header.PatientID = "Phantom^Prostate", identity
    for keyword in ("StudyInstanceUID", "FrameOfReferenceUID"):
        setattr(header, keyword, generate_uid(entropy_srcs=[keyword, identity]))
    header.SeriesDescription, header.SeriesNumber, header.BodyPartExamined = "t2_tse_tra phantom", 1, "PROSTATE"
    header.ScanningSequence, header.EchoTime, header.RepetitionTime = "SE", 104, 5000
    header.AcquisitionMatrix = [0, scan.array.shape[1], scan.array.shape[0], 0]
    header.InPlanePhaseEncodingDirection = "ROW"
    write_series(folder, scan, header)
