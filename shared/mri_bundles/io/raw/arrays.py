"""K-space that is stored as a bare array: NumPy's .npy, MATLAB's .mat and BART's .cfl."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np
from numpy.lib import format as npy

from mri_bundles.io.raw.axes import ORDER, SMALLEST_MATRIX, Names, name_axes, shape_of, slice_of
from mri_bundles.io.raw.file import RawFile, check_size

_MOST_SAMPLES_IN_MEMORY = 2**30
_BART_AXES = ("readout", "phase", "slice", "coil")


class ArrayFile(RawFile):
    """An array says nothing but its samples, so its image is as large as its k-space."""

    def __init__(self, path: Path, axes: str | Sequence[str] | None) -> None:
        self.path, array = path, _read_array(path)
        self.names = name_axes(array, axes, _usual_names(path, array.shape))
        self.shape = shape_of(array.shape, self.names)
        check_size(*self.shape)
        self.size = self.shape[2:]

    def kspace(self, index: int) -> np.ndarray:
        return np.ascontiguousarray(slice_of(_read_array(self.path), self.names, index), np.complex64)


def holds_complex_planes(path: Path) -> bool:
    """Whether a file has an array that could be k-space. Only MATLAB's older format must be read whole for this."""
    if path.suffix.lower() == ".cfl":
        return True
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)
        return _could_be_kspace(shape, dtype)
    if not h5py.is_hdf5(path):
        return any(_could_be_kspace(one.shape, one.dtype) for one in _matlab_5_variables(path).values())
    with h5py.File(path) as file:
        return any(_could_be_kspace(one.shape, one.dtype) for one in _hdf5_variables(file).values())


def _usual_names(path: Path, shape: tuple[int, ...]) -> Names:
    """The order of the axes that is usual in a format. MATLAB has none, and a third axis may be coils or slices."""
    suffix = path.suffix.lower()
    if suffix == ".cfl":
        return _BART_AXES + ("slice",) * (len(shape) - 4) if len(shape) >= 4 else ()
    return ORDER if len(shape) == 4 and suffix != ".mat" else ()


def _read_array(path: Path) -> np.ndarray:
    match path.suffix.lower():
        case ".npy":
            return _complex(npy.open_memmap(path, "r"))
        case ".cfl":
            return _read_cfl(path)
    return _read_whole(path, path.stat().st_mtime_ns, path.stat().st_size)


def _read_cfl(path: Path) -> np.ndarray:
    header = path.with_suffix(".hdr")
    if not header.is_file():
        raise ValueError(f"{header.name}, which gives its shape, is missing. Put it beside the .cfl")
    lines = [line for line in header.read_text(errors="replace").splitlines() if line.strip() and line[0] != "#"]
    sizes = lines[0].split() if lines else []
    if not all(map(str.isdecimal, sizes)) or 8 * math.prod(map(int, sizes)) != path.stat().st_size:
        raise ValueError(f"its size does not match the shape in {header.name}. Copy both files again")
    shape = [int(size) for size in sizes]
    while len(shape) > 2 and shape[-1] == 1:
        shape.pop()
    return np.asarray(np.memmap(path, "<c8", "r", shape=tuple(shape), order="F"))


@lru_cache(maxsize=1)  # its slices are asked for one after the other
def _read_whole(path: Path, *version: int) -> np.ndarray:
    if not h5py.is_hdf5(path):
        arrays = _matlab_5_variables(path)
        return _complex(arrays[_kspace_variable(arrays)])
    with h5py.File(path) as file:
        variables = _hdf5_variables(file)
        variable = variables[_kspace_variable(variables)]
        _check_fits(variable.size)
        return _complex(variable[()].T if path.suffix.lower() == ".mat" else variable[()])  # MATLAB reverses the axes


def _hdf5_variables(file: h5py.File) -> dict[str, h5py.Dataset]:
    return {name: one for name, one in file.items() if isinstance(one, h5py.Dataset)}


def _matlab_5_variables(path: Path) -> dict[str, np.ndarray]:
    from scipy.io import matlab  # slow to import

    try:
        _check_fits(sum(math.prod(shape) for _, shape, _ in matlab.whosmat(path)))
        return {name: one for name, one in matlab.loadmat(path).items() if isinstance(one, np.ndarray)}
    except (matlab.MatReadError, IndexError, TypeError) as error:
        raise ValueError(f"it is not a whole MATLAB file ({error})") from None


def _kspace_variable(variables: Mapping[str, np.ndarray | h5py.Dataset]) -> str:
    if "kspace" in variables:
        return "kspace"
    found = [name for name, one in variables.items() if _could_be_kspace(one.shape, one.dtype)]
    if len(found) != 1:
        raise ValueError(f"it holds {len(found)} complex arrays. Save the k-space as a variable named kspace")
    return found[0]


def _check_fits(samples: int) -> None:
    if samples > _MOST_SAMPLES_IN_MEMORY:
        raise ValueError(f"it claims {samples:,} samples, and the limit is {_MOST_SAMPLES_IN_MEMORY:,}")


def _could_be_kspace(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    return (_is_complex(dtype) or _is_pairs(shape, dtype)) and sum(size >= SMALLEST_MATRIX for size in shape) >= 2


def _is_pairs(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    return dtype.kind in "fi" and shape[-1:] == (2,)


def _is_complex(dtype: np.dtype) -> bool:
    return dtype.kind == "c" or dtype.names == ("real", "imag")


def _complex(array: np.ndarray) -> np.ndarray:
    """`array` as complex numbers. Their two parts may be fields, as in MATLAB's HDF5, or a last axis, as in PyTorch."""
    if array.dtype.kind == "c":
        return np.asarray(array)
    if _is_complex(array.dtype):
        return array["real"] + np.complex64(1j) * array["imag"]
    if _is_pairs(array.shape, array.dtype):
        parts = np.ascontiguousarray(array, np.float32)
        return parts.view(np.complex64)[..., 0]
    raise ValueError(f"it holds {array.dtype.name} values, and k-space is complex")
