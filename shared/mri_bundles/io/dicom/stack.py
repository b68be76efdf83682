"""One DICOM series, classic or enhanced, as a volume. Slices are placed by position alone."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.pixels import pixel_array

from mri_bundles.errors import InputError
from mri_bundles.io.dicom.header import first_number, frame_value, numbers, quietly, read_header
from mri_bundles.io.dicom.series import Series
from mri_bundles.io.geometry import LPS_TO_RAS, Volume, checked_shape

_PIXEL_GROUP = slice(0x00280002, 0x00280104)  # from Samples per Pixel to Pixel Representation


@dataclass(frozen=True)
class Frame:
    """One slice: frame `index` of the file at `path`."""

    path: Path
    header: Dataset
    index: int

    def value(self, group: str, keyword: str) -> Any:
        return frame_value(self.header, self.index, group, keyword)

    def measure(self, keyword: str) -> float:
        """A length in millimetres, or 0 where it is unknown."""
        return abs(first_number(self.value("PixelMeasuresSequence", keyword)))

    def numbers(self, group: str, keyword: str, count: int) -> np.ndarray:
        values = numbers(self.value(group, keyword))
        if values.shape != (count,):
            raise InputError(f"{self.path} has no {keyword}, so its place is unknown. Export the original series.")
        return values


def read_series(series: Series) -> Volume:
    with quietly():
        frames, affine = stack_frames(series)
        array = _voxels(frames)
        lines, phase_axis = _acquisition(frames[0])
    return Volume(array, affine, {axis: min(n, array.shape[axis]) for axis, n in enumerate(lines) if n}, phase_axis)


def stack_frames(series: Series) -> tuple[list[Frame], np.ndarray]:
    """The slices in order along their normal, and the affine of their stack. Refuses any that are no even stack."""
    where = f"{series.files[0].parent}, {series}"
    headers = {path: header for path in series.files if (header := read_header(path))}
    counts = {path: int(header.get("NumberOfFrames") or 1) for path, header in headers.items()}
    sizes = {(header.Columns, header.Rows, header.get("SamplesPerPixel", 1)) for header in headers.values()}
    columns, rows, samples = max(sizes)
    checked_shape(series.files[0], (columns, rows, sum(counts.values()), *([samples] if samples > 1 else [])))
    for path, header in headers.items():
        if counts[path] > 1 and len(header.get("PerFrameFunctionalGroupsSequence") or []) != counts[path]:
            raise InputError(f"{path} gives no position for each of its frames. Export the original series.")
    frames = [Frame(path, header, index) for path, header in headers.items() for index in range(counts[path])]
    cosines = np.array([frame.numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6) for frame in frames])
    spacings = np.array([frame.numbers("PixelMeasuresSequence", "PixelSpacing", 2) for frame in frames])
    positions = np.array([frame.numbers("PlanePositionSequence", "ImagePositionPatient", 3) for frame in frames])
    if odd := _odd_frame(frames, np.column_stack([cosines, spacings])):
        raise InputError(
            f"{where}: its slices differ in size or orientation. Move {odd.path.name}, and any like it, "
            "out of the folder, so that one stack remains."
        )
    if len(frames) < 2:
        raise InputError(f"{where}: one slice is not a volume. Export the whole series into one folder.")
    normal = np.cross(cosines[0, :3], cosines[0, 3:])
    order = np.argsort(positions @ normal)
    frames, positions = [frames[index] for index in order], positions[order]
    affine = np.eye(4)
    # Pixel Spacing gives the distance between rows first, which is the step along a column.
    affine[:3, 0], affine[:3, 1] = cosines[0, :3] * spacings[0, 1], cosines[0, 3:] * spacings[0, 0]
    affine[:3, 2], affine[:3, 3] = _slice_step(where, frames, positions, normal), positions[0]
    if proof := _missing_end(frames):
        raise InputError(f"{where}: slices are missing at an end, since {proof}. Export the whole series again.")
    return frames, LPS_TO_RAS @ affine


def _odd_frame(frames: list[Frame], geometry: np.ndarray) -> Frame | None:
    """The frame whose size or row of `geometry` is furthest from the others', if they are not all alike."""
    header_sizes = [
        (frame.header.Columns, frame.header.Rows, frame.header.get("SamplesPerPixel", 1)) for frame in frames
    ]
    geometry = np.column_stack([geometry, header_sizes])
    if np.ptp(geometry, axis=0).max() <= 1e-3:
        return None
    return frames[np.abs(geometry - np.median(geometry, axis=0)).max(1).argmax()]


def _missing_end(frames: list[Frame]) -> str:
    """How the headers show that a stack without gaps is still incomplete. Instance numbers may start anywhere."""
    header, files = frames[0].header, len({frame.path for frame in frames})
    first = min(first_number(frame.value("FrameContentSequence", "InStackPositionNumber")) for frame in frames)
    if first > 1:
        return f"its stack begins at position {first:.0f}"
    if (parts := first_number(header.get("InConcatenationTotalNumber"))) > files:
        return f"it has {files} of its {parts:.0f} files"
    # A derived series inherits its source's count, and a 3D one may drop its outer slices. One acquisition can also
    # fill several series of one length, as with water and fat.
    counted = "ORIGINAL" in (header.get("ImageType") or "") and header.get("MRAcquisitionType") == "2D"
    images = first_number(header.get("ImagesInAcquisition"))
    if counted and images > len(frames) and images % len(frames):
        return f"it has {len(frames)} of the {images:.0f} images that were acquired"
    return ""


def _slice_step(where: str, frames: list[Frame], positions: np.ndarray, normal: np.ndarray) -> np.ndarray:
    gaps = np.diff(positions @ normal)
    if gaps.min() < 0.01:
        first, second = (frame.path.name for frame in frames[gaps.argmin() :][:2])
        raise InputError(f"{where}: a slice is duplicated, in {first} and {second}. Keep one image per position.")
    # Some scanners state the space between slices, where the standard means the distance between their centres.
    stated = max(frames[0].measure("SpacingBetweenSlices") or np.inf, frames[0].measure("SliceThickness"))
    if gaps.max() > 1.5 * (usual := min(gaps.min(), stated)):
        raise InputError(
            f"{where}: a slice is missing after {frames[gaps.argmax()].path.name} "
            f"(a gap of {gaps.max():.2f} mm, not {usual:.2f} mm). Export the whole series again."
        )
    step = (positions[-1] - positions[0]) / len(gaps)
    if np.abs(positions - positions[0] - np.outer(range(len(frames)), step)).max() > 0.05 * gaps.mean():
        raise InputError(f"{where}: its slices are unevenly spaced. Export the original series.")
    # A sheared stack keeps its shear; what is only the rounding of positions does not become one.
    straight = normal * gaps.mean()
    return straight if np.abs(step - straight).max() * len(gaps) < 0.02 else step


def _voxels(frames: list[Frame]) -> np.ndarray:
    stored = {path: _decode(path) for path in dict.fromkeys(frame.path for frame in frames)}
    array = np.stack([stored[frame.path][frame.index] for frame in frames]).T
    group = "PixelValueTransformationSequence"
    slopes = np.array([frame.value(group, "RescaleSlope") or 1 for frame in frames], float)
    intercepts = np.array([frame.value(group, "RescaleIntercept") or 0 for frame in frames], float)
    if (slopes != 1).any() or intercepts.any():
        return (array * slopes + intercepts).astype(np.float32)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _decode(path: Path) -> np.ndarray:
    """A file's stored values, (frame, row, column)."""
    dataset = pydicom.dcmread(path, force=True)
    if (kind := dataset.get("PhotometricInterpretation")) in ("MONOCHROME1", "PALETTE COLOR"):
        raise InputError(f"{path} is stored as {kind}, so its values are not brightness. Export it as MONOCHROME2.")
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", _native_syntax(dataset)).value
    pixels = _decompress(dataset) if syntax.is_compressed else pixel_array(dataset)
    return pixels.reshape(-1, dataset.Rows, dataset.Columns)


def _native_syntax(dataset: Dataset) -> uid.UID:
    return uid.ImplicitVRLittleEndian if dataset.original_encoding[0] else uid.ExplicitVRLittleEndian


def _decompress(dataset: Dataset) -> np.ndarray:
    """SimpleITK has every codec, but reads only files and rescales all frames alike: it gets the bare pixels."""
    import SimpleITK as sitk

    bare = dataset[_PIXEL_GROUP]
    bare["PixelData"] = dataset["PixelData"]
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.SOPClassUID, bare.SOPInstanceUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, uid.generate_uid()
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        pydicom.dcmwrite(path := Path(folder, "pixels.dcm"), bare, enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))


def _acquisition(frame: Frame) -> tuple[list[int], int | None]:
    """Lines acquired along a row and along a column (0 where unknown), and the phase-encoded one of the two."""
    group = "MRFOVGeometrySequence"
    phase_axis = {"ROW": 0, "COL": 1, "COLUMN": 1}.get(frame.value(group, "InPlanePhaseEncodingDirection"))
    matrix = frame.header.get("AcquisitionMatrix")
    if isinstance(matrix, list | pydicom.multival.MultiValue) and len(matrix) == 4:
        frequency_row, frequency_column, phase_row, phase_column = matrix
        lines = [frequency_row or phase_row, frequency_column or phase_column]
        if all(lines) or phase_axis is None:
            return lines, phase_axis
        # UIH writes both counts into the places of one axis. The phase direction says which count is which.
        frequency, phase = frequency_row or frequency_column, phase_row or phase_column
        return ([phase, frequency] if phase_axis == 0 else [frequency, phase]), phase_axis
    if phase_axis is None:
        return [], None
    lines = [int(frame.value(group, "MRAcquisitionFrequencyEncodingSteps") or 0)] * 2
    lines[phase_axis] = int(frame.value(group, "MRAcquisitionPhaseEncodingStepsInPlane") or 0)
    return lines, phase_axis
