"""The report's figures, each as wide as a journal's page."""

from collections.abc import Sequence
from itertools import groupby
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mri_bundles.study.analyse import Results
from mri_bundles.study.pages.charts import PAGE_INCHES, marker, style
from mri_bundles.study.pages.pictures import Comparison
from mri_bundles.study.report.arms import ShownArm
from mri_bundles.study.tables import Row

GREY = "#888888"


def verdict_scale(arms: Sequence[ShownArm], margin: float) -> list[float]:
    """Round ticks that span the margin, no change, and every arm's interval."""
    ends = [arm.scores[f"difference{end}"] for arm in arms for end in ("", "_low", "_high")]
    values = [-2 * margin, margin, *ends]
    return MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(np.nanmin(values), np.nanmax(values)).tolist()  # type: ignore[attr-defined]


def _panels(figure: Figure, arms: Sequence[ShownArm], *, stacked: bool) -> list[tuple[Axes, list[ShownArm]]]:
    """One panel for each acquisition, all on one scale, with its arms."""
    groups = [list(group) for _, group in groupby(arms, key=lambda arm: arm.heading)]
    if stacked:
        grid = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=list(map(len, groups)))
    else:
        grid = figure.subplots(1, len(groups), sharex=True, sharey=True, squeeze=False)
    for axes, group in zip(grid.flat, groups, strict=True):
        axes.set_title(group[0].heading.replace(", ", ", " if stacked else ",\n"), loc="left", size="medium")
    return list(zip(grid.flat, groups, strict=True))


def _rows(arms: Sequence[ShownArm]) -> Figure:
    return Figure((PAGE_INCHES, 0.6 + 0.3 * len(arms) + 0.3 * len({arm.heading for arm in arms})))


def _bounds(row: Row, key: str) -> tuple[float, float]:
    return row[f"{key}_low"], row[f"{key}_high"]


@style
def differences(arms: Sequence[ShownArm], summary: Row) -> Figure:
    figure = _rows(arms)
    for axes, group in _panels(figure, arms, stacked=True):
        for place, arm in enumerate(group):
            axes.hlines(place, *_bounds(arm.scores, "difference"), arm.colour)
            axes.plot(arm.scores["difference"], place, "o", color=arm.colour)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.axvline(-summary["margin"], color="#333333", dashes=(3, 2), linewidth=0.8)
        axes.set_yticks(range(len(group)), [f"{arm.name}: {arm.scores['verdict']}" for arm in group])
        axes.set_ylim(len(group) - 0.5, -0.5)
    axes.set_xlabel(f"Normalised pAUC, arm − R1 ({100 * summary['level']:.4g}% interval; dashed: the margin)")
    return figure


@style
def froc_curves(reference: ShownArm, arms: Sequence[ShownArm], results: Results) -> Figure:
    """One panel for each arm, with R1 in each, so that no band hides another."""
    columns = min(len(arms), 3 if len(arms) in (5, 6, 9) else 4)
    rows = ceil(len(arms) / columns)
    figure = Figure((PAGE_INCHES, 0.35 + rows * min(2.8, 1.1 * PAGE_INCHES / columns)))
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for arm, axes in zip(arms, grid, strict=False):
        axes.axvspan(*results.summary["fp_range"], color="#f3f3f0", linewidth=0)
        for drawn, dashes, alpha in ((reference, (3, 1.5), 0.12), (arm, (), 0.25)):
            curve = results.froc[results.froc["arm"] == drawn.name]
            rate, shade = curve["false_positives_per_patient"], drawn.colour
            axes.fill_between(rate, curve["low"], curve["high"], step="post", color=shade, alpha=alpha, linewidth=0)
            axes.step(rate, curve["sensitivity"], where="post", color=shade, dashes=dashes, linewidth=1.2)
        axes.set(title=arm.name, xlim=(0, rate.max()), ylim=(-0.02, 1.02))
        if arm.heading:
            axes.set_xlabel(arm.scores["group"].replace(", ", ",\n"), size="small", color="#555555")
    grid[0].legend(grid[0].lines[:1], [reference.name], loc="lower right")
    for axes in grid[len(arms) :]:
        axes.remove()
    figure.supxlabel("False positives per patient", size="medium")
    figure.supylabel("Share of lesions found", size="medium")
    return figure


@style
def ssim_against_pauc(reference: ShownArm, arms: Sequence[ShownArm], margin: float) -> Figure:
    figure, handles = Figure((PAGE_INCHES, 3)), {}
    for axes, group in _panels(figure, arms, stacked=False):
        for arm in (reference, *group):
            x, y = arm.scores["ssim"], arm.scores["pauc_normalised"]
            axes.hlines(y, *_bounds(arm.scores, "ssim"), arm.colour, linewidth=1)
            axes.vlines(x, *_bounds(arm.scores, "pauc_normalised"), arm.colour, linewidth=1)
            (handles[arm.name],) = axes.plot(x, y, marker(arm.index), color=arm.colour)
        limit = axes.axhline(reference.scores["pauc_normalised"] - margin, color=GREY, dashes=(3, 2), linewidth=0.8)
        axes.set_xlabel("SSIM")
    figure.axes[0].set_ylabel("Normalised pAUC")
    figure.legend([*handles.values(), limit], [*handles, "R1 minus the margin"], loc="outside right upper")
    return figure


@style
def ssim_of_scans(arms: Sequence[ShownArm], quality: pd.DataFrame) -> Figure:
    figure = _rows(arms)
    for axes, group in _panels(figure, arms, stacked=True):
        for place, arm in enumerate(group):
            ssim = quality.loc[quality["arm"] == arm.name, "ssim"]
            spread = np.linspace(-0.25, 0.25, len(ssim) + 2)[1:-1]
            axes.plot(ssim, place + spread, ".", color=arm.colour, alpha=0.6, markersize=5 if len(ssim) < 200 else 2)
            axes.vlines(arm.scores["ssim"], place - 0.35, place + 0.35, "#333333", linewidth=1.2, zorder=3)
        axes.set_yticks(range(len(group)), [arm.name for arm in group])
        axes.set_ylim(len(group) - 0.5, -0.5)
    axes.set_xlabel("SSIM")
    return figure


@style
def contrast_by_size(arms: Sequence[ShownArm], contrast_kept: pd.DataFrame) -> Figure:
    figure, handles = Figure((PAGE_INCHES, 2.8)), {}
    by_size = contrast_kept[contrast_kept["size"] != "all"].set_index(["arm", "size"])
    sizes = by_size.index.unique("size")
    for axes, group in _panels(figure, arms, stacked=False):
        for arm, shift in zip(group, np.linspace(-0.2, 0.2, len(group) + 2)[1:-1], strict=True):
            kept, x = by_size.reindex([(arm.name, size) for size in sizes]), np.arange(len(sizes)) + shift
            axes.vlines(x, kept["contrast_kept_low"], kept["contrast_kept_high"], arm.colour, linewidth=1)
            (handles[arm.name],) = axes.plot(x, kept["contrast_kept"], marker=marker(arm.index), color=arm.colour)
        axes.hlines([0, 1], -0.5, len(sizes) - 0.5, GREY, linewidth=0.8)  # so that the scale spans both
        axes.set_xticks(range(len(sizes)), sizes)
        axes.set(xlabel="Lesion size", xlim=(-0.5, len(sizes) - 0.5))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.axes[0].set_ylabel("Contrast kept")
    figure.legend(list(handles.values()), list(handles), loc="outside right upper")
    return figure


@style
def side_by_side(views: Sequence[Comparison]) -> Figure:
    columns = len(views[0].tiles)
    side = min(PAGE_INCHES / columns, 2)
    figure = Figure((side * columns, (side + 0.25) * len(views)))
    for view, row in zip(views, figure.subplots(len(views), columns, squeeze=False), strict=True):
        left, top, _, _ = view.box
        for tile, axes in zip(view.tiles, row, strict=True):
            axes.imshow(view.preview(tile), "gray", vmin=0, vmax=255, interpolation="none", aspect=tile.stack.aspect)
            if ring := view.marker:
                centre = (ring.column - left, ring.row - top)
                axes.add_patch(Circle(centre, ring.radius, fill=False, color="#ffd75e", linewidth=0.7))
            axes.set(xticks=[], yticks=[], frame_on=False)
            axes.set_title(f"{tile.name}\n{tile.note}", size=6)
        row[0].set_ylabel(view.title, size=6)
    return figure
