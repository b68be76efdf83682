"""Which format a path is, by its name alone."""

import re
from pathlib import Path

NIFTI_SUFFIXES = (".nii.gz", ".nii")
META_IMAGE_SUFFIXES = (".mha", ".mhd")
ITK_SUFFIXES = (*META_IMAGE_SUFFIXES, ".nrrd", ".nhdr")
VOLUME_SUFFIXES = (*NIFTI_SUFFIXES, *ITK_SUFFIXES)
ARRAY_SUFFIXES = (".npy", ".mat", ".cfl")
RAW_SUFFIXES = (".h5", ".hdf5", ".mrd", *ARRAY_SUFFIXES)


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes) and not path.is_dir()


def is_raw(path: Path) -> bool:
    return has_suffix(path, RAW_SUFFIXES)


def is_dicom(path: Path) -> bool:
    """Whether an image is taken for DICOM, which has no suffix of its own: a folder, or a file of no other format."""
    return not has_suffix(path, VOLUME_SUFFIXES)


def scan_name(path: Path) -> str:
    """A folder's name, or a file's name without its format's suffix."""
    return path.name if path.is_dir() else re.sub(r"(?i)(\.nii\.gz|\.[a-z]\w*)$", "", path.name)
