"""Where the discs go."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from mri_bundles.metrics.regions import bounding_box
from mri_bundles.study.probe.discs import Disc

DARKEST = 0.25  # of the region's median. A contrast relative to air would mean nothing.


def possible_centres(
    images: np.ndarray, region: np.ndarray, pixel_mm: tuple[float, float], discs: list[Disc]
) -> dict[float, np.ndarray]:
    """For each size, the centres (site, 3) that put the disc inside `region` and its ring inside the image.

    In a region that is too thin for a disc, the centres keep to the deeper half of the region.
    """
    box = bounding_box(region)
    tissue = region[box] & (images[box] > DARKEST * np.median(images[region]))
    depth = np.stack([ndimage.distance_transform_edt(np.pad(one, 1), pixel_mm)[1:-1, 1:-1] for one in region[box]])
    centres = {}
    for disc in discs:
        found = np.argwhere(tissue & (depth >= min(disc.size_mm, depth.max()) / 2)) + [side.start for side in box]
        in_plane = found[:, 1:]
        centres[disc.size_mm] = found[((in_plane >= disc.half) & (in_plane < images.shape[1:] - disc.half)).all(1)]
    return centres


def layouts(
    centres: dict[float, np.ndarray],
    wanted: dict[Disc, int],
    *,
    axis: int,
    step_mm: float,
    random: np.random.Generator,
) -> Iterator[dict[Disc, np.ndarray]]:
    """The `wanted` number of sites for each disc, packed into few sets. One reconstruction shows one set.

    A disc's aliasing runs along its rows, so no disc shares a row with another disc or its ring. Rows are counted
    along `axis` of the images, `step_mm` apart.
    """
    missing = dict(wanted)
    slices = np.unique(np.concatenate([centres[disc.size_mm][:, 0] for disc in wanted]))
    while any(missing.values()):
        placed: dict[Disc, list[np.ndarray]] = {}
        for index in random.permutation(slices):
            free = {disc: centres[disc.size_mm][centres[disc.size_mm][:, 0] == index] for disc in wanted}
            while fitting := [disc for disc in wanted if missing[disc] and len(free[disc])]:
                disc = max(fitting, key=lambda disc: (missing[disc], disc.size_mm))
                site = random.choice(free[disc])
                placed.setdefault(disc, []).append(site)
                missing[disc] -= 1
                for other, places in free.items():
                    apart_mm = np.abs(places[:, axis] - site[axis]) * step_mm
                    free[other] = places[apart_mm >= disc.reach_mm + other.outer_mm]
        yield {disc: np.array(sites) for disc, sites in placed.items()}
