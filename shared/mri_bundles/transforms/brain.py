"""From one slice of a raw file to a network's input. Each transform maps a dictionary to a dictionary."""

from monai.transforms import RandomizableTransform, Transform

from mri_bundles.kspace.coils import combined
from mri_bundles.kspace.fourier import centre_crop, power, zero_filled
from mri_bundles.transforms.sample import Sample


class RandRowsd(RandomizableTransform):
    """Narrows a slice to a strip of `rows` with anatomy in it. Aliasing runs along rows, so a strip is a whole task."""

    def __init__(self, *, rows: int) -> None:
        super().__init__()
        self.rows = rows

    def __call__(self, data: Sample) -> Sample:
        brightness = data["reference"][0].double().mean(1).numpy() + 1e-30
        middle = self.R.choice(len(brightness), p=brightness / brightness.sum())
        top = max(0, min(middle - self.rows // 2, len(brightness) - self.rows))
        strip = slice(top, top + self.rows)
        return data | {"rows": data["rows"][strip], "reference": data["reference"][:, strip]}


class ZeroFilld(Transform):
    """Inverse-transforms "lines" into "image": cropped coil magnitudes.

    With `keep_phase` it also adds "measured", the complex images, uncropped along every undersampled axis.
    """

    def __init__(self, *, keep_phase: bool) -> None:
        self.keep_phase = keep_phase

    def __call__(self, data: Sample) -> Sample:
        scan, mask = data["scan"], data["mask"]
        rows = data["rows"] if mask.shape[-2] == 1 else range(scan.readout)
        measured = zero_filled(data["lines"], data["columns"], scan.width, rows)
        data = data | {"image": power(centre_crop(measured, (len(data["rows"]), scan.size[1]))).sqrt_()}
        if self.keep_phase:
            data["measured"] = measured
        return data


class ScaleByInputd(Transform):
    """Divides `keys` by the spread of the zero-filled RSS, so that the loss weighs every slice alike."""

    def __init__(self, *, keys: list[str]) -> None:
        self.keys = keys

    def __call__(self, data: Sample) -> Sample:
        spread = combined(data["image"]).std().clamp_min(1e-30)
        return data | {key: data[key] / spread for key in self.keys if key in data}


class FinishSliced(Transform):
    """Crops "pred" to the scan's image size, and keeps the zero-filled RSS as "image" to show beside it."""

    def __call__(self, data: Sample) -> Sample:
        return data | {"pred": centre_crop(data["pred"], data["scan"].size), "image": combined(data["image"])}
