"""What a person sees of a run: progress, curves, and how it ended."""

from collections import Counter
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from tqdm import tqdm

from mri_bundles.errors import InputError
from mri_bundles.handlers.receipts import Receipts
from mri_bundles.io.files import locked
from mri_bundles.io.tables import write_table
from mri_bundles.wording import counted
from mri_bundles.workflow.distributed import gather, is_main, say
from mri_bundles.workflow.engines import CaseEvents, Evaluator

MOST_SHOWN = 5


class ProgressBar:
    """One bar for the whole run, with the loss where there is one."""

    def __init__(self, *, title: str) -> None:
        self.title = title

    def attach(self, engine: Engine) -> None:
        if is_main():
            engine.add_event_handler(Events.STARTED, self._open)
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._advance)
            engine.add_event_handler(Events.COMPLETED, lambda: self.bar.close() if hasattr(self, "bar") else None)

    def _open(self, engine: Any) -> None:
        total = engine.state.max_epochs * engine.state.epoch_length
        self.bar = tqdm(desc=self.title, total=total, initial=engine.state.iteration, mininterval=1, leave=False)

    def _advance(self, engine: Any) -> None:
        if engine.state.output and "loss" in engine.state.output[0]:
            self.bar.set_postfix(loss=engine.state.output[0]["loss"], refresh=False)
        self.bar.update()


class TensorBoard:
    """Logs the trainer's loss and learning rate, and the `evaluator`'s metrics and picture."""

    def __init__(self, *, output_dir: str, evaluator: Evaluator) -> None:
        self.folder, self.evaluator = Path(output_dir) / "tensorboard", evaluator

    def attach(self, trainer: Engine) -> None:
        if is_main():
            trainer.add_event_handler(Events.STARTED, self._open)

    def _open(self, trainer: Any) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer = SummaryWriter(str(self.folder), purge_step=trainer.state.iteration + 1)
        say(f"curves and pictures: tensorboard --logdir {self.folder}")
        for held in (
            self.writer,
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self._log_step),
            self.evaluator.add_event_handler(Events.COMPLETED, lambda: self._log_validation(trainer.state.iteration)),
        ):
            trainer.while_running.enter_context(held)

    def _log_step(self, trainer: Any) -> None:
        self.writer.add_scalar("train/loss", trainer.state.output[0]["loss"], trainer.state.iteration)
        self.writer.add_scalar("train/learning_rate", trainer.optimizer.param_groups[0]["lr"], trainer.state.iteration)

    def _log_validation(self, step: int) -> None:
        for name, value in self.evaluator.state.metrics.items():
            if isinstance(value, int | float):
                self.writer.add_scalar(f"validation/{name}", value, step)
        if (picture := getattr(self.evaluator.state, "picture", None)) is not None:
            self.writer.add_image("validation/before_after", picture, step, dataformats="HWC")
        self.writer.flush()


class Outcome:
    """Holds the output folder for this run, and says how the scans were undersampled and where the results are.

    Cases that failed are listed in failures.csv, and make the run fail at its end.
    """

    def __init__(self, *, output_dir: str) -> None:
        self.folder, self.table = Path(output_dir), Path(output_dir) / "failures.csv"
        self.receipts = Receipts("failures")

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._begin)
        engine.add_event_handler(CaseEvents.READY, self._note_lines)
        engine.add_event_handler(CaseEvents.FAILED, self._note_failure)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def _begin(self, engine: Evaluator) -> None:
        self.failures: dict[str, str] = {}
        self.samplings: list[str] = []
        if is_main():
            engine.while_running.enter_context(locked(self.folder / ".results" / "lock", self.folder))
            self.receipts.check([self.table])

    def _note_lines(self, engine: Evaluator) -> None:
        if "lines_kept" in (case := engine.state.case):
            kept, acquired = case["lines_kept"], case["lines_acquired"]
            came_undersampled = "raw" in case and case["raw"].undersampled
            origin = "undersampled by this run" if kept < acquired and not came_undersampled else "left as measured"
            self.samplings.append(f"{origin}: {kept} of {acquired} acquired lines (R{acquired / kept:.1f})")

    def _note_failure(self, engine: Evaluator) -> None:
        self.failures.setdefault(engine.state.case["case"].name, engine.state.case["error"])

    def _finish(self) -> None:
        samplings = Counter(sampling for part in gather(self.samplings) for sampling in part)
        for sampling, count in samplings.most_common(MOST_SHOWN):
            say(f"{counted(count, 'scan')} {sampling}")
        if len(samplings) > MOST_SHOWN:
            say(f"and {len(samplings) - MOST_SHOWN} other counts of lines")
        failures = [{"case": name, "cause": cause} for part in gather(self.failures) for name, cause in part.items()]
        causes = "".join(f"\n  {failure['cause']}" for failure in failures[:MOST_SHOWN])
        if is_main():
            self.receipts.remove([self.table])
            if failures:
                with self.receipts.writing(self.table):
                    write_table(self.table, failures)
        say(f"results: {self.folder}")
        if failures:
            raise InputError(
                f"{counted(len(failures), 'scan')} failed; see {self.table}. Any other scans are done.{causes}"
            )
