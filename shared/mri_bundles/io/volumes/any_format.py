"""Scans and labels in any supported format. Each format's library is imported when a file needs it."""

from pathlib import Path

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.files import atomic
from mri_bundles.io.formats import ITK_SUFFIXES, NIFTI_SUFFIXES, VOLUME_SUFFIXES, has_suffix, scan_name
from mri_bundles.io.geometry import Volume, resample
from mri_bundles.io.placement import check_geometry, holds, in_world, lie_apart


def read_volume(path: Path) -> Volume:
    """Read NIfTI, MetaImage, NRRD or DICOM, keeping the stored data type unless the file rescales it.

    A DICOM folder stands for its only series, or its only axial T2W series; a DICOM file stands for
    the series that it belongs to in its folder.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        if has_suffix(path, NIFTI_SUFFIXES):
            from mri_bundles.io.volumes.nifti import read_nifti

            volume = read_nifti(path)
        elif has_suffix(path, ITK_SUFFIXES):
            from mri_bundles.io.volumes.itk import read_itk

            volume = read_itk(path)
        else:
            from mri_bundles.io.dicom.series import series_at
            from mri_bundles.io.dicom.stack import read_series

            volume = read_series(series_at(path))
    except (InputError, ImportError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
    except Exception as error:  # each library has errors of its own for a damaged file, and they may quote its tags
        raise InputError(f"{path} is damaged or cut short ({type(error).__name__}). Copy or export it again.") from None
    array = volume.array
    if array.dtype.kind not in "iuf":
        raise InputError(f"{path} holds colour or complex voxels. Export the magnitude image.")
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        raise InputError(f"{path} holds NaN or infinite voxels. Export it again, or set them to zero.")
    if not np.isfinite(volume.affine).all() or abs(np.linalg.det(volume.affine)) < 1e-9:
        raise InputError(f"{path} has no usable spacing and orientation. Export it again.")
    return volume


def write_volume(path: Path, array: np.ndarray, affine: np.ndarray) -> None:
    """Write .nii.gz, .nii, .mha or .nrrd, by the suffix."""
    array = array.astype(np.uint8) if array.dtype == bool else array
    with atomic(path) as partial:
        if has_suffix(path, NIFTI_SUFFIXES):
            from mri_bundles.io.volumes.nifti import write_nifti

            write_nifti(partial, array, affine)
        else:
            from mri_bundles.io.volumes.itk import write_itk

            write_itk(partial, array, affine)


def read_label(path: Path, image: Volume) -> np.ndarray:
    """A mask as uint8 0 and 1 on the image's grid. Every positive whole number marks a lesion."""
    label = read_volume(path)
    if label.array.dtype.kind == "f" and np.abs(label.array - label.array.round()).max() > 0.01:
        raise InputError(f"{path} holds fractions, so it is not a mask. Threshold it, or give the right file.")
    sample = label.array[::4, ::4]
    if np.count_nonzero(sample) > sample.size / 2 and len(np.unique(sample)) > 32:
        raise InputError(f"{path} is filled with many values, so it is a scan and not a mask. Give the right file.")
    threshold = 0.5 if label.array.dtype.kind == "f" else 0
    mask = Volume((label.array > threshold).view(np.uint8), label.affine)
    on_image = resample(mask, image.array.shape, image.affine, nearest=True)
    if on_image is mask.array:
        return on_image
    if _misses(mask, image, on_image):
        raise InputError(
            f"{path} does not overlap its image in world coordinates. Check that it belongs to this scan "
            "and was saved with the scan's origin and orientation."
        )
    check_geometry(path, label, image)
    return on_image


def volumes_by_name(folder: Path) -> dict[str, Path]:
    """The scan files and top-level DICOM folders in `folder`, by name without suffix."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    found = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    scans = [path for path in found if has_suffix(path, VOLUME_SUFFIXES)]
    for path in found:
        if path.is_dir():
            from mri_bundles.io.dicom.header import first_header

            scans += [path] if any(path.glob("*.dcm")) or first_header(path) else []  # damaged ones count too
    return by_name(scans)


def by_name(scans: list[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in scans:
        if (other := named.setdefault(scan_name(path), path)) != path:
            raise InputError(f"{other} and {path} would be the same case. Move or rename one.")
    return dict(sorted(named.items()))


def _misses(mask: Volume, image: Volume, on_image: np.ndarray) -> bool:
    """Whether the two grids lie apart, or any lesion lies mostly outside the image."""
    from scipy import ndimage

    lesions, count = ndimage.label(mask.array, np.ones((3, 3, 3)))
    if not count:
        return lie_apart(mask, image)
    centres = [np.mean(lesion, axis=1) for lesion in ndimage.value_indices(lesions, ignore_value=0).values()]
    return not on_image.any() or not holds(image, in_world(mask, np.array(centres))).all()
