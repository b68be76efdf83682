import gzip
import itertools
import subprocess
import sys
import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from mri_bundles.errors import InputError
from mri_bundles.io.volumes import (
    Volume,
    fingerprint,
    from_axial,
    read_label,
    read_volume,
    resample,
    to_axial,
    volumes_by_name,
    write_volume,
)
from scans import affine_of, lesion, save, slices, voxels

SCAN = Volume(voxels(), affine_of())
SUFFIXES = [".nii.gz", ".nii", ".mha", ".nrrd"]


def stored_orders(volume):
    """The volume in all 48 axis orders and flips, by nibabel."""
    image = nibabel.Nifti1Image(volume.array, volume.affine)
    for axes, signs in itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)):
        turned = image.as_reoriented(np.column_stack([axes, signs]))
        yield axes, Volume(np.asarray(turned.dataobj), turned.affine)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_holds_the_scan_that_dicom_and_simpleitk_give(tmp_path, suffix):
    save(tmp_path / "dicom", slices(SCAN.array))
    write_volume(path := tmp_path / f"scan{suffix}", SCAN.array, SCAN.affine)
    ours, dicom, theirs = read_volume(path), read_volume(tmp_path / "dicom"), sitk.ReadImage(path)
    assert ours.array.dtype == np.uint16 and ours.array.flags.writeable
    assert fingerprint(ours) == fingerprint(dicom) != fingerprint(Volume(voxels(1), SCAN.affine))
    np.testing.assert_allclose(ours.affine, dicom.affine, atol=1e-4)
    np.testing.assert_array_equal(ours.array, sitk.GetArrayFromImage(theirs).T)
    corner = np.multiply(theirs.TransformIndexToPhysicalPoint((23, 19, 4)), [-1, -1, 1])
    np.testing.assert_allclose((ours.affine @ [23, 19, 4, 1])[:3], corner, atol=1e-4)


def test_every_stored_order_gives_one_axial_volume_and_goes_back():
    for axes, stored in stored_orders(SCAN):
        axial = to_axial(Volume(stored.array, stored.affine, {axes[0]: 16, axes[1]: 18}, axes[0]))
        np.testing.assert_array_equal(axial.array, SCAN.array)
        np.testing.assert_allclose(axial.affine, SCAN.affine, atol=1e-9)
        np.testing.assert_array_equal(from_axial(axial.array, stored.affine), stored.array)
        assert (axial.acquired_lines, axial.phase_axis) == ({0: 16, 1: 18}, 0)
        assert fingerprint(Volume(stored.array.astype(np.float64), stored.affine)) == fingerprint(SCAN)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("byte_order", "<>")
def test_scaled_nifti_with_extensions_reads_as_in_nibabel(tmp_path, kind, byte_order):
    header = kind.header_class(endianness=byte_order)
    image = kind((SCAN.array / 7)[..., None], SCAN.affine, header, dtype=np.int16)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a note"))
    image.to_filename(path := tmp_path / "scan.nii.gz")
    np.testing.assert_allclose(read_volume(path).array, nibabel.load(path).get_fdata()[..., 0], atol=1e-4)


def test_a_large_mask_that_is_mostly_empty_reads_as_nibabel_wrote_it(tmp_path):
    mask = np.zeros((301, 299, 9), np.int32)
    mask[0, 0, 0], mask[150:160, 200, 4], mask[-1, -1, -1] = 1, 2, 3
    nibabel.Nifti1Image(mask, np.eye(4)).to_filename(tmp_path / "mask.nii.gz")
    np.testing.assert_array_equal(read_volume(tmp_path / "mask.nii.gz").array, mask)


def test_nifti_in_metres_is_given_in_millimetres(tmp_path):
    image = nibabel.Nifti1Image(SCAN.array, np.diag([1e-3, 1e-3, 1e-3, 1]) @ SCAN.affine)
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "scan.nii")
    np.testing.assert_allclose(read_volume(tmp_path / "scan.nii").affine, SCAN.affine, atol=1e-4)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full((4, 4, 4), np.nan, np.float32), "NaN"),
        (np.zeros((4, 4, 4, 2), np.uint8), "not one 3D"),
        (np.zeros((4, 4), np.uint8), "not one 3D"),
        (np.zeros((4, 4, 4), np.complex64), "complex"),
    ],
)
def test_what_is_no_volume_is_refused(tmp_path, array, cause):
    nibabel.Nifti1Image(array, np.eye(4)).to_filename(tmp_path / "scan.nii.gz")
    with pytest.raises(InputError, match=cause):
        read_volume(tmp_path / "scan.nii.gz")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_file_cut_short_is_refused(tmp_path, suffix, share):
    write_volume(path := tmp_path / f"scan{suffix}", SCAN.array, SCAN.affine)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=path.name):
        read_volume(path)


@pytest.mark.parametrize("suffix", [".nii.gz", ".mha", ".nrrd"])
def test_a_flipped_bit_in_compressed_voxels_is_refused(tmp_path, suffix):
    write_volume(path := tmp_path / f"scan{suffix}", SCAN.array, SCAN.affine)
    content = bytearray(path.read_bytes())
    content[-500] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_volume(path)


def test_a_compressed_metaimage_with_a_separate_header_is_read(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(SCAN.array.T), tmp_path / "scan.mhd", useCompression=True)
    np.testing.assert_array_equal(read_volume(tmp_path / "scan.mhd").array, SCAN.array)


def test_a_header_over_the_limit_is_refused_before_memory_is_taken(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    (tmp_path / "b.mha").write_text(
        "ObjectType = Image\nNDims = 3\nDimSize = 2000 2000 2000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    (tmp_path / "c.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 2000 2000 2000\nendian: little\nencoding: raw\n\n"
    )
    tracemalloc.start()
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="over the limit"):
            read_volume(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26


def test_linear_resampling_agrees_with_simpleitk(tmp_path):
    target = affine_of(np.eye(3)) @ np.diag([0.7, 1.1, 0.6, 1])
    write_volume(tmp_path / "scan.mha", SCAN.array.astype(np.float32), SCAN.affine)
    write_volume(tmp_path / "grid.mha", np.zeros((30, 17, 9), np.float32), target)
    theirs = sitk.Resample(sitk.ReadImage(tmp_path / "scan.mha"), sitk.ReadImage(tmp_path / "grid.mha"))
    ours = resample(SCAN, (30, 17, 9), target, nearest=False)
    assert np.mean(np.abs(ours - sitk.GetArrayFromImage(theirs).T) > 0.01) < 0.001 < 0.3 < np.mean(ours > 0)


def test_halving_the_spacing_repeats_voxels_evenly_for_every_stored_order():
    expected = SCAN.array.repeat(2, 0)[1:]
    for _, stored in stored_orders(SCAN):
        np.testing.assert_array_equal(
            resample(stored, expected.shape, SCAN.affine @ np.diag([0.5, 1, 1, 1]), nearest=True), expected
        )


def shifted(x):
    return SCAN.affine @ nibabel.affines.from_matvec(np.eye(3), [x, 0, 0])


def test_a_cropped_label_with_any_values_lands_by_geometry(tmp_path):
    write_volume(tmp_path / "label.nrrd", lesion()[6:14] * np.float32(3), shifted(6))
    label = read_label(tmp_path / "label.nrrd", SCAN)
    assert label.dtype == np.uint8
    np.testing.assert_array_equal(label, lesion())


@pytest.mark.parametrize(
    ("mask", "shift", "cause"),
    [
        (lesion(), 500, "does not overlap"),
        (lesion() * 0, 500, "does not overlap"),
        (lesion() + lesion(at=(19, 2, 1)), 6, "does not overlap"),
        (lesion() * 0.3, 0, "fractions"),
        (SCAN.array, 0, "a scan and not a mask"),
    ],
)
def test_a_label_that_would_lose_a_lesion_is_refused(tmp_path, mask, shift, cause):
    write_volume(tmp_path / "label.nii.gz", mask, shifted(shift))
    with pytest.raises(InputError, match=cause):
        read_label(tmp_path / "label.nii.gz", SCAN)


def test_scans_are_named_without_suffix_and_a_name_is_never_shared(tmp_path):
    for name in ("a.1.NII.GZ", "b.mha"):
        write_volume(tmp_path / name, SCAN.array, SCAN.affine)
    save(tmp_path / "c.2", slices(SCAN.array))
    (tmp_path / "._b.mha").touch()
    (tmp_path / "notes").mkdir()
    assert list(volumes_by_name(tmp_path)) == ["a.1", "b", "c.2"]
    (tmp_path / "b.nii").touch()
    with pytest.raises(InputError, match="same case"):
        volumes_by_name(tmp_path)


def test_reading_nifti_imports_no_heavy_library(tmp_path):
    write_volume(path := tmp_path / "scan.nii.gz", SCAN.array, SCAN.affine)
    code = (
        "import sys, pathlib, mri_bundles.io.volumes as v; v.read_volume(pathlib.Path(sys.argv[1]));"
        "assert not {'torch', 'monai', 'pandas', 'SimpleITK'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)
