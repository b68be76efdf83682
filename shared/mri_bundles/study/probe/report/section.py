"""What the report shows of the probe. The words are in templates/."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from mri_bundles.simulate.regions import PROSTATE_MM, SCALP_AND_SKULL_MM
from mri_bundles.study.analyse import Results
from mri_bundles.study.layout import REFERENCE, Layout
from mri_bundles.study.pages.charts import publish
from mri_bundles.study.pages.pictures import Comparison, Marker, Stack, Tile
from mri_bundles.study.pages.tables import Cell, Number, Table, number
from mri_bundles.study.probe.report.answer import CAUTION, MEANINGS, NO_ARM, Answer, not_probed, percent
from mri_bundles.study.probe.report.figures import contrast_detail
from mri_bundles.study.probe.snapshots import FILE, OVERVIEWS, PLACE, SITE_PIXELS, site_field_mm
from mri_bundles.study.tables import Row, Tables, records

TONES = {"kept": "good", "probably kept": "open", "probably lost": "open", "lost": "bad"}
OUTLINE = (255, 215, 94)
Pictures = dict[str, dict[str, np.ndarray]]  # each arm's saved snapshots


@dataclass(frozen=True)
class Percent(Number):
    """Unlike other numbers, a limit can be infinite."""

    @property
    def estimate(self) -> str:
        return percent(self.value)

    @property
    def interval(self) -> str:
        return f"({percent(self.low)} to {percent(self.high)})" if self.low <= self.high else ""


def probe_section(tables: Tables, results: Results) -> dict[str, Any]:
    answer = Answer.of(tables, results)
    probed = list(results.probe["arm"].unique())
    context = {"answer": answer, "no_arm": NO_ARM, "not_probed": not_probed(tables, results)}
    if answer.rows.empty:
        return context
    files = {arm: Layout(tables.output).probe(arm) / FILE for arm in probed}
    pictures = {arm: dict(np.load(file)) for arm, file in files.items() if file.is_file()}
    return context | {
        "settings": tables.provenance["probe"],
        "organ": tables.provenance["organ"],
        "sites": int(answer.rows["sites"].iloc[0]),
        "meanings": MEANINGS,
        "tones": TONES,
        "caution": CAUTION,
        "prostate_mm": PROSTATE_MM,
        "skull_mm": SCALP_AND_SKULL_MM,
        "overview": _overview_table(answer),
        "details": _full_table(answer),
        "curves": publish(contrast_detail(answer, tables.arms), tables.output / "figures" / "contrast_detail"),
        "examples": _examples(answer, tables.probe, pictures) if REFERENCE in pictures else [],
        "regions": _regions(pictures[REFERENCE]) if REFERENCE in pictures else None,
    }


def _measure(row: Row, name: str) -> Percent:
    tone = TONES[row["verdict"]] if name == "detection_limit" else ""
    return Percent(row[name], row[f"{name}_low"], row[f"{name}_high"], tone=tone)


def _groups(rows: pd.DataFrame) -> list[str]:
    """Arms whose scans were acquired differently are set apart."""
    return list(rows["group"]) if rows["group"].nunique() > 1 else []


def _overview_table(answer: Answer) -> Table:
    arms = answer.at_size.sort_values("group", kind="stable")
    names = {"contrast_kept": "Contrast kept", "detection_limit": "Detection limit"}
    rows: list[list[Cell]] = []
    for row in records(arms):
        by_size = records(answer.rows[answer.rows["arm"] == row["arm"]])
        rows.append([row["arm"], row["verdict"], *(_measure(one, name) for name in names for one in by_size)])
    columns = [f"{title}, {size:g} mm" for title in names.values() for size in answer.rows["size_mm"].unique()]
    caption = f"Green: a lesion of that size that is {answer.strength} is kept. Red: it is lost. Black: not sure."
    lesion = f"{answer.size:g} mm, {answer.strength}"
    return Table("probe_answer", caption, ["Arm", lesion, *columns], rows, _groups(arms))


def _full_table(answer: Answer) -> Table:
    names = {"contrast_kept": "Contrast kept", "false_contrast": "False contrast", "detection_limit": "Detection limit"}
    ordered = answer.rows.sort_values("group", kind="stable")
    rows: list[list[Cell]] = [
        [
            row["arm"],
            f"{row['size_mm']:g} mm",
            *(_measure(row, name) for name in names),
            Percent(row["largest_false_contrast"]),
        ]
        for row in records(ordered)
    ]
    columns = ["Arm", "Size", *names.values(), "Largest false contrast"]
    return Table("probe", "All readings, as in tables/probe.csv.", columns, rows, _groups(ordered))


def _examples(answer: Answer, sites: pd.DataFrame, pictures: Pictures) -> list[Comparison]:
    """The sites where the disc shows typically and least, in the arm that the answer is about."""
    arm, saved = answer.best["arm"], pictures[REFERENCE]
    discs = sites[(sites["trial"] == 1) & (sites["size_mm"] == answer.size)]
    middle = saved["scan"][:, SITE_PIXELS // 3 : -SITE_PIXELS // 3, SITE_PIXELS // 3 : -SITE_PIXELS // 3]
    pictured = pd.DataFrame({name: saved[name] for name in PLACE})
    pictured["unevenness"] = middle.std((1, 2)) / middle.mean((1, 2)).clip(1)
    shown = discs[discs["arm"] == arm].merge(pictured).sort_values("reading")
    if shown.empty:  # the arm is undersampled in another direction than R1's sites allow for
        return []
    # Of the sites that read about the median, the one in the plainest tissue shows the disc best.
    typical = shown.iloc[2 * len(shown) // 5 : 3 * len(shown) // 5 + 1].sort_values("unevenness").iloc[0]
    return [
        _site("A typical site", f"About half of the discs read higher with {arm}.", typical, discs, pictures),
        _site("The worst site", f"No disc reads lower with {arm}.", shown.iloc[0], discs, pictures),
    ]


def _site(title: str, why: str, site: pd.Series, discs: pd.DataFrame, pictures: Pictures) -> Comparison:
    readings = discs[(discs[PLACE] == site[PLACE]).all(axis=1)].groupby("arm")["reading"].first()
    tiles = []
    for arm, saved in pictures.items():
        for index in np.flatnonzero(np.all([saved[name] == site[name] for name in PLACE], 0))[:1]:
            if arm == REFERENCE:
                tiles.append(Tile(f"{arm}, no lesion", "the scan as it is", Stack.of(saved["scan"][index])))
            name = f"{arm}, with the lesion" if arm == REFERENCE else arm
            tiles.append(Tile(name, f"reads {number(readings[arm], 'z.0%')}", Stack.of(saved["arm"][index])))
    field_mm, middle = site_field_mm(site["size_mm"]), (SITE_PIXELS - 1) / 2
    caption = f"{why} {site['case']}, slice {site['slice'] + 1}; each picture is {field_mm:g} mm wide."
    ring = Marker(0, middle, middle, (site["size_mm"] / 2 + 2) / field_mm * SITE_PIXELS)
    return Comparison(title, caption, tiles, ring)


def _regions(saved: dict[str, np.ndarray]) -> Comparison:
    tiles = []
    for case, image, region in zip(saved["overview_case"], saved["overview"], saved["region"], strict=True):
        pixels = np.repeat(image[..., None], 3, 2)
        pixels[ndimage.binary_dilation(region) & ~region] = OUTLINE
        tiles.append(Tile(str(case), "", Stack.of(pixels)))
    return Comparison("The region", f"One slice of each scan, for up to {OVERVIEWS} scans.", tiles)
