"""fastMRI's HDF5 layout."""

from pathlib import Path

import h5py
import numpy as np

from mri_bundles.io.files import atomic
from mri_bundles.io.raw.header import Header, check_size, parse_header

_HEADER = """<?xml version="1.0" encoding="utf-8"?>
<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding>
<encodedSpace><matrixSize><x>{readout}</x><y>{width}</y><z>1</z></matrixSize>{encoded_mm}</encodedSpace>
<reconSpace><matrixSize><x>{rows}</x><y>{columns}</y><z>1</z></matrixSize>{image_mm}</reconSpace>
<encodingLimits><kspace_encoding_step_1><minimum>0</minimum><maximum>{last}</maximum><center>{centre}</center>
</kspace_encoding_step_1></encodingLimits><trajectory>cartesian</trajectory>
</encoding></ismrmrdHeader>"""


class FastMriFile:
    """Reads one slice at a time and keeps no file open, so it can travel to a loader's workers."""

    def __init__(self, path: Path, file: h5py.File) -> None:
        kspace = file["kspace"]
        if kspace.ndim != 4 or kspace.dtype.kind != "c":
            raise ValueError(f"kspace is {kspace.dtype} {kspace.shape}, not complex (slices, coils, readout, phase)")
        check_size(*kspace.shape)
        self.shape: tuple[int, int, int, int] = kspace.shape
        self.path, self.dtype = path, kspace.dtype
        self.offset = kspace.id.get_offset() if kspace.file == file else None  # None too if chunked or compressed
        self.header: Header | None = parse_header(file["ismrmrd_header"][()]) if "ismrmrd_header" in file else None
        readout, width = self.shape[2:]
        rows, columns = self.header.reconstructed if self.header else (readout, width)
        if columns > width:  # fastMRI's rule for its narrow scans
            rows = columns = width
        self.size = min(rows, readout), columns
        self.acquisition = _text(file.attrs.get("acquisition", ""))
        self.heads = None
        self.has_target = "reconstruction_rss" in file
        if self.has_target:
            target = file["reconstruction_rss"]
            if target.ndim != 3 or len(target) != len(kspace) or np.greater(target.shape[1:], self.shape[2:]).any():
                raise ValueError(f"reconstruction_rss {target.shape} does not fit kspace {self.shape}")
            self.size = target.shape[1:]

    def kspace(self, index: int) -> np.ndarray:
        if self.offset is not None:  # mapped, so that only the lines that a mask keeps are copied
            return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.shape)[index])
        with h5py.File(self.path) as file:
            return file["kspace"][index]

    def target(self, index: int) -> np.ndarray | None:
        if not self.has_target:
            return None
        with h5py.File(self.path) as file:
            return file["reconstruction_rss"][index].astype(np.float32, copy=False)


def _text(value: object) -> str:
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
    (readout, width), (rows, columns) = kspace.shape[2:], target.shape[1:]

    def field_of_view(x: int, y: int) -> str:
        if not pixel_mm:
            return ""
        return f"<fieldOfView_mm><x>{x * pixel_mm[0]}</x><y>{y * pixel_mm[1]}</y><z>{slice_mm}</z></fieldOfView_mm>"

    with atomic(path) as partial, h5py.File(partial, "w") as file:
        file["kspace"], file["reconstruction_rss"] = kspace, target
        file["ismrmrd_header"] = _HEADER.format(
            readout=readout,
            width=width,
            rows=rows,
            columns=columns,
            last=width - 1,
            centre=width // 2,
            encoded_mm=field_of_view(readout, width),
            image_mm=field_of_view(rows, columns),
        )
        file.attrs.update(acquisition=acquisition, patient_id=patient, max=target.max(), norm=np.linalg.norm(target))


def write_reconstruction(path: Path, slices: np.ndarray) -> None:
    with atomic(path) as partial, h5py.File(partial, "w") as file:
        file["reconstruction"] = slices
