"""The brain's consistent model as users meet it: through `reconstruct`, and through the bundle."""

import csv
import json
import sys

import h5py
import numpy as np
import pytest
import torch

from mri_bundles import reconstruct
from mri_bundles.errors import InputError
from mri_bundles.kspace.error_estimate import ERROR_LIMIT
from mri_bundles.kspace.fourier import fftc, ifftc, keep_measured
from mri_bundles.locations import bundle_folder
from mri_bundles.networks.calibrated import CalibratedNet
from mri_bundles.networks.checkpoint import Record, load, read_weights, save, save_weights
from mri_bundles.networks.corrector import Corrector
from mri_bundles.simulate.brain import head_phantom
from mri_bundles.simulate.coils import coil_arrays, measure, to_kspace
from mri_bundles.workflow.launch import inspect_model
from runs import BRAIN, BRIEF, run, shell

SIZE = 96


def scan(coils=8, noise=0.01, width=None, slices=1):
    random = np.random.default_rng(0)
    heads = head_phantom(SIZE, slices, random)
    images = measure(heads, coil_arrays(1, coils, heads, random), SIZE, np.array(noise), random, width)
    return fftc(images).squeeze(0).numpy()


def scanner_mask(acceleration, width=SIZE, central=20):
    offsets = np.arange(width) - width // 2
    return (offsets % acceleration == 0) | (np.abs(offsets + 0.5) < central / 2)


def rss(kspace):
    axes = (-2, -1)
    images = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, axes), norm="ortho"), axes)
    return np.linalg.norm(images, axis=-3)


def nmse(image, full):
    return np.square(image - rss(full)).sum() / np.square(rss(full)).sum()


def share_of_zero_fillings_error(full, mask, **options):
    return nmse(reconstruct(full * mask, **options), full) / nmse(rss(full * mask), full)


def write(folder, **scans):
    folder.mkdir()
    for name, kspace in scans.items():
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["kspace"] = kspace.reshape(-1, *kspace.shape[-3:])
    return folder


@pytest.mark.parametrize("padding", [0, 20])
def test_a_full_scan_comes_back_as_it_is(padding):
    full = np.pad(scan(), [(0, 0), (0, 0), (padding, padding)])
    image, error = reconstruct(full, return_error=True)
    assert nmse(image, full) < 1e-12
    assert error == 0


def test_the_error_falls_to_zero_as_the_sampling_fills():
    full = scan()
    masks = [scanner_mask(4), scanner_mask(3), scanner_mask(2), np.arange(SIZE) % 8 != 5, np.arange(SIZE) != 5]
    errors = [nmse(reconstruct(full * mask), full) for mask in masks]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 1e-5


def test_a_clean_scan_is_solved_almost_exactly_even_by_an_untrained_network():
    full, mask = torch.tensor(scan(noise=0)), torch.tensor(scanner_mask(2)).view(1, 1, 1, -1)
    network = CalibratedNet(rounds=2, widths=(8, 8), gradient_steps=2, leak=0.0).eval()
    with torch.no_grad():
        result = network(ifftc(full * mask), mask)
    assert nmse(result["pred"][0, 0].numpy(), full.numpy()) < 5e-5
    torch.testing.assert_close(keep_measured(result["coils"], mask), ifftc(full * mask), atol=1e-4, rtol=0)


def test_the_air_keeps_the_noise_level_of_a_full_scan():
    full = scan(noise=0.05)
    corner = np.s_[:10, :10]
    assert reconstruct(full * scanner_mask(4))[corner].mean() == pytest.approx(rss(full)[corner].mean(), rel=0.1)


OFFSETS = np.arange(SIZE) - SIZE // 2
POINTS = (np.random.default_rng(0).random((SIZE, SIZE)) < 0.2) | np.outer(abs(OFFSETS) < 9, abs(OFFSETS) < 9)


@pytest.mark.parametrize(
    ("options", "mask", "most"),
    [
        ({"width": 56}, scanner_mask(3, 56), 0.15),
        ({}, POINTS, 0.1),
        ({}, scanner_mask(3)[:, None], 0.1),
        ({}, scanner_mask(2) & (OFFSETS > -16), 0.3),
        ({}, OFFSETS > -12, 0.5),
        ({"coils": 1}, scanner_mask(2), 0.8),
        ({"coils": 2}, scanner_mask(2), 0.3),
        ({"coils": 32}, scanner_mask(5), 0.1),
    ],
    ids=["folded", "2D", "rows", "partial R2", "partial", "1 coil", "2 coils", "32 coils"],
)
def test_what_scanners_deliver_is_far_better_than_zero_filled(options, mask, most):
    assert share_of_zero_fillings_error(scan(**options), mask) < most


@pytest.mark.parametrize("fault", ["spike", "spike between rows", "spike in the block", "noisy coil", "dead coil"])
def test_a_fault_leaves_it_better_than_zero_filling(fault):
    clean, mask = scan(), scanner_mask(4)
    faulty, peaks = clean.copy(), abs(clean).max((1, 2))
    if fault == "spike between rows":
        wave = np.exp(2j * np.pi * 27.5 * OFFSETS / SIZE) / SIZE**0.5
        faulty[..., 72] += peaks[:, None] * fftc(torch.tensor(wave), (-1,)).numpy()
    elif "spike" in fault:
        faulty[:, 62, 72 if fault == "spike" else 51] += peaks
    else:
        faulty[3] = (faulty[3] + 2 * clean.std() * np.random.default_rng(0).normal(size=(SIZE, SIZE))) * (
            "noisy" in fault
        )
    assert share_of_zero_fillings_error(faulty, mask) < (0.9 if fault == "noisy coil" else 0.3)
    if fault != "dead coil":  # it must also be nearer to the scan without the fault
        assert nmse(reconstruct(faulty * mask), clean) < nmse(rss(faulty * mask), clean)


def test_a_separate_calibration_stands_in_for_the_centre():
    full = scan()
    sparse = full * (OFFSETS % 2 == 1)
    with pytest.raises(InputError, match="no calibration scan"):
        reconstruct(sparse)
    other_contrast = 40j * fftc(ifftc(torch.tensor(full)) * torch.linspace(0.5, 1, SIZE)).numpy()
    assert nmse(reconstruct(sparse, calibration=other_contrast[..., 36:60]), full) < 1e-3


def test_rows_of_air_and_a_noise_scan_change_little():
    full, mask, random = scan(), scanner_mask(4), np.random.default_rng(0)
    plain = nmse(reconstruct(full * mask), full)
    oversampled = to_kspace(ifftc(torch.tensor(full)), 2).numpy()
    assert nmse(reconstruct(oversampled * mask), oversampled) == pytest.approx(plain, rel=0.25)
    noise = 1e3 * random.normal(size=(8, 500, 2)) @ np.array([1, 1j])
    assert nmse(reconstruct(full * mask, noise=noise), full) == pytest.approx(plain, rel=0.25)


def test_the_estimate_follows_the_true_error():
    for noise, acceleration in [(0.005, 2), (0.05, 2), (0.01, 4), (0.05, 6)]:
        full = scan(noise=noise)
        image, estimate = reconstruct(full * scanner_mask(acceleration), return_error=True)
        assert 1 / 3 < estimate / nmse(image, full) < 3


def test_the_result_is_like_the_input_and_an_empty_slice_stays_empty():
    stack = scan(slices=2) * scanner_mask(3)
    stack[0] = 0
    before = torch.get_rng_state()
    images = reconstruct(torch.tensor(stack) * 1e-20, precision="fp32")
    assert not images[0].any()
    one = reconstruct(stack[1].astype(complex), precision="fp32")
    assert one.dtype == np.float32
    np.testing.assert_allclose(images[1].numpy() * 1e20, one, atol=2e-3 * one.max())
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (np.abs, "is complex"),
        (lambda kspace: kspace[0], "for one coil"),
        (lambda kspace: np.moveaxis(kspace, 0, -1), "coils come last"),
        (np.zeros_like, "are zero"),
        (lambda kspace: np.stack([kspace * np.nan, kspace]), "holds NaN"),
    ],
)
def test_an_array_that_cannot_be_used_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        reconstruct(change(scan()))


def test_it_equals_the_bundle_which_lists_what_it_cannot_do(tmp_path):
    full = scan(slices=2)
    scans = {"routine": full * scanner_mask(4), "hopeless": full * scanner_mask(4, central=0)}
    with pytest.raises(InputError, match="1 scan failed"):
        run(BRAIN, "inference consistent", write(tmp_path / "in", **scans), tmp_path / "out")
    with h5py.File(tmp_path / "out/routine.h5") as file:
        assert nmse(file["reconstruction"][()], full) < 0.01
        np.testing.assert_allclose(file["reconstruction"], reconstruct(scans["routine"]), atol=1e-5)
    (failure,) = csv.DictReader((tmp_path / "out/failures.csv").read_text().splitlines())
    assert failure["case"] == "hopeless"
    assert not (tmp_path / "out/hopeless.h5").exists()
    with pytest.raises(InputError, match="cannot be reconstructed reliably"):
        reconstruct(scans["hopeless"])
    assert json.loads((bundle_folder(BRAIN) / "configs/consistent.json").read_text())["error_limit"] == ERROR_LIMIT


def network_of_release_0_2(rounds):
    network = torch.nn.Module()
    network.rounds = torch.nn.ModuleList(Corrector(4, 2, (32, 64, 64), 0.0) for _ in range(rounds))
    network.log_trust = torch.nn.Parameter(torch.full((rounds + 1,), -3.0))
    network.image_unet = Corrector(2, 1, (32, 64, 64), 0.0)
    return network


def test_a_training_of_release_0_2_resumes(phantoms, tmp_path):
    checkpoint, state_file = tmp_path / "old.pt", tmp_path / "old.resume.pt"
    options = {"starter": None, "network_def#rounds": 2, "checkpoint": checkpoint, **BRIEF}
    run(BRAIN, "train consistent", phantoms[BRAIN], tmp_path, **options)
    old, state = network_of_release_0_2(2), load(state_file)
    state["optimizer"]["state"] = {n: {"velocity": torch.ones_like(one)} for n, one in enumerate(old.parameters())}
    state["recipe"]["learning_rate"] = 0.0005
    save(state_file, state | {"network": old.state_dict(), "definition": None, "epoch": 0})
    run(BRAIN, "train consistent", phantoms[BRAIN], tmp_path, resume=True, **options)
    assert load(state_file)["epoch"] == 1


def test_weights_of_release_0_2_load_and_those_of_the_prostate_do_not(tmp_path):
    save_weights(tmp_path / "old.pt", network_of_release_0_2(6).state_dict(), Record(format_version=1))
    assert share_of_zero_fillings_error(scan(), scanner_mask(2), checkpoint=tmp_path / "old.pt") < 0.05
    with pytest.raises(InputError, match="not of the brain's"):
        reconstruct(scan(), checkpoint=bundle_folder("prostate_dlrecon") / "models/starter.pt")


def test_the_starter_refuses_a_network_that_it_was_not_trained_as():
    with pytest.raises(InputError, match="gradient_steps was 2"):
        inspect_model(BRAIN, ["inference", "consistent"], **{"network_def#gradient_steps": 5})


def test_one_undersampled_scan_is_enough_to_train_on(tmp_path):
    data, checkpoint = write(tmp_path / "in", only=scan() * scanner_mask(3)), tmp_path / "tuned.pt"
    options = {"starter": None, "network_def#rounds": 1, "epochs": 1, "steps_per_epoch": 2}
    run(BRAIN, "train consistent self_supervised", data, tmp_path / "out", checkpoint=checkpoint, **options)
    weights, record = read_weights(checkpoint)
    assert 0 < record.result["loss"] < 1  # predicting zeros would give one
    assert weights["rounds.0.leave.weight"].any()  # these start at zero


def test_it_imports_no_monai():
    code = "import sys; from mri_bundles import reconstruct; print({'monai', 'scipy', 'pandas'} & set(sys.modules))"
    assert shell([sys.executable, "-c", code]).stdout == "set()\n"


@pytest.mark.parametrize(
    ("name", "acceleration", "barts"),
    [("mprage_4coil", 2, 0.00091), ("mprage_4coil", 4, 0.004), ("folded_8coil", 2, 0.0016), ("folded_8coil", 4, 0.006)],
)
def test_real_slices_come_out_better_than_with_bart(real_data, name, acceleration, barts):
    full = np.load(real_data / f"brain/kspace/{name}.npy")
    assert nmse(reconstruct(full * scanner_mask(acceleration, full.shape[-1], 24)), full) < 0.85 * barts
