"""Each case's pictures for the viewer. They are kept in a folder beside the report, and made only once."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mri_bundles.io.files import atomic, stamp
from mri_bundles.io.tables import write_json
from mri_bundles.study.pages.pictures import Comparison, Marker, Stack, Tile, grey, sheet
from mri_bundles.study.pages.scans import THREADS, read_alike
from mri_bundles.study.tables import Tables

FOLDER = "report_images"
SURROUNDINGS_MM = 48  # kept on every side of a finding
CLOSE_UP_MM, RING_GAP_MM = 64, 4
Point = tuple[float, float, float]


@dataclass(frozen=True)
class CasePictures:
    """A stack for each arm. `affine` takes their (column, row, slice) to RAS millimetres."""

    stacks: dict[str, Stack]
    affine: np.ndarray

    def tiles(self, notes: Mapping[str, str]) -> list[Tile]:
        return [Tile(arm, note, self.stacks[arm]) for arm, note in notes.items()]

    def close_up(self, title: str, caption: str, notes: Mapping[str, str], at: Point, radius_mm: float) -> Comparison:
        """The arms that have `notes`, with a ring around a finding."""
        tiles, pixel_mm = self.tiles(notes), float(np.linalg.norm(self.affine[:3, 0]))
        column, row, depth = _voxels(self.affine, [at])[0]
        index = min(max(round(depth), 0), tiles[0].stack.shape[0] - 1)
        marker = Marker(index, row, column, (radius_mm + RING_GAP_MM) / pixel_mm)
        return Comparison(title, caption, tiles, marker, round(CLOSE_UP_MM / pixel_mm))


def case_pictures(tables: Tables, wanted: Mapping[str, Sequence[Point]]) -> dict[str, CasePictures]:
    """Of each `wanted` case whose images are at hand: the part around its points, or the whole scan if it has none."""
    cases = [case for case in wanted if all(tables.image(arm, case).is_file() for arm in tables.arms)]
    with ThreadPoolExecutor(THREADS) as threads:
        records = dict(zip(cases, threads.map(lambda case: _record(tables, case, wanted[case]), cases), strict=True))
    in_use = {record.stem for record in records.values()}
    for file in (tables.output / FOLDER).glob("[0-9a-f]" * 16 + ".*") if records else ():
        if file.name[:16] not in in_use:
            file.unlink()
    return {case: _load(record, tables.arms) for case, record in records.items()}


def _record(tables: Tables, case: str, points: Sequence[Point]) -> Path:
    """The file that describes a case's pictures. It is named after what they are made from, and written last."""
    files = [tables.image(arm, case) for arm in tables.arms]
    made_from = (tables.provenance["data"], [stamp(file) for file in files], sorted(set(points)))
    record = tables.output / FOLDER / f"{hashlib.sha256(repr(made_from).encode()).hexdigest()[:16]}.json"
    if all(file.is_file() for file in (record, *(_picture(record, index) for index in range(len(files))))):
        return record

    scans = read_alike(files, rescaled=[tables.image(arm, case) for arm in tables.arms_in_other_units])
    start, stop = np.zeros(2, int), np.array(scans.images[0].shape[:0:-1])
    if points:
        voxels, reach = _voxels(scans.affine, points)[:, :2].clip(0, stop), SURROUNDINGS_MM / scans.pixel_mm
        start, stop = np.array([voxels.min(axis=0) - reach, voxels.max(axis=0) + reach]).clip(0, stop).astype(int)
    for index, image in enumerate(scans.images):
        pixels = grey(image[:, start[1] : stop[1], start[0] : stop[0]], 0, 1)
        with atomic(_picture(record, index)) as partial:
            partial.write_bytes(sheet(pixels))
    affine = np.column_stack([scans.affine[:, :3], scans.affine @ [*start, 0, 1]])
    write_json(record, {"shape": pixels.shape, "aspect": scans.aspect, "affine": affine})
    return record


def _picture(record: Path, arm_index: int) -> Path:
    return record.with_suffix(f".{arm_index}.png")


def _load(record: Path, arms: Sequence[str]) -> CasePictures:
    grid = json.loads(record.read_bytes())
    stacks = {
        arm: Stack(_picture(record, index), tuple(grid["shape"]), grid["aspect"]) for index, arm in enumerate(arms)
    }
    return CasePictures(stacks, np.array(grid["affine"]))


def _voxels(affine: np.ndarray, points: Sequence[Point]) -> np.ndarray:
    return np.linalg.solve(affine[:3, :3], (np.array(points) - affine[:3, 3]).T).T
