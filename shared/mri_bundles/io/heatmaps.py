"""Reading a detector's heatmap, and refusing those that would be scored as nonsense."""

from pathlib import Path

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.geometry import Volume
from mri_bundles.io.placement import check_geometry, lie_apart
from mri_bundles.io.volumes import read_volume

_LOWEST = -0.1  # interpolation leaves probabilities a little below zero; logits go far lower
_SQUASHED_ONE = 0.732  # what a second sigmoid or softmax makes of a probability of 1
_SQUASHED_ZERO = {"sigmoid": 0.5, "softmax": 0.269}
_LARGEST_LESION_ML = 100
_STRIDE = 4  # the background shows in every fourth voxel too


def read_heatmap(path: Path, partner: Volume, partner_name: str = "its scan") -> Volume:
    """A heatmap on its own grid, checked to hold likelihoods and to line up with its scan or label."""
    heatmap = read_volume(path)
    if lie_apart(heatmap, partner):
        raise InputError(
            f"{path} lies apart from {partner_name} in world coordinates. "
            "Save it with the scan's origin, spacing and orientation."
        )
    if heatmap.array.dtype.kind != "u" and heatmap.array.min() < _LOWEST:
        raise InputError(f"{path} holds negative values. Save probabilities, not logits.")
    check_geometry(path, heatmap, partner, partner_name)
    _check_background(path, heatmap)
    return heatmap


def _check_background(path: Path, heatmap: Volume) -> None:
    """A background far above zero would make the whole volume one candidate."""
    sample = heatmap.array[::_STRIDE, ::_STRIDE]
    filled = sample[sample > 0]  # zeros may be padding around the part that the detector saw
    millilitres = filled.size * _STRIDE**2 * heatmap.spacing.prod() / 1000
    mostly_filled = filled.size > sample.size / 2
    if not filled.size or not (mostly_filled or millilitres > _LARGEST_LESION_ML):
        return
    (low, usual), peak = np.percentile(filled, [10, 50]), heatmap.array.max()
    for function, zero in _SQUASHED_ZERO.items():
        if peak < _SQUASHED_ONE and zero - 0.001 <= low <= usual < zero + 0.03:
            raise InputError(
                f"{path} has a background of {usual:.2f}, as if a {function} had been applied twice. "
                "Save the probabilities without the second one."
            )
    if mostly_filled and usual > 0.98 * peak and sample.min() < usual / 2:
        raise InputError(
            f"{path} is near its highest value almost everywhere, like the probability of the background. "
            "Save the probability of a lesion."
        )
