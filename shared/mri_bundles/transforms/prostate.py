"""From a prostate network's output to a result on the scan."""

import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from mri_bundles.metrics.candidates import CandidateRule, extract_candidates
from mri_bundles.metrics.image import match_intensities
from mri_bundles.transforms.geometry import regrid
from mri_bundles.transforms.sample import Sample


class RestoreUnitsd(Transform):
    """Gives "pred", in [0, 1], the intensity units of "aliased": zero-filling leaves coarse contrast intact."""

    def __call__(self, data: Sample) -> Sample:
        prediction, aliased = data["pred"], data["aliased"]
        matched = match_intensities(prediction.as_tensor()[0], aliased.as_tensor()[0])
        return data | {"pred": MetaTensor(matched.clamp_min(0)[None], affine=aliased.affine), "image": aliased}


class Heatmapd(Transform):
    """Turns the logits in "pred" into likelihoods on the scan's grid, and marks where it looked as "searched".

    The channels of an ensemble's members follow their mean.
    """

    def __call__(self, data: Sample) -> Sample:
        logits, scan = data["pred"], data["scan"]
        heatmaps = logits.as_tensor().sigmoid()
        if len(heatmaps) > 1:
            heatmaps = torch.cat([heatmaps.mean(0, keepdim=True), heatmaps])
        cropped = MetaTensor(torch.cat([torch.ones_like(heatmaps[:1]), heatmaps]), affine=logits.affine)
        both = regrid(cropped, scan.shape[1:], scan.affine, "linear").as_tensor()
        return data | {"searched": both[:1] > 0, "pred": MetaTensor(both[1:], affine=scan.affine), "image": scan}


class Candidatesd(Transform):
    """Adds the lesion "candidates" of each heatmap in "pred"."""

    def __init__(self, *, rule: CandidateRule) -> None:
        self.rule = rule

    def __call__(self, data: Sample) -> Sample:
        return data | {"candidates": [extract_candidates(heatmap, self.rule) for heatmap in data["pred"].numpy()]}
