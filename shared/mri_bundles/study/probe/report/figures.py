"""The contrast–detail curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator, PercentFormatter

from mri_bundles.study.pages.charts import PAGE_INCHES, colour, marker, style
from mri_bundles.study.probe.report.answer import Answer

LIMIT_TICKS = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5])
MOST_BANDS = 6  # more intervals would hide the curves


@style
def contrast_detail(answer: Answer, arms: list[str]) -> Figure:
    """Against size: the contrast kept, and the detection limit. `arms` are all of the study's, for their colours."""
    figure = Figure((PAGE_INCHES, max(2.1, 0.25 * len(arms))))
    kept, limits = figure.subplots(1, 2)
    curves = draw_curves(kept, limits, answer, arms)
    figure.legend(curves.values(), list(curves), loc="outside right center")
    return figure


def draw_curves(kept: Axes, limits: Axes, answer: Answer, arms: list[str]) -> dict[str, Line2D]:
    """Returns what a legend needs."""
    shown = np.append(answer.rows["detection_limit"], abs(answer.contrast))
    bottom, top = np.clip([shown.min() / 1.4, shown.max() * 1.4], *LIMIT_TICKS[[0, -1]])
    limits.set(title="Detection limit (lower is better)", yscale="log", yticks=LIMIT_TICKS)
    limits.yaxis.set_minor_locator(NullLocator())
    kept.set(title="Contrast kept")
    curves = _draw(limits, answer, "detection_limit", arms, (bottom, top))
    _draw(kept, answer, "contrast_kept", arms, (0, 1.05 * max(1, answer.rows["contrast_kept"].max())))
    (star,) = limits.plot(answer.size, abs(answer.contrast), "k*", markersize=9)
    return curves | {f"{answer.size:g} mm, {answer.strength}": star}


def _draw(axes: Axes, answer: Answer, name: str, arms: list[str], span: tuple[float, float]) -> dict[str, Line2D]:
    """A value outside `span` is drawn on its edge, with an open marker."""
    curves = {}
    for arm, rows in answer.rows.groupby("arm", sort=False):
        index, sizes = arms.index(str(arm)), rows["size_mm"]
        values, low, high = (rows[name + end].clip(*span) for end in ("", "_low", "_high"))
        look = {"color": colour(index), "marker": marker(index), "markersize": 4, "clip_on": False}
        if len(rows) == 1:
            axes.vlines(sizes, low, high, colour(index), alpha=0.3, linewidth=5)
        elif len(answer.at_size) <= MOST_BANDS:
            axes.fill_between(sizes, low, high, color=colour(index), alpha=0.15, linewidth=0)
        (curves[str(arm)],) = axes.plot(sizes, values, **look)  # type: ignore[arg-type]
        if (outside := values != rows[name]).any():
            axes.plot(sizes[outside], values[outside], " ", markerfacecolor="white", **look)  # type: ignore[arg-type]
    axes.set(xlabel="Lesion diameter (mm)", xticks=answer.rows["size_mm"].unique(), ylim=span)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return curves
