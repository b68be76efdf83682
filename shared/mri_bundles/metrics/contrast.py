"""How much brighter a region of an image is than the ring around it."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

RING_GAP_MM, RING_WIDTH_MM = 1.0, 2.0


def ring_reach(pixel_mm: Sequence[float]) -> float:
    """How far a ring reaches from its region, in mm. It is at least one pixel wide."""
    return RING_GAP_MM + max(RING_WIDTH_MM, *pixel_mm)


def ring_around(region: np.ndarray, pixel_mm: Sequence[float]) -> np.ndarray:
    """The pixels 1 to 3 mm outside a boolean 2D `region`. The gap leaves out a lesion's soft edge."""
    distance = ndimage.distance_transform_edt(~region, pixel_mm)
    return (distance > RING_GAP_MM) & (distance <= ring_reach(pixel_mm))


def contrast_of(image: np.ndarray, reference: np.ndarray, region: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """The mean of `image` in `region` minus that in `ring`, over the brightness of `reference` in both.

    The masks cover the last axes of the images, so a stack of images gives a contrast for each.
    """
    return (image[..., region].mean(-1) - image[..., ring].mean(-1)) / reference[..., region | ring].mean(-1)


def brightness_ratio(image: np.ndarray, reference: np.ndarray, where: np.ndarray) -> float:
    """The gain of `image` against `reference`: the ratio of their sums over the pixels `where`, or 1 if one is blank.

    Blurring and aliasing move signal about but keep its sum, so they do not pass for a gain.
    """
    own, wanted = (float(one[where].sum(dtype=float)) for one in (image, reference))
    return own / wanted if own > 0 and wanted > 0 else 1.0
