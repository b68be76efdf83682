"""Which files are scans, and which files a scan is made of, so that a cache can tell when it has changed."""

from collections.abc import Iterable
from pathlib import Path

from mri_bundles.io.folders import visible_files
from mri_bundles.io.formats import ARRAY_SUFFIXES, ITK_SUFFIXES, has_suffix, is_dicom, is_raw
from mri_bundles.io.volumes.detached import data_files


def raw_among(files: Iterable[Path]) -> list[Path]:
    """The raw scans among a folder's files. An array that holds no k-space, such as a mask, is not one."""
    from mri_bundles.io.raw import holds_kspace

    return [path for path in files if is_raw(path) and (not has_suffix(path, ARRAY_SUFFIXES) or holds_kspace(path))]


def scan_files(path: Path) -> list[Path]:
    """Every file that decides what is read from `path`, in name order.

    That is a header with its data files, or the series of one DICOM slice. All of a folder counts, because its other
    series decide which one it stands for.
    """
    if path.is_dir():
        return sorted(visible_files(path))
    if has_suffix(path, ITK_SUFFIXES):
        return sorted({path, *filter(Path.is_file, data_files(path))})
    if has_suffix(path, (".cfl",)):
        return [path, *filter(Path.is_file, [path.with_suffix(".hdr")])]
    if is_dicom(path) and not is_raw(path):
        from mri_bundles.io.dicom.series import series_files

        return list(series_files(path)) or [path]
    return [path]
