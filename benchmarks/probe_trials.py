"""What the probe is checked with: arms that are built to fool it, fresh sites, and the value that a mask predicts."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import ndimage

from mri_bundles.study.probe.arms import Arm
from mri_bundles.study.probe.discs import Disc
from mri_bundles.study.probe.readings import Reader, Reconstruct
from mri_bundles.study.probe.scans import Scan
from mri_bundles.study.probe.sites import apart, by_disc
from mri_bundles.study.probe.summary import summarise

Change = Callable[[np.ndarray, float], np.ndarray]  # of fully sampled (slice, row, column), and the pixel size in mm


def blur(images: np.ndarray, pixel_mm: float, sigma_mm: float = 1) -> np.ndarray:
    return ndimage.gaussian_filter(images, sigma_mm / pixel_mm, axes=(1, 2))


def sharpen(images: np.ndarray, pixel_mm: float) -> np.ndarray:
    return 2 * images - blur(images, pixel_mm)


def gain(images: np.ndarray, pixel_mm: float) -> np.ndarray:
    return 1.3 * images


def paint_out(images: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Fills the gland's spots of under 7 mm that are over 20% dark. Fainter texture stays, so the image looks right."""
    smooth = blur(images, pixel_mm, 0.5)
    around = ndimage.grey_closing(smooth, (1, *[round(7 / pixel_mm)] * 2))
    spots = ndimage.maximum_filter(smooth < 0.8 * around, round(4 / pixel_mm) | 1, axes=(1, 2))
    down, across = ((np.arange(size) - (size - 1) / 2) * pixel_mm for size in images.shape[1:])
    return images + (around - smooth) * (spots & (np.hypot(down[:, None] / 19, across / 23) < 1))


def add_spots(images: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Dark spots of about 5 mm and 50%, one in 300 mm², at other places whenever the image changes."""
    random = np.random.default_rng(int(images.sum(dtype=float) * 1000))
    points = (random.random(images.shape) < pixel_mm**2 / 300).astype(np.float32)
    spots = blur(points, pixel_mm, 2) * 2 * np.pi * (2 / pixel_mm) ** 2
    return images * (1 - 0.5 * spots.clip(0, 1))


CHANGES: dict[str, Change] = {
    "gain": gain,
    "blur": blur,
    "sharpen": sharpen,
    "paints out spots": paint_out,
    "adds spots": add_spots,
}


def arm_of(change: Change) -> Arm:
    def on(scan: Scan) -> Reconstruct:
        return lambda factor, wanted: change((scan.images * factor)[wanted], scan.pixel_mm[0])

    return on


def _uniform_layouts(
    reader: Reader, sizes: Sequence[float], count: int, random: np.random.Generator
) -> list[dict[Disc, np.ndarray]]:
    """Sites drawn evenly from the region, and not packed as the probe's are. Each joins the first layout with room."""
    layouts: list[list[tuple[Disc, np.ndarray]]] = []
    for size in sizes:
        disc = reader.discs[size]
        for site in random.choice(reader.centres[size], count):
            for placed in layouts:
                if all(apart(reader.scan, other, at, disc, site[None]) for other, at in placed):
                    placed.append((disc, site))
                    break
            else:
                layouts.append([(disc, site)])
    return [by_disc(placed) for placed in layouts]


def table_of(sites: pd.DataFrame) -> pd.DataFrame:
    """One arm's rows of probe.csv, where each case is a patient."""
    return summarise(sites.assign(arm=""), {case: case for case in sites["case"].unique()}, replicates=200, seed=0)


def on_fresh_sites(table: pd.DataFrame, readers: Sequence[Reader], count: int) -> pd.DataFrame:
    """One arm's rows of probe.csv, with the shares of fresh sites that read above the false contrast.

    "found" is of `count` discs a scan, inserted at the detection limit where that is under 100%. "false" is of
    empty sites.
    """
    random, by_size = np.random.default_rng(1), table.set_index("size_mm")
    limits = {size: limit for size, limit in by_size["detection_limit"].items() if 0 < limit < 1}
    empty = pd.concat([rows for reader in readers for rows in reader.empty_sites(1000, random)])
    discs = [
        reader.read(layout, limits)[0]
        for reader in readers
        for layout in _uniform_layouts(reader, list(limits), count, random)
    ]

    def above(sites: pd.DataFrame, column: str) -> pd.Series:
        higher = sites[column] > sites["size_mm"].map(by_size["false_contrast"])
        return table["size_mm"].map(higher.groupby(sites["size_mm"].to_numpy()).mean())

    return table.assign(found=above(pd.concat(discs), "reading") if discs else np.nan, false=above(empty, "without"))


def kept_by_mask(mask: np.ndarray, size_mm: float, pixel_mm: tuple[float, float]) -> float:
    """The contrast that a disc keeps when only the lines of a centred `mask` (phase,) are measured."""
    disc = Disc(size_mm, pixel_mm)
    height, width = disc.profile.shape
    alone = np.pad(disc.profile, [(0, 0), (0, len(mask) - width)])
    measured = np.fft.ifft(np.fft.fft(alone) * np.fft.ifftshift(mask)).real[:height, :width]
    weights = disc.inside / disc.inside.sum() - disc.ring / disc.ring.sum()
    return float((weights * measured).sum() / (weights * disc.profile).sum())
