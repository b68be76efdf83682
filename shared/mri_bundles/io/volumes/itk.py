"""MetaImage and NRRD files, through SimpleITK."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from isal import isal_zlib

from mri_bundles.io.formats import META_IMAGE_SUFFIXES, has_suffix
from mri_bundles.io.geometry import LPS_TO_RAS, Volume, checked_shape
from mri_bundles.io.volumes.detached import data_files, header_of


def read_itk(path: Path) -> Volume:
    reader = sitk.ImageFileReader()
    meta_image = has_suffix(path, META_IMAGE_SUFFIXES)
    reader.SetImageIO("MetaImageIO" if meta_image else "NrrdImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    channels = reader.GetNumberOfComponents()
    shape = checked_shape(path, reader.GetSize() + ((channels,) if channels > 1 else ()))
    if meta_image:
        _test_compressed_voxels(path)
    axes = reader.GetDimension()
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:3, :3]
    affine[:3, 3] = reader.GetOrigin()[:3]
    return Volume(sitk.GetArrayFromImage(reader.Execute()).reshape(shape[::-1]).T, LPS_TO_RAS @ affine)


def write_itk(path: Path, array: np.ndarray, affine: np.ndarray) -> None:
    lps, spacing = LPS_TO_RAS @ affine, Volume(array, affine).spacing
    image = sitk.GetImageFromArray(array.T)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((lps[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(lps[:3, 3].tolist())
    sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)


def _test_compressed_voxels(path: Path) -> None:
    """Where inflating a MetaImage fails, ITK returns whatever it has, without an error."""
    header = header_of(path)
    if not re.search(rb"(?im)^CompressedData\s*=\s*T", header):
        return
    for source in data_files(path) or [path]:
        inflater = isal_zlib.decompressobj(32 + isal_zlib.MAX_WBITS)  # zlib or gzip
        with source.open("rb") as file:
            file.seek(len(header) if source == path else 0)
            while not inflater.eof:
                if not (block := file.read(2**15)):
                    raise EOFError
                inflater.decompress(block)
