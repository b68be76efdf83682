"""The shipped weights of the prostate paper's two networks."""

import pytest
import torch

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, write_cases
from mri_bundles.networks.checkpoint import read_weights
from mri_bundles.workflow.launch import effective_config, inspect_model, starter_weights
from runs import DETECT, RECON, run


@pytest.mark.parametrize("bundle", [RECON, DETECT])
def test_a_run_without_weights_names_the_overlay(bundle, tmp_path):
    with pytest.raises(InputError, match=r"no weights.*add pretrained\.json"):
        inspect_model(bundle, ["inference"], bundle_root=tmp_path)


@pytest.mark.parametrize(
    ("bundle", "overlays", "parameters", "origin"),
    [(RECON, ["r8", "pretrained"], 5_885_505, "simulated k-space"), (DETECT, ["pretrained"], 7_544_137, "inserted")],
)
def test_they_have_the_papers_size_in_16_bits_and_say_what_they_are(bundle, overlays, parameters, origin, capsys):
    configs = ["inference", *overlays]
    assert inspect_model(bundle, configs).parameters == parameters
    assert origin in "".join(capsys.readouterr()).rpartition("weights: ")[2]
    weights, _ = read_weights(starter_weights(bundle, effective_config(bundle, configs)))
    assert {tensor.dtype for tensor in weights.values()} == {torch.float16}


def test_the_unet_keeps_its_score_on_the_test_patients(real_data, tmp_path):
    scores = run(RECON, "train evaluate r4 pretrained", real_data / "prostate15", tmp_path)
    assert scores["ssim"] == pytest.approx(0.753, abs=0.001)


def test_the_detector_finds_real_lesions(real_data, tmp_path):
    folders = sorted((real_data / "gland_crops").iterdir())
    cases = [Case(one.name, one.name, one / "t2.nii.gz", one / "lesion.nii.gz", "test") for one in folders]
    write_cases(tmp_path / "cases.csv", cases)
    assert run(DETECT, "train evaluate pretrained", tmp_path / "cases.csv", tmp_path / "scores")["hits"] >= 2
