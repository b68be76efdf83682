"""From a scan to a detector's input, and from its logits to a heatmap and lesion candidates."""

from collections.abc import Callable, Sequence

import torch
from monai.data import MetaTensor
from monai.transforms import Compose, Transform

from mri_bundles.metrics.candidates import CandidateRule, extract_candidates
from mri_bundles.transforms.adapter import Adapter
from mri_bundles.transforms.geometry import regrid
from mri_bundles.transforms.sample import Sample, as_volume


class DetectorAdapter(Adapter):
    """`steps` lead to the region that the detector searches. It gives one logit, or two for a softmax."""

    makes, target, label, channels = "heatmaps", "lesion_crop", "lesions", (1, 2)

    def __init__(self, *, takes: str, steps: Sequence[Callable[[Sample], Sample]]) -> None:
        super().__init__(takes=takes)
        self.steps = Compose(steps)

    def prepare(self, sample: Sample) -> Sample:
        return self.steps(sample)

    def restore(self, sample: Sample) -> Sample:
        """Likelihoods on the scan's grid, and the region "searched". An ensemble's members follow their mean."""
        logits, scan = as_volume(sample["pred"]), sample["scan"]
        heatmaps = logits.as_tensor().sigmoid()
        if len(heatmaps) > 1:
            heatmaps = torch.cat([heatmaps.mean(0, keepdim=True), heatmaps])
        cropped = MetaTensor(torch.cat([torch.ones_like(heatmaps[:1]), heatmaps]), affine=logits.affine)
        both = regrid(cropped, scan.shape[1:], scan.affine, "linear").as_tensor()
        return sample | {"searched": both[:1] > 0, "pred": MetaTensor(both[1:], affine=scan.affine), "image": scan}


class Candidatesd(Transform):
    """Adds the lesion "candidates" of each heatmap in "pred"."""

    def __init__(self, *, rule: CandidateRule) -> None:
        self.rule = rule

    def __call__(self, data: Sample) -> Sample:
        return data | {"candidates": [extract_candidates(heatmap, self.rule) for heatmap in data["pred"].numpy()]}
