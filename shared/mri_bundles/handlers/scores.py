"""Metrics over whole cases, the same on every process, and the tables that they leave."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from torch import Tensor

from mri_bundles.handlers.receipts import Receipts
from mri_bundles.io.tables import write_json, write_table
from mri_bundles.transforms.sample import Sample
from mri_bundles.workflow.distributed import gather, is_main, say
from mri_bundles.workflow.engines import CaseEvents, Evaluator

Row = dict[str, Any]
Tables = dict[str, tuple[list[str] | None, list[Row]]]  # by name: the columns, where rows may be none, and the rows


class CaseMetric(ABC):
    """Puts its summary into `engine.state.metrics`, and its `tables` by name into `engine.state.tables`."""

    tables: tuple[str, ...] = ("metrics",)

    @abstractmethod
    def measure(self, case: Sample) -> Any:
        """What is kept of one case: small, so that memory does not grow with the cohort."""

    @abstractmethod
    def conclude(self, measures: dict[str, Any]) -> tuple[Row, Tables]:
        """The summary and the tables, from every case's measure."""

    def attach(self, engine: Any, name: str) -> None:
        self.measures: dict[str, Any] = {}
        engine.state.tables = dict.fromkeys(self.tables)
        engine.add_event_handler(CaseEvents.READY, self._add)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    def _add(self, engine: Any) -> None:
        self.measures[engine.state.case["case"].name] = self.measure(engine.state.case)

    def _finish(self, engine: Any) -> None:
        everyone = dict(sorted(entry for part in gather(self.measures) for entry in part.items()))
        summary, engine.state.tables = self.conclude(everyone)
        engine.state.metrics |= summary
        self.measures = {}


class SaveScores:
    """Writes summary.json, and each table as a CSV file."""

    def __init__(self, *, output_dir: str) -> None:
        self.folder = Path(output_dir)

    def attach(self, engine: Evaluator) -> None:
        self.receipts = Receipts(f"scores of {engine.adapter.makes}")
        self.tables = {name: self.folder / f"{name}.csv" for name in getattr(engine.state, "tables", ())}
        if is_main():
            engine.add_event_handler(Events.STARTED, self._check)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _check(self) -> None:
        self.receipts.check([self.folder / "summary.json", *self.tables.values()])

    def _save(self, engine: Engine) -> None:
        for name, path in self.tables.items():
            columns, rows = engine.state.tables[name]  # type: ignore[attr-defined]
            with self.receipts.writing(path):
                write_table(path, rows, columns)
        summary = {
            name: value.tolist() if isinstance(value, Tensor) else value for name, value in engine.state.metrics.items()
        }
        with self.receipts.writing(self.folder / "summary.json") as path:
            write_json(path, summary)
        say("\n".join(f"  {name:<22}{value:.5g}" for name, value in summary.items() if isinstance(value, int | float)))
