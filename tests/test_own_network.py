"""A user's network: one class and one overlay."""

import json
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import yaml

from mri_bundles.cli import main
from mri_bundles.errors import InputError
from mri_bundles.io.cases import read_cases
from mri_bundles.io.tables import read_table
from mri_bundles.io.volumes import read_volume
from mri_bundles.networks.checkpoint import read_weights
from mri_bundles.pack import pack
from mri_bundles.workflow.config.own_code import code_digest
from mri_bundles.workflow.launch import inspect_model, user_code
from runs import BRAIN, BRIEF, DETECT, RECON, run, run_elsewhere

NETWORKS = """
import torch
from torch import nn

from my_parts import rss


class Plain(nn.Module):
    def __init__(self, gain=0.1):
        super().__init__()
        self.gain, self.correct = gain, nn.Conv2d(16, 1, 3, padding=1)

    def forward(self, coils):
        return rss(coils) + self.gain * self.correct(coils)


class Twin(Plain):
    pass


class Weightless(nn.Module):
    def forward(self, images):
        return rss(images)


class FromKspace(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(()))

    def forward(self, kspace, mask):
        plane = (2, 3)
        images = torch.fft.fftshift(torch.fft.ifftn(torch.fft.ifftshift(kspace, plane), dim=plane, norm="ortho"), plane)
        return self.gain * rss(images.abs())


class Normed(nn.Sequential):
    def __init__(self, outputs=1):
        super().__init__(nn.Conv3d(1, 2, 1).requires_grad_(False), nn.BatchNorm3d(2), nn.Conv3d(2, outputs, 1))


class Flat(nn.Module):
    def forward(self, images):
        return rss(images)[:, 0]
"""


def overlay(folder, name, *, arguments=None, **keys):
    folder.mkdir(exist_ok=True)
    (folder / "my_networks.py").write_text(NETWORKS)
    (folder / "my_parts.py").write_text("def rss(images):\n    return images.square().sum(1, keepdim=True).sqrt()\n")
    network = {"_target_": f"my_networks.{name}"} | (arguments or {})
    (file := folder / f"{name}.yaml").write_text(yaml.safe_dump({"model": "mine", "network_def": network} | keys))
    return file


def test_a_plain_network_meets_the_same_scale_in_training_and_scoring(phantoms, tmp_path):
    mine, weights = overlay(tmp_path, "Plain", epochs=2), tmp_path / "w.pt"
    run(BRAIN, f"train {mine}", phantoms[BRAIN], tmp_path / "t", checkpoint=weights)
    ours = run(BRAIN, f"train evaluate {mine}", phantoms[BRAIN], tmp_path / "e", checkpoint=weights, save_images=True)
    assert ours["nmse"] < 1.1 * run(BRAIN, "train evaluate naive", phantoms[BRAIN], tmp_path / "z")["nmse"]
    (scored,) = (tmp_path / "e/images").glob("*.h5")
    run(BRAIN, f"inference {mine}", phantoms[BRAIN] / scored.name, tmp_path / "i", checkpoint=weights)
    with h5py.File(scored) as first, h5py.File(tmp_path / "i" / scored.name) as second:
        np.testing.assert_array_equal(first["reconstruction"], second["reconstruction"])


@pytest.mark.parametrize(("bundle", "baseline"), [(BRAIN, "naive"), (RECON, "naive_phase")])
def test_kspace_is_centred_and_orthonormal_so_its_inverse_is_zero_filling(bundle, baseline, phantoms, tmp_path):
    mine, weights = overlay(tmp_path, "FromKspace", takes="kspace"), tmp_path / "w.pt"
    trained = run(
        bundle, f"train quick {mine}", phantoms[bundle], tmp_path, checkpoint=weights, learning_rate=1e-9, **BRIEF
    )
    assert trained["checkpoint"] == str(weights)
    ours = run(bundle, f"train evaluate quick {mine}", phantoms[bundle], tmp_path, checkpoint=weights)
    zero_filled = run(bundle, f"train evaluate {baseline} quick", phantoms[bundle], tmp_path)
    assert ours["nmse"] == pytest.approx(zero_filled["nmse"], rel=1e-4)


def test_a_network_without_weights_needs_no_checkpoint_and_cannot_be_trained(phantoms, tmp_path):
    mine = overlay(tmp_path, "Weightless")
    ours = run(BRAIN, f"train evaluate {mine}", phantoms[BRAIN], tmp_path)
    assert ours["nmse"] == pytest.approx(run(BRAIN, "train evaluate naive", phantoms[BRAIN], tmp_path)["nmse"])
    with pytest.raises(InputError, match="nothing to train"):
        run(BRAIN, f"train {mine}", phantoms[BRAIN], tmp_path)
    assert (pack(BRAIN, tmp_path / "zoo", overlays=[str(mine)]) / "my_parts.py").exists()


def test_batch_norm_sees_whole_batches_and_frozen_layers_stay(phantoms, tmp_path):
    mine, options = overlay(tmp_path, "Normed"), {"batch_size": 3, "crop": [32, 32, 4]} | BRIEF
    for name, rate in (("moved", 0.1), ("still", 1e-30)):
        run(
            RECON,
            f"train quick {mine}",
            phantoms[RECON],
            tmp_path,
            checkpoint=tmp_path / f"{name}.pt",
            learning_rate=rate,
            **options,
        )
    moved, still = (torch.load(tmp_path / f"{name}.pt") for name in ("moved", "still"))
    assert moved["1.num_batches_tracked"] == BRIEF["steps_per_epoch"]
    assert moved["0.weight"].equal(still["0.weight"])
    assert not moved["2.weight"].equal(still["2.weight"])


@pytest.mark.parametrize("ensemble", ["", "ensemble"])
def test_two_output_channels_are_background_and_lesion(ensemble, phantoms, tmp_path):
    mine = overlay(tmp_path, "Normed", arguments={"outputs": 2})
    run(DETECT, f"train quick {mine}", phantoms[DETECT], tmp_path, checkpoint=tmp_path / "w.pt", **BRIEF)
    weights = dict(torch.load(tmp_path / "w.pt")) | {
        "2.weight": torch.zeros(2, 2, 1, 1, 1),
        "2.bias": torch.tensor([1.0, 3.0]),
    }
    for fold in range(5):
        torch.save(weights, tmp_path / f"{fold}.pt")
    scan, checkpoint = read_cases(phantoms[DETECT], kind="volume")[0].image, "{fold}.pt" if ensemble else "0.pt"
    run(DETECT, f"inference {ensemble} quick {mine}", scan, tmp_path / "out", checkpoint=tmp_path / checkpoint)
    assert read_volume(tmp_path / "out" / scan.name).array.max() == pytest.approx(
        torch.tensor([1.0, 3.0]).softmax(0)[1]
    )


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        (
            "Flat",
            {},
            r"Flat returned float32 \(1, 48, 48\) for image \(1, 16, 48, 48\). It must return float \(1, 1, 48, 48\)",
        ),
        ("Weightless", {"takes": "k-space"}, "must be one of magnitudes"),
        ("Weightless", {"takes": "whole_magnitudes"}, "gives a network magnitudes or complex_images or kspace"),
        ("Weightless", {"takes": "kspace"}, r"forward\(measured_kspace, mask\), but Weightless has forward\(images\)"),
        (
            "Plain",
            {"coils": 4, "compress_coils": True},
            r"Plain failed on image \(1, 4, 48, 48\).*my_networks.py, line 14",
        ),
        ("Absent", {}, 'no "Absent" in my_networks'),
        ("Plain", {"arguments": {"gian": 1}}, 'Did you mean "gain"'),
    ],
)
def test_a_network_that_breaks_the_contract_gets_a_short_error(name, keys, message, phantoms, tmp_path):
    configs = "train" if name == "Plain" else "train evaluate"
    with pytest.raises(InputError, match=message):
        run(
            BRAIN,
            f"{configs} {overlay(tmp_path, name, **keys)}",
            phantoms[BRAIN],
            tmp_path,
            checkpoint=tmp_path / "w.pt",
        )


def test_weights_load_only_into_their_own_network_and_are_packed_with_it(phantoms, tmp_path):
    mine, weights = overlay(tmp_path, "Plain"), tmp_path / "w.pt"
    run(BRAIN, f"train {mine}", phantoms[BRAIN], tmp_path, checkpoint=weights, **BRIEF, **{"network_def#gain": 0.5})
    assert read_weights(weights)[1].network == {"_target_": "my_networks.Plain", "gain": 0.5}
    for other, change in ((mine, "gain was 0.5, and is 0.1"), (overlay(tmp_path, "Twin"), "is my_networks.Twin")):
        with pytest.raises(InputError, match=change):
            inspect_model(BRAIN, ["inference", other], checkpoint=weights)
    with pytest.raises(InputError, match=r"was trained with model mine|does not fit"):
        pack(BRAIN, tmp_path / "zoo", checkpoint=str(weights))
    folder = pack(BRAIN, tmp_path / "zoo", checkpoint=str(weights), overlays=[str(mine)])
    assert json.loads((folder / "configs/inference.json").read_text())["network_def"]["gain"] == 0.5
    card = (folder / "docs/README.md").read_text()
    assert "my_networks.Plain" in card
    assert "Multinet" not in card


def test_one_class_and_one_overlay_are_trained_studied_packed_and_run_elsewhere(phantoms, tmp_path):
    mine, weights = overlay(tmp_path / "mine", "Plain"), tmp_path / "w.pt"
    run(BRAIN, f"train {mine}", phantoms[BRAIN], tmp_path / "t", checkpoint=weights, **BRIEF)
    scores = run(BRAIN, f"train evaluate {mine}", phantoms[BRAIN], tmp_path / "e", checkpoint=weights, save_images=True)

    arms = {"mine": {"overlays": [str(mine)], "checkpoint": "w.pt"}}
    study = {"cases": str(phantoms[BRAIN]), "paper_arms": False, "replicates": 1000, "arms": arms}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    main(["study", str(tmp_path / "study.yaml")])
    studied = next(row for row in read_table(tmp_path / "study_results/tables/arms.csv") if row["arm"] == "mine")
    assert float(studied["nmse"]) == pytest.approx(scores["nmse"], rel=1e-4)

    package = pack(BRAIN, tmp_path / "zoo", checkpoint=str(weights), overlays=[str(mine)])
    shutil.rmtree(mine.parent)
    (scored,) = (tmp_path / "e/images").glob("*.h5")
    run_elsewhere({package: {"dataset_dir": phantoms[BRAIN] / scored.name, "output_dir": "theirs"}}, tmp_path)
    with h5py.File(scored) as ours, h5py.File(tmp_path / "theirs" / scored.name) as theirs:
        np.testing.assert_array_equal(ours["reconstruction"], theirs["reconstruction"])


def test_two_folders_may_hold_modules_of_one_name(phantoms, tmp_path):
    first, second = (overlay(tmp_path / name, "Weightless") for name in "ab")
    (tmp_path / "b/my_parts.py").write_text("def rss(images):\n    return images[:, :1] * 0\n")
    errors = [run(BRAIN, f"train evaluate {mine}", phantoms[BRAIN], tmp_path)["nmse"] for mine in (first, second)]
    assert errors[0] < 0.5 < errors[1] == pytest.approx(1)
    assert "my_parts" not in sys.modules


def test_a_users_code_is_known_by_what_it_does(tmp_path):
    mine = overlay(tmp_path, "Plain")
    files = user_code(BRAIN, ["train", mine])
    assert [Path(file).name for file in files] == ["my_networks.py", "my_parts.py"]
    before = code_digest(files)
    files[1].write_text(f'"""Parts."""\n# a comment\n{files[1].read_text()}')
    assert code_digest(files) == before
    files[1].write_text(files[1].read_text().replace(".sqrt()", ""))
    assert code_digest(files) != before
