"""The scans and lesions that the report shows where no detector points to any."""

from collections.abc import Mapping, Sequence

import numpy as np

from mri_bundles.study.layout import REFERENCE
from mri_bundles.study.pages.pictures import Comparison, Stack, Tile, grey
from mri_bundles.study.pages.tables import number
from mri_bundles.study.report.findings import position
from mri_bundles.study.report.pictures import CasePictures
from mri_bundles.study.tables import Row, Tables, centre, records

ERROR_GAIN, FADED_LESIONS = 4, 3


def example_scans(tables: Tables) -> dict[str, str]:
    """Cases, each with the reason to show it: the median SSIM of each contrast, and the lowest of all."""
    ssim = tables.quality.groupby("case")["ssim"].mean().sort_values(kind="stable")
    if ssim.empty:
        return {}
    contrasts = tables.cases.set_index("case")["contrast"]
    typical = {
        part.index[len(part) // 2]: f"A typical {contrast or ''} scan (the median SSIM)."
        for contrast, part in ssim.groupby(contrasts)
    }
    return {ssim.index[0]: "The scan with the lowest SSIM." * (len(ssim) > 1)} | typical


def scan_views(tables: Tables, pictures: Mapping[str, CasePictures], arms: Sequence[str]) -> list[Comparison]:
    """Each example scan in every arm, and then its errors."""
    ssim, views = tables.quality.set_index(["case", "arm"])["ssim"], []
    for case, reason in example_scans(tables).items():
        if case in pictures:
            notes = {arm: "fully sampled" if arm == REFERENCE else f"SSIM {number(ssim[case, arm])}" for arm in arms}
            view = Comparison(case, reason, pictures[case].tiles(notes))
            views += [view, _errors(view)]
    return views


def _errors(view: Comparison) -> Comparison:
    first, *others = view.tiles
    reference = view.preview(first)
    tiles = [Tile(first.name, first.note, Stack.of(reference, aspect=first.stack.aspect))]
    for tile in others:
        error = grey(np.abs(view.preview(tile).astype(int) - reference), 0, 255 / ERROR_GAIN)
        tiles.append(Tile(tile.name, f"error × {ERROR_GAIN}", Stack.of(error, aspect=tile.stack.aspect)))
    return Comparison(view.title, "The difference from R1 in that slice. Black is no error.", tiles)


def faded_lesions(tables: Tables) -> list[Row]:
    """R1's rows of the lesions that keep the least contrast, among the clearer half. A faint one's share is noise."""
    lesions = tables.lesions.dropna(subset=["contrast", "contrast_kept"])
    if lesions.empty:
        return []
    kept = lesions.groupby(["case", "lesion"])["contrast_kept"].mean().rename("mean_kept")
    reference = lesions[lesions["arm"] == REFERENCE].join(kept, on=["case", "lesion"])
    clear = reference[reference["contrast"].abs() >= reference["contrast"].abs().median()]
    return records(clear.nsmallest(FADED_LESIONS, "mean_kept"))


def lesion_views(tables: Tables, pictures: Mapping[str, CasePictures], arms: Sequence[str]) -> list[Comparison]:
    kept, views = tables.lesions.set_index(["case", "lesion", "arm"])["contrast_kept"], []
    for row in faded_lesions(tables):
        case, lesion = row["case"], row["lesion"]
        if case in pictures:
            notes = {arm: f"keeps {number(kept[case, lesion, arm], '.0%')}" for arm in arms}
            notes[REFERENCE] = f"contrast {number(row['contrast'], '+.0%')}"
            title, caption = f"{case}, lesion {lesion}", f"{row['size_mm']:.0f} mm wide, at {position(row)} mm (RAS)"
            views.append(pictures[case].close_up(title, caption, notes, centre(row), row["size_mm"] / 2))
    return views
