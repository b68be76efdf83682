"""The evaluator: one iteration for each case, whether that is a volume or a stack of slices."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from statistics import fmean
from typing import Any, cast

import torch
from ignite.engine import EventEnum, Events
from monai.data import MetaTensor
from monai.engines import IterationEvents, SupervisedEvaluator
from monai.inferers import Inferer
from torch import Tensor, nn

from mri_bundles.errors import InputError, input_error_behind
from mri_bundles.io.cases import Case
from mri_bundles.memory import keep_freed_memory
from mri_bundles.transforms.adapter import Adapter
from mri_bundles.transforms.sample import Sample, tensors_of, with_tensors
from mri_bundles.workflow.data import CaseLoader, refuse_no_scans
from mri_bundles.workflow.distributed import gather
from mri_bundles.workflow.engines.prediction import Predictor

STACKED = ("image", "pred", "reference", "mask", "loss", "error_estimate")


class CaseEvents(EventEnum):
    """Fired with the whole case in `engine.state.case`."""

    READY = "case_ready"  # Ignite tells events apart by name alone, so this must not be COMPLETED
    FAILED = "case_failed"


class Evaluator(SupervisedEvaluator):
    """Hands each whole case to its handlers, with slices stacked on the last axis.

    `state.output` holds the case's "image", "pred", "label" and "loss", as MONAI's `from_engine` expects them. A case
    that cannot be read or written stops the run, or with `keep_going` fires `CaseEvents.FAILED`.
    """

    data_loader: CaseLoader

    def __init__(
        self,
        *,
        device: torch.device,
        val_data_loader: CaseLoader,
        network: nn.Module,
        adapter: Adapter,
        inferer: Inferer,
        postprocessing: Callable[[Sample], Sample],
        val_handlers: Sequence[Any],
        key_val_metric: dict[str, Any] | None = None,
        additional_metrics: dict[str, Any] | None = None,
        loss_function: nn.Module | None = None,
        target: str | None = None,
        loss_takes: str = "pred",
        device_transform: Callable[[Sample], Sample] | None = None,
        keep_going: bool = False,
    ) -> None:
        super().__init__(
            device,
            val_data_loader,
            network,
            iteration_update=lambda _, batches: self._step(batches),
            inferer=inferer,
            key_val_metric=key_val_metric,
            event_names=[CaseEvents],
            decollate=False,
        )
        self.predict = Predictor(
            network,
            inferer,
            adapter,
            device,
            device_transform=device_transform,
            loss_function=loss_function,
            loss_takes=loss_takes,
            target=target,
        )
        self.adapter, self.postprocessing, self.keep_going = adapter, postprocessing, keep_going
        self.while_running = ExitStack()  # for what handlers hold until the run ends, however it ends
        self._unfinished: list[tuple[Case, Future[None]]] = []
        self.add_event_handler(Events.EPOCH_COMPLETED, self._conclude)
        for name, metric in (additional_metrics or {}).items():
            metric.attach(self, name)
        for handler in val_handlers:
            handler.attach(self)

    def run(self, global_epoch: int = 1) -> dict[str, Any]:  # type: ignore[override]
        """Returns the metrics, and the number of cases."""
        refuse_no_scans(self.data_loader)
        self._losses: list[float | None] = []
        with (
            keep_freed_memory(),
            self.while_running,
            ThreadPoolExecutor(1) as self._background,
            self.mode(self.network),
        ):
            super().run(global_epoch)
        return {"cases": len(self._losses)} | self.state.metrics

    def meanwhile(self, work: Callable[[], None]) -> None:
        """Do a handler's `work` for the present case while the next one is computed."""
        self._unfinished.append((self.state.case["case"], self._background.submit(work)))

    def _step(self, batches: Iterable[list[Sample]]) -> list[dict[str, Any]]:
        self.state.batch = self.state.output = []
        case = None
        results: list[Sample] = []
        try:
            for batch in batches:
                case = batch[0]["case"]
                if errors := [sample["error"] for sample in batch if "error" in sample]:
                    raise InputError(errors[0])
                results += map(_without_inputs, self.predict(batch))
            if results:
                self._hand_over(_joined(results))
        except Exception as error:
            self._fail(case, error)
        return self.state.output

    def _hand_over(self, case: Sample) -> None:
        if (label := tensors_of(case).get(self.adapter.label)) is not None:
            case = case | {"label": label}
        case = self.postprocessing(case)
        self._wait()
        self.state.case = case
        self.state.batch = self.state.output = [_for_monai(case)]
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        self.fire_event(CaseEvents.READY)
        self._losses.append(self.state.output[0].get("loss"))

    def _wait(self) -> None:
        unfinished, self._unfinished = self._unfinished, []
        errors = [(case, work.exception()) for case, work in unfinished]
        for case, error in {case: error for case, error in errors if error}.items():
            self._fail(case, error)

    def _fail(self, case: Case | None, error: BaseException) -> None:
        cause = input_error_behind(error)
        if not (cause and case and self.keep_going):
            raise error
        self._wait()
        self.state.case = {"case": case, "error": str(cause)}
        self.fire_event(CaseEvents.FAILED)

    def _conclude(self) -> None:
        self._wait()
        self._losses = [loss for part in gather(self._losses) for loss in part]
        if losses := [loss for loss in self._losses if loss is not None]:
            self.state.metrics["loss"] = fmean(losses)


def _without_inputs(result: Sample) -> Sample:
    """Of a slice, only what is stacked stays in memory until its case is whole."""
    if "slice" not in result:
        return result
    others = {key: value for key, value in result.items() if not isinstance(value, Tensor)}
    return with_tensors(cast(Sample, others), {key: value.cpu() for key, value in tensors_of(result, *STACKED).items()})


def _joined(results: list[Sample]) -> Sample:
    if "slice" not in results[0]:
        return results[0]
    slices = [tensors_of(result) for result in results]
    keys = [key for key in STACKED if all(key in one for one in slices)]
    stacks = {key: torch.stack(torch.broadcast_tensors(*(one[key] for one in slices)), -1) for key in keys}
    return with_tensors(results[0], stacks)


def _for_monai(case: Sample) -> dict[str, Any]:
    """Its handlers name a case after the file in the metadata. Of an ensemble, they get the mean heatmap."""
    name = {"filename_or_obj": case["case"].name}
    volumes = tensors_of(case, "image", "pred", "label")
    output = {key: MetaTensor(value[:1], meta=getattr(value, "meta", {}) | name) for key, value in volumes.items()}
    return output | {"image_meta_dict": name} | ({"loss": float(case["loss"].mean())} if "loss" in case else {})
