"""The prostate's consistent model, with its starter weights."""

import numpy as np
import pytest
import torch

from mri_bundles.kspace.fourier import keep_measured
from mri_bundles.kspace.masks import prostate_mask
from mri_bundles.metrics.image import image_quality
from mri_bundles.networks import SliceWise
from mri_bundles.networks.checkpoint import Record, read_weights, save_weights
from mri_bundles.networks.single_coil import SingleCoilNet, missing_share
from mri_bundles.simulate.prostate import prostate_phantom
from mri_bundles.transforms.undersampling import smooth_phase
from mri_bundles.workflow.launch import effective_config, inspect_model, starter_weights
from runs import RECON


@pytest.fixture(scope="module")
def starter():
    config = effective_config(RECON, ["inference", "consistent"])
    arguments = {key: value for key, value in config["network_def"]["network"].items() if key != "_target_"}
    network = SliceWise(network=SingleCoilNet(**arguments))
    network.load_state_dict(read_weights(starter_weights(RECON, config))[0])
    return network.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def slices():
    """Two phantom slices (slice, 1, readout, phase), and the same with a phase."""
    magnitudes = torch.tensor(prostate_phantom(0, 0, size=192)[0].array[:, 64:128, 3:5].T[:, None]).float()
    return magnitudes, torch.polar(magnitudes, smooth_phase(magnitudes, np.random.RandomState(0)))


def undersampled(images, acceleration, acquired=192):
    mask = torch.from_numpy(prostate_mask(192, acquired, acceleration, 0)).view(1, 1, 1, -1)
    return keep_measured(images, mask), mask


def test_lines_beyond_the_acquired_band_are_not_missing():
    masks = torch.tensor([[0, 0, 1, 1, 1, 0, 0], [0, 1, 0, 1, 0, 1, 0], [1, 0, 0, 0, 0, 0, 1]]).bool()
    torch.testing.assert_close(missing_share(masks)[:, 0], torch.tensor([0, 2 / 5, 5 / 7]))


@pytest.mark.parametrize("acquired", [192, 80])
def test_a_fully_sampled_scan_comes_back(starter, slices, acquired):
    measured, mask = undersampled(slices[1], 1, acquired)
    assert image_quality(starter.network(measured, mask), measured.abs(), "gaussian")["nmse"] < 1e-10


def test_the_error_grows_with_acceleration_and_stays_below_zero_fillings(starter, slices):
    errors = []
    for acceleration in (1.1, 1.5, 2, 3, 5, 8):
        measured, mask = undersampled(slices[1], acceleration)
        errors.append(image_quality(starter.network(measured, mask), slices[0], "gaussian")["nmse"])
        assert errors[-1] < image_quality(measured.abs(), slices[0], "gaussian")["nmse"]
    assert errors == sorted(errors)


def test_slices_do_not_depend_on_each_other_or_on_units(starter, slices):
    measured, mask = (part.permute(1, 3, 2, 0)[None] for part in undersampled(slices[1], 4))
    alone = starter(measured[..., 1:] * 1e-6, mask) * 1e6
    torch.testing.assert_close(alone, starter(measured, mask)[..., 1:], atol=0.05, rtol=0)


def test_the_starter_records_its_network_and_a_file_of_format_1_loads_too(tmp_path):
    configs = ["inference", "consistent"]
    weights, record = read_weights(starter_weights(RECON, effective_config(RECON, configs)))
    trained_for = {"bundle": RECON, "model": "consistent", "acceleration": [4, 8]}
    save_weights(tmp_path / "old.pt", weights, Record(1, trained_for, seen=["a scan"]))
    old = inspect_model(RECON, configs, checkpoint=tmp_path / "old.pt")
    assert old.seen == {"a scan"}
    assert record.network == old.definition
