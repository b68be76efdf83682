"""Our side of each job, with default settings. Each function sets up, and returns the work for a number of units."""

import os
import tempfile
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from mri_bundles.workflow.launch import config_files, run_bundle
from timing import cohorts

Work = Callable[[int], Any]


def _run(bundle: str, configs: list[str], **options: Any) -> None:
    run_bundle(bundle, configs, precision=os.environ.get("PRECISION", "auto"), **options)


def _inference(folder: Path, bundle: str, kind: str, *overlays: str) -> Work:
    paths: dict[str, Any] = {"output_dir": tempfile.mkdtemp(dir=folder)}
    paths |= {} if overlays else {"checkpoint": folder / f"{bundle}.pt"}
    return lambda count: _run(bundle, ["inference", *overlays], dataset_dir=folder / f"{kind}{count}.csv", **paths)


def _training(folder: Path, bundle: str, kind: str) -> Work:
    options = {
        "bundle_root": tempfile.mkdtemp(dir=folder),
        "dataset_dir": folder / f"{kind}_training.csv",
        "overwrite": True,
    }
    return lambda count: _run(bundle, ["train"], epochs=1, batch_size=1, steps_per_epoch=count, **options)


def brain_inference(folder: Path) -> Work:
    return _inference(folder, "multinet_brain", "brain")


def masked_brain_inference(folder: Path) -> Work:
    return _inference(folder, "multinet_brain", "masked")


def consistent_brain_inference(folder: Path) -> Work:
    return _inference(folder, "multinet_brain", "brain", "consistent")


def dlrecon_inference(folder: Path) -> Work:
    return _inference(folder, "prostate_dlrecon", "prostate")


def consistent_prostate_inference(folder: Path) -> Work:
    return _inference(folder, "prostate_dlrecon", "prostate", "consistent")


def dldetect_inference(folder: Path) -> Work:
    return _inference(folder, "prostate_dldetect", "prostate")


def brain_training(folder: Path) -> Work:
    return _training(folder, "multinet_brain", "brain")


def dlrecon_training(folder: Path) -> Work:
    return _training(folder, "prostate_dlrecon", "prostate")


def brain_loading(folder: Path) -> Work:
    """From the file to the network's input and target, as train.json declares it."""
    from monai.bundle import ConfigWorkflow

    from mri_bundles.memory import keep_freed_memory

    config = str(config_files("multinet_brain", ["train"])[0])
    workflow = ConfigWorkflow(config, dataset_dir=str(folder / "brain_training.csv"))
    workflow.initialize()
    dataset, finish = workflow.train_dataset, workflow.trainer.device_transform

    def work(count: int) -> None:
        with keep_freed_memory():  # as the trainer does
            for index in range(count):
                finish(dataset[index % len(dataset), index])

    return work


def candidates(folder: Path) -> Work:
    from mri_bundles.metrics.candidates import extract_candidates
    from mri_bundles.metrics.matching import label_lesions, match

    pairs = cohorts.heatmaps()

    def work(count: int) -> None:
        for heatmap, label in islice(cycle(pairs), count):
            match(extract_candidates(heatmap), label_lesions(label))

    return work


def score(folder: Path) -> Work:
    from mri_bundles.cli import main

    def work(count: int) -> None:
        predictions, labels = cohorts.mask_pairs(folder, count)
        paths = ["--predictions", predictions, "--labels", labels, "--output", folder / "scores"]
        main(["score", "--candidates", "none", "--prefer", "overlap", *map(str, paths)])

    return work


def bootstrap(folder: Path) -> Work:
    from mri_bundles.metrics.froc import Froc
    from mri_bundles.metrics.matching import Finding
    from mri_bundles.metrics.statistics import Bootstrap

    arms = [
        {
            patient: [Finding("hit" if lesion else "false_positive", lesion, 1, *rest) for lesion, *rest in found]
            for patient, found in cohorts.detections(seed).items()
        }
        for seed in (0, 1)
    ]

    def work(count: int) -> None:
        draws = Bootstrap(306, count, 0)
        first, second = (draws(Froc(arm).normalised_pauc) for arm in arms)
        (first - second).interval()

    return work
