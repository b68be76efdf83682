"""From an undersampled prostate scan to a reconstruction network's input, and from its output to an image."""

from collections.abc import Callable, Sequence

from monai.data import MetaTensor
from monai.transforms import Compose

from mri_bundles.kspace.fourier import fftc
from mri_bundles.metrics.image import match_intensities
from mri_bundles.transforms.adapter import Adapter
from mri_bundles.transforms.geometry import regrid
from mri_bundles.transforms.sample import Sample, as_volume, tensors_of, with_tensors

Step = Callable[[Sample], Sample]


def prostate_adapter(*, takes: str, steps: Sequence[Step], scored: bool) -> Adapter:
    """`steps` lead to the paper's grid and to [0, 1]. A `scored` result ends there, any other on the scan's grid."""
    kind = PaperGridAdapter if takes == "magnitudes" else ScanGridAdapter
    return kind(takes=takes, steps=steps, scored=scored)


class _ProstateAdapter(Adapter):
    def __init__(self, *, takes: str, steps: Sequence[Step], scored: bool) -> None:
        super().__init__(takes=takes)
        self.to_paper_grid, self.scored = Compose(steps), scored


class PaperGridAdapter(_ProstateAdapter):
    """The network works on the paper's grid, in [0, 1]."""

    def prepare(self, sample: Sample) -> Sample:
        return self.to_paper_grid(sample | {"zero_filled": sample["image"]})

    def restore(self, sample: Sample) -> Sample:
        """Zero-filling leaves the coarse contrast intact, so that gives the result its units."""
        if self.scored:
            return sample
        zero_filled = as_volume(sample["zero_filled"])
        prediction = regrid(as_volume(sample["pred"]), zero_filled.shape[1:], zero_filled.affine, "linear")
        matched = match_intensities(prediction.as_tensor()[0], zero_filled.as_tensor()[0])
        return sample | {
            "pred": MetaTensor(matched.clamp_min(0)[None], affine=zero_filled.affine),
            "image": zero_filled,
        }


class ScanGridAdapter(_ProstateAdapter):
    """The network works on the scan's own grid, divided by the peak of the zero-filled image."""

    def prepare(self, sample: Sample) -> Sample:
        scale = as_volume(sample["image"]).as_tensor().abs().max().clamp_min(1e-30)
        scaled = {key: value / scale for key, value in tensors_of(sample, "image", "measured", "reference").items()}
        if "measured_kspace" in self.inputs:
            scaled["measured_kspace"] = fftc(scaled["measured"], (1, 2)) * sample["mask"]
        return with_tensors(sample, scaled) | {"scale": scale, "zero_filled": sample["image"]}

    def restore(self, sample: Sample) -> Sample:
        zero_filled, scale = sample["zero_filled"], sample["scale"]
        change = sample["pred"] - sample["image"]  # so that what the network leaves alone comes back exactly
        sample = sample | {"pred": zero_filled + change * scale, "image": zero_filled}
        if "reference" in sample:
            sample["reference"] = sample["reference"] * scale
        return self.to_paper_grid(sample) if self.scored else sample
