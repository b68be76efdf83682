"""Runs of a bundle's own configs, as steps of the ledger. Only a step that is due imports torch and MONAI."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case
from mri_bundles.io.scan_files import scan_files
from mri_bundles.study.ledger import Ledger, key_of
from mri_bundles.study.settings import Model
from mri_bundles.study.upgrade import EarlierHashes
from mri_bundles.workflow.distributed import barrier, is_main, world_size
from mri_bundles.workflow.launch import checked_workflow, effective_config, run_bundle, starter_weights
from mri_bundles.workflow.overlays import in_order

# Keys that leave a result as it is, and those that only a training reads.
INCIDENTAL = {"_desc_", "cache_dir", "device", "distributed", "workers"}
TRAINING_ONLY = {"batch_size", "epochs", "learning_rate", "patience", "steps_per_epoch", "val_interval"}


@dataclass(frozen=True)
class Job:
    """A `model` of a `bundle`, with the study's `seed`."""

    name: str
    bundle: str
    model: Model
    seed: int

    def configs(self, *leading: str) -> list[str]:
        """In the order that the bundles need, with the user's own files last."""
        names = [*leading, *self.model.overlays, *["multi_gpu_train"] * (world_size() > 1)]
        return in_order(dict.fromkeys(names))

    def settings(self, *leading: str) -> dict[str, Any]:
        config = effective_config(self.bundle, self.configs(*leading), **self.model.overrides, seed=self.seed)
        return {key: value for key, value in config.items() if key not in INCIDENTAL}

    def starter(self) -> list[Path]:
        """The weights that the model starts from, where it has any."""
        starter = starter_weights(self.bundle, self.settings("train"))
        return [starter] if starter else []

    def check(self, *leading: str) -> None:
        """Put the configs through the bundle's own preflight."""
        try:
            checked_workflow(self.bundle, self.configs(*leading), **self.model.overrides)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None


class Jobs:
    """Trains and evaluates into the `ledger`'s output folder. `before_work` runs once, ahead of the first due step."""

    def __init__(self, ledger: Ledger, before_work: Callable[[], object] = lambda: None) -> None:
        self.ledger, self.before_work, self.hashes = ledger, before_work, EarlierHashes(ledger)

    def cases_key(self, cases: Iterable[Case], *, labels: bool) -> str:
        rows = []
        for case in cases:
            scans = [case.image, case.label] if labels and case.label else [case.image]
            content = self.hashes.content(scans, [file for scan in scans for file in scan_files(scan)])
            rows.append((case.name, case.patient, case.split, case.fold, case.acquired_lines, content))
        self.hashes.save()
        return key_of(rows)

    def train(self, job: Job, dataset: Path, cases_key: str, *, folds: int = 0) -> Path:
        """Return the checkpoint, which holds "{fold}" if there are `folds`.

        Its folder is named after the recipe and the data, so no trained weights are ever overwritten, and going
        back to earlier settings costs nothing.
        """
        settings = job.settings("train")
        key = key_of(settings, cases_key, self.ledger.content(job.starter()))
        kind = settings["model"] + (f"_r{settings['acceleration']}" if "acceleration" in settings else "")
        folder = self.ledger.output / "weights" / f"{kind}-{key}"
        for stem, fold in {f"fold{fold}": fold for fold in range(folds)}.items() or [("model", 0)]:
            checkpoint = folder / f"{stem}.pt"
            places = {"dataset_dir": dataset, "checkpoint": checkpoint, "output_dir": folder / stem}
            work = self._work(job, ["train"], places | {"fold": fold, "resume": True})
            self.ledger.step(f"train {folder.name} {stem}", key, [checkpoint], work)
        return folder / ("fold{fold}.pt" if folds else "model.pt")

    def evaluate(self, job: Job, leading: list[str], folder: Path, inputs: object, **overrides: Any) -> str:
        """Run into an emptied `folder`, and return the step's key. `inputs` holds the hashes of data and weights."""
        settings = {key: value for key, value in job.settings(*leading).items() if key not in TRAINING_ONLY}
        key = key_of(settings, inputs, version("mri-bundles"))
        self.ledger.step(job.name, key, [folder], self._work(job, leading, overrides | {"output_dir": folder}, folder))
        return key

    def _work(
        self, job: Job, leading: list[str], overrides: dict[str, Any], stale: Path | None = None
    ) -> Callable[[], None]:
        def work() -> None:
            check, self.before_work = self.before_work, lambda: None
            check()
            if stale and stale.exists() and is_main():
                shutil.rmtree(stale)
            barrier()
            configs = job.configs(*leading)
            caches = "cache_dir" in effective_config(job.bundle, configs)
            cache = {"cache_dir": self.ledger.output / "cache"} if caches else {}
            run_bundle(job.bundle, configs, **cache | job.model.overrides | overrides, seed=job.seed)

        return work
