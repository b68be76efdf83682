"""MONAI's trainer and evaluator, for batches that are lists of samples and cases that span several of them."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import groupby
from typing import Any

import torch
from ignite.engine import EventEnum, Events
from monai.data import MetaTensor
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from mri_bundles.errors import InputError, input_error_behind
from mri_bundles.transforms.sample import Sample
from mri_bundles.workflow.distributed import world_size
from mri_bundles.workflow.replay import Replayed
from mri_bundles.workflow.weights import Weights


class CaseEvents(EventEnum):
    """Fired with the whole case in `engine.state.case`."""

    READY = "case_ready"  # Ignite tells events apart by name alone, so this must not be COMPLETED
    FAILED = "case_failed"


class TrainerEvents(EventEnum):
    ABOUT_TO_START = "about_to_start"  # unlike STARTED, early enough to set the epoch


def _refuse_no_scans(loader: Any) -> None:
    if not len(loader.dataset):
        raise InputError("No scans are given. Add --dataset_dir: a folder of scans, or one that holds cases.csv.")


def _on_device(sample: Sample, device: torch.device, transform: Callable[[Sample], Sample] | None) -> Sample:
    if transform is None:
        return sample
    moved = {key: value.to(device, non_blocking=True) for key, value in sample.items() if type(value) is Tensor}
    return transform(sample | moved)


def _stack(samples: Sequence[Sample], key: str, device: torch.device) -> Tensor:
    tensors = [sample[key].as_subclass(Tensor).to(device, non_blocking=True) for sample in samples]
    return tensors[0][None] if len(tensors) == 1 else torch.stack(tensors)


class Trainer(SupervisedTrainer):
    """Takes one optimiser step per batch, accumulating `micro_batch_size` samples at a time.

    No network mixes the samples of a batch, so the step is exactly the whole batch's. The default is one sample,
    which needs the least memory. `device_transform` runs where the network does.
    """

    def __init__(
        self,
        *,
        device: torch.device,
        max_epochs: int,
        train_data_loader: DataLoader,
        network: nn.Module,
        inputs: Sequence[str],
        target: str = "reference",
        inferer: Inferer,
        loss_function: nn.Module,
        optimizer: torch.optim.Optimizer,
        train_handlers: Sequence[Any],
        micro_batch_size: int | None = None,
        max_gradient_norm: float | None = None,
        device_transform: Callable[[Sample], Sample] | None = None,
    ) -> None:
        super().__init__(
            device, max_epochs, train_data_loader, network, optimizer, loss_function, inferer=inferer, decollate=False
        )
        self.inputs, self.device_transform, self.max_gradient_norm = inputs, device_transform, max_gradient_norm
        self.target = target
        self.micro_batch_size = micro_batch_size or 1
        self.register_events(*TrainerEvents)
        self._register_handlers(train_handlers)

    def run(self) -> None:  # type: ignore[override]
        _refuse_no_scans(self.data_loader)
        self.fire_event(TrainerEvents.ABOUT_TO_START)
        self.replica = DistributedDataParallel(self.network) if world_size() > 1 else self.network
        self.learn_from = Replayed(self._backpropagate, self.inferer, [self.replica, self.loss_function])  # type: ignore[list-item]
        self.data_loader.batch_sampler.first_epoch = self.state.epoch  # type: ignore[union-attr]
        if self.state.epoch < self.state.max_epochs:  # Ignite would start a finished run over
            super().run()
        else:
            self.fire_event(Events.COMPLETED)

    def _iteration(self, engine: Any, batch: Any) -> dict[str, float]:
        device = self.state.device
        if errors := [sample["error"] for sample in batch if "error" in sample]:
            raise InputError(errors[0])
        samples = [_on_device(sample, device, self.device_transform) for sample in batch]
        alike = [list(run) for _, run in groupby(samples, lambda sample: [sample[k].shape for k in self.inputs])]
        size = self.micro_batch_size
        parts = [run[start : start + size] for run in alike for start in range(0, len(run), size)]
        self.network.train()
        self.optimizer.zero_grad(set_to_none=device.type == "cpu")  # a replay adds to the gradients that it recorded
        total = torch.zeros((), device=device)
        for part in parts:
            waiting = isinstance(self.replica, DistributedDataParallel) and part is not parts[-1]
            with self.replica.no_sync() if waiting else nullcontext():  # type: ignore[operator]
                share = torch.full((), len(part) / len(samples), device=device)
                total += self.learn_from(*(_stack(part, key, device) for key in [*self.inputs, self.target]), share)
        norm = nn.utils.get_total_norm([weight.grad for weight in self.network.parameters() if weight.grad is not None])
        if not math.isfinite(norm + total):
            raise InputError(
                f"The loss became NaN or infinite in epoch {self.state.epoch}, so training stopped; the weights saved "
                "so far are kept. Lower --learning_rate, or check the scans."
            )
        if self.max_gradient_norm:
            nn.utils.clip_grads_with_norm_(self.network.parameters(), self.max_gradient_norm, norm)
        self.optimizer.step()
        return {"loss": float(total)}

    def _backpropagate(self, *tensors: Tensor) -> Tensor:
        first, *others, label, share = tensors
        loss = self.loss_function(self.inferer(first, self.replica, *others), label) * share
        loss.backward()
        return loss.detach()


class Evaluator(SupervisedEvaluator):
    """Predicts sample by sample, and hands each whole case to its handlers. Slices are stacked on the last axis.

    `weights` is None while it validates a training. A case that cannot be read
    stops the run, or with `keep_going` fires `CaseEvents.FAILED`.
    """

    def __init__(
        self,
        *,
        device: torch.device,
        val_data_loader: DataLoader,
        network: nn.Module,
        weights: Weights | None,
        inputs: Sequence[str],
        target: str = "reference",
        inferer: Inferer,
        postprocessing: Callable[[Sample], Sample],
        val_handlers: Sequence[Any],
        key_val_metric: dict[str, Any] | None = None,
        loss_function: nn.Module | None = None,
        device_transform: Callable[[Sample], Sample] | None = None,
        keep_going: bool = False,
    ) -> None:
        super().__init__(
            device,
            val_data_loader,
            network,
            inferer=inferer,
            key_val_metric=key_val_metric,
            val_handlers=val_handlers,
            event_names=[CaseEvents],
            decollate=False,
        )
        self.inputs, self.device_transform, self.postprocessing = inputs, device_transform, postprocessing
        self.weights, self.loss_function, self.keep_going = weights, loss_function, keep_going
        self.infer = Replayed(lambda first, *others: inferer(first, network, *others), inferer, [network])
        self.target = target
        self.slices: list[Sample] = []
        self.failed: set[str] = set()

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        _refuse_no_scans(self.data_loader)
        if self.weights:
            self.weights.load_into(self.network)
        with self.mode(self.network):
            super().run(global_epoch)

    def _iteration(self, engine: Any, batch: Any) -> dict[str, float]:
        for sample in batch:
            if sample["case"].name in self.failed:
                continue
            try:
                self._take(sample)
            except Exception as error:
                cause = input_error_behind(error)
                if not (cause and self.keep_going):
                    raise
                self.failed.add(sample["case"].name)
                self.state.case, self.slices = {"case": sample["case"], "error": str(cause)}, []
                self.fire_event(CaseEvents.FAILED)
        return {}

    def _take(self, sample: Sample) -> None:
        if "error" in sample:
            raise InputError(sample["error"])
        result = self._predict(_on_device(sample, self.state.device, self.device_transform))
        if "slice" in sample:
            self.slices.append({key: result[key] for key in ("image", "pred", "reference", "loss") if key in result})
            if len(self.slices) < sample["slices"]:
                return
            stacked = {key: torch.stack([one[key].cpu() for one in self.slices], -1) for key in self.slices[0]}
            result, self.slices = {"case": sample["case"]} | stacked, []
        self.state.case = result
        self.fire_event(CaseEvents.READY)

    def _predict(self, sample: Sample) -> Sample:
        device = self.state.device
        prediction = self.infer(*(_stack([sample], key, device) for key in self.inputs))
        if self.loss_function:
            sample = sample | {"loss": self.loss_function(prediction, _stack([sample], self.target, device)).cpu()}
        if not prediction.sum().isfinite():
            raise InputError(f"The network gave NaN for {sample['case'].image}. Check the scan and the weights.")
        prediction = prediction[0].cpu()
        if isinstance(sample["image"], MetaTensor):
            prediction = MetaTensor(prediction, affine=sample["image"].affine)
        return self.postprocessing(sample | {"pred": prediction})
