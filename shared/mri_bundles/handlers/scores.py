"""Metrics over whole cases, the same on every process, and the tables that they leave."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from mri_bundles.io.tables import write_json, write_table
from mri_bundles.transforms.sample import Sample
from mri_bundles.workflow.distributed import gather, is_main, say
from mri_bundles.workflow.engines import CaseEvents

Row = dict[str, Any]
Tables = dict[str, tuple[list[str] | None, list[Row]]]  # by name: the columns, where rows may be none, and the rows


class CaseMetric(ABC):
    """Puts its summary into `engine.state.metrics`, and its tables by name into `engine.state.metric_details`."""

    @abstractmethod
    def measure(self, case: Sample) -> Any:
        """What is kept of one case: small, so that memory does not grow with the cohort."""

    @abstractmethod
    def conclude(self, measures: dict[str, Any]) -> tuple[Row, Tables]:
        """The summary and the tables, from every case's measure."""

    def attach(self, engine: Engine, name: str) -> None:
        self.measures: dict[str, tuple[Any, float | None]] = {}
        engine.add_event_handler(CaseEvents.READY, self._add)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    def _add(self, engine: Any) -> None:
        case = engine.state.case
        self.measures[case["case"].name] = self.measure(case), float(case["loss"].mean()) if "loss" in case else None

    def _finish(self, engine: Any) -> None:
        everyone = dict(sorted(entry for part in gather(self.measures) for entry in part.items()))
        summary, engine.state.metric_details = self.conclude({name: entry[0] for name, entry in everyone.items()})
        losses = [loss for _, loss in everyone.values() if loss is not None]
        engine.state.metrics = summary | ({"loss": sum(losses) / len(losses)} if losses else {})
        self.measures = {}


class SaveScores:
    """Writes summary.json, and each table as a CSV file."""

    def __init__(self, *, output_dir: str) -> None:
        self.folder = Path(output_dir)

    def attach(self, engine: Engine) -> None:
        if is_main():
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _save(self, engine: Any) -> None:
        for name, (columns, rows) in engine.state.metric_details.items():
            write_table(self.folder / f"{name}.csv", rows, columns)
        write_json(self.folder / "summary.json", engine.state.metrics)
        say("\n".join(f"  {name:<22}{value:.5g}" for name, value in engine.state.metrics.items()))
