"""Between a bundle's samples and any network: the same steps in training, evaluation and inference."""

from mri_bundles.transforms.sample import Sample

# By what a model takes: the sample's keys that become the arguments of its `forward`.
INPUTS = {
    "magnitudes": ("image",),
    "whole_magnitudes": ("image",),
    "complex_images": ("measured", "mask"),
    "kspace": ("measured_kspace", "mask"),
}


class Adapter:
    """Scales a sample and gives it the form that the network `takes`; then gives the output its grid and units back."""

    makes = "reconstructions"
    target = "reference"  # the key that the loss compares the output with
    label = "reference"  # the key that metrics compare the result with
    channels: tuple[int, ...] = (1,)  # that the output may have

    def __init__(self, *, takes: str) -> None:
        self.takes, self.inputs = takes, INPUTS[takes]

    def prepare(self, sample: Sample) -> Sample:
        """The steps that run in the loader."""
        return sample

    def on_device(self, sample: Sample) -> Sample:
        """The steps that run where the network does."""
        return sample

    def restore(self, sample: Sample) -> Sample:
        """The steps after the network, whose output is in "pred"."""
        return sample
