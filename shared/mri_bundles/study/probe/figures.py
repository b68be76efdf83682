"""The contrast–detail curves."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mri_bundles.study.pages.charts import PAGE_INCHES, colour, marker, style
from mri_bundles.study.probe.answer import Answer

TITLES = {"detection_limit": "Detection limit (lower is better)", "contrast_kept": "Contrast kept"}
HIGHEST_LIMIT = 1.5


@style
def contrast_detail(answer: Answer, arms: list[str]) -> Figure:
    """Against size: the detection limit, and the contrast kept. `arms` are all of the study's, for their colours."""
    figure = Figure((PAGE_INCHES, 2.9))
    panels = dict(zip(TITLES, figure.subplots(1, 2), strict=True))
    limit_top = float(np.clip(1.25 * answer.rows["detection_limit"].max(), 1.5 * abs(answer.contrast), HIGHEST_LIMIT))
    tops = {"detection_limit": limit_top, "contrast_kept": 1.05 * max(1, answer.rows["contrast_kept"].max())}
    legend = {}
    for name, axes in panels.items():
        top = tops[name]
        for arm, rows in answer.rows.groupby("arm", sort=False):
            index, sizes = arms.index(str(arm)), rows["size_mm"]
            values, low, high = (rows[name + end].clip(upper=top) for end in ("", "_low", "_high"))
            above = rows[name] > top
            axes.fill_between(sizes, low, high, color=colour(index), alpha=0.15, linewidth=0)
            (legend[arm],) = axes.plot(
                sizes, values, marker=marker(index), markevery=list(~above), markersize=4, color=colour(index)
            )
            axes.plot(sizes[above], values[above], "^", color=colour(index), markerfacecolor="white", clip_on=False)
        axes.set(title=TITLES[name], xlabel="Lesion diameter (mm)", xticks=answer.rows["size_mm"].unique())
        axes.set_ylim(0, top * 1.01)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    (star,) = panels["detection_limit"].plot(answer.size, abs(answer.contrast), "k*", markersize=9)
    figure.legend([*legend.values(), star], [*map(str, legend), "Lesion that matters"], loc="outside right upper")
    return figure
