"""A model's trainings, in a folder that is named after their recipe and data.

So no trained weights are ever overwritten, and going back to earlier settings costs nothing.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from mri_bundles.io.cases import Case
from mri_bundles.io.files import file_stem
from mri_bundles.io.tables import write_json
from mri_bundles.study.steps.jobs import Job
from mri_bundles.study.steps.ledger import Ledger, key_of
from mri_bundles.study.steps.steps import Step, on_main
from mri_bundles.study.train.earlier import earlier_keys
from mri_bundles.study.train.recipe import cases_key, recipe_of
from mri_bundles.workflow.distributed import world_size
from mri_bundles.workflow.launch import run_bundle

_RECIPE = "recipe.json"


def trainings(
    job: Job, dataset: Path, cases: Sequence[Case], ledger: Ledger, *, labels: bool
) -> tuple[Job, list[Step]]:
    """The job with the checkpoint that it will have, and the steps that train it on the `cases` of `dataset`."""
    folder = on_main(partial(_folder, job, cases, ledger, labels=labels))
    steps = [
        Step(
            _step_name(folder, stem),
            key=folder.name.rpartition("-")[2],
            outputs=[folder / f"{stem}.pt"],
            work=partial(_train, job, dataset, folder / stem, fold, ledger.output / "cache"),
        )
        for fold, stem in enumerate(_stems(job))
    ]
    return replace(job, checkpoint=folder / ("fold{fold}.pt" if job.folds else "model.pt")), steps


def _stems(job: Job) -> list[str]:
    return [f"fold{fold}" for fold in range(job.folds)] or ["model"]


def _step_name(folder: Path, stem: str) -> str:
    return f"train {folder.name} {stem}"


def _folder(job: Job, cases: Sequence[Case], ledger: Ledger, *, labels: bool) -> Path:
    """The folder whose recipe this is, else the one that an earlier release began for it, else a new one."""
    recipe, starter = recipe_of(job), job.starter()
    data = cases_key(cases, lambda _, files: ledger.content(files), labels=labels)
    key, patience = key_of(recipe, data, ledger.content([starter] if starter else [])), job.value("patience", "train")
    root = ledger.output / "weights"
    claimed = {file.parent: json.loads(file.read_bytes()) for file in root.glob(f"*/{_RECIPE}")}
    folder = next((folder for folder, held in claimed.items() if held["key"] == key), None)
    if folder is None:
        earlier = (found for old in earlier_keys(job, cases, ledger, labels=labels) for found in root.glob(f"*-{old}"))
        kind = recipe["model"] + (f"_r{recipe['acceleration']}" if "acceleration" in recipe else "")
        folder = next((found for found in earlier if found not in claimed), root / file_stem(f"{kind}-{key}"))
    elif (patience or inf) > (claimed[folder]["patience"] or inf):
        for stem in filter(partial(_stopped_early, folder, recipe["epochs"]), _stems(job)):
            ledger.begin(_step_name(folder, stem))
    else:
        return folder
    write_json(folder / _RECIPE, {"key": key, "patience": patience, "data": data, "recipe": recipe})
    return folder


def _stopped_early(folder: Path, epochs: int, stem: str) -> bool:
    from mri_bundles.networks.checkpoint import load  # imports torch

    state = folder / f"{stem}.resume.pt"
    return state.exists() and load(state)["epoch"] < epochs


def _train(job: Job, dataset: Path, place: Path, fold: int, cache: Path) -> None:
    configs = job.configs("train", *["multi_gpu_train"] * (world_size() > 1))
    overrides: dict[str, Any] = {"cache_dir": cache} if "cache_dir" in job.settings("train") else {}
    overrides |= job.overrides("train") | {"dataset_dir": dataset, "output_dir": place, "fold": fold, "resume": True}
    run_bundle(job.bundle, configs, **overrides, checkpoint=place.with_suffix(".pt"))
