"""report.html and the files around it, from the saved tables."""

from pathlib import Path

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.study.analyse import Results, analyse
from mri_bundles.study.reader.pairs import choose_cases, write_reader_study
from mri_bundles.study.report import figures
from mri_bundles.study.report.pages import write_page
from mri_bundles.study.report.pictures import Panel, least_alike, panel, worst_lesions
from mri_bundles.study.settings import Study
from mri_bundles.study.tables import Row, image_file, load_tables

WORST_LESIONS, PANELS_PER_ARM, LEAST_ALIKE = 4, 4, 2
FIGURES = ("froc", "ssim_pauc", "differences", "worst_cases")


def write_report(study: Study) -> None:
    """Pictures and the reader study are left out where only the tables are at hand."""
    output = study.output
    tables = load_tables(output / "tables")
    if tables.arms != [arm.name for arm in study.arms]:
        raise InputError(f"{output / 'tables'} holds other arms than the study names. Run it without --from-tables.")
    results = analyse(tables, study.analysis)
    results.save(output / "tables")

    threshold = results.summary["threshold"]
    has_images = all(image_file(output, arm, case).is_file() for arm in tables.arms for case in tables.patients)
    worst = [panel(output, rows, threshold) for rows in worst_lesions(results.changes, WORST_LESIONS * has_images)]
    changed = {
        arm: {"lost": _select(results, arm, "lesion", "lost"), "invented": _select(results, arm, "false", "invented")}
        for arm in tables.arms[1:]
    }
    shown = [row for kinds in changed.values() for rows in kinds.values() for row in rows[:PANELS_PER_ARM]]
    chosen = choose_cases(tables, study.reader_arm, study.reader_cases if has_images and tables.findings else 0)
    reader = chosen and write_reader_study(output, study.reader_arm, chosen, study.seed)

    charts = _draw(results, worst, output / "figures")
    write_page(
        output / "report.html",
        "report.html" if tables.provenance["detectors"] else "quality.html",
        title=study.title,
        **vars(results),
        provenance=tables.provenance,
        colours=[figures.colour(index) for index in range(len(tables.arms))],
        axis=_axis(results),
        charts=charts,
        worst=worst,
        least_alike=least_alike(output, tables, LEAST_ALIKE * has_images),
        changed=changed,
        panels=[panel(output, [row], threshold) for row in shown if has_images],
        reader=reader and {"name": reader, "arm": study.reader_arm, "pairs": len(chosen)},
    )


def _select(results: Results, arm: str, what: str, status: str) -> list[Row]:
    return [row for row in results.changes if (row["arm"], row["status"]) == (arm, status) and what in row["what"]]


def _axis(results: Results) -> tuple[float, float]:
    """The ends of the scale that the verdicts' intervals share."""
    margin = results.summary["margin"]
    values = [-2 * margin, margin, *(row[key] for row in results.arms[1:] for key in ("bound_low", "bound_high"))]
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    return low - 0.04 * (high - low), high + 0.04 * (high - low)


def _draw(results: Results, worst: list[Panel], folder: Path) -> dict[str, tuple[bytes, bytes]]:
    """Save the figures as files, and return those that the page embeds: each as a wide and a narrow SVG."""
    for name in FIGURES:
        for stale in folder.glob(f"{name}.p[dn][fg]"):
            stale.unlink()
    if not results.summary["lesions"]:
        return {}
    figures.save_figure(figures.differences(results), folder / "differences")
    if worst:
        figures.save_figure(figures.side_by_side(worst), folder / "worst_cases")
    charts = {}
    for name, draw in (("froc", figures.froc_curves), ("ssim_pauc", figures.ssim_against_pauc)):
        figures.save_figure(wide := draw(results), folder / name)
        charts[name] = figures.svg(wide), figures.svg(draw(results, figures.PHONE_INCHES))
    return charts
