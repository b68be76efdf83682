"""Results as DICOM that files beside its source in a PACS: a derived MR series, and lesions as a segmentation.

Both carry the source's patient and study, as they must, under new series and instance UIDs.
"""

import copy
import shutil
import tempfile
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import DA, TM, format_number_as_ds

from mri_bundles.errors import InputError
from mri_bundles.io.dicom.header import first_number, quietly, read_header
from mri_bundles.io.dicom.series import series_at
from mri_bundles.io.dicom.stack import Frame, stack_frames
from mri_bundles.io.files import atomic, writing
from mri_bundles.io.formats import is_dicom
from mri_bundles.io.geometry import LPS_TO_RAS, Volume

_MAKER = "mri-bundles"
_RESEARCH = "RESEARCH ONLY"
# Attributes that the standard wants present, even if empty.
_PATIENT_AND_STUDY = (
    "PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime StudyID AccessionNumber "
    "ReferringPhysicianName PositionReferenceIndicator"
)
_TIES = ("StudyInstanceUID", "FrameOfReferenceUID", "SOPClassUID", "SOPInstanceUID")
_MR = "PatientPosition ScanOptions MRAcquisitionType RepetitionTime EchoTime EchoTrainLength SliceThickness"
_KEPT_IF_PRESENT = (
    "SpecificCharacterSet IssuerOfPatientID PatientIdentityRemoved DeidentificationMethod "
    "DeidentificationMethodCodeSequence StudyInstanceUID StudyDescription FrameOfReferenceUID BodyPartExamined "
    "Laterality ScanningSequence SequenceVariant InversionTime TriggerTime MagneticFieldStrength "
    "LossyImageCompression LossyImageCompressionRatio LossyImageCompressionMethod"
)


def write_derived_series(folder: Path, array: np.ndarray, source: Path, description: str) -> None:
    """Write `array`, on `read_volume(source)`'s grid and in its units, as a new series of the source's study."""
    with quietly():
        frames, affine = _source_frames(source, array)
        original, header = frames[0].header, Dataset()
        for keyword in f"{_PATIENT_AND_STUDY} {_MR} {_KEPT_IF_PRESENT}".split():
            if keyword in original:
                header[keyword] = original[keyword]
        header.SliceThickness = frames[0].measure("SliceThickness") or None
        header.SeriesNumber = _series_number(original, 1000)
        header.SeriesDescription = _plain_text(f"{_RESEARCH} {description}")
        header.DerivationDescription = header.ImageComments = "Research output, not for diagnosis"
        header.SeriesDate, header.SeriesTime = datetime.now().strftime("%Y%m%d %H%M%S").split()
        write_series(folder, Volume(array, affine), header, frames)


def write_series(folder: Path, volume: Volume, header: Dataset, sources: Sequence[Frame] = ()) -> None:
    """Write one MR image per slice, with `header`'s attributes. Replaces a series of ours, and nothing else."""
    earlier = (read_header(path) if path.is_file() else None for path in folder.glob("[!.]*"))
    if any(not found or found.get("Manufacturer") != _MAKER for found in earlier) or any(
        frame.path.parent.resolve() == folder.resolve() for frame in sources
    ):
        raise InputError(f"{folder} holds files that a new series would replace. Choose another output folder.")
    image = copy.deepcopy(header)
    for keyword in f"{_PATIENT_AND_STUDY} {_MR}".split():
        image.setdefault(keyword, None)
    image.ScanningSequence = image.get("ScanningSequence") or "RM"  # research mode
    image.SequenceVariant = image.get("SequenceVariant") or "NONE"
    image.SOPClassUID, image.SeriesInstanceUID, image.Modality = uid.MRImageStorage, uid.generate_uid(None), "MR"
    image.ImageType = ["DERIVED", "SECONDARY", "OTHER"]
    image.Manufacturer, image.SoftwareVersions = _MAKER, version(_MAKER)
    lps, spacing = LPS_TO_RAS @ volume.affine, volume.spacing
    image.ImageOrientationPatient = _orientation(volume.affine)
    image.PixelSpacing = _decimals(spacing[1::-1])
    image.WindowCenter, image.WindowWidth = _window(volume.array)
    stored = _stored_values(volume.array, image)
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
    with writing(folder), tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as staging:
        (partial := Path(staging, "series")).mkdir()
        for index in range(stored.shape[2]):
            image.set_pixel_data(stored[:, :, index].T, "MONOCHROME2", 16, generate_instance_uid=False)
            image.SOPInstanceUID, image.InstanceNumber = uid.generate_uid(None), index + 1
            image.ImagePositionPatient = _decimals(lps[:3] @ [0, 0, index, 1])
            if sources:
                image.SourceImageSequence = [_reference(sources[index])]
            image.save_as(partial / f"{index + 1:04d}.dcm", enforce_file_format=True)
        if folder.exists():
            shutil.move(folder, Path(staging, "earlier"))
        partial.rename(folder)


def write_lesion_segmentation(
    path: Path, labelled_array: np.ndarray, confidences: Sequence[float] | np.ndarray, source: Path
) -> None:
    """Write a DICOM SEG whose segment i is the voxels numbered i, on `read_volume(source)`'s grid.

    A segmentation needs a segment, so a scan without lesions gets an empty one that says so.
    """
    import highdicom
    from pydicom.sr.codedict import codes

    names = [f"Lesion {number}, confidence {confidence:.2f}" for number, confidence in enumerate(confidences, 1)]
    algorithm = highdicom.AlgorithmIdentificationSequence(_MAKER, codes.DCM.ArtificialIntelligence, version(_MAKER))
    segments = [
        highdicom.seg.SegmentDescription(
            number, name, codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Lesion, "AUTOMATIC", algorithm
        )
        for number, name in enumerate(names or ["No lesion found"], 1)
    ]
    with quietly():
        frames, affine = _source_frames(source, labelled_array)
        images = list({frame.path: frame.header for frame in frames}.values())
        if len(images) > 1 and "PerFrameFunctionalGroupsSequence" in images[0]:
            raise InputError(f"{source} spreads its frames over several multi-frame files. Export it as one.")
        if not uid.UID(images[0].SOPClassUID).keyword.endswith("Storage"):
            raise InputError(
                f"{source} has the unknown SOP class {images[0].SOPClassUID}, so a segmentation cannot refer to it. "
                "Export it as MR Image Storage, or leave out --write_dicom."
            )
        _state_geometry_once(frames, affine)
        in_file_order = np.argsort([frame.index for frame in frames], kind="stable")
        try:
            segmentation = highdicom.seg.Segmentation(
                images,
                labelled_array.T[in_file_order].astype(np.uint16),
                "BINARY",
                segments,
                series_instance_uid=uid.generate_uid(None),
                series_number=_series_number(images[0], 2000),
                sop_instance_uid=uid.generate_uid(None),
                instance_number=1,
                manufacturer=_MAKER,
                manufacturer_model_name=_MAKER,
                software_versions=version(_MAKER),
                device_serial_number="0",
                series_description=f"{_RESEARCH} lesions",
                content_label="LESIONS",
                specific_character_set="ISO_IR 192",
                omit_empty_frames=bool(labelled_array.any()),
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:  # its text may quote the patient's tags
            raise InputError(
                f"{source} has a header that a segmentation cannot be built on ({type(error).__name__}). "
                "Export the original MR series, or leave out --write_dicom."
            ) from None
        with atomic(path) as partial:
            segmentation.save_as(partial)


def _source_frames(source: Path, array: np.ndarray) -> tuple[list[Frame], np.ndarray]:
    if not is_dicom(source):
        raise InputError(f"{source} is not DICOM, so there is no study to add to. Give the scan as DICOM.")
    frames, affine = stack_frames(series_at(source))
    header = frames[0].header
    if array.shape != (header.Columns, header.Rows, len(frames)):
        raise ValueError(f"An array of shape {array.shape} is not on the grid of {source}.")
    if missing := [keyword for keyword in _TIES for frame in frames if not frame.header.get(keyword)]:
        raise InputError(f"{source} has no {missing[0]}, which ties a result to it. Export it with its UIDs.")
    _mend_patient_and_study(header)
    return frames, affine


def _mend_patient_and_study(header: Dataset) -> None:
    """Leave empty, as the standard allows, what is absent or what an anonymiser has filled with no valid value."""
    for keyword in _PATIENT_AND_STUDY.split():
        header.setdefault(keyword, None)
    if header.PatientSex not in ("M", "F", "O"):
        header.PatientSex = None
    for keyword, parse in (("PatientBirthDate", DA), ("StudyDate", DA), ("StudyTime", TM)):
        try:
            parse(header.get(keyword))
        except ValueError:
            header[keyword].clear()


def _state_geometry_once(frames: list[Frame], affine: np.ndarray) -> None:
    """highdicom copies one exact orientation and spacing, which it seeks in a multi-frame file's shared group."""
    spacing = np.linalg.norm(affine[:3, :2], axis=0)
    step = abs(np.linalg.det(affine)) / spacing.prod()  # along the normal
    plane, measures = Dataset(), Dataset()
    plane.ImageOrientationPatient, measures.PixelSpacing = _orientation(affine), _decimals(spacing[::-1])
    thickness = frames[0].measure("SliceThickness") or step
    measures.SliceThickness, measures.SpacingBetweenSlices = _decimals(np.array([thickness, step]))
    for frame in frames:
        if "PerFrameFunctionalGroupsSequence" in frame.header:
            shared = (frame.header.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
            shared.PlaneOrientationSequence, shared.PixelMeasuresSequence = [plane], [measures]
            frame.header.SharedFunctionalGroupsSequence = [shared]
        else:
            frame.header.update(plane)
            frame.header.update(measures)


def _series_number(source: Dataset, offset: int) -> int:
    return int(first_number(source.get("SeriesNumber"))) % 100_000 + offset


def _orientation(affine: np.ndarray) -> list[str]:
    steps = (LPS_TO_RAS @ affine)[:3, :2]
    return _decimals((steps / np.linalg.norm(steps, axis=0)).T.ravel())


def _stored_values(array: np.ndarray, image: Dataset) -> np.ndarray:
    """16-bit values. Many viewers ignore a rescale in MR, so `image` gets one only where rounding would show."""
    peak = float(np.abs(array, dtype=float).max())
    if peak > 32767 or (0 < peak < 256 and array.dtype.kind == "f"):
        image.RescaleSlope, image.RescaleIntercept = format_number_as_ds(peak / 32000), 0
        array = array / float(image.RescaleSlope)
    return array.round().astype(np.int16)


def _window(array: np.ndarray) -> list[str]:
    low, high = np.percentile(array[::4, ::4], [0.5, 99.5])
    return _decimals(np.array([(low + high) / 2, max(high - low, 1)]))


def _reference(frame: Frame) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = frame.header.SOPClassUID, frame.header.SOPInstanceUID
    if "PerFrameFunctionalGroupsSequence" in frame.header:
        item.ReferencedFrameNumber = frame.index + 1
    return item


def _decimals(values: np.ndarray) -> list[str]:
    return [format_number_as_ds(round(float(value), 10)) for value in values]


def _plain_text(text: str) -> str:
    """Text that is one valid Long String in any character set."""
    return text.encode("ascii", "replace").decode().replace("\\", "/")[:64]
