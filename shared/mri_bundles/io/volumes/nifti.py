"""NIfTI files. nibabel handles the header; ISA-L inflates the voxels."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from mri_bundles.errors import InputError
from mri_bundles.io.geometry import Volume, checked_shape

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by the header's code for metres and microns
_EMPTY_BLOCK = bytes(2**18)


def read_nifti(path: Path) -> Volume:
    with igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        header = _read_header(path, file)
        shape = checked_shape(path, header.get_data_shape())
        array = np.zeros(shape[::-1], header.get_data_dtype())
        file.seek(max(header.get_data_offset(), header.single_vox_offset))
        _fill(array.reshape(-1).view(np.uint8).data, file)
        file.read(1)  # gzip tests its checksum only at the end
    array = array.T.astype(array.dtype.newbyteorder("="), copy=False)
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        array = (array * np.float64(slope) + intercept).astype(np.float32)
    affine = header.get_best_affine()
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    return Volume(array, affine, placed=bool(header["sform_code"] or header["qform_code"]))


def write_nifti(path: Path, array: np.ndarray, affine: np.ndarray) -> None:
    image = nibabel.Nifti1Image(array, affine, dtype=array.dtype)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    content = image.to_bytes()
    path.write_bytes(igzip.compress(content, 1, mtime=0) if path.suffix.lower() == ".gz" else content)


def _fill(zeroed: memoryview, file: Any) -> None:
    """Copy in blocks that stay in the cache. Most blocks of a mask are empty, and their memory is never touched."""
    for start in range(0, len(zeroed), len(_EMPTY_BLOCK)):
        target = zeroed[start : start + len(_EMPTY_BLOCK)]
        if len(block := file.read(len(target))) < len(target):
            raise EOFError
        if block != _EMPTY_BLOCK:
            target[:] = block


def _read_header(path: Path, file: Any) -> nibabel.Nifti1Header:
    block = b""
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        block += file.read(kind.sizeof_hdr - len(block))
        if kind.may_contain_header(block):
            header = kind(block, check=False)
            header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1  # the standard reads 0 as 1
            return header
    raise InputError(f"{path} has no NIfTI header. Export it again.")
