"""Masks and outside images land where they were drawn, or are refused. Scans that are no magnitudes are, too."""

import nibabel
import numpy as np
import pytest
from nibabel.affines import from_matvec

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case
from mri_bundles.io.geometry import LPS_TO_RAS
from mri_bundles.io.prostate import read_onto_scan
from mri_bundles.io.volumes import Volume, read_label, resample, to_axial, write_volume
from mri_bundles.transforms.loading import LoadScand
from mri_bundles.transforms.undersampling import Undersampled
from scans import AXIAL, SPACING, lesion, voxels

SHAPE = (48, 40, 10)


def grid(directions=AXIAL, origin=(-9.0, -11, -14), spacing=SPACING):
    return LPS_TO_RAS @ from_matvec(directions * spacing, origin)


SCAN, MASK = Volume(voxels(shape=SHAPE), grid()), lesion(SHAPE, at=(9, 9, 3))
CUT = from_matvec(np.eye(3), [4, 4, 1])
STRAIGHT_CUT = np.column_stack([grid(np.eye(3))[:, :3], (grid() @ CUT)[:, 3]])


@pytest.mark.parametrize(
    ("mask", "affine"),
    [
        pytest.param(MASK, grid(np.eye(3)), id="tilt lost"),
        pytest.param(MASK, grid(AXIAL.T), id="tilt reversed"),
        pytest.param(MASK, grid(origin=(0, 0, 0)), id="origin lost"),
        pytest.param(MASK, LPS_TO_RAS @ grid(), id="LPS taken for RAS"),
        pytest.param(MASK, grid(spacing=(1, 1, 1)), id="spacing lost"),
        pytest.param(MASK, None, id="no geometry"),
        pytest.param(MASK.T, grid(), id="axes swapped"),
        pytest.param(MASK[4:30, 4:30, 1:6], grid(origin=(0, 0, 0)), id="crop without origin"),
        pytest.param(MASK[4:30, 4:30, 1:6], STRAIGHT_CUT, id="crop without tilt"),
        pytest.param(MASK[4:30, 4:30, 1:6], None, id="crop without geometry"),
    ],
)
def test_a_mask_that_lost_its_geometry_is_refused(tmp_path, mask, affine):
    nibabel.save(nibabel.Nifti1Image(mask, affine), tmp_path / "mask.nii")
    with pytest.raises(InputError, match=r"does not line up|does not overlap"):
        read_label(tmp_path / "mask.nii", SCAN)


@pytest.mark.parametrize("origin", [(-9.0, -11, -14), (0, 0, 0)])
@pytest.mark.parametrize(
    ("mask", "move"),
    [
        pytest.param(MASK[::-1], from_matvec(np.diag([-1, 1, 1]), [47, 0, 0]), id="flipped"),
        pytest.param(MASK.T, np.eye(4)[:, [2, 1, 0, 3]], id="axes swapped"),
        pytest.param(MASK[4:30, 4:30, 1:6], CUT, id="cropped"),
        pytest.param(MASK, from_matvec(np.eye(3), [0.3, 0, 0.2]), id="rounded header"),
        pytest.param(MASK.repeat(2, 0), from_matvec(np.diag([0.5, 1, 1]), [-0.25, 0, 0]), id="finer"),
    ],
)
def test_a_mask_on_a_sound_grid_of_its_own_lands_as_drawn(tmp_path, mask, move, origin):
    scan = Volume(SCAN.array, grid(origin=origin))
    write_volume(tmp_path / "mask.nii", mask, scan.affine @ move)
    np.testing.assert_array_equal(read_label(tmp_path / "mask.nii", scan), MASK)


def test_an_empty_mask_needs_no_geometry(tmp_path):
    nibabel.save(nibabel.Nifti1Image(0 * MASK, None), tmp_path / "mask.nii")
    assert not read_label(tmp_path / "mask.nii", SCAN).any()


@pytest.mark.parametrize(
    ("image", "affine", "cause"),
    [
        (SCAN.array[..., :9], grid(), "lacks 1 of its scan's 10 slices"),
        (SCAN.array * (np.arange(10) > 1), grid(), "lacks 2 of"),
        (SCAN.array[:34], grid(), "does not show the centre"),
        (SCAN.array, grid(np.eye(3)), "does not line up"),
    ],
)
def test_an_outside_image_that_lacks_part_of_its_scan_is_refused(tmp_path, image, affine, cause):
    write_volume(tmp_path / "image.nii", image, affine)
    with pytest.raises(InputError, match=cause):
        read_onto_scan(tmp_path / "image.nii", to_axial(SCAN))


def test_an_outside_image_on_a_finer_grid_returns_to_the_scan(tmp_path):
    finer = SCAN.affine @ np.diag([0.5, 0.5, 1, 1])
    write_volume(tmp_path / "image.nii", resample(SCAN, (95, 79, 10), finer, nearest=False), finer)
    np.testing.assert_allclose(read_onto_scan(tmp_path / "image.nii", SCAN), SCAN.array, atol=0.1)


def undersampled(path, array):
    write_volume(path, array.astype(np.float32), SCAN.affine)
    return Undersampled(acceleration=4, mask_seed=0)(LoadScand()({"case": Case("a", "a", path)}))["image"].numpy()


@pytest.mark.parametrize("padding", [-1, -1024, -32768])
def test_negative_padding_counts_as_zero(tmp_path, padding):
    zero, negative = (np.pad(SCAN.array.astype(int), 3, constant_values=value) for value in (0, padding))
    np.testing.assert_array_equal(undersampled(tmp_path / "a.nii", negative), undersampled(tmp_path / "b.nii", zero))


@pytest.mark.parametrize("padding", [0, -100])
def test_a_z_scored_scan_is_not_undersampled(tmp_path, padding):
    z_scored = (SCAN.array - SCAN.array.mean()) / SCAN.array.std()
    with pytest.raises(InputError, match="negative intensities"):
        undersampled(tmp_path / "a.nii", np.pad(z_scored, 3, constant_values=padding))
