"""Geometry, units and scoring of the two prostate bundles."""

import shutil
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
import SimpleITK
import torch
from monai.bundle import ConfigParser
from monai.data import MetaTensor

from mri_bundles.errors import InputError
from mri_bundles.handlers import ImageQuality
from mri_bundles.io.cases import Case, read_cases, write_cases
from mri_bundles.io.tables import read_table
from mri_bundles.io.volumes import read_volume, resample, write_volume
from mri_bundles.transforms import LoadScand, Resampled, Undersampled
from mri_bundles.workflow.launch import effective_config
from runs import DETECT, RECON, run


@pytest.fixture
def case(phantoms):
    return read_cases(phantoms[RECON], kind="volume")[0]


def part(bundle, key, **overrides):
    return ConfigParser(effective_config(bundle, ["train", "quick"], **overrides)).get_parsed_content(key)


def test_resampling_repeats_voxels_evenly_and_keeps_z():
    volume = MetaTensor(
        torch.arange(4.0).view(1, 4, 1, 1).repeat(1, 1, 4, 3), affine=torch.diag(torch.tensor([1, 1, 3.3, 1]))
    )
    finer = Resampled(keys=["image"], spacing=[0.5, 0.5, None], modes=["nearest"])({"image": volume})["image"]
    assert finer.shape == (1, 8, 8, 3)
    assert finer[0, :, 0, 0].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_linear_resampling_equals_simpleitks(case, tmp_path):
    ours = Resampled(keys=["image"], spacing=[0.7, 0.7, 2], modes=["linear"])(LoadScand()({"case": case}))["image"]
    write_volume(tmp_path / "ours.mha", ours.numpy()[0], ours.affine.numpy())
    grid = SimpleITK.ReadImage(tmp_path / "ours.mha")
    theirs = SimpleITK.Resample(SimpleITK.ReadImage(case.image, SimpleITK.sitkFloat32), grid)
    np.testing.assert_allclose(ours.numpy()[0], SimpleITK.GetArrayFromImage(theirs).T, atol=0.002 * float(ours.max()))


def test_lines_are_dropped_left_to_right_within_the_acquisition_matrix(case):
    sample = Undersampled(acceleration=4, mask_seed=0)(LoadScand()({"case": replace(case, acquired_lines=64)}))
    mask = sample["mask"].numpy()
    assert mask.shape == (1, 96, 1, 1)
    assert mask.sum() == mask[0, 16:80].sum() == 16
    kspace = np.fft.fftshift(np.fft.fft2(sample["scan"].numpy(), axes=(1, 2)), (1, 2))
    plain = np.abs(np.fft.ifft2(np.fft.ifftshift(kspace * mask, (1, 2)), axes=(1, 2)))
    np.testing.assert_allclose(sample["image"].numpy(), plain, atol=0.01)


def test_simulated_phase_breaks_the_symmetry_of_kspace(case):
    measured = Undersampled(acceleration=1, mask_seed=0, simulate_phase=True)(LoadScand()({"case": case}))["measured"]
    aligned = measured[0, ..., 0] * measured[0, ..., 0].sum().sgn().conj()
    assert aligned.imag.norm() > 0.3 * aligned.norm()


def test_augmentation_keeps_masks_binary_and_targets_free_of_noise(case, tmp_path):
    detect = part(DETECT, "train#preprocessing", cache_dir=None)
    labels = [detect.set_random_state(seed)({"case": case})["lesion_crop"] for seed in range(50)]
    assert len({label.numpy().tobytes() for label in labels}) > 2  # rotated, not only mirrored
    assert all(set(label.unique().tolist()) == {0, 1} for label in labels)
    noise = part(RECON, "augmentation")[1].set_random_state(0)
    samples = [noise({"image": torch.zeros(1, 8, 8, 8), "reference": torch.zeros(1, 8, 8, 8)}) for _ in range(9)]
    assert any(sample["image"].any() for sample in samples)
    assert not any(sample["reference"].any() for sample in samples)


@pytest.mark.parametrize("bundle", [RECON, DETECT])
def test_any_format_and_axis_order_gives_the_same_result_on_its_own_grid(bundle, case, weights, tmp_path):
    image = SimpleITK.ReadImage(case.image)[:90, 3:, :7]  # odd margins, so that a crop has no exact centre
    image.SetSpacing((0.8, 0.8, 3.4))
    (tmp_path / "scans").mkdir()
    for name, orientation in (("a.nii.gz", "LPS"), ("b.mha", "ASR"), ("c.nrrd", "IRP")):
        SimpleITK.WriteImage(SimpleITK.DICOMOrient(image, orientation), tmp_path / "scans" / name)
    run(bundle, "inference quick", tmp_path / "scans", tmp_path / "out", checkpoint=weights[bundle])
    first = read_volume(tmp_path / "out/a.nii.gz")
    for name in ("b.mha", "c.nrrd"):
        scan, result = read_volume(tmp_path / "scans" / name), read_volume(tmp_path / "out" / f"{name[0]}.nii.gz")
        assert result.array.shape == scan.array.shape
        np.testing.assert_allclose(result.affine, scan.affine, atol=1e-3)
        on_first = resample(result, first.array.shape, first.affine, nearest=True)
        np.testing.assert_allclose(on_first, first.array, atol=1e-4 * first.array.max())


def test_a_reconstruction_is_in_the_scans_units(case, weights, tmp_path):
    run(RECON, "inference quick", case.image, tmp_path, checkpoint=weights[RECON])
    result = read_volume(tmp_path / case.image.name).array
    assert result.mean() == pytest.approx(read_volume(case.image).array.mean(), rel=0.05)


def test_an_undersampled_scan_is_left_as_it_is_on_request(case, tmp_path):
    run(RECON, "inference naive", case.image, tmp_path, undersample="false")
    assert (read_volume(tmp_path / case.image.name).array == read_volume(case.image).array).all()
    with pytest.raises(InputError, match="needs k-space"):
        run(RECON, "inference consistent", case.image, tmp_path, undersample=False)


def test_a_lesion_outside_the_crop_is_a_miss(case, weights, tmp_path):
    scan = read_volume(case.image)
    mask = np.zeros(scan.array.shape, np.uint8)
    mask[2:7, 2:7, 2:5] = mask[45:50, 45:50, 2:5] = 1
    write_volume(tmp_path / "mask.nii.gz", mask, scan.affine)
    write_cases(tmp_path / "cases.csv", [replace(case, label=tmp_path / "mask.nii.gz")])
    summary = run(DETECT, "train evaluate quick", tmp_path, tmp_path / "out", checkpoint=weights[DETECT], split="all")
    assert (summary["lesions"], summary["lesions_outside_crop"]) == (2, 1)
    corner = read_table(tmp_path / "out/findings.csv")[0]
    assert corner["kind"] == "miss"
    np.testing.assert_allclose([float(corner[axis]) for axis in "xyz"], (scan.affine @ [4, 4, 3, 1])[:3], atol=0.01)


def test_an_ensemble_is_the_mean_of_its_folds_and_needs_them_all(phantoms, case, tmp_path):
    def heatmap(configs, **options):
        run(DETECT, configs, case.image, tmp_path / "out", **options)
        return read_volume(tmp_path / "out" / case.image.name).array

    members = []
    for fold in range(5):
        options = {"checkpoint": tmp_path / f"{fold}.pt", "fold": fold}
        run(DETECT, "train quick", phantoms[DETECT], tmp_path, epochs=1, steps_per_epoch=1, **options)
        members.append(heatmap("inference quick", **options))
    together = heatmap("inference ensemble quick", checkpoint=tmp_path / "{fold}.pt")
    np.testing.assert_allclose(together, np.mean(members, 0), atol=1e-6)
    (tmp_path / "3.pt").unlink()
    with pytest.raises(InputError, match=r"no weights at .*3\.pt"):
        heatmap("inference ensemble quick", checkpoint=tmp_path / "{fold}.pt")


def test_one_bad_scan_costs_only_itself_and_inputs_are_never_overwritten(case, tmp_path):
    scans = tmp_path / "scans"
    scans.mkdir()
    (scans / "a.nii.gz").write_bytes(case.image.read_bytes()[:5000])
    shutil.copy(case.image, scans / "b.nii.gz")
    with pytest.raises(InputError, match=r"(?s)1 scan failed.*a\.nii\.gz"):
        run(RECON, "inference naive", scans, tmp_path / "out", workers=1)
    assert [path.name for path in (tmp_path / "out").glob("*.nii.gz")] == ["b.nii.gz"]
    with pytest.raises(InputError, match="would overwrite"):
        run(RECON, "inference naive", scans, scans)


def test_saved_images_never_replace_the_reconstructions_that_are_scored(phantoms, tmp_path):
    options = {"save_images": True, "reconstructions": tmp_path / "images"}
    with pytest.raises(InputError, match="would overwrite the images"):
        run(RECON, "train evaluate naive", phantoms[RECON], tmp_path, **options)


def test_scans_of_one_file_name_keep_their_own_results(case, tmp_path):
    for patient in ("p1", "p2"):
        (tmp_path / patient).mkdir()
        shutil.copy(case.image, tmp_path / patient / "t2.nii.gz")
    write_cases(tmp_path / "cases.csv", [Case(name, name, tmp_path / name / "t2.nii.gz") for name in ("p1", "p2")])
    run(RECON, "inference naive", tmp_path, tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").glob("*.nii.gz")) == ["p1.nii.gz", "p2.nii.gz"]


@pytest.mark.parametrize(("cycles", "part"), [(8, "error_measured"), (16, "error_unmeasured")])
def test_the_error_is_split_by_the_lines_that_it_lies_on(case, cycles, part):
    sample = LoadScand(reference=True)({"case": case})
    mask = ((torch.arange(96) - 48).abs() < 10).view(1, 96, 1, 1)
    ripple = 20 * torch.cos(2 * torch.pi * cycles / 96 * torch.arange(96)).view(1, 96, 1, 1)
    row = ImageQuality(window="gaussian", details=True).measure(
        sample | {"pred": sample["reference"] + ripple, "mask": mask}
    )
    assert row[part] == pytest.approx(row["nmse"], rel=1e-3)
    assert row["error_measured"] + row["error_unmeasured"] == pytest.approx(row["nmse"], rel=1e-3)


@pytest.mark.parametrize(("overlay", "published"), [("r4", 0.68), ("r8", 0.51)])
def test_naive_ssim_on_real_scans_is_the_papers(real_data, tmp_path, overlay, published):
    patterns = ("dicom/Prostate3T-*", "dicom/*/*/*t2tsetra*", "nrrd/*/*t2_tse_tra.nrrd")
    scans = [scan for pattern in patterns for scan in sorted((real_data / "prostate").glob(pattern))]
    write_cases(tmp_path / "cases.csv", [Case(str(number), str(number), scan) for number, scan in enumerate(scans)])
    scores = [
        run(RECON, f"train evaluate {overlay} naive", tmp_path, tmp_path, split="all", seed=seed) for seed in range(4)
    ]
    assert fmean(score["ssim"] for score in scores) == pytest.approx(published, abs=0.03)
