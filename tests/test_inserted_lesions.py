"""Lesions inserted into scans: by `mri-bundles simulate lesions`, and for the detector's training."""

import shutil

import numpy as np
import pytest
import torch
from scipy import ndimage

from mri_bundles.cli import main
from mri_bundles.io.cases import Case, read_cases, write_cases
from mri_bundles.io.tables import read_table, write_table
from mri_bundles.io.volumes import read_volume, to_axial, write_volume
from mri_bundles.networks.checkpoint import read_weights
from mri_bundles.networks.partial_labels import GLAND, LESION, UNKNOWN, PartialLabelLoss
from mri_bundles.simulate.lesion_stream import RandLesionCropd
from mri_bundles.simulate.lesions import Gland
from runs import DETECT, run

SHAPE, SPACING = (80, 72, 12), np.array([1, 1, 3.0])
AFFINE = np.diag([-1, -1, 3, 1.0])


def tissue(seed=0):
    return np.random.default_rng(seed).normal(400, 10, SHAPE).astype(np.int16)


def simulate(*arguments):
    main(["simulate", "lesions", *map(str, arguments)])


@pytest.fixture
def scans(tmp_path):
    """A case with a lesion and one without a mask, stored with its axes turned, and a region for each."""
    lesion, region = np.zeros((2, *SHAPE), np.uint8)
    lesion[36:44, 32:40, 5:7] = region[5:45, 10:60, 2:10] = 1
    turned = np.array([[0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    write_volume(tmp_path / "a.nii.gz", tissue(), AFFINE)
    write_volume(tmp_path / "a_label.nii.gz", lesion, AFFINE)
    write_volume(tmp_path / "b.nii.gz", tissue(1).transpose(2, 0, 1), AFFINE @ turned)
    for name in "ab":
        write_volume(tmp_path / "regions" / f"{name}.nii.gz", region, AFFINE)
    cases = [
        Case("a", "one", tmp_path / "a.nii.gz", tmp_path / "a_label.nii.gz", "train", 3, 60),
        Case("b", "two", tmp_path / "b.nii.gz", None, "test"),
    ]
    write_cases(tmp_path / "cases.csv", cases)
    return tmp_path


@pytest.mark.parametrize("seed", range(4))
def test_lesions_have_the_size_and_contrast_asked_for_and_stay_apart(seed):
    gland = Gland(tissue(), np.ones(SHAPE), SPACING)
    image, lesions = gland.with_lesions(4, np.random.default_rng(seed), sizes=(16, 16), contrasts=(0.4, 0.4))
    mask = np.zeros(SHAPE, bool)
    for lesion in lesions:
        mask[lesion.box] |= lesion.voxels
        extent = np.ptp(np.argwhere(lesion.voxels), axis=0) + 1
        assert 9 <= extent[:2].max() <= 23
        assert extent[2] > 1
        assert 1 - image[lesion.box][lesion.voxels].mean() / 400 == pytest.approx(lesion.contrast, abs=0.01)
        assert 0.25 < lesion.contrast < 0.45
    assert ndimage.label(mask, np.ones((3, 3, 3)))[1] == 4
    assert (image <= gland.scan + 10).all()


def test_the_command_changes_only_the_lesions_and_keeps_all_else_of_a_case(scans):
    simulate(scans, "--regions", scans / "regions", "--output", scans / "out", "--lesions", 2, 2)
    before, after = (read_cases(folder, kind="volume") for folder in (scans, scans / "out"))
    assert [(case.patient, case.split, case.fold, case.acquired_lines, case.source) for case in after] == [
        ("one", "train", 3, 60, "inserted"),
        ("two", "test", None, 80, "inserted"),
    ]
    rows = read_table(scans / "out/inserted.csv")
    for old, new in zip(before, after, strict=True):
        original, image, label = (read_volume(path) for path in (old.image, new.image, new.label))
        np.testing.assert_allclose(image.affine, original.affine)
        assert image.array.dtype == original.array.dtype
        own = read_volume(old.label).array > 0 if old.label else np.zeros(label.array.shape, bool)
        changed, inserted = image.array != original.array, (label.array > 0) & ~own
        assert label.array[own].all()
        assert not changed[own].any()
        assert ndimage.label(label.array, np.ones((3, 3, 3)))[1] == 2 + own.any()
        assert image.array[inserted].mean() < 0.85 * original.array[inserted].mean()
        assert ndimage.distance_transform_edt(~inserted, image.spacing)[changed].max() < 7
        assert not to_axial(label).array[45:].any()
        for row in (row for row in rows if row["case"] == new.name):
            voxel = np.linalg.solve(label.affine, [*(float(row[axis]) for axis in "xyz"), 1])[:3]
            assert inserted[*voxel.round().astype(int)]


def test_a_scans_lesions_follow_the_seed_and_not_the_other_scans(scans):
    for name, source, seed in (("all", scans, 0), ("one", scans / "b.nii.gz", 0), ("other", scans / "b.nii.gz", 1)):
        simulate(source, "--output", scans / name, "--seed", seed)
    images = [read_volume(scans / name / "images/b.nii.gz").array for name in ("all", "one", "other")]
    assert np.array_equal(images[0], images[1])
    assert not np.array_equal(images[0], images[2])


@pytest.mark.parametrize(
    ("image", "cause"), [(tissue() - 400, "negative intensities"), (tissue() * (np.arange(12) == 0), "is black")]
)
def test_a_scan_that_cannot_take_lesions_is_refused_before_anything_is_written(scans, capsys, image, cause):
    write_volume(scans / "b.nii.gz", image.astype(np.int16), AFFINE)
    with pytest.raises(SystemExit) as refusal:
        simulate(scans, "--output", scans / "out")
    assert cause in f"{refusal.value}{capsys.readouterr().err}"
    assert not (scans / "out").exists()


def test_phantoms_with_inserted_lesions_stay_phantoms(phantoms, tmp_path):
    simulate(phantoms[DETECT], "--output", tmp_path)
    assert {case.source for case in read_cases(tmp_path, kind="volume")} == {"phantom"}


def test_training_crops_mark_the_dark_places_and_leave_findings_unknown(scans):
    write_table(scans / "findings.csv", [{"case": "a", "x_lps": 40, "y_lps": 26, "z_lps": 16}])
    (scans / "a_label.nii.gz").write_text("a mask is never read")
    crop = [64, 64, 10]
    ranges = {"lesions": (2, 2), "sizes": (14, 14), "contrasts": (0.5, 0.5)}
    crops = RandLesionCropd(
        regions=None, findings=scans / "findings.csv", spacing=SPACING, crop=crop, shapes=[crop], **ranges
    )
    for seed in range(4):
        sample = crops.set_random_state(seed)({"case": read_cases(scans, kind="volume")[0]})
        image, target = sample["image"].as_tensor(), sample["lesion_crop"]
        assert image[target == LESION].median() < image[target == UNKNOWN].median() - 0.3
        assert image[target == LESION].median() < image[target == GLAND].median() - 0.3
        ball = 4 / 3 * np.pi * 10**3 / SPACING.prod()
        assert 0.4 < (target == UNKNOWN).sum() / ball < 2.5  # under a random zoom


def test_the_loss_orders_outside_gland_and_lesion_and_learns_nothing_from_unknown_places():
    target = torch.tensor([[[UNKNOWN, 0, GLAND, LESION]]])
    logits = torch.full_like(target, -8, requires_grad=True)
    PartialLabelLoss(lesion_weight=4, gland_weight=0.4)(logits, target).backward()
    assert logits.grad.sign().flatten().tolist() == [0, 1, -1, -1]
    logits = torch.zeros_like(target, requires_grad=True)
    PartialLabelLoss(lesion_weight=4, gland_weight=0.4)(logits, target).backward()
    assert logits.grad.sign().flatten().tolist() == [0, 1, 1, -1]


def test_each_stage_of_the_detectors_recipe_starts_from_the_last(phantoms, tmp_path):
    shutil.copytree(phantoms[DETECT] / "images", tmp_path / "unlabelled")
    brief = {"bundle_root": tmp_path, "steps_per_epoch": 1, "epochs": 1, "batch_size": 1, "filters": [4, 8, 8]}
    for stage in (1, 2):
        shapes = {f"stages#{stage - 1}#shapes": [[32, 32, 4]], "seed": stage}
        run(DETECT, "train starter quick", tmp_path / "unlabelled", tmp_path, stage=stage, **brief | shapes)
    first, second = (read_weights(tmp_path / f"models/stage{stage}.pt")[0] for stage in (1, 2))
    assert max(float((first[name] - second[name]).abs().max()) for name in first) < 0.01
