"""fastMRI's HDF5 layout."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from mri_bundles.io.files import atomic
from mri_bundles.io.raw.arrays import ArrayFile
from mri_bundles.io.raw.axes import SMALLEST_MATRIX, UnclearAxesError, evident_coil_axis, kspace_axes
from mri_bundles.io.raw.file import RawFile, check_size
from mri_bundles.io.raw.header import Header, parse_header

_HEADER = """<?xml version="1.0" encoding="utf-8"?>
<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding>
<encodedSpace>{encoded}</encodedSpace>
<reconSpace>{image}</reconSpace>
<encodingLimits><kspace_encoding_step_1><minimum>0</minimum><maximum>{last}</maximum><center>{centre}</center>
</kspace_encoding_step_1></encodingLimits><trajectory>cartesian</trajectory>
</encoding></ismrmrdHeader>"""
_MATRIX = "<matrixSize><x>{}</x><y>{}</y><z>1</z></matrixSize>"
_FIELD_OF_VIEW = "<fieldOfView_mm><x>{}</x><y>{}</y><z>{}</z></fieldOfView_mm>"


class FastMriFile(RawFile):
    """`kspace` is (slice, coil, readout, phase). Where it is not, it is read like a bare array.

    `axes` applies to such files and to those without a header, so one run can take them along with fastMRI's own.
    """

    def __init__(self, path: Path, file: h5py.File, axes: str | Sequence[str] | None) -> None:
        self.path, kspace = path, file["kspace"]
        header = parse_header(file["ismrmrd_header"][()]) if "ismrmrd_header" in file else None
        if kspace.ndim == 3 and not axes:
            raise UnclearAxesError("its kspace has three axes, so it has either one slice or one coil")
        self.array = None if _is_usual(kspace, header) and (header or not axes) else ArrayFile(path, axes)
        self.shape, self.dtype = self.array.shape if self.array else kspace.shape, kspace.dtype
        self.offset = kspace.id.get_offset() if kspace.file == file else None  # None too if chunked or compressed
        self.acquisition = attribute(file, "acquisition")

        readout, width = self.shape[2:]
        rows, columns = header.image.matrix if header else (readout, width)
        if columns > width:  # fastMRI's rule for its narrow scans
            rows = columns = width
        self.size = min(rows, readout), columns
        if header:
            self.pixel_mm, self.slice_mm = header.encoded.pixel_mm or header.image.pixel_mm, header.thickness_mm
            self.limits = header.columns(width) if header.encoded.matrix[1] == width else None
        self.has_target = "reconstruction_rss" in file
        if self.has_target:
            shape = file["reconstruction_rss"].shape
            if len(shape) != 3 or shape[0] != self.shape[0] or shape[1] > readout or shape[2] > width:
                raise ValueError(f"reconstruction_rss {shape} does not fit kspace {self.shape}")
            self.size = shape[1:]

    def kspace(self, index: int) -> np.ndarray:
        if self.array:
            return self.array.kspace(index)
        if self.offset is not None:  # mapped, so that only the lines that a mask keeps are copied
            return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.shape)[index])
        with h5py.File(self.path) as file:
            return file["kspace"][index]

    def target(self, index: int) -> np.ndarray | None:
        if not self.has_target:
            return None
        with h5py.File(self.path) as file:
            return file["reconstruction_rss"][index].astype(np.float32, copy=False)


def is_fastmri(file: h5py.File) -> bool:
    return isinstance(file.get("kspace"), h5py.Dataset)


def _is_usual(kspace: h5py.Dataset, header: Header | None) -> bool:
    """Whether nothing speaks against fastMRI's order of axes. At most one slice and the middle of all are read."""
    if kspace.ndim != 4 or kspace.dtype.kind != "c":
        return False
    check_size(*kspace.shape)
    slices, coils, *matrix = kspace.shape
    if header and header.encoded.matrix == tuple(matrix):
        return True
    if min(matrix) < SMALLEST_MATRIX or (coils >= SMALLEST_MATRIX and kspace_axes(kspace[slices // 2]) != (1, 2)):
        return False
    rows, columns = (slice(size // 2 - SMALLEST_MATRIX // 2, size // 2 + SMALLEST_MATRIX // 2) for size in matrix)
    return coils == 1 or evident_coil_axis(kspace[:, :, rows, columns], (2, 3)) != 0


def attribute(file: h5py.File, name: str) -> str:
    value = file.attrs.get(name, "")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def write_scan(
    path: Path,
    kspace: np.ndarray,
    target: np.ndarray,
    *,
    patient: str,
    acquisition: str,
    pixel_mm: tuple[float, float] | None = None,
    slice_mm: float = 0.0,
) -> None:
    """Write fully sampled `kspace` (slices, coils, readout, phase) as a fastMRI training file."""

    def space(rows: int, columns: int) -> str:
        field = _FIELD_OF_VIEW.format(rows * pixel_mm[0], columns * pixel_mm[1], slice_mm) if pixel_mm else ""
        return _MATRIX.format(rows, columns) + field

    width = kspace.shape[3]
    with atomic(path) as partial, h5py.File(partial, "w") as file:
        file["kspace"], file["reconstruction_rss"] = kspace, target
        file["ismrmrd_header"] = _HEADER.format(
            encoded=space(*kspace.shape[2:]), image=space(*target.shape[1:]), last=width - 1, centre=width // 2
        )
        file.attrs.update(acquisition=acquisition, patient_id=patient, max=target.max(), norm=np.linalg.norm(target))


def write_reconstruction(path: Path, slices: np.ndarray, **others: np.ndarray) -> None:
    """Write `slices` (slice, row, column) as fastMRI's evaluator reads them, and `others` beside them."""
    with atomic(path) as partial, h5py.File(partial, "w") as file:
        file.update(reconstruction=slices, **others)
