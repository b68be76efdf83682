"""Copies of real prostate scans with inserted lesions, written with their masks and a case list."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mri_bundles.errors import InputError
from mri_bundles.io.band import acquired_band
from mri_bundles.io.cases import Case, write_cases
from mri_bundles.io.files import file_stem
from mri_bundles.io.prostate import check_magnitudes, read_axial, without_padding
from mri_bundles.io.tables import write_table
from mri_bundles.io.volumes import Volume, fingerprint, from_axial, read_label, write_volume
from mri_bundles.simulate.lesions import Gland, Lesion
from mri_bundles.simulate.regions import prostate_region, region_files

Row = dict[str, Any]
_COLUMNS = ("case", "size_mm", "volume_ml", "contrast", "x", "y", "z")


@dataclass(frozen=True)
class _Source:
    """A case's axial `scan` as it is stored, the `affine` of its file, and the lesions that it has already."""

    scan: Volume
    affine: np.ndarray
    gland: Gland
    lesions: np.ndarray


def write_lesion_cohort(
    folder: Path,
    cases: Sequence[Case],
    *,
    regions: Path | None,
    lesions: tuple[int, int],
    sizes: tuple[float, float],
    contrasts: tuple[float, float],
    seed: int,
) -> list[Row]:
    """Write images/, labels/, cases.csv and inserted.csv, and return the rows of the last: one for each new lesion.

    A scan's lesions depend on its content and the seed alone, not on its name, its format or the other scans.
    """
    masks = region_files(regions, cases) if regions else {}
    # All are read first, so that a refusal leaves nothing half written.
    for case in tqdm(cases, "checking scans", leave=False, disable=None):
        _read(case, masks.get(case.name))
    written, rows = [], []
    for case in tqdm(cases, "inserting lesions", leave=False, disable=None):
        source = _read(case, masks.get(case.name))
        scan, gland, label = source.scan, source.gland, source.lesions.copy()
        random = np.random.default_rng([seed, int(fingerprint(scan), 16)])
        count = int(random.integers(*lesions, endpoint=True))
        image, inserted = gland.with_lesions(count, random, sizes=sizes, contrasts=contrasts, occupied=label)
        for lesion in inserted:
            label[lesion.box] |= lesion.voxels
            rows.append({"case": case.name} | _described(lesion, scan))
        image = np.where(image == gland.scan, scan.array, _stored_as(image, scan.array.dtype))
        paths = [folder / part / f"{file_stem(case.name)}.nii.gz" for part in ("images", "labels")]
        for path, array in zip(paths, (image, label), strict=True):
            write_volume(path, from_axial(array, source.affine), source.affine)
        lines = case.acquired_lines or scan.acquired_lines.get(0) or acquired_band(gland.scan)
        origin = "phantom" if case.source == "phantom" else "inserted"  # a phantom must never pass for a real scan
        written.append(replace(case, image=paths[0], label=paths[1], acquired_lines=lines, source=origin))
    write_table(folder / "inserted.csv", rows, _COLUMNS)
    write_cases(folder / "cases.csv", written)
    return rows


def _read(case: Case, mask: Path | None) -> _Source:
    scan, affine = read_axial(case.image)
    magnitudes = without_padding(scan).array
    check_magnitudes(case.image, magnitudes.min())
    gland = Gland(magnitudes, prostate_region(scan, mask), scan.spacing)
    if gland.median <= 0:
        where = f"inside {mask}" if mask else "in its middle"
        raise InputError(f"{case.image} is black {where}. Give masks of the prostate with --regions.")
    lesions = read_label(case.label, scan) if case.label else np.zeros(scan.array.shape, np.uint8)
    return _Source(scan, affine, gland, lesions)


def _stored_as(image: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (image if dtype.kind == "f" else image.round().clip(0, np.iinfo(dtype).max)).astype(dtype)


def _described(lesion: Lesion, scan: Volume) -> Row:
    """The longest diameter within a slice, as radiologists measure it, and the centre in RAS millimetres."""
    voxels = np.argwhere(lesion.voxels)
    angles = np.linspace(0, np.pi, 36, endpoint=False)
    along = (voxels * scan.spacing)[:, :2] @ np.array([np.cos(angles), np.sin(angles)])
    size = max(np.ptp(along[voxels[:, 2] == z], axis=0).max() for z in set(voxels[:, 2])) + scan.spacing[0]
    x, y, z, _ = scan.affine @ [*(voxels.mean(0) + [side.start for side in lesion.box]), 1]
    values = (size, len(voxels) * scan.spacing.prod() / 1000, lesion.contrast, x, y, z)
    return {column: round(float(value), 3) for column, value in zip(_COLUMNS[1:], values, strict=True)}
