"""From prepared samples to results in the scan's units, for evaluation and inference alike."""

from collections.abc import Callable, Sequence

import torch
from monai.data import MetaTensor
from monai.inferers import Inferer
from torch import nn

from mri_bundles.errors import InputError
from mri_bundles.networks import Ensemble, one_logit
from mri_bundles.transforms.adapter import Adapter
from mri_bundles.transforms.sample import Sample, with_tensors
from mri_bundles.workflow.engines.call import NetworkCall, Tensors, on_device
from mri_bundles.workflow.engines.replay import Replayed

KEPT_OUTPUTS = ("pred", "error_estimate", "loss")


class Predictor:
    """Samples of one shape go through the network together. With a `loss_function`, each gets its "loss"."""

    def __init__(
        self,
        network: nn.Module,
        inferer: Inferer,
        adapter: Adapter,
        device: torch.device,
        *,
        device_transform: Callable[[Sample], Sample] | None = None,
        loss_function: nn.Module | None = None,
        loss_takes: str = "pred",
        target: str | None = None,
    ) -> None:
        self.call = NetworkCall(network, inferer, adapter, target or adapter.target, loss_takes)
        self.adapter, self.device, self.device_transform = adapter, device, device_transform or adapter.on_device
        self.ensemble = isinstance(network, Ensemble)
        self.loss_function = None if self.ensemble else loss_function
        self.infer = Replayed(self._infer, inferer, [network, loss_function])

    def __call__(self, samples: Sequence[Sample]) -> list[Sample]:
        samples = [on_device(sample, self.device, self.device_transform) for sample in samples]
        results = []
        for part, tensors in self.call.batches(samples, len(samples), self.device):
            outputs = {key: value.cpu() for key, value in self.infer(tensors).items()}
            if not outputs["pred"].sum().isfinite():
                raise InputError(f"The network gave NaN for {part[0]['case'].image}. Check the scan and the weights.")
            for index, sample in enumerate(part):
                own = {key: value[index] for key, value in outputs.items()}
                if isinstance(sample["image"], MetaTensor):
                    own["pred"] = MetaTensor(own["pred"], affine=sample["image"].affine)
                results.append(self.adapter.restore(with_tensors(sample, own)))
        return results

    def _infer(self, tensors: Tensors) -> Tensors:
        outputs = self.call(tensors)
        if self.loss_function and self.call.target in tensors:
            outputs["loss"] = self.call.loss(self.loss_function, outputs, tensors).expand(len(outputs["pred"]))
        if not self.ensemble:
            outputs["pred"] = one_logit(outputs["pred"])
        return {key: outputs[key] for key in KEPT_OUTPUTS if key in outputs}
