"""Multi-coil raw data, from a fastMRI or a Cartesian ISMRMRD file alike."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.raw.fastmri import FastMriFile
from mri_bundles.io.raw.header import patient_in_header
from mri_bundles.io.raw.placement import placed_affine, unplaced_affine

if TYPE_CHECKING:
    from mri_bundles.io.raw.ismrmrd import IsmrmrdFile

SMALLEST_MATRIX = 32  # the U-nets halve an image four times


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what HDF5, XML and our own checks raise into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except (OSError, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} cannot be used as raw data: {error}. Replace it or leave it out") from None


def sampling_of(kspace: np.ndarray) -> np.ndarray:
    """Where `kspace` (coil, readout, phase) was measured: (1, phase) for whole lines, else (readout, phase)."""
    measured = np.asarray(kspace.any(0))
    rows, columns = np.asarray(measured.any(1)), np.asarray(measured.any(0))
    # Whole lines fill the block that they span, even under an elliptical shutter (79%).
    return columns[None] if measured.sum() >= 0.7 * rows.sum() * columns.sum() else measured


class RawScan:
    """What a raw file holds, read from its header and its middle slice.

    `size` is that of the final image. `acquired` spans the columns that are not zero padding, and the scan is
    `undersampled` if any between them is empty.

    `pixel_mm` (row, column) and `slice_mm` are None where the file does not give them. `affine` maps (column, row,
    slice) to RAS millimetres. It is the place in the patient if the scan is `placed`, and else only the spacing.
    `acquisition` is fastMRI's name for the contrast, such as AXT2, or "".
    """

    def __init__(self, file: "FastMriFile | IsmrmrdFile") -> None:
        self.file, self.path = file, file.path
        self.slices, self.coils, self.readout, self.width = file.shape
        header, self.size = file.header, file.size
        if min(self.size) < SMALLEST_MATRIX:
            raise ValueError(f"its images are {self.size[0]} × {self.size[1]}, and the least is {SMALLEST_MATRIX}")

        self.acquisition = file.acquisition
        self.pixel_mm: tuple[float, float] | None = None
        if header and min(header.field_mm) > 0:
            self.pixel_mm = header.field_mm[0] / self.readout, header.field_mm[1] / self.width
        self.slice_mm = header.thickness_mm or None if header else None
        affine = None
        if self.pixel_mm and file.heads is not None:
            rows, columns = (
                whole // 2 - (whole - kept) // 2 for whole, kept in zip(file.shape[2:], self.size, strict=True)
            )
            affine = placed_affine(file.heads, self.pixel_mm, self.slice_mm or 1.0, (rows, columns))
        self.placed = affine is not None
        self.affine = unplaced_affine(self.pixel_mm, self.slice_mm) if affine is None else affine
        if self.placed:
            self.slice_mm = float(np.linalg.norm(self.affine[:3, 2]))

        middle = file.kspace(self.slices // 2)
        sampling = sampling_of(middle)
        filled = np.flatnonzero(sampling.any(0))
        if not len(filled):
            raise ValueError("its middle slice is empty")
        self.acquired = range(filled[0], filled[-1] + 1)
        self.undersampled = not sampling[:, self.acquired].all()
        if self.undersampled:
            self.acquired = header.acquired if header and header.encoded[1] == self.width else range(self.width)
        self.acceleration = 1 / float(sampling[:, self.acquired].mean())
        samples = header.samples if header and header.samples < header.encoded[0] else self.readout
        measured = middle[0, self.readout // 2 - samples // 2 :][:samples]  # the readout without its padding
        self._digest = hashlib.sha256(measured.astype(np.complex64).tobytes()).hexdigest()

    def fingerprint(self) -> str:
        """A hash of content, by which a checkpoint knows the scans that it was trained on."""
        return self._digest


def open_raw(path: Path) -> RawScan:
    with reading(path), h5py.File(path) as file:
        if "kspace" in file:
            return RawScan(FastMriFile(path, file))
        from mri_bundles.io.raw.ismrmrd import IsmrmrdFile  # its library is slow to import

        return RawScan(IsmrmrdFile(path, _measurement(file)))


def patient_in_raw(path: Path) -> str:
    """The patient's identifier, or "". A damaged file has none, and is refused when it is read."""
    with suppress(InputError), reading(path), h5py.File(path) as file:
        if "patient_id" in file.attrs:
            return str(file.attrs["patient_id"])
        return patient_in_header(file["ismrmrd_header"][()] if "kspace" in file else _measurement(file)["xml"][0])
    return ""


def _measurement(file: h5py.File) -> h5py.Group:
    """The ISMRMRD group that its own tools read by default, or else the only one."""
    found = {name: one for name, one in file.items() if isinstance(one, h5py.Group) and {"xml", "data"} <= one.keys()}
    if not found:
        raise ValueError("it holds neither fastMRI's `kspace` nor an ISMRMRD dataset")
    if len(found) > 1 and "dataset" not in found:
        raise ValueError(f'it holds {len(found)} measurements, and none is named "dataset"')
    return found.get("dataset", next(iter(found.values())))
