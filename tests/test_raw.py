"""Raw files of each layout, through the brain bundle."""

import shutil
import subprocess
from argparse import Namespace

import fastmri.evaluate
import h5py
import ismrmrd
import numpy as np
import pytest
import torch
from fastmri.data.subsample import RandomMaskFunc
from fastmri.data.transforms import UnetDataTransform

from mri_bundles.errors import InputError
from mri_bundles.io.raw import open_raw, write_scan
from mri_bundles.io.tables import read_table
from mri_bundles.simulate.brain import write_brain_cohort
from raw_scans import head, read_h5, rss, scanner_lines
from runs import BRAIN, BRIEF, run


@pytest.fixture
def scan(phantoms, tmp_path):
    (tmp_path / "scans").mkdir()
    return shutil.copy(phantoms[BRAIN] / "brain000.h5", tmp_path / "scans/brain000.h5")


@pytest.fixture
def shepp_logan(tmp_path):
    if not shutil.which("ismrmrd_generate_cartesian_shepp_logan"):
        pytest.skip("needs ismrmrd-tools")

    def generate(*options):
        arguments = ["ismrmrd_generate_cartesian_shepp_logan", "-m", "64", "-o", tmp_path / "scan.h5", *options]
        subprocess.run(arguments, check=True, capture_output=True)
        return tmp_path / "scan.h5"

    return generate


def test_zero_filling_equals_fastmris_transform_with_its_file_name_seed(scan, tmp_path):
    run(BRAIN, "inference naive", scan.parent, tmp_path / "out")
    with h5py.File(scan) as file:
        theirs = UnetDataTransform("multicoil", RandomMaskFunc([0.08], [4]))(
            file["kspace"][1], None, file["reconstruction_rss"][1], dict(file.attrs), scan.name, 1
        )
    ours = torch.tensor(read_h5(tmp_path / "out" / scan.name)[1])
    torch.testing.assert_close(((ours - theirs.mean) / theirs.std).clamp(-6, 6), theirs.image, atol=1e-4, rtol=0)


@pytest.mark.parametrize("width", [48, 40])
def test_fastmris_evaluator_reads_our_output_and_agrees(scan, weights, tmp_path, width):
    with h5py.File(scan, "r+") as file:
        file["reconstruction_rss"] = file.pop("reconstruction_rss")[..., 24 - width // 2 : 24 + width // 2]
    run(BRAIN, "inference quick", scan.parent, tmp_path / "out", checkpoint=weights[BRAIN])
    ours = run(BRAIN, "train evaluate quick", scan.parent, tmp_path / "scores", checkpoint=weights[BRAIN], split="all")
    paths = Namespace(target_path=scan.parent, predictions_path=tmp_path / "out", acquisition=None, acceleration=None)
    theirs = fastmri.evaluate.evaluate(paths, "reconstruction_rss").means()
    for name in ("ssim", "psnr", "nmse"):
        assert ours[name] == pytest.approx(np.ravel(theirs[name.upper()])[0], rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
def test_an_undersampled_file_is_not_masked_again(scan, tmp_path, options):
    mask = (np.arange(48) % 3 == 0) | (np.abs(np.arange(48) - 24) < 3)
    with h5py.File(scan, "r+") as file:
        masked = file["kspace"][()] * mask
        del file["kspace"], file["reconstruction_rss"]
        file.create_dataset("kspace", data=masked, **options)
        file["mask"] = mask
    run(BRAIN, "inference naive", scan.parent, tmp_path / "out")
    np.testing.assert_allclose(read_h5(tmp_path / "out" / scan.name), rss(masked)[:, 24:72], atol=1e-9)
    with pytest.raises(InputError, match="already undersampled, so"):
        run(BRAIN, "train evaluate naive", scan.parent, tmp_path / "out", split="all")


def test_a_far_sparser_file_is_refused_by_weights_for_r4(scan, weights, tmp_path):
    with h5py.File(scan, "r+") as file:
        file["kspace"][...] *= np.arange(48) % 8 == 0
    with pytest.raises(InputError, match=r"already undersampled 8\.0 times"):
        run(BRAIN, "inference quick", scan.parent, tmp_path / "out", checkpoint=weights[BRAIN])


def test_missing_rows_are_refused_by_weights_for_whole_lines(scan, weights, tmp_path):
    with h5py.File(scan, "r+") as file:
        file["kspace"][...] *= scanner_lines(96)[:, None]
    with pytest.raises(InputError, match="undersampled along its readout"):
        run(BRAIN, "inference quick", scan.parent, tmp_path / "out", checkpoint=weights[BRAIN])


def test_a_test_file_narrower_than_its_image_is_cropped_as_fastmri_crops_it(scan):
    with h5py.File(scan, "r+") as file:
        del file["reconstruction_rss"]
        file["kspace"] = kspace = file.pop("kspace")[..., 4:44]
    theirs = UnetDataTransform("multicoil")(kspace[0], None, None, {"recon_size": (48, 48)}, scan.name, 0)
    assert open_raw(scan).size == theirs.image.shape == (40, 40)


def test_a_written_scan_keeps_its_pixel_size_and_contrast(tmp_path):
    kspace = head(64, 48)[None]
    details = {"patient": "p", "acquisition": "AXT2", "pixel_mm": (0.7, 0.9), "slice_mm": 5}
    write_scan(tmp_path / "scan.h5", kspace, rss(kspace)[:, 16:48], **details)
    scan = open_raw(tmp_path / "scan.h5")
    assert (scan.acquisition, scan.placed) == ("AXT2", False)
    np.testing.assert_allclose(scan.affine, np.diag([-0.9, -0.7, 5, 1]))


def test_zero_padding_is_not_taken_for_undersampling(scan):
    with h5py.File(scan, "r+") as file:
        file["kspace"][...] *= np.abs(np.arange(48) - 24) < 18
    assert not open_raw(scan).undersampled


def test_other_coil_counts_are_counted_refused_or_compressed(scan, weights, tmp_path, capsys):
    write_brain_cohort(tmp_path / "twenty", patients=2, size=40, coils=20, slices=1)
    shutil.copy(tmp_path / "twenty/brain001.h5", scan.parent)
    options = {"data": scan.parent, "output": tmp_path / "out", "checkpoint": weights[BRAIN]}
    assert run(BRAIN, "train evaluate quick", split="all", **options)["cases"] == 1
    assert "skipped 1 with 20 coils" in capsys.readouterr().out
    assert run(BRAIN, "train evaluate quick", split="all", compress_coils=True, **options)["cases"] == 2
    with pytest.raises(InputError, match=r"brain001\.h5 has 20 coils, and the model takes 16"):
        run(BRAIN, "inference quick", **options)
    assert [row["case"] for row in read_table(tmp_path / "out/failures.csv")] == ["brain001"]
    assert read_h5(tmp_path / "out/brain000.h5").shape == (2, 48, 48)


def test_mixed_matrix_sizes_train_in_one_batch(tmp_path):
    for size in (40, 56):
        for case in write_brain_cohort(tmp_path / str(size), patients=3, size=size, slices=1):
            case.image.rename(tmp_path / f"{size}{case.image.name}")
    run(
        BRAIN,
        "train quick",
        tmp_path,
        tmp_path / "out",
        checkpoint=tmp_path / "w.pt",
        batch_size=4,
        micro_batch_size=4,
        **BRIEF,
    )
    assert (tmp_path / "w.pt").exists()


def test_a_header_that_claims_too_much_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("kspace", (1, 64, 100_000, 100_000), np.complex64, chunks=(1, 1, 64, 64))
    with pytest.raises(InputError, match=r"huge\.h5 .* the limits are"):
        open_raw(tmp_path / "huge.h5")


def test_nan_samples_cost_only_their_scan(scan, tmp_path):
    shutil.copy(scan, scan.with_name("sound.h5"))
    with h5py.File(scan, "r+") as file:
        file["kspace"][1, 0, 0, 24] = np.nan
    with pytest.raises(InputError, match="NaN"):
        run(BRAIN, "inference naive", scan.parent, tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").glob("*.h5")] == ["sound.h5"]


def test_ismrmrd_reconstructs_as_its_own_example_does(shepp_logan, tmp_path):
    path = shepp_logan("-C")  # with a noise scan; the readout is oversampled twice
    run(BRAIN, "inference naive", path, tmp_path / "out", acceleration=1)
    subprocess.run(["ismrmrd_recon_cartesian_2d", path], check=True, capture_output=True)
    with h5py.File(path) as file:
        theirs = file["dataset/cpp/data"][0, 0, 0].T
    ours = read_h5(tmp_path / "out/scan.h5")[0]
    np.testing.assert_allclose(ours / ours.max(), theirs / theirs.max(), atol=1e-5)


def test_ismrmrd_calibration_lines_join_the_imaging_lines(shepp_logan):
    scan = open_raw(shepp_logan("-a", "4", "-w", "8"))
    columns = np.arange(64)
    assert scan.undersampled
    assert (scan.file.kspace(0).any((0, 1)) == (columns % 4 == 0) | ((columns >= 28) & (columns < 36))).all()


def test_other_trajectories_are_refused(shepp_logan):
    path = shepp_logan()
    with ismrmrd.Dataset(path) as dataset:
        dataset.write_xml_header(dataset.read_xml_header().replace(b">cartesian<", b">radial<"))
    with pytest.raises(InputError, match="trajectory is radial"):
        open_raw(path)


def test_an_undersampled_file_without_its_centre_is_refused(scan, weights, tmp_path):
    with h5py.File(scan, "r+") as file:
        file["kspace"][..., 23] = 0
    with pytest.raises(InputError, match="no block of lines"):
        run(BRAIN, "inference quick", scan, tmp_path / "out", checkpoint=weights[BRAIN])


def test_reduced_phase_resolution_is_padded_to_the_images_pixel_size(shepp_logan):
    path = shepp_logan()
    with ismrmrd.Dataset(path) as dataset:
        encoded, image = dataset.read_xml_header().split(b"<reconSpace>")
        dataset.write_xml_header(encoded + b"<reconSpace>" + image.replace(b"<y>64</y>", b"<y>96</y>", 1))
    scan = open_raw(path)
    assert (scan.size, scan.acquired, scan.undersampled) == ((64, 96), range(16, 80), False)


def test_interleaved_slices_are_sorted_by_position(shepp_logan):
    path = shepp_logan("-r", "3", "-n", "0")
    with h5py.File(path, "r+") as file:
        readouts = file["dataset/data"][()]
        counters, heights = readouts["head"]["idx"], np.array([1, 3, 2])
        counters["slice"], counters["repetition"] = counters["repetition"], 0
        readouts["head"]["slice_dir"][:, 2], readouts["head"]["position"][:, 2] = 1, heights[counters["slice"]]
        for samples, height in zip(readouts["data"], heights[counters["slice"]], strict=True):
            samples *= height
        file["dataset/data"][...] = readouts
    peaks = np.array([np.abs(open_raw(path).file.kspace(index)).max() for index in range(3)])
    np.testing.assert_allclose(peaks / peaks[0], [1, 2, 3], rtol=1e-5)
