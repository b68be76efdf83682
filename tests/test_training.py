"""Long runs: resuming, stopping, caching and several processes."""

import os
import shutil
import subprocess
import time

import pytest
import torch
from monai.inferers import SimpleInferer
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

from mri_bundles.errors import InputError
from mri_bundles.handlers import ImageQuality
from mri_bundles.io.cases import read_cases
from mri_bundles.io.tables import read_table
from mri_bundles.io.volumes import read_volume, write_volume
from mri_bundles.locations import bundle_folder
from mri_bundles.networks import SliceSsimLoss
from mri_bundles.networks.checkpoint import read_weights
from mri_bundles.transforms import LoadScand, Undersampled
from mri_bundles.workflow import data
from mri_bundles.workflow.cache import Cached
from mri_bundles.workflow.engines import PrecisionInferer
from mri_bundles.workflow.engines.replay import MOST_VOXELS, Replayed
from runs import BRAIN, BRIEF, BUNDLES, DETECT, RECON, command, run, shell

TINY = {"crop": [32, 32, 4], "steps_per_epoch": 2, "val_interval": 1}


def state(checkpoint):
    return torch.load(checkpoint.with_suffix(".resume.pt"))


def assert_same_training(first, second, **tolerance):
    for part in (lambda path: dict(torch.load(path)), lambda path: state(path)["network"]):
        torch.testing.assert_close(part(first), part(second), **{"atol": 0, "rtol": 0} | tolerance)


@pytest.fixture
def train(phantoms, tmp_path):
    def train(name="w", **overrides):
        run(RECON, "train quick", phantoms[RECON], tmp_path, checkpoint=tmp_path / f"{name}.pt", **TINY | overrides)
        return tmp_path / f"{name}.pt"

    return train


@pytest.mark.parametrize("bundle", BUNDLES)
def test_a_resumed_run_equals_an_unbroken_one(bundle, phantoms, tmp_path):
    options = {"steps_per_epoch": 2, "val_interval": 1} | ({"scheduler#step_size": 2} if bundle == BRAIN else {})
    for name, epochs in (("whole", 3), ("parts", 1), ("parts", 3), ("parts", 3)):
        checkpoint = tmp_path / f"{name}.pt"
        run(
            bundle,
            "train quick",
            phantoms[bundle],
            tmp_path,
            checkpoint=checkpoint,
            epochs=epochs,
            resume=True,
            **options,
        )
    assert_same_training(tmp_path / "whole.pt", tmp_path / "parts.pt")


def test_a_training_of_format_1_resumes_and_its_weights_load(train, phantoms, tmp_path):
    old = train("old", epochs=1)
    weights, progress = torch.load(old), state(old)
    for record, added in ((weights._metadata["mri_bundles"], "network"), (progress, "definition")):
        record["format_version"] = 1
        del record[added], record["trained_for"]["takes"]
    torch.save(weights, old)
    torch.save(progress, old.with_suffix(".resume.pt"))
    assert run(RECON, "train evaluate quick", phantoms[RECON], tmp_path, checkpoint=old)["ssim"] > 0
    assert_same_training(train("old", epochs=2, resume=True), train("whole", epochs=2))


def test_a_run_killed_at_several_moments_ends_like_an_unbroken_one(phantoms, train, tmp_path):
    killed = tmp_path / "killed.pt"
    paths = {
        "dataset_dir": phantoms[RECON],
        "output_dir": tmp_path,
        "cache_dir": tmp_path / "cache",
        "checkpoint": killed,
    }
    for epoch, delay in ((0, 0), (3, 0.04)):
        with subprocess.Popen(command(RECON, "train quick", epochs=20, resume="true", **paths | TINY)) as process:
            while not (killed.with_suffix(".resume.pt").exists() and state(killed)["epoch"] >= epoch):
                assert process.poll() is None
                time.sleep(0.01)
            time.sleep(delay)
            process.kill()
    assert state(killed)["epoch"] < 20
    assert_same_training(train("whole", epochs=20), train("killed", epochs=20, resume=True))


def test_the_best_score_and_the_patience_survive_a_resume(train, monkeypatch):
    scores = iter([0.5, 0.9, 0.8, 0.7, 0.6, 0.95])
    monkeypatch.setattr(ImageQuality, "conclude", lambda *_: ({"ssim": next(scores)}, {}))
    for epochs in (3, 10, 10):
        checkpoint = train(epochs=epochs, patience=3, resume=True)
    assert read_weights(checkpoint)[1].result == {"epoch": 2, "ssim": 0.9}
    assert state(checkpoint)["epoch"] == 5


def test_trained_weights_are_replaced_only_on_request(train):
    before = train(epochs=1).read_bytes()
    with pytest.raises(InputError, match="holds trained weights"):
        train(epochs=1, seed=1, overwrite="false")
    with pytest.raises(InputError, match="seed was 0 and is 1"):
        train(epochs=2, seed=1, resume=True)
    assert train(epochs=1, resume=True).read_bytes() == before
    assert train(epochs=1, seed=1, overwrite="true").read_bytes() != before


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_weights(train, monkeypatch):
    checkpoint = train(epochs=1)
    before = checkpoint.read_bytes()
    monkeypatch.setattr(SliceSsimLoss, "forward", lambda _, prediction, target: prediction.mean() * torch.nan)
    with pytest.raises(InputError, match="NaN or infinite in epoch 2"):
        train(epochs=3, resume=True)
    assert checkpoint.read_bytes() == before


def test_accumulated_gradients_give_the_whole_batchs_step(train):
    options = {"epochs": 1, "batch_size": 3, "precision": "fp32"}
    options["optimizer"] = "$torch.optim.SGD(@network.parameters(), 0.1)"
    assert_same_training(
        train("a", micro_batch_size=3, **options), train("b", micro_batch_size=2, **options), atol=1e-4
    )


def test_loader_workers_change_nothing(train):
    assert_same_training(train("a", epochs=2), train("b", epochs=2, workers=1))


def test_the_cache_notices_changed_settings_and_files(phantoms, tmp_path):
    shutil.copy(read_cases(phantoms[RECON], kind="volume")[0].image, tmp_path / "scan.nii.gz")
    item = {"case": read_cases(tmp_path / "scan.nii.gz", kind="volume")[0]}

    def image(acceleration):
        transforms = [LoadScand(), Undersampled(acceleration=acceleration, mask_seed=0)]
        return Cached(transforms=transforms, keys=["image"], folder=tmp_path / "cache")(item)["image"]

    first, scan = image(4), read_volume(tmp_path / "scan.nii.gz")
    assert image(4).affine.equal(LoadScand()(item)["image"].affine)
    assert len(list((tmp_path / "cache").iterdir())) == 1
    assert not image(8).equal(first)
    write_volume(tmp_path / "scan.nii.gz", scan.array * 2.0, scan.affine)
    torch.testing.assert_close(image(4).as_tensor(), 2 * first.as_tensor())


@pytest.mark.parametrize("bundle", [BRAIN, RECON])
def test_fine_tuning_starts_from_the_starter_weights_and_remembers_their_scans(bundle, phantoms, tmp_path):
    starter, record = read_weights(bundle_folder(bundle) / "models/starter.pt")
    run(bundle, "train consistent quick", phantoms[bundle], tmp_path, checkpoint=tmp_path / "w.pt", **BRIEF)
    tuned, tuned_record = state(tmp_path / "w.pt")["network"], read_weights(tmp_path / "w.pt")[1]
    assert 0 < max(float((tuned[name] - starter[name]).abs().max()) for name in tuned) < 0.01
    assert set(record.seen) < set(tuned_record.seen)


def test_fine_tuning_keeps_its_starting_weights_unless_it_does_better(train, monkeypatch):
    start = train("start", epochs=1)
    scores = iter([0.9, 0.5, 0.8])
    monkeypatch.setattr(ImageQuality, "conclude", lambda *_: ({"ssim": next(scores)}, {}))
    weights, record = read_weights(train("tuned", epochs=2, starter=start))
    assert record.result == {"epoch": 0, "ssim": 0.9}
    torch.testing.assert_close(dict(weights), dict(torch.load(start)), atol=0, rtol=0)


def test_two_processes_stop_early_together_and_score_like_one(phantoms, tmp_path):
    paths = {
        "dataset_dir": phantoms[RECON],
        "checkpoint": tmp_path / "w.pt",
        "cache_dir": tmp_path / "cache",
        "crop": [32, 32, 4],
    }
    # So small a learning rate that nothing improves. The validation fold leaves one process without a case.
    stuck = {"epochs": 50, "patience": 2, "learning_rate": 1e-30, "steps_per_epoch": 1, "val_interval": 1, "fold": 4}
    for configs, options in (("train", stuck), ("train evaluate", {"split": "all"})):
        arguments = command(
            RECON, f"{configs} quick multi_gpu_train", processes=2, output_dir=tmp_path / "two", **paths | options
        )
        result = shell(arguments, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
        assert result.returncode == 0, result.stderr
    assert state(tmp_path / "w.pt")["epoch"] == 3
    run(
        RECON,
        "train evaluate quick",
        phantoms[RECON],
        tmp_path / "one",
        split="all",
        checkpoint=tmp_path / "w.pt",
        crop=[32, 32, 4],
        device="cpu",
    )
    assert len(read_table(tmp_path / "two/metrics.csv")) == 7
    for name in ("metrics.csv", "summary.json"):
        assert (tmp_path / "two" / name).read_text() == (tmp_path / "one" / name).read_text()


def test_a_decaying_learning_rate_is_not_resumed_over_another_length(train):
    decay = "$torch.optim.lr_scheduler.CosineAnnealingLR(@optimizer, @epochs)"
    train(epochs=1, scheduler=decay)
    with pytest.raises(InputError, match="decays over 1 epochs"):
        train(epochs=2, scheduler=decay, resume=True)


@pytest.mark.parametrize(
    ("bundle", "model"), [(BRAIN, ""), (BRAIN, "consistent"), (RECON, ""), (RECON, "consistent"), (DETECT, "")]
)
def test_a_step_survives_what_a_gpu_run_adds_pinned_batches_and_bf16(bundle, model, phantoms, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(
        data,
        "DataLoader",
        lambda *given, **named: DataLoader(
            *given, **named | {"collate_fn": lambda batch: pin_memory(named["collate_fn"](batch))}
        ),
    )
    small = {"starter": None, "network_def" + "#network" * (bundle == RECON) + "#rounds": 1} if model else {}
    small |= {"crop": [16, 16, 4]} if bundle != BRAIN else {}
    options = {"checkpoint": tmp_path / "w.pt", "precision": "bf16", "epochs": 1, "steps_per_epoch": 1}
    run(bundle, f"train {model} quick", phantoms[bundle], tmp_path, **options | small)
    assert all(
        weight.dtype == torch.float32 and weight.isfinite().all() for weight in torch.load(tmp_path / "w.pt").values()
    )


def test_only_known_parts_that_take_their_input_whole_are_replayed_on_a_gpu():
    class Own(torch.nn.Identity):
        pass

    def most_voxels(inferer, network):
        return Replayed(network, inferer, [network, None]).most_voxels

    ours, stock = PrecisionInferer(precision="auto"), torch.nn.Sequential(torch.nn.Linear(1, 1))
    assert most_voxels(ours, stock) == MOST_VOXELS
    assert most_voxels(PrecisionInferer(precision="auto", largest_tile=[8, 8, 2]), stock) == 128
    assert most_voxels(ours, torch.nn.Sequential(Own(), stock)) == most_voxels(SimpleInferer(), stock) == 0
