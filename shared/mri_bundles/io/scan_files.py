"""Which files a scan is made of, so that a cache or a study can tell when it has changed."""

from pathlib import Path

from mri_bundles.io.detached import data_files
from mri_bundles.io.folders import visible_files
from mri_bundles.io.formats import ITK_SUFFIXES, has_suffix, is_dicom, is_raw


def scan_files(path: Path) -> list[Path]:
    """Every file that decides what is read from `path`, in name order.

    That is a header with its data files, or the series of one DICOM slice. All of a folder counts, because its other
    series decide which one it stands for.
    """
    if path.is_dir():
        return sorted(visible_files(path))
    if has_suffix(path, ITK_SUFFIXES):
        return sorted({path, *filter(Path.is_file, data_files(path))})
    if is_dicom(path) and not is_raw(path):
        from mri_bundles.io.dicom.series import series_files

        return list(series_files(path)) or [path]
    return [path]
