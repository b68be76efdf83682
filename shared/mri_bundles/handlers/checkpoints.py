"""Keeping the best weights, stopping early, and resuming: one state, saved whole after every epoch."""

import math
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from torch.optim.lr_scheduler import LRScheduler

from mri_bundles.errors import InputError
from mri_bundles.networks.checkpoint import FORMAT_VERSION, Record, load, save, save_weights
from mri_bundles.workflow.cohort import Cohort
from mri_bundles.workflow.distributed import barrier, is_main, say
from mri_bundles.workflow.engines import Evaluator, Trainer, TrainerEvents
from mri_bundles.workflow.weights import fill


class Checkpoints:
    """Writes the weights with the highest key metric to `checkpoint`, and the run's state beside it.

    The validation loss breaks ties, and decides alone where the metric is undefined. Training stops after `patience`
    validations without gain. Every process sees the same metrics, so all stop together. List it after the
    validation and schedule handlers. A new run begins from the `starter` weights where there are any.
    """

    def __init__(
        self,
        *,
        checkpoint: str,
        evaluator: Evaluator,
        cohorts: list[Cohort],
        trained_for: dict[str, Any],
        recipe: dict[str, Any],
        patience: int | None,
        resume: bool,
        overwrite: bool,
        scheduler: LRScheduler | None = None,
        starter: str | None = None,
    ) -> None:
        self.path, self.state_path = Path(checkpoint), Path(checkpoint).with_suffix(".resume.pt")
        self.evaluator, self.scheduler, self.starter = evaluator, scheduler, starter
        self.patience = patience or math.inf
        self.cohorts, self.resume, self.overwrite = cohorts, resume, overwrite
        self.record = Record(trained_for=trained_for, recipe=recipe)
        self.best, self.waited = [-math.inf, -math.inf], 0

    def attach(self, trainer: Trainer) -> None:
        self.parts: dict[str, Any] = {
            "network": trainer.network,
            "optimizer": trainer.optimizer,
            "scheduler": self.scheduler,
        }
        trainer.add_event_handler(TrainerEvents.ABOUT_TO_START, self._begin)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._after_epoch)
        trainer.add_event_handler(Events.COMPLETED, self._finish)

    def _begin(self, trainer: Trainer) -> None:
        resuming = self.resume and self.state_path.exists()
        if self.path.is_dir():
            raise InputError(f"checkpoint {self.path} is a folder. Give a file name, such as {self.path / 'model.pt'}.")
        if self.path.exists() and not (resuming or self.overwrite):
            advice = "--resume true to continue, " if self.state_path.exists() else ""
            raise InputError(
                f"{self.path} holds trained weights. Use {advice}--overwrite true or another --checkpoint."
            )
        self.scans = [sorted(cohort.fingerprints.values()) for cohort in self.cohorts]
        if resuming:
            self._restore(trainer)
            return
        inherited = fill(trainer.network, Path(self.starter), {}) if self.starter else set()
        self.record.seen = sorted(inherited.union(*self.scans))
        barrier()  # every process has looked at the old files
        self._save_state(trainer)

    def _after_epoch(self, trainer: Trainer) -> None:
        epoch, validation = trainer.state.epoch, self.evaluator.state
        if epoch == trainer.state.max_epochs and validation.epoch != epoch:
            self.evaluator.run(epoch)
        if validation.epoch == epoch:
            name = validation.key_metric_name
            metric = float(validation.metrics[name])
            score = [-math.inf if math.isnan(metric) else metric, -float(validation.metrics["loss"])]
            self.waited = 0 if score > self.best else self.waited + 1
            say(f"epoch {epoch}: validation {name} {metric:.4f}" + ("" if self.waited else ", the best so far"))
            if not self.waited:
                self.best, self.record.result = score, {"epoch": epoch, name: metric}
                if is_main():  # before the state: if killed in between, the resumed epoch writes them again
                    save_weights(self.path, trainer.network.state_dict(), self.record)
        self._save_state(trainer)
        if self.waited >= self.patience:
            say(f"stopping early: no gain in {self.waited} validations")
            trainer.terminate()

    def _save_state(self, trainer: Trainer) -> None:
        if is_main():
            parts = {name: part.state_dict() for name, part in self.parts.items() if part}
            progress = {"epoch": trainer.state.epoch, "best": self.best, "waited": self.waited}
            save(
                self.state_path,
                vars(self.record) | parts | progress | {"scans": self.scans, "random": torch.get_rng_state()},
            )

    def _restore(self, trainer: Trainer) -> None:
        state = load(self.state_path)
        if state["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.state_path} is from a later release. Upgrade mri-bundles.")
        before, now = state["trained_for"] | state["recipe"], self.record.trained_for | self.record.recipe
        changes = [f"{key} was {before[key]} and is {now[key]}" for key in now if before.get(key, now[key]) != now[key]]
        planned = state.get("scheduler", {}).get("T_max", trainer.state.max_epochs)
        changes += [f"its learning rate decays over {planned} epochs"] * (planned != trainer.state.max_epochs)
        changes += ["the scans differ"] * (state["scans"] != self.scans)
        changes += ["its best weights are gone"] * bool(state["result"] and not self.path.exists())
        if changes:
            raise InputError(f"{self.state_path} cannot be resumed: {changes[0]}. Undo that, or drop --resume.")
        try:
            for name, part in self.parts.items():
                if part:
                    part.load_state_dict(state[name])
        except (RuntimeError, ValueError, KeyError):
            raise InputError(
                f"{self.state_path} is of another network or optimiser. Undo that, or drop --resume."
            ) from None
        torch.set_rng_state(state["random"])
        self.record.seen, self.record.result = state["seen"], state["result"]
        self.best, self.waited = state["best"], state["waited"]
        trainer.state.epoch, trainer.state.iteration = state["epoch"], state["epoch"] * trainer.state.epoch_length
        if self.waited >= self.patience:
            trainer.state.max_epochs = trainer.state.epoch
        say(f"resuming after epoch {state['epoch']}")

    def _finish(self) -> None:
        barrier()
        say(f"best weights (epoch {self.record.result['epoch']}): {self.path}\nnext: add evaluate.json to score them")
