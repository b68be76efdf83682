"""A multi-coil scan, from a file of any raw format."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py
import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.formats import ARRAY_SUFFIXES
from mri_bundles.io.geometry import LPS_TO_RAS
from mri_bundles.io.raw.arrays import ArrayFile, holds_complex_planes
from mri_bundles.io.raw.axes import SMALLEST_MATRIX, UnclearAxesError
from mri_bundles.io.raw.fastmri import FastMriFile, attribute, is_fastmri
from mri_bundles.io.raw.file import RawFile
from mri_bundles.io.raw.header import Fields, patient_in_header
from mri_bundles.io.raw.ismrmrd.file import IsmrmrdFile, measurements
from mri_bundles.io.raw.layout import find_layout, typical_slice


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what the formats' libraries and our own checks raise into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except UnclearAxesError as error:
        raise InputError(
            f"{path} cannot be used as raw data: {error}. If it is k-space of 2D slices, name its axes in their "
            "order, such as --axes slice,coil,readout,phase"
        ) from None
    except (OSError, EOFError, KeyError, ValueError, SyntaxError, zlib.error) as error:
        raise InputError(f"{path} cannot be used as raw data: {error}. Replace it or leave it out") from None


class RawScan:
    """What a raw file holds, read from its header and its middle slice.

    `size` is that of the final image. `acquired` spans the columns that the scan covers, and it is `undersampled` if
    it skips samples within them.

    `pixel_mm` (row, column) and `slice_mm` are None where the file does not give them. `affine` maps (column, row,
    slice) to RAS millimetres. It is the place in the patient if the scan is `placed`, and else only the spacing.
    `acquisition` names the contrast, such as AXT2 or FLAIR, or is "".
    """

    def __init__(self, file: RawFile) -> None:
        self.file, self.path, self.size = file, file.path, file.size
        self.slices, self.coils, self.readout, self.width = file.shape
        if min(self.size) < SMALLEST_MATRIX:
            raise ValueError(f"its images are {self.size[0]} × {self.size[1]}, and the least is {SMALLEST_MATRIX}")

        self.acquisition, self.pixel_mm, self.placed = file.acquisition, file.pixel_mm, file.affine is not None
        self.affine = _unplaced_affine(file) if file.affine is None else file.affine
        self.slice_mm = float(np.linalg.norm(self.affine[:3, 2])) if self.placed else file.slice_mm

        middle = typical_slice(file.kspace, self.slices)
        self.layout = layout = find_layout(middle, echo=file.echo, limits=file.limits)
        self.acquired, self.undersampled, self.acceleration = layout.acquired, layout.undersampled, layout.acceleration
        coil = next(coil for coil in middle if coil.any())  # a dead coil is the same in every scan
        self._digest = hashlib.sha256(coil[file.stored_rows].astype(np.complex64).tobytes()).hexdigest()

    def kspace(self, index: int) -> np.ndarray:
        """A slice (coil, readout, phase), with its echo in the middle."""
        with reading(self.path):
            return self.layout.centred(self.file.kspace(index))

    def target(self, index: int) -> np.ndarray | None:
        """The image that the file stores for a slice, if it does."""
        with reading(self.path):
            return self.file.target(index)

    def fingerprint(self) -> str:
        """A hash of content, by which a checkpoint knows the scans that it was trained on."""
        return self._digest


def _unplaced_affine(file: RawFile) -> np.ndarray:
    """For a file that gives no position: an axial stack, which a viewer shows with its first row at the top."""
    row_mm, column_mm = file.pixel_mm or (1.0, 1.0)
    return LPS_TO_RAS @ np.diag([column_mm, row_mm, file.slice_mm or 1.0, 1.0])


def open_raw(path: Path, axes: str | Sequence[str] | None = None) -> RawScan:
    """`axes` names the axes of a bare array, such as "coil,readout,phase". Without it, they are found from the data."""
    with reading(path):
        if path.suffix.lower() in ARRAY_SUFFIXES:
            return RawScan(ArrayFile(path, axes))
        with h5py.File(path) as file:
            return RawScan(FastMriFile(path, file, axes) if is_fastmri(file) else IsmrmrdFile(path, file))


def holds_kspace(path: Path) -> bool:
    """Whether an array file that is found in a folder is meant as a scan, and is no mask or table beside the scans.

    A damaged one counts as a scan, so that it is refused and not silently left out.
    """
    with suppress(InputError), reading(path):
        return holds_complex_planes(path)
    return True


def is_other_than_ismrmrd(path: Path) -> bool:
    """False for a damaged file too, which is refused when it is read."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return True
    with suppress(OSError), h5py.File(path) as file:
        return is_fastmri(file)
    return False


def header_fields(path: Path) -> Fields | None:
    """A file's ISMRMRD header. A bare array has none. Nor has a damaged file, which is refused when it is read."""
    with suppress(InputError), reading(path), h5py.File(path) as file:
        return Fields(file["ismrmrd_header"][()] if is_fastmri(file) else measurements(file)[0]["xml"][0])
    return None


def patient_in_raw(path: Path) -> str:
    """The patient's identifier, or ""."""
    with suppress(OSError), h5py.File(path) as file:
        if patient := attribute(file, "patient_id"):
            return patient
    return patient_in_header(fields) if (fields := header_fields(path)) else ""
