"""Turning a reconstruction that cannot be trusted into a listed failure."""

from monai.transforms import Transform

from mri_bundles.kspace.error_estimate import error_of_scan, refuse_unreliable
from mri_bundles.transforms.sample import Sample


class RefuseUnreliabled(Transform):
    """Refuses a whole case whose "error_estimate" is above `limit`.

    A full scan that the run undersampled itself is never refused: that is an experiment, and its result is wanted.
    """

    def __init__(self, *, limit: float | None) -> None:
        self.limit = limit

    def __call__(self, data: Sample) -> Sample:
        if "error_estimate" in data and data["raw"].undersampled:
            error = error_of_scan(data["error_estimate"], data["pred"].movedim(-1, 0))
            refuse_unreliable(error, self.limit, data["raw"].path)
        return data
