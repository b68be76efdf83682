"""From the measured lines of one slice to a network's input, and from its output to an image."""

from monai.transforms import RandomizableTransform

from mri_bundles.kspace.coils import combined, scaled_zero_filled
from mri_bundles.kspace.fourier import centre_crop, fftc, ifftc
from mri_bundles.transforms.adapter import Adapter
from mri_bundles.transforms.raw import CompressCoilsd
from mri_bundles.transforms.sample import Sample, tensors_of, with_tensors


class RandRowsd(RandomizableTransform):
    """Narrows a slice to a strip of `rows` with anatomy in it. Aliasing runs along rows, so a strip is a whole task."""

    def __init__(self, *, rows: int | None) -> None:
        super().__init__()
        self.rows = rows

    def __call__(self, data: Sample) -> Sample:
        if self.rows is None or data["mask"].shape[-2] > 1:
            return data
        brightness = data["reference"][0].double().mean(1).numpy() + 1e-30
        middle = self.R.choice(len(brightness), p=brightness / brightness.sum())
        top = max(0, min(middle - self.rows // 2, len(brightness) - self.rows))
        strip = slice(top, top + self.rows)
        return data | {"rows": data["rows"][strip], "reference": data["reference"][:, strip]}


class BrainAdapter(Adapter):
    """Zero-fills the "lines", and divides by the spread of their RSS image, so that the loss weighs every slice alike.

    Magnitudes are cropped to the image. Complex inputs keep their full size along every undersampled axis.
    """

    def __init__(self, *, takes: str, coils: int, compress_coils: bool) -> None:
        super().__init__(takes=takes)
        self.compress = CompressCoilsd(coils=coils) if compress_coils else None

    def prepare(self, sample: Sample) -> Sample:
        return self.compress(sample) if self.compress else sample

    def on_device(self, sample: Sample) -> Sample:
        scan = sample["raw"]
        rows = sample["rows"] if sample["mask"].shape[-2] == 1 else range(scan.readout)
        size = (len(sample["rows"]), scan.size[1])
        measured, image, scale = scaled_zero_filled(sample["lines"], sample["columns"], scan.width, rows, size)
        others = tensors_of(sample, "noise", "calibration", "reference")
        if "calibration" in others:  # it needs the field of view of the images
            others["calibration"] = fftc(ifftc(others["calibration"], (-2,))[:, rows.start : rows.stop], (-2,))
        sample = with_tensors(sample, {key: value / scale.clamp_min(1e-37) for key, value in others.items()})
        if "mask" in self.inputs:
            sample["measured"] = measured
        if "measured_kspace" in self.inputs:
            sample["measured_kspace"] = fftc(measured) * sample["mask"]
        return sample | {"image": image, "scale": scale}

    def restore(self, sample: Sample) -> Sample:
        """Keeps the zero-filled RSS as "image", to show beside the result."""
        size = (len(sample["rows"]), sample["raw"].size[1])
        images = {"pred": centre_crop(sample["pred"], size), "image": combined(sample["image"])}
        images |= tensors_of(sample, "reference")
        images["pred"] = images["pred"] * sample["image"].any().cpu()  # a network's biases would paint an empty slice
        return with_tensors(sample, {key: image.cpu() * sample["scale"].cpu() for key, image in images.items()})
