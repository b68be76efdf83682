"""Where the discs go."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from mri_bundles.metrics.regions import bounding_box
from mri_bundles.study.probe.discs import Disc
from mri_bundles.study.probe.scans import Scan

DARKEST = 0.25  # of the region's median. A contrast relative to air would mean nothing.


def possible_centres(scan: Scan, discs: list[Disc]) -> dict[float, np.ndarray]:
    """For each size, the centres (site, 3) that put the disc inside the region and its ring inside the image.

    A disc may overhang a thin region, but there are no centres in a region that is less than half as wide as it.
    """
    images, region, pixel_mm = scan.images, scan.region, scan.pixel_mm
    box = bounding_box(region)
    tissue = region[box] & (images[box] > DARKEST * np.median(images[region]))
    depth = np.stack([ndimage.distance_transform_edt(np.pad(one, 1), pixel_mm)[1:-1, 1:-1] for one in region[box]])
    centres = {}
    for disc in discs:
        least_depth = np.clip(depth.max() / 2, disc.size_mm / 4, disc.size_mm / 2)
        found = np.argwhere(tissue & (depth >= least_depth)) + [side.start for side in box]
        in_plane = found[:, 1:]
        centres[disc.size_mm] = found[((in_plane >= disc.half) & (in_plane < images.shape[1:] - disc.half)).all(1)]
    return centres


def apart(scan: Scan, disc: Disc, site: np.ndarray, other: Disc, places: np.ndarray) -> np.ndarray:
    """Which `places` (site, 3) can hold the `other` disc in the same reconstruction as `disc` at `site`.

    A disc's aliasing runs along its rows, so no disc shares a row with another disc or its ring. A 3D network mixes
    neighbouring slices, so no disc lies directly above another either.
    """
    offsets_mm = np.abs(places[:, 1:] - site[1:]) * scan.pixel_mm
    slices_away = np.abs(scan.slices[places[:, 0]] - scan.slices[site[0]])
    in_other_rows = offsets_mm[:, scan.row_axis - 1] >= disc.reach_mm + other.outer_mm
    beside = np.hypot(*offsets_mm.T) >= disc.outer_mm + other.outer_mm
    return np.where(slices_away == 0, in_other_rows, (slices_away > 1) | beside)


def layouts(
    scan: Scan, centres: dict[float, np.ndarray], wanted: dict[Disc, int], random: np.random.Generator
) -> Iterator[dict[Disc, np.ndarray]]:
    """The `wanted` number of sites for each disc, packed into few slices. One reconstruction shows one layout."""
    missing = dict(wanted)
    slices = np.unique(np.concatenate([centres[disc.size_mm][:, 0] for disc in wanted]))
    while any(missing.values()):
        placed: list[tuple[Disc, np.ndarray]] = []
        for index in random.permutation(slices):
            free = {disc: centres[disc.size_mm][centres[disc.size_mm][:, 0] == index] for disc in wanted}
            for disc, site in placed:
                if abs(site[0] - index) == 1:
                    free = _still_free(scan, free, disc, site)
            while fitting := [disc for disc in wanted if missing[disc] and len(free[disc])]:
                disc = max(fitting, key=lambda disc: (missing[disc], disc.size_mm))
                site = random.choice(free[disc])
                placed.append((disc, site))
                missing[disc] -= 1
                free = _still_free(scan, free, disc, site)
        yield by_disc(placed)


def by_disc(placed: list[tuple[Disc, np.ndarray]]) -> dict[Disc, np.ndarray]:
    return {disc: np.array([site for other, site in placed if other is disc]) for disc in dict(placed)}


def _still_free(scan: Scan, free: dict[Disc, np.ndarray], disc: Disc, site: np.ndarray) -> dict[Disc, np.ndarray]:
    return {other: places[apart(scan, disc, site, other, places)] for other, places in free.items()}
