"""Keeping the best weights, stopping early, and resuming: one state, saved whole after every epoch."""

import math
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events

from mri_bundles.errors import InputError
from mri_bundles.io.files import locked
from mri_bundles.networks.checkpoint import FORMAT_VERSION, Record, load, save, save_weights
from mri_bundles.workflow.cohort import Cohort
from mri_bundles.workflow.config.definition import difference
from mri_bundles.workflow.distributed import barrier, is_main, say
from mri_bundles.workflow.engines import Evaluator, Trainer, TrainerEvents
from mri_bundles.workflow.weights import Weights


class Checkpoints:
    """Writes the weights with the highest key metric to the checkpoint, and the run's state beside it.

    The validation loss breaks ties, and decides alone where there is no metric. Training stops after `patience`
    validations without gain. Every process sees the same metrics, so all stop together. List it after the validation
    handler. A new run begins from the starter weights where there are any, and keeps them unless it does better.
    """

    def __init__(
        self,
        *,
        weights: Weights,
        evaluator: Evaluator,
        cohorts: list[Cohort],
        recipe: dict[str, Any],
        patience: int | None,
        resume: bool,
        overwrite: bool,
    ) -> None:
        self.path, self.state_path = Path(weights.checkpoint), Path(weights.checkpoint).with_suffix(".resume.pt")
        self.weights, self.evaluator, self.patience = weights, evaluator, patience or math.inf
        self.cohorts, self.resume, self.overwrite = cohorts, resume, overwrite
        self.record = Record(trained_for=weights.trained_for, recipe=recipe, network=weights.network_definition)
        self.best, self.waited = [-math.inf, -math.inf], 0
        self.begun = self.validated = False

    def attach(self, trainer: Trainer) -> None:
        parts = {"network": trainer.network, "optimizer": trainer.optimizer, "scheduler": trainer.scheduler}
        self.parts: dict[str, Any] = {name: part for name, part in parts.items() if part is not None}
        # Loaded now, so that weights which a caller then puts in, as a federated server does, are the ones trained.
        self.inherited = set() if self._resuming() else self.weights.start(trainer.network)
        self.evaluator.add_event_handler(Events.COMPLETED, lambda: setattr(self, "validated", True))
        trainer.add_event_handler(TrainerEvents.ABOUT_TO_START, self._begin)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._after_epoch)
        trainer.add_event_handler(Events.COMPLETED, self._finish)

    def _resuming(self) -> bool:
        return self.resume and self.state_path.exists()

    def _begin(self, trainer: Trainer) -> None:
        if self.path.is_dir():
            raise InputError(f"checkpoint {self.path} is a folder. Give a file name, such as {self.path / 'model.pt'}.")
        if is_main():
            trainer.while_running.enter_context(locked(self.path.with_name(f".{self.path.stem}.lock"), self.path))
        if self.begun:  # a further round of the same training
            return
        if self.path.exists() and not (self._resuming() or self.overwrite):
            advice = "--resume true to continue, " if self.state_path.exists() else ""
            raise InputError(
                f"{self.path} holds trained weights. Use {advice}--overwrite true or another --checkpoint."
            )
        self.scans = [sorted(cohort.fingerprints.values()) for cohort in self.cohorts]
        if self._resuming():
            self._restore(trainer)
        else:
            self.record.seen = sorted(self.inherited.union(*self.scans))
            barrier()  # every process has looked at the old files
            self._save_state(trainer)
        if self.weights.starter and not (trainer.state.epoch or self.record.result):
            self.evaluator.run()
            self._after_epoch(trainer)
        self.begun = True

    def _after_epoch(self, trainer: Trainer) -> None:
        if trainer.state.epoch == trainer.state.max_epochs and not self.validated:
            self.evaluator.run(trainer.state.epoch)
        if self.validated:
            self._judge(trainer)
            self.validated = False
        self._save_state(trainer)
        if self.waited >= self.patience:
            say(f"stopping early: no gain in {self.waited} validations")
            trainer.terminate()

    def _judge(self, trainer: Trainer) -> None:
        epoch, validation = trainer.state.epoch, self.evaluator.state
        metrics, key_metric = validation.metrics, validation.key_metric_name
        name = key_metric or "loss"
        value = float(metrics[name])
        score = [value if key_metric and not math.isnan(value) else -math.inf, -float(metrics.get("loss", 0))]
        self.waited = 0 if score > self.best else self.waited + 1
        when = f"epoch {epoch}" if epoch else "starting weights"
        say(f"{when}: validation {name} {value:.4g}" + ("" if self.waited else ", the best so far"))
        if not self.waited:
            self.best, self.record.result = score, {"epoch": epoch, name: value}
            if is_main():  # before the state: if killed in between, the resumed epoch writes them again
                save_weights(self.path, trainer.network.state_dict(), self.record)

    def _save_state(self, trainer: Trainer) -> None:
        if is_main():
            parts = {name: part.state_dict() for name, part in self.parts.items()}
            progress = {"epoch": trainer.state.epoch, "best": self.best, "waited": self.waited}
            record = vars(self.record) | {"definition": self.record.network}  # "network" holds the weights here
            save(self.state_path, record | parts | progress | {"scans": self.scans, "random": torch.get_rng_state()})

    def _restore(self, trainer: Trainer) -> None:
        state = load(self.state_path)
        if state["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.state_path} is from a later release. Upgrade mri-bundles.")
        if changes := self._changes_since(state, trainer.state.max_epochs):
            raise InputError(f"{self.state_path} cannot be resumed: {changes[0]}. Undo that, or drop --resume.")
        try:
            for name, part in self.parts.items():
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

    def _changes_since(self, state: dict[str, Any], epochs: int) -> list[str]:
        before, now = state["trained_for"] | state["recipe"], self.record.trained_for | self.record.recipe
        changes = [f"{key} was {before[key]} and is {now[key]}" for key in now if before.get(key, now[key]) != now[key]]
        if state.get("definition") and (change := difference(state["definition"], self.record.network)):
            changes.append(f"the network differs: {change}")
        if (planned := state.get("scheduler", {}).get("T_max", epochs)) != epochs:
            changes.append(f"its learning rate decays over {planned} epochs")
        if state["scans"] != self.scans:
            changes.append("the scans differ")
        if state["result"] and not self.path.exists():
            changes.append("its best weights are gone")
        return changes

    def _finish(self, trainer: Trainer) -> None:
        barrier()
        trainer.summary = self.record.result | {"checkpoint": str(self.path)}
        epoch = self.record.result["epoch"]
        origin = f"epoch {epoch}" if epoch else "the starting weights, since no epoch did better"
        say(f"best weights ({origin}): {self.path}\nnext: add evaluate.json to score them")
