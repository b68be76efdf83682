"""The trainer: one optimiser step for each batch, however little memory there is."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from typing import Any

import torch
from ignite.engine import EventEnum, Events
from monai.engines import IterationEvents, SupervisedTrainer
from monai.inferers import Inferer
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader

from mri_bundles.errors import InputError
from mri_bundles.memory import keep_freed_memory
from mri_bundles.transforms.adapter import Adapter
from mri_bundles.transforms.sample import Sample
from mri_bundles.workflow.data import refuse_no_scans
from mri_bundles.workflow.distributed import world_size
from mri_bundles.workflow.engines.call import NetworkCall, Tensors, on_device
from mri_bundles.workflow.engines.replay import Replayed

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


class TrainerEvents(EventEnum):
    ABOUT_TO_START = "about_to_start"  # unlike STARTED, early enough to set the epoch


class Trainer(SupervisedTrainer):
    """Takes one optimiser step per batch, accumulating `micro_batch_size` samples at a time.

    The step is exactly the whole batch's. The default is one sample, which needs the least memory, or the whole batch
    for a network with batch norm, which mixes samples. `device_transform` runs where the network does. `state.output`
    has "pred", "label" and the batch's "loss" for each sample, as the network saw them.
    """

    def __init__(
        self,
        *,
        device: torch.device,
        max_epochs: int,
        train_data_loader: DataLoader,
        network: nn.Module,
        adapter: Adapter,
        inferer: Inferer,
        loss_function: nn.Module,
        optimizer: torch.optim.Optimizer,
        train_handlers: Sequence[Any],
        scheduler: LRScheduler | None = None,
        target: str | None = None,
        loss_takes: str = "pred",
        micro_batch_size: int | None = None,
        max_gradient_norm: float | None = None,
        device_transform: Callable[[Sample], Sample] | None = None,
        key_train_metric: dict[str, Any] | None = None,
        additional_metrics: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(
            device,
            max_epochs,
            train_data_loader,
            network,
            optimizer,
            loss_function,
            iteration_update=lambda _, batch: self._step(batch),
            inferer=inferer,
            event_names=[TrainerEvents],
            decollate=False,
        )
        self.call = NetworkCall(network, inferer, adapter, target or adapter.target, loss_takes)
        self.scheduler, self.device_transform, self.max_gradient_norm = scheduler, device_transform, max_gradient_norm
        mixes_samples = any(isinstance(layer, _BATCH_NORMS) for layer in network.modules())
        self.micro_batch_size = micro_batch_size or (None if mixes_samples else 1)
        self.summary: dict[str, Any] = {}
        self.while_running = ExitStack()  # for what handlers hold until the run ends, however it ends
        if scheduler:
            self.add_event_handler(Events.EPOCH_COMPLETED, lambda: scheduler.step())
        for name, metric in ((key_train_metric or {}) | (additional_metrics or {})).items():
            metric.attach(self, name)
        for handler in train_handlers:
            handler.attach(self)

    def run(self) -> dict[str, Any]:  # type: ignore[override]
        refuse_no_scans(self.data_loader)
        with keep_freed_memory(), self.while_running:
            self.fire_event(TrainerEvents.ABOUT_TO_START)
            self.replica = DistributedDataParallel(self.network) if world_size() > 1 else self.network
            self.learn_from = Replayed(self._backpropagate, self.inferer, [self.replica, self.loss_function])  # type: ignore[list-item]
            self.data_loader.batch_sampler.first_epoch = self.state.epoch  # type: ignore[union-attr]
            if self.state.epoch < self.state.max_epochs:  # Ignite would start a finished run over
                super().run()
            else:
                self.fire_event(Events.COMPLETED)
        return self.summary

    def _step(self, batch: list[Sample]) -> list[dict[str, Any]]:
        device = self.state.device
        if errors := [sample["error"] for sample in batch if "error" in sample]:
            raise InputError(errors[0])
        samples = [on_device(sample, device, self.device_transform) for sample in batch]
        self.network.train()
        self.optimizer.zero_grad(set_to_none=device.type == "cpu")  # a replay adds to the gradients that it recorded
        total, output = torch.zeros((), device=device), []
        for part, tensors in self.call.batches(samples, self.micro_batch_size or len(samples), device):
            waiting = isinstance(self.replica, DistributedDataParallel) and part[-1] is not samples[-1]
            with self.replica.no_sync() if waiting else nullcontext():  # type: ignore[operator]
                result = self.learn_from(tensors | {"share": torch.full((), len(part) / len(samples), device=device)})
            total += result["loss"]
            pairs = zip(result["pred"], tensors[self.call.target], strict=True)
            output += [{"pred": prediction, "label": label} for prediction, label in pairs]
        norm = nn.utils.get_total_norm([weight.grad for weight in self.network.parameters() if weight.grad is not None])
        if not math.isfinite(norm + total):
            raise InputError(
                f"The loss became NaN or infinite in epoch {self.state.epoch}, so training stopped; the weights saved "
                "so far are kept. Lower --learning_rate, or check the scans."
            )
        if self.max_gradient_norm:
            nn.utils.clip_grads_with_norm_(self.network.parameters(), self.max_gradient_norm, norm)
        self.optimizer.step()
        loss = float(total)
        self.state.output = [one | {"loss": loss} for one in output]
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return self.state.output

    def _backpropagate(self, tensors: Tensors) -> Tensors:
        outputs = self.call(tensors, self.replica)
        loss = self.call.loss(self.loss_function, outputs, tensors) * tensors["share"]  # type: ignore[arg-type]
        loss.backward()
        return {"loss": loss.detach(), "pred": outputs["pred"].detach()}
