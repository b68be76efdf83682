"""How much of each real lesion's contrast an image keeps. It needs masks, but no detector."""

from math import ceil, nan, pi

import numpy as np
from scipy import ndimage

from mri_bundles.io.volumes import Volume, to_axial
from mri_bundles.metrics.contrast import brightness_ratio, contrast_of, ring_around, ring_reach
from mri_bundles.metrics.regions import places
from mri_bundles.study.tables import Row


def lesion_contrasts(image: Volume, scan: Volume, lesions: Volume) -> list[Row]:
    """A row for each of the numbered `lesions`.

    A lesion is compared with the ring around it in each of its slices, without other lesions and empty background.
    Its size is the diameter of a disc as large as its largest cross-section.
    """
    if not lesions.array.any():
        return []
    image, scan, lesions = map(to_axial, (image, scan, lesions))
    pixel_mm = lesions.spacing[:2].tolist()
    own, reference = (volume.array - min(volume.array.min(), 0) for volume in (image, scan))  # z-scores are negative
    coarse = reference[::4, ::4]
    gain = brightness_ratio(own[::4, ::4], coarse, coarse > coarse.mean())
    rows = []
    for number, (box, place) in enumerate(
        zip(ndimage.find_objects(lesions.array), places(lesions.array, lesions.affine), strict=True), 1
    ):
        reach = [ceil(ring_reach(pixel_mm) / size) for size in pixel_mm] + [0]
        box = tuple(slice(max(side.start - by, 0), side.stop + by) for side, by in zip(box, reach, strict=True))
        region, around = lesions.array[box] == number, reference[box]
        ring = np.stack([ring_around(region[..., z], pixel_mm) for z in range(region.shape[-1])], -1)
        ring &= (lesions.array[box] == 0) & (around > 0)
        both = np.stack([own[box] / gain, around])
        contrast, before = contrast_of(both, around, region, ring).tolist() if ring.any() else (nan, nan)
        size = 2 * (region.sum((0, 1)).max() * np.prod(pixel_mm) / pi) ** 0.5
        kept = contrast / before if before else nan
        rows.append(
            {"lesion": number, "size_mm": round(size, 1)} | place | {"contrast": contrast, "contrast_kept": kept}
        )
    return rows
