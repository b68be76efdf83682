"""A bundle's reconstruction in memory, in three steps, so that a caller can alter a scan before it is undersampled."""

import torch
from monai.bundle import ConfigParser

from mri_bundles.errors import unwrapped
from mri_bundles.transforms.sample import Sample
from mri_bundles.workflow.contract import Contract
from mri_bundles.workflow.engines.prediction import Predictor


class Model:
    """The parts of an inference config, with the weights loaded."""

    def __init__(self, parser: ConfigParser) -> None:
        part = parser.get_parsed_content
        self.contract: Contract = part("contract")
        self.network, self.adapter = part("network").eval(), part("adapter")
        self.seen = part("weights").load_into(self.network)
        self._loading, self._undersampling = part("loading"), part("undersampling")
        self._predict = Predictor(self.network, part("inferer"), self.adapter, part("torch_device"))

    def load(self, item: Sample) -> Sample:
        """The fully sampled scan of a cohort's item."""
        return self._loading(item)

    def acquire(self, sample: Sample) -> Sample:
        """What an accelerated scan measures of it."""
        return self._undersampling(sample)

    @torch.no_grad()
    def reconstruct(self, sample: Sample) -> Sample:
        """Adds "pred": the magnitude, on the scan's grid and in its units."""
        with unwrapped():
            return self._predict([self.adapter.prepare(sample)])[0]
