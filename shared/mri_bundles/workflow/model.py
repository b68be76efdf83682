"""A bundle's model in memory, in three steps, so that a caller can alter a scan before it is undersampled."""

from collections.abc import Iterable, Iterator
from itertools import islice

import torch
from monai.bundle import ConfigParser

from mri_bundles.errors import unwrapped
from mri_bundles.transforms.sample import Sample
from mri_bundles.workflow.contract import Contract
from mri_bundles.workflow.data import SLICES_AT_ONCE
from mri_bundles.workflow.engines.prediction import Predictor


class Model:
    """The parts of an inference config, with the weights loaded."""

    def __init__(self, parser: ConfigParser) -> None:
        part = parser.get_parsed_content
        self.contract: Contract = part("contract")
        self.network, self.adapter = part("network").eval(), part("adapter")
        self.seen = part("weights").load_into(self.network)
        self._loading, self._undersampling = part("loading"), part("undersampling", default=None)
        self.device = part("torch_device")
        self._predict = Predictor(self.network, part("inferer"), self.adapter, self.device)

    def load(self, item: Sample) -> Sample:
        """The fully sampled scan of a cohort's item."""
        return self._loading(item)

    def acquire(self, sample: Sample) -> Sample:
        """What an accelerated scan measures of it."""
        return self._undersampling(sample)

    def reconstruct(self, sample: Sample) -> Sample:
        """Adds "pred": the magnitude on the scan's grid and in its units, or a detector's heatmaps."""
        return next(self.reconstruct_all([sample]))

    @torch.no_grad()
    def reconstruct_all(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """The same for the slices of one scan, in batches where the device gains from them."""
        prepared = map(self.adapter.prepare, samples)
        with unwrapped():
            while batch := list(islice(prepared, SLICES_AT_ONCE[self.device.type])):
                yield from self._predict(batch)
