"""docs/pictures/probe.jpg from a finished probe: `python benchmarks/probe_picture.py PROBE_OUTPUT FILE`."""

import sys
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Circle

from mri_bundles.study.analyse import analyse
from mri_bundles.study.pages.charts import style
from mri_bundles.study.probe.report.figures import draw_curves
from mri_bundles.study.probe.report.section import probe_section
from mri_bundles.study.settings import Analysis
from mri_bundles.study.tables import load_tables

SHOWN = ("R1", "R4", "R8")


@style
def draw(output: Path, file: Path) -> None:
    tables = load_tables(output)
    arms = [arm for arm in tables.arms if arm.startswith(SHOWN)]
    tables = replace(tables, probe=tables.probe[tables.probe["arm"].isin(arms)])
    section = probe_section(tables, analyse(tables, Analysis()))
    answer, site = section["answer"], section["examples"][0]
    figure = Figure((8, 3.9))
    grid = figure.add_gridspec(2, height_ratios=[1, 1.25])
    above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    above.suptitle(f"A typical site with {answer.lesion}")
    for axes, tile in zip(above.subplots(1, len(site.tiles)), site.tiles, strict=True):
        axes.imshow(tile.stack.slice(0), "gray", vmin=0, vmax=255, interpolation="bilinear")
        axes.add_patch(Circle((site.marker.column, site.marker.row), site.marker.radius, fill=False, color="#ffd75e"))
        axes.set(xticks=[], yticks=[], xlabel=tile.name, frame_on=False)
    kept, limits = below.subplots(1, 2)
    curves = draw_curves(kept, limits, answer, arms)
    below.legend(curves.values(), list(curves), loc="outside right center")
    figure.savefig(file, dpi=170, pil_kwargs={"quality": 82, "optimize": True, "subsampling": 0})


if __name__ == "__main__":
    draw(Path(sys.argv[1]), Path(sys.argv[2]))
