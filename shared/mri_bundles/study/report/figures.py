"""The study's figures. Each is drawn at the size of a journal's page, or narrow for a phone."""

import io
from math import ceil
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from mri_bundles.io.files import atomic
from mri_bundles.study.analyse import Results
from mri_bundles.study.report.pictures import Panel
from mri_bundles.study.settings import REFERENCE

# Okabe and Ito's colours, which stay apart under colour blindness; the first is the reference's.
COLOURS = ("#333333", "#E69F00", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#8C6D31")
MARKERS = "osD^v<>"
PAGE_INCHES, PHONE_INCHES = 7.2, 3.7
style = mpl.rc_context(
    {
        "font.size": 8.5,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": "#888888",
        "figure.constrained_layout.use": True,
        "legend.frameon": False,
        "text.parse_math": False,  # an arm's name stays text
        "pdf.fonttype": 42,
        "svg.hashsalt": "mri-bundles",
    }
)


def colour(index: int) -> str:
    return COLOURS[index and 1 + (index - 1) % (len(COLOURS) - 1)]


@style
def froc_curves(results: Results, inches: float = PAGE_INCHES) -> Figure:
    """One panel per arm, with the reference in each, so that no band hides another."""
    arms = [row["arm"] for row in results.arms[1:]]
    columns = min(len(arms), 2 if inches < PAGE_INCHES else 3 if len(arms) in (5, 6, 9) else 4)
    rows = ceil(len(arms) / columns)
    figure = Figure((inches, 0.35 + rows * min(2.8, 1.1 * inches / columns)))
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for index, (arm, axes) in enumerate(zip(arms, grid, strict=False), 1):
        axes.axvspan(*results.summary["fp_range"], color="#f3f3f0", linewidth=0)
        for name, shade, dashes in ((REFERENCE, colour(0), (3, 1.5)), (arm, colour(index), ())):
            _, rate, sensitivity, low, high = zip(*(p.values() for p in results.froc if p["arm"] == name), strict=True)
            axes.fill_between(rate, low, high, step="post", color=shade, alpha=0.12 if dashes else 0.25, linewidth=0)
            (line,) = axes.step(rate, sensitivity, where="post", color=shade, dashes=dashes, linewidth=1.2)
            if index == 1 and dashes:
                axes.legend([line], [name], loc="lower right")
        axes.set(title=arm, xlim=(0, rate[-1]), ylim=(-0.02, 1.02))
    for axes in grid[len(arms) :]:
        axes.remove()
    figure.supxlabel("False positives per patient", size="medium")
    figure.supylabel("Lesion sensitivity", size="medium")
    return figure


@style
def ssim_against_pauc(results: Results, inches: float = PAGE_INCHES) -> Figure:
    wide = inches >= PAGE_INCHES
    figure = Figure((inches, 3 if wide else 3 + 0.1 * len(results.arms)))
    axes = figure.subplots()
    handles, names = [], [row["arm"] for row in results.arms]
    for index, row in enumerate(results.arms):
        x, y, shade = row["ssim"], row["pauc_normalised"], colour(index)
        axes.hlines(y, row["ssim_low"], row["ssim_high"], shade, linewidth=1)
        axes.vlines(x, row["pauc_normalised_low"], row["pauc_normalised_high"], shade, linewidth=1)
        handles += axes.plot(x, y, MARKERS[index % len(MARKERS)], color=shade)
    limit = results.arms[0]["pauc_normalised"] - results.summary["margin"]
    handles.append(axes.axhline(limit, color="#888888", dashes=(3, 2), linewidth=0.8))
    axes.set(xlabel="SSIM against R1", ylabel="Normalised pAUC")
    place = "outside right upper" if wide else "outside lower center"
    figure.legend(handles, [*names, "R1 less the margin"], loc=place, ncols=1 if wide else 2)  # type: ignore[call-overload]
    return figure


@style
def differences(results: Results) -> Figure:
    arms = results.arms[1:]
    figure = Figure((PAGE_INCHES, 0.9 + 0.32 * len(arms)))
    axes = figure.subplots()
    for index, row in enumerate(arms):
        axes.hlines(index, row["bound_low"], row["bound_high"], colour(index + 1))
        axes.plot(row["difference"], index, "o", color=colour(index + 1))
    axes.axvline(0, color="#888888", linewidth=0.8)
    axes.axvline(-results.summary["margin"], color="#333333", dashes=(3, 2), linewidth=0.8)
    axes.set_yticks(np.arange(len(arms)), [f"{row['arm']}: {row['verdict']}" for row in arms])
    level = 100 * (1 - 2 * results.summary["tail"])
    label = f"Normalised pAUC, arm − R1 ({level:.4g}% interval; dashed: the margin)"
    axes.set(ylim=(len(arms) - 0.5, -0.5), xlabel=label)
    return figure


@style
def side_by_side(panels: list[Panel]) -> Figure:
    columns = len(panels[0].tiles)
    side = min(PAGE_INCHES / columns, 2)
    figure = Figure((side * columns, (side + 0.15) * len(panels)))
    for panel, row in zip(panels, figure.subplots(len(panels), columns, squeeze=False), strict=True):
        for tile, axes in zip(panel.tiles, row, strict=True):
            axes.imshow(tile.pixels, "gray", vmin=0, vmax=255, extent=(0, 1, 1, 0), interpolation="bilinear")
            axes.add_patch(Circle(tile.ring[:2], tile.ring[2], fill=False, color="#ffd75e", linewidth=0.7))
            axes.set(xticks=[], yticks=[], frame_on=False)
            axes.set_title(f"{tile.arm}: {tile.confidence:.2f}", size=7)
        row[0].set_ylabel(panel.place["case"], size=7)
    return figure


@style
def svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


@style
def save_figure(figure: Figure, stem: Path) -> None:
    """As a vector PDF and a 300 dpi PNG."""
    for suffix in (".pdf", ".png"):
        with atomic(stem.with_suffix(suffix)) as partial:
            figure.savefig(partial, dpi=300)
        figure.set_layout_engine("none")  # laying out is half the work, and once will do
