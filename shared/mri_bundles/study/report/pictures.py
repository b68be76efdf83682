"""The arms' images as a radiologist sees them: axial, anterior up, the patient's left on the right."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from mri_bundles.io.volumes import Volume, read_volume, to_axial
from mri_bundles.study.changes import centre, radius
from mri_bundles.study.settings import REFERENCE
from mri_bundles.study.tables import Row, Tables, image_file

FIELD_MM = 64
RING_GAP_MM = 4


def windowed(path: Path) -> Volume:
    """The image in 8 bits. Each gets its own window, so that brightness tells no reader which arm it is."""
    volume = to_axial(read_volume(path))
    low, high = np.percentile(volume.array[::2, ::2], [0.5, 99.7])
    grey = (volume.array - low) / max(high - low, 1e-6)
    return Volume((255 * grey.clip(0, 1)).round().astype(np.uint8), volume.affine)


def png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


@dataclass(frozen=True)
class Tile:
    """A square of one slice, (row, column). `ring` is the finding's x, y and radius, as shares of the side."""

    arm: str
    confidence: float
    found: bool
    pixels: np.ndarray
    ring: tuple[float, float, float]


@dataclass(frozen=True)
class Panel:
    """One row of changes.csv, seen in several arms."""

    place: Row
    tiles: list[Tile]


def panel(output: Path, rows: list[Row], threshold: float) -> Panel:
    """The reference, then each arm of `rows`, which are all about one place."""
    place = rows[0]
    confidences = {REFERENCE: place["reference_confidence"]} | {row["arm"]: row["confidence"] for row in rows}
    tiles = [
        Tile(arm, confidence, confidence > threshold, *_around(windowed(image_file(output, arm, place["case"])), place))
        for arm, confidence in confidences.items()
    ]
    return Panel(place, tiles)


def _around(volume: Volume, place: Row) -> tuple[np.ndarray, tuple[float, float, float]]:
    voxel, shape = np.linalg.solve(volume.affine, [*centre(place), 1])[:3], np.array(volume.array.shape)
    side = min(round(FIELD_MM / volume.spacing[0]), *shape[:2])
    x, y = np.clip(np.round(voxel[:2] - side / 2), 0, shape[:2] - side).astype(int)
    pixels = volume.array[x : x + side, y : y + side, np.clip(round(voxel[2]), 0, shape[2] - 1)].T
    size = (radius(place) + RING_GAP_MM) / volume.spacing[0]
    return pixels, ((voxel[0] - x + 0.5) / side, (voxel[1] - y + 0.5) / side, size / side)


def least_alike(output: Path, tables: Tables, most: int) -> dict[str, dict[str, tuple[np.ndarray, float]]]:
    """The cases of lowest mean SSIM: for each, every arm's middle slice and SSIM."""
    ssim: dict[str, dict[str, float]] = {case: {} for case in tables.patients}
    for row in tables.quality:
        ssim[row["case"]][row["arm"]] = row["ssim"]

    def middle(arm: str, case: str) -> np.ndarray:
        array = windowed(image_file(output, arm, case)).array
        return array[:, :, array.shape[2] // 2].T

    cases = sorted(ssim, key=lambda case: sum(ssim[case].values()))[:most]
    return {case: {arm: (middle(arm, case), ssim[case][arm]) for arm in tables.arms} for case in cases}


def worst_lesions(changes: list[Row], most: int) -> list[list[Row]]:
    """The lesions that some arm lost, by the confidence that they lose over all arms: for each, its row per arm."""
    lesions: dict[tuple[str, int], list[Row]] = {}
    for row in changes:
        if row["what"] == "lesion":
            lesions.setdefault((row["case"], row["lesion"]), []).append(row)
    lost = [rows for rows in lesions.values() if any(row["status"] == "lost" for row in rows)]
    return sorted(lost, key=lambda rows: sum(row["confidence"] - row["reference_confidence"] for row in rows))[:most]
