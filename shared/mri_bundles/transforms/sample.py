"""What transforms, engines and handlers hand to each other: a case, or one slice of it, and its data by name."""

from collections.abc import Mapping
from typing import TypedDict, cast

import numpy as np
from monai.data import MetaTensor
from torch import Tensor

from mri_bundles.io.cases import Case
from mri_bundles.io.raw import RawScan
from mri_bundles.metrics.candidates import Candidates


class Sample(TypedDict, total=False):
    """Each step adds keys. A prostate's images are (channel, x, y, z), and a brain slice's (channel, row, column)."""

    case: Case
    error: str  # why the case cannot be used

    # A prostate volume.
    scan: MetaTensor  # as it was read, on its own grid
    file_affine: Tensor  # of the file's own axis order
    acquired_lines: dict[int, int]  # by axis, where the list or the file states them
    phase_axis: int | None
    phase: Tensor  # radians, if the simulated phase is not to be drawn
    lesions: MetaTensor  # the lesion mask on the scan's grid
    lesion_crop: MetaTensor  # the same, on the detector's grid

    # A slice of a raw brain scan.
    raw: RawScan
    slice: int
    slices: int
    rows: range  # of the readout's image, which the result keeps
    kspace: np.ndarray  # (coil, readout, phase), before any mask
    lines: Tensor  # the measured columns of it
    columns: Tensor  # where they lie
    noise: Tensor
    calibration: Tensor

    # What the accelerated scan gives a network.
    mask: Tensor  # true where k-space is known
    lines_kept: int
    lines_acquired: int
    image: Tensor  # magnitudes
    measured: Tensor  # complex zero-filled images
    measured_kspace: Tensor
    hidden: Tensor  # measured k-space that self-supervised training keeps from the network
    zero_filled: Tensor  # a prostate's "image" before it was scaled or resampled
    scale: Tensor  # by which the network's inputs were divided
    reference: Tensor  # the fully sampled image

    # Results.
    pred: Tensor
    label: Tensor  # for MONAI's metrics: whatever "pred" is compared with
    loss: Tensor
    error_estimate: Tensor
    searched: Tensor  # where a detector looked
    candidates: list[Candidates]


def tensors_of(sample: Sample, *keys: str) -> dict[str, Tensor]:
    """A sample's tensors: all of them, or those among `keys`."""
    return {key: value for key, value in sample.items() if isinstance(value, Tensor) and (key in keys or not keys)}


def as_volume(image: Tensor) -> MetaTensor:
    """A prostate's images also know their place in the patient."""
    assert isinstance(image, MetaTensor)
    return image


def with_tensors(sample: Sample, tensors: Mapping[str, Tensor]) -> Sample:
    return cast(Sample, {**sample, **tensors})
