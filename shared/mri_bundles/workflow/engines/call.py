"""Calling a network as its contract says, with a short error where the network does not keep to it."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from mri_bundles.errors import InputError, input_error_behind
from mri_bundles.kspace.fourier import centre_crop
from mri_bundles.networks import Ensemble
from mri_bundles.transforms.adapter import Adapter
from mri_bundles.transforms.sample import Sample, tensors_of, with_tensors

Tensors = dict[str, Tensor]
OPTIONAL_INPUTS = ("noise", "calibration")  # given by name, where a scan has them and `forward` asks for them
_MANUAL = "See docs/your-network.md."


def on_device(sample: Sample, device: torch.device, transform: Callable[[Sample], Sample] | None) -> Sample:
    if transform is None:
        return sample
    moved = {key: value.to(device, non_blocking=True) for key, value in sample.items() if type(value) is Tensor}
    return transform(with_tensors(sample, moved))


class NetworkCall:
    """From samples to the network's outputs by name. "pred" is always among them.

    The loss compares the output `loss_takes` with the samples' `target`.
    """

    def __init__(
        self, network: nn.Module, inferer: Inferer, adapter: Adapter, target: str, loss_takes: str = "pred"
    ) -> None:
        self.network, self.inferer, self.adapter = network, inferer, adapter
        self.target, self.loss_takes, self.name = target, loss_takes, type(network).__name__
        signature = inspect.signature(network.forward)
        try:
            signature.bind(*adapter.inputs)
        except TypeError:
            raise InputError(
                f'A network that takes "{adapter.takes}" is called as forward({", ".join(adapter.inputs)}), '
                f"but {self.name} has forward({', '.join(signature.parameters)}). {_MANUAL}"
            ) from None
        self.optional = [name for name in OPTIONAL_INPUTS if name in signature.parameters]

    def batches(
        self, samples: Sequence[Sample], most: int, device: torch.device
    ) -> Iterator[tuple[list[Sample], Tensors]]:
        """Runs of at most `most` samples of one shape, each with its inputs and its target stacked."""

        def shapes(sample: Sample) -> dict[str, torch.Size]:
            used = tensors_of(sample, *self.adapter.inputs, *self.optional, self.target)
            return {key: tensor.shape for key, tensor in used.items()}

        for keys, run in groupby(samples, shapes):
            alike = list(run)
            for start in range(0, len(alike), most):
                part = alike[start : start + most]
                yield part, {key: _stack(part, key, device) for key in keys}

    def __call__(self, tensors: Tensors, replica: nn.Module | None = None) -> Tensors:
        first, *others = (tensors[key] for key in self.adapter.inputs)
        named = {key: tensors[key] for key in self.optional if key in tensors}
        try:
            result = self.inferer(first, self.network if replica is None else replica, *others, **named)
        except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
            if input_error_behind(error) or isinstance(error, torch.OutOfMemoryError):
                raise
            raise InputError(f"{self.name} failed on {self._given(tensors)}: {_briefly(error)}. {_MANUAL}") from error
        outputs = dict(result) if isinstance(result, dict) else {"pred": result}
        self._check(outputs.get("pred"), tensors)
        return outputs | {"pred": outputs["pred"].as_subclass(Tensor).float()}

    def loss(self, function: nn.Module, outputs: Tensors, tensors: Tensors) -> Tensor:
        output, target = outputs[self.loss_takes], tensors[self.target]
        if self.loss_takes == "pred" and output.ndim == 4:  # a slice may still have its phase oversampling
            output = centre_crop(output, (target.shape[-2], target.shape[-1]))
        return function(output, target)

    def _check(self, prediction: object, tensors: Tensors) -> None:
        batch, _, *size = tensors[self.adapter.inputs[0]].shape
        channels = [len(self.network.members)] if isinstance(self.network, Ensemble) else self.adapter.channels
        found = type(prediction).__name__
        if isinstance(prediction, Tensor):
            shape = tuple(prediction.shape)
            if shape in [(batch, count, *size) for count in channels] and prediction.is_floating_point():
                return
            found = f"{str(prediction.dtype).removeprefix('torch.')} {shape}"
        wanted = " or ".join(str((batch, count, *size)) for count in channels)
        raise InputError(
            f"{self.name} returned {found} for {self._given(tensors)}. It must return float {wanted}. {_MANUAL}"
        )

    def _given(self, tensors: Tensors) -> str:
        return " and ".join(f"{key} {tuple(tensors[key].shape)}" for key in self.adapter.inputs)


def _stack(samples: Sequence[Sample], key: str, device: torch.device) -> Tensor:
    tensors = [tensors_of(sample, key)[key].as_subclass(Tensor).to(device, non_blocking=True) for sample in samples]
    return tensors[0][None] if len(tensors) == 1 else torch.stack(tensors)


def _briefly(error: Exception) -> str:
    """The error's first line, and the last place that it passed outside PyTorch."""
    frames = traceback.extract_tb(error.__traceback__)
    place = [frame for frame in frames if not Path(frame.filename).is_relative_to(Path(torch.__file__).parent)][-1]
    message = str(error).partition("\n")[0] or type(error).__name__
    return f"{message} ({Path(place.filename).name}, line {place.lineno})"
