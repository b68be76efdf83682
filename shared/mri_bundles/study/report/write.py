"""report.html and the files around it, from a study's tables and results."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mri_bundles.study.analyse import Results
from mri_bundles.study.layout import REFERENCE
from mri_bundles.study.pages.charts import Chart, publish
from mri_bundles.study.pages.pictures import Comparison
from mri_bundles.study.pages.render import write_page
from mri_bundles.study.probe.report.section import probe_section
from mri_bundles.study.reader.pairs import choose_cases, write_reader_study
from mri_bundles.study.report import examples, figures
from mri_bundles.study.report.answers import contests
from mri_bundles.study.report.arms import ShownArm, describe, shown_arms
from mri_bundles.study.report.findings import Findings, position
from mri_bundles.study.report.pictures import FOLDER, Point, case_pictures
from mri_bundles.study.report.tables import ReportTables, seen
from mri_bundles.study.settings import Study
from mri_bundles.study.tables import Tables, centre, records

FIGURES = ("differences", "froc", "ssim_pauc", "ssim", "contrast_kept", "worst_cases")


def write_report(study: Study, tables: Tables, results: Results) -> None:
    """The pictures and the reader study are left out if only the tables are at hand."""
    arms = shown_arms(tables, results)
    names = [arm.name for arm in arms]
    pictures = case_pictures(tables, _places(tables, results))
    findings = Findings(results, pictures)
    worst = findings.worst_lesions(names)
    write_page(
        study.output / "report.html",
        "report/templates/report.html",
        title=study.title,
        summary=results.summary,
        provenance=tables.provenance,
        results=results,
        arms=arms[1:],
        folds=tables.folds,
        rescaled=[arm for arm in tables.arms_in_other_units if arm != REFERENCE],
        tables=ReportTables(arms, results),
        charts=_charts(tables, results, arms, worst),
        scale=figures.verdict_scale(arms[1:], results.summary["margin"]),
        contests=[] if tables.quality.empty else contests(arms[1:], results),
        findings=findings,
        worst=worst,
        scan_views=examples.scan_views(tables, pictures, names),
        lesion_views=examples.lesion_views(tables, pictures, names),
        probe=None if results.probe.empty else probe_section(tables, results),
        reader=_reader_study(study, tables),
        pictures_folder=FOLDER,
        describe=describe,
        position=position,
        seen=seen,
    )


def _places(tables: Tables, results: Results) -> dict[str, list[Point]]:
    """The points that the report shows in each case. An example scan is shown whole, so it lists none."""
    places = defaultdict(list)
    for row in records(results.changes) + examples.faded_lesions(tables):
        places[row["case"]].append(centre(row))
    return places | {case: [] for case in examples.example_scans(tables)}


def _charts(tables: Tables, results: Results, arms: list[ShownArm], worst: Sequence[Comparison]) -> dict[str, Chart]:
    """Saves the figures that this study has data for, and removes the others of an earlier run."""
    (reference, *others), summary, drawn = arms, results.summary, {}
    if summary["lesions"]:
        drawn["differences"] = figures.differences(others, summary)
        drawn["froc"] = figures.froc_curves(reference, others, results)
        drawn["ssim_pauc"] = figures.ssim_against_pauc(reference, others, summary["margin"])
    elif len(tables.quality):
        drawn["ssim"] = figures.ssim_of_scans(others, tables.quality)
    if len(results.contrast_kept):
        drawn["contrast_kept"] = figures.contrast_by_size(others, results.contrast_kept)
    if worst:
        drawn["worst_cases"] = figures.side_by_side(worst)
    folder = tables.output / "figures"
    for name in set(FIGURES) - set(drawn):
        for suffix in ("pdf", "png"):
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)
    return {name: publish(figure, folder / name) for name, figure in drawn.items()}


def _reader_study(study: Study, tables: Tables) -> dict[str, Any] | None:
    arm = study.reader_arm
    chosen = choose_cases(tables, arm, study.reader_cases) if len(tables.findings) else []
    if not chosen or not all(tables.image(side, row["case"]).is_file() for row in chosen for side in (REFERENCE, arm)):
        return None
    return {"name": write_reader_study(tables, arm, chosen, study.seed), "arm": arm, "pairs": len(chosen)}
