"""ISMRMRD files as the converters for real scanners write them, with headers that are not quite true."""

import hashlib

import ismrmrd
import numpy as np
import pytest
import torch

from mri_bundles.errors import InputError
from mri_bundles.io.raw import open_raw, patient_in_raw
from mri_bundles.transforms.raw import LoadKspaced, MaskKspaced
from raw_scans import head, readouts, rss, scanner_lines, to_images, write_mrd

KSPACE = head(128, 64, (440, 220))
ENCODED, IMAGE = (128, 64, 440, 220), (64, 64, 220, 220)


def sample_of(path, index=0, target=False, **options):
    loaded = LoadKspaced(target=target)({"raw": open_raw(path), "slice": index})
    return MaskKspaced(acceleration=4, centre_fraction=None, pattern="random", **options)(loaded)


def disc_size(path):
    scan = open_raw(path)
    image = LoadKspaced(target=True)({"raw": scan, "slice": 0})["reference"][0]
    inside = image > 0.3 * image.max()
    return scan.size, (int(inside.any(1).sum()), int(inside.any(0).sum())), scan.pixel_mm


@pytest.mark.parametrize(("centre", "centre_line"), [(32, 16), (32, 0), (16, 0), (0, 0), (16, 40)])
def test_partial_fourier_without_its_first_lines_lies_about_its_echo(tmp_path, centre, centre_line):
    lines = readouts(KSPACE[..., 16:], centre_line=centre_line)
    scan = open_raw(write_mrd(tmp_path / "scan.h5", lines, ENCODED, IMAGE, last=47, centre=centre))
    np.testing.assert_array_equal(scan.kspace(0), KSPACE * (np.arange(64) >= 16))
    assert (scan.acquired, scan.undersampled) == (range(16, 64), False)


@pytest.mark.parametrize(("samples", "centre"), [(96, 32), (128, 32), (128, 0), (96, 48)])
def test_a_partial_echo_is_centred_and_its_missing_side_is_unknown(tmp_path, samples, centre):
    lines = readouts(KSPACE[:, 32:] * scanner_lines(64), center_sample=centre)
    sample = sample_of(write_mrd(tmp_path / "scan.h5", lines, (samples, 64, 440, 220), IMAGE))
    measured = (np.arange(128)[:, None] >= 32) & scanner_lines(64)
    np.testing.assert_array_equal(sample["raw"].kspace(0), KSPACE * measured)
    np.testing.assert_array_equal(sample["mask"][0], measured)
    assert (sample["lines_kept"], sample["lines_acquired"]) == (scanner_lines(64).sum(), 64)


def test_centring_leaves_the_fingerprint_that_checkpoints_hold(tmp_path):
    scan = open_raw(write_mrd(tmp_path / "scan.h5", readouts(KSPACE[..., 16:]), ENCODED, IMAGE, last=47))
    assert scan.fingerprint() == hashlib.sha256(np.pad(KSPACE[0, :, 16:], ((0, 0), (0, 16))).tobytes()).hexdigest()


@pytest.mark.parametrize(
    ("encoded", "image"),
    [
        ((128, 96, 440, 330), (64, 64, 220, 220)),
        ((128, 96, 440, 330), (64, 96, 220, 220)),
        ((128, 96, 440, 220), (64, 64, 220, 220)),
        ((128, 96, 220, 330), (64, 64, 220, 220)),
        ((128, 96, 440, 330), (32, 32, 220, 220)),
    ],
    ids=["true", "in the image's matrix", "in the encoded matrix alone", "readout alike", "coarse image"],
)
def test_oversampling_gives_a_round_head_however_the_header_states_it(tmp_path, encoded, image):
    path = write_mrd(tmp_path / "scan.h5", readouts(head(128, 96, (440, 330))), encoded, image)
    assert disc_size(path) == ((64, 64), (47, 47), pytest.approx((220 / 64, 220 / 64)))


def test_a_matrix_that_asks_for_the_whole_readout_gets_it_unstretched(tmp_path):
    path = write_mrd(tmp_path / "scan.h5", readouts(KSPACE), ENCODED, (128, 64, 220, 220))
    assert disc_size(path) == ((128, 64), (47, 47), pytest.approx((220 / 64, 220 / 64)))


def test_an_interpolated_scan_is_undersampled_on_its_acquired_lines(tmp_path):
    lines = readouts(head(64, 228, (460, 204.5), coils=1)[..., 20:209])
    path = write_mrd(tmp_path / "scan.h5", lines, (64, 228, 460, 204.5), (64, 432, 230, 194.1), last=188, centre=94)
    loaded = LoadKspaced(target=False)({"raw": open_raw(path), "slice": 0})
    masking = MaskKspaced(acceleration=4, centre_fraction=None, pattern="random", redraw=True).set_random_state(0)
    samples = [masking(loaded) for _ in range(60)]
    assert {sample["lines_acquired"] for sample in samples} == {189}
    assert np.mean([sample["lines_kept"] for sample in samples]) == pytest.approx(189 / 4, rel=0.04)
    assert int((~samples[0]["mask"]).sum()) == 189 - samples[0]["lines_kept"]


@pytest.mark.parametrize(
    ("patient", "measurement", "expected"),
    [
        ("", "25077_901_701_3", "901"),
        ("", "25077_ab_cd_701_3", "ab_cd"),
        ("P7", "25077_901_701_3", "P7"),
        ("xxxxxx", "25077_901_701_3", "901"),
        ("", "25077__701_3", "701"),
        ("", "12", ""),
    ],
)
def test_the_patient_is_found_in_the_measurement_id(tmp_path, patient, measurement, expected):
    about = f"""<subjectInformation><patientID>{patient}</patientID></subjectInformation>
    <measurementInformation><measurementID>{measurement}</measurementID></measurementInformation>"""
    assert patient_in_raw(write_mrd(tmp_path / "scan.h5", readouts(KSPACE)[:1], ENCODED, about=about)) == expected


@pytest.mark.parametrize(
    ("protocol", "contrast"), [("t2_tirm_tra_dark-fluid", "FLAIR"), ("t2_tse Jane", "T2"), ("t2star", ""), ("Jane", "")]
)
def test_only_the_contrast_is_taken_from_the_protocols_name(tmp_path, protocol, contrast):
    about = f"<measurementInformation><protocolName>{protocol}</protocolName></measurementInformation>"
    assert open_raw(write_mrd(tmp_path / "scan.h5", readouts(KSPACE), ENCODED, about=about)).acquisition == contrast


@pytest.mark.parametrize("groups", [("dataset_1", "dataset_2"), ("dataset_9", "dataset_10"), ("noise", "brain"), ()])
def test_noise_comes_from_the_scan_or_its_adjustment_at_the_scans_bandwidth(tmp_path, groups):
    path, noise = tmp_path / "scan.h5", head(32, 32, seed=5)[..., :2]
    adjustment = readouts(noise, ismrmrd.ACQ_IS_NOISE_MEASUREMENT, sample_time_us=5)
    lines = readouts(KSPACE, sample_time_us=20)
    if groups:
        coil_maps = readouts(3 * KSPACE) if groups[0] != "noise" else []
        write_mrd(path, adjustment + coil_maps, ENCODED, group=groups[0])
        write_mrd(path, lines, ENCODED, IMAGE, group=groups[1])
    else:
        write_mrd(path, adjustment + lines, ENCODED, IMAGE)
    sample = sample_of(path)
    np.testing.assert_array_equal(sample["raw"].kspace(0), KSPACE)
    np.testing.assert_allclose(sample["noise"], np.concatenate([noise[..., 0], noise[..., 1]], 1) / 2)


@pytest.mark.parametrize(("mode", "first"), [("separate", 26), ("separate", 0), ("other", 26)])
def test_a_separate_calibration_scan_is_centred_and_kept_out_of_the_image(tmp_path, mode, first):
    skipped, lines = KSPACE * (np.arange(64) % 2 == 0), []
    for number in range(2):
        block = np.pad((number + 2) * KSPACE[:, 32:96, 26:38], ((0, 0), (0, 0), (first, 0)))
        lines += readouts(block, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION, center_sample=32, counters={"slice": number})
        lines += readouts(skipped, counters={"slice": number})
    sample = sample_of(write_mrd(tmp_path / "scan.h5", lines, ENCODED, IMAGE, calibration=mode), 1)
    np.testing.assert_array_equal(sample["raw"].kspace(1), skipped)
    expected = to_images(np.pad(3 * KSPACE[:, 32:96, 26:38], ((0, 0), (32, 32), (0, 0))))
    np.testing.assert_allclose(to_images(sample["calibration"].numpy()), expected, atol=1e-8)


def test_an_undersampled_repetition_beside_a_full_one_is_not_masked_again(tmp_path):
    lines = readouts(KSPACE * scanner_lines(64)) + readouts(KSPACE, counters={"repetition": 1})
    path = write_mrd(tmp_path / "scan.h5", lines, ENCODED, IMAGE)
    np.testing.assert_array_equal(sample_of(path)["mask"][0, 0], scanner_lines(64))
    with pytest.raises(InputError, match=r"Slice 0 of .* is already undersampled"):
        sample_of(path, target=True)


def test_a_full_scan_keeps_every_line_if_undersampling_is_off(tmp_path):
    sample = sample_of(
        write_mrd(tmp_path / "scan.h5", readouts(KSPACE), ENCODED, IMAGE), target=True, undersample=False
    )
    assert torch.equal(sample["lines"], torch.tensor(KSPACE))
    np.testing.assert_allclose(sample["reference"][0], rss(KSPACE)[32:96], atol=1e-9)
