"""MONAI's own metrics, handlers, tracking and federated client, and `run_bundle` as a guest in another program."""

import ctypes
import json
import logging
import platform
import sys

import h5py
import monai.bundle
import numpy as np
import pytest
import torch
from monai.fl.client import MonaiAlgo
from monai.fl.utils.constants import WeightType
from monai.fl.utils.exchange_object import ExchangeObject

from mri_bundles.errors import InputError, unwrapped
from mri_bundles.io.cases import read_cases, select
from mri_bundles.io.volumes import read_volume
from mri_bundles.pack import pack
from mri_bundles.workflow import data
from mri_bundles.workflow.launch import config_files
from runs import BRAIN, BRIEF, DETECT, RECON, run

PAIR = "$monai.handlers.from_engine(['pred', 'label'])"


def files(bundle, configs):
    return [str(file) for file in config_files(bundle, configs.split())]


def test_a_stock_metric_and_metrics_saver_see_whole_cases_in_the_scans_units(phantoms, tmp_path):
    names = "$lambda batch: [case['image'].meta for case in batch]"
    stock = {
        "validate#evaluator#additional_metrics": {"mae": {"_target_": "MeanAbsoluteError", "output_transform": PAIR}},
        "+validate#handlers": [
            {
                "_target_": "MetricsSaver",
                "save_dir": str(tmp_path / "saved"),
                "metric_details": "*",
                "batch_transform": names,
            }
        ],
    }
    summary = run(BRAIN, "train evaluate naive", phantoms[BRAIN], tmp_path, save_images=True, **stock)
    (case,) = select(read_cases(phantoms[BRAIN], kind="raw"), "test", 0)
    with h5py.File(case.image) as scan, h5py.File(tmp_path / "images" / case.image.name) as result:
        assert summary["mae"] == pytest.approx(
            np.abs(scan["reconstruction_rss"][()] - result["reconstruction"]).mean(), rel=1e-4
        )
    assert json.loads((tmp_path / "summary.json").read_text())["mae"] == summary["mae"]
    assert (tmp_path / "saved/mae_raw.csv").read_text().splitlines()[1].startswith(case.name)


def test_mean_dice_scores_the_thresholded_heatmap_against_the_whole_mask(phantoms, weights, tmp_path):
    case = read_cases(phantoms[DETECT], kind="volume")[0]
    (tmp_path / "cases.csv").write_text(f"image,label\n{case.image},{case.label}\n")
    stock = {
        "+validate#postprocessing#transforms": [{"_target_": "AsDiscreted", "keys": "pred", "threshold": 0.03}],
        "validate#additional_metrics": {"dice": {"_target_": "MeanDice", "output_transform": PAIR}},
    }
    options = {"checkpoint": weights[DETECT], "split": "all", "save_images": True}
    summary = run(DETECT, "train evaluate quick", tmp_path, tmp_path / "out", **options | stock)
    found, lesion = read_volume(tmp_path / "out/images" / case.image.name).array, read_volume(case.label).array
    assert 0 < summary["dice"] == pytest.approx(2 * (found * lesion).sum() / (found.sum() + lesion.sum()), rel=1e-4)


def test_replacing_the_handlers_still_loads_the_weights(phantoms, weights, tmp_path):
    scores = [
        run(BRAIN, "train evaluate quick", phantoms[BRAIN], tmp_path, checkpoint=weights[BRAIN], **change)["nmse"]
        for change in ({}, {"validate#handlers": []})
    ]
    assert scores[0] == scores[1]


@pytest.mark.filterwarnings("ignore")
def test_stats_handler_and_mlflow_log_the_loss_and_the_score(phantoms, tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow

    stats = {
        "_target_": "StatsHandler",
        "name": "mine",
        "output_transform": "$monai.handlers.from_engine(['loss'], first=True)",
    }
    (tmp_path / "stats.json").write_text(json.dumps({"+train#handlers": [stats]}))
    options = {
        "dataset_dir": str(phantoms[BRAIN]),
        "bundle_root": str(tmp_path),
        "device": "cpu",
        "logging_file": False,
    }
    with caplog.at_level(logging.INFO, "mine"):
        logging.getLogger("mine").addHandler(caplog.handler)
        monai.bundle.run(
            config_file=files(BRAIN, f"train quick {tmp_path}/stats.json"), tracking="mlflow", **options | BRIEF
        )
    assert "Iter: 2/2 -- Loss:" in caplog.text
    (store,) = tmp_path.rglob("mlruns.db")
    client = mlflow.MlflowClient(f"sqlite:///{store}")
    runs = client.search_runs([client.get_experiment_by_name("monai_experiment").experiment_id])
    assert {"train_loss", "ssim"} <= {name for one in runs for name in one.data.metrics}


def test_the_preflight_also_guards_a_config_workflow_and_a_users_file_of_our_name(phantoms, tmp_path):
    with pytest.raises(InputError, match='Did you mean "acceleration"'), unwrapped():
        monai.bundle.ConfigWorkflow(files(RECON, "inference naive"), acceleraton=8, logging_file=False).initialize()
    (tmp_path / "r8.json").write_text('{"acceleraton": 8}')
    with pytest.raises(InputError, match='Did you mean "acceleration"'):
        run(RECON, f"inference naive {tmp_path}/r8.json", phantoms[RECON], tmp_path)


@pytest.mark.filterwarnings("ignore")
def test_the_federated_client_trains_and_scores_the_servers_weights(phantoms, weights, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder = pack(BRAIN, tmp_path, checkpoint=str(weights[BRAIN]))
    options = {"dataset_dir": str(phantoms[BRAIN]), "device": "cpu"}
    client = MonaiAlgo(str(folder), send_weight_diff=False, train_kwargs=dict(options), eval_kwargs=dict(options))
    client.initialize()
    packed = dict(torch.load(weights[BRAIN]))

    def sent(state):
        return ExchangeObject(
            weights={name: one.clone() for name, one in state.items()}, weight_type=WeightType.WEIGHTS
        )

    def distance(first, second):
        return max(float((first[name] - second[name]).abs().max()) for name in first)

    server = {name: -weight for name, weight in packed.items()}
    theirs = client.evaluate(sent(server)).metrics["ssim"]
    own = run(BRAIN, "train evaluate quick", phantoms[BRAIN], tmp_path / "out", checkpoint=weights[BRAIN])["ssim"]
    assert client.evaluate(sent(packed)).metrics["ssim"] == pytest.approx(own) != pytest.approx(theirs, abs=0.01)
    for _ in range(2):
        client.train(sent(server))
        trained = sent(client.get_weights().weights).weights
        assert 0 < distance(trained, server) < distance(trained, packed) / 5
        server = trained


def mapped_blocks():
    class Counts(ctypes.Structure):
        _fields_ = [(name, ctypes.c_size_t) for name in ("arena", "free", "fast", "mapped", *"abcdef")]

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Counts
    return mallinfo().mapped


def test_run_bundle_runs_the_hooks_returns_the_summary_and_leaves_the_process_as_it_was(phantoms, tmp_path):
    def state():
        return sys.excepthook, list(sys.path), torch.get_rng_state().tolist(), list(logging.getLogger().handlers)

    hooks = {key: [f"$__import__('pathlib').Path(r'{tmp_path / key}').touch()"] for key in ("initialize", "finalize")}
    before = state()
    assert run(RECON, "inference naive", phantoms[RECON], tmp_path / "out", **hooks) == {"cases": 7}
    assert (tmp_path / "initialize").exists() and (tmp_path / "finalize").exists()
    assert state() == before
    if platform.libc_ver()[0] == "glibc":
        blocks, large = mapped_blocks(), np.empty(2**30, np.uint8)
        assert (mapped_blocks(), large.size) == (blocks + 1, 2**30)


def test_slices_in_batches_give_what_they_give_one_by_one(phantoms, weights, tmp_path, monkeypatch):
    def scores():
        return run(
            BRAIN, "train evaluate quick", phantoms[BRAIN], tmp_path, checkpoint=weights[BRAIN], precision="fp32"
        )

    one_by_one = scores()
    monkeypatch.setitem(data.SLICES_AT_ONCE, "cpu", 16)
    assert scores() == pytest.approx(one_by_one, rel=1e-4)
