"""A study from start to end: run, analyse, report."""

import json
from dataclasses import asdict
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.study.jobs import Jobs
from mri_bundles.study.ledger import Ledger, key_of
from mri_bundles.study.plan import Plan
from mri_bundles.study.run import Run
from mri_bundles.study.settings import Study
from mri_bundles.study.tables import FILES, RESULT_FILES
from mri_bundles.wording import counted
from mri_bundles.workflow.distributed import say

_PACKAGE = Path(__file__).parents[1]


def conduct(study: Study, *, from_tables: bool = False) -> None:
    """Bring the output folder up to date and print the verdicts."""
    ledger, tables, report = Ledger(study.output), study.output / "tables", study.output / "report.html"
    if not from_tables:
        plan = Plan(study)
        Run(plan, Jobs(ledger, before_work=plan.check_configs))()
    if missing := [name for name in FILES if not (tables / name).is_file()]:
        raise InputError(f"{tables} has no {missing[0]}. Run the study once without --from-tables.")

    code = sorted(
        file
        for pattern in ("study/**/*.py", "study/report/templates", "metrics/*.py")
        for file in _PACKAGE.glob(pattern)
    )
    shown = (study.title, [arm.name for arm in study.arms], study.reader_arm, study.reader_cases, from_tables)
    key = key_of(ledger.content([*(tables / name for name in FILES), *code]), asdict(study.analysis), shown)
    outputs = [report, *(tables / name for name in RESULT_FILES), study.output / "figures", study.output / "reader"]
    ledger.step("analysis and report", key, outputs, lambda: _report(study), alone=True)
    say(f"\n{_verdicts(tables / 'results.json')}\n\nThe report is {report}")


def _report(study: Study) -> None:
    from mri_bundles.study.report.write import write_report  # SciPy's statistics and Matplotlib are slow to import

    write_report(study)


def _verdicts(path: Path) -> str:
    results = json.loads(path.read_bytes())
    summary, arms = results["summary"], results["arms"]
    width = max(len(row["arm"]) for row in arms)
    columns = {"SSIM": ("ssim", ".3f")}
    if summary["no_verdict"] != "no detector":
        columns |= {"pAUC": ("pauc_normalised", ".3f"), "change": ("difference", "+z.3f"), "verdict": ("verdict", "")}
    lines = [["", *columns]] + [
        [row["arm"], *("" if row.get(key) is None else format(row[key], style) for key, style in columns.values())]
        for row in arms
    ]
    table = [f"{name:<{width}}  {'  '.join(f'{cell:>6}' for cell in cells)}".rstrip() for name, *cells in lines]
    patients = counted(summary["patients"], "patient")
    scope = f"Normalised pAUC, margin {summary['margin']}; {counted(summary['lesions'], 'lesion')} in {patients}"
    ending = {
        None: scope,
        "few lesions": f"{scope}: so few cases allow no verdict",
        "blind detector": f"{scope}: the detector finds too little on R1 for a verdict",
        "no detector": f"Image quality of {patients}: without a detector there is no verdict",
    }
    return "\n".join([*table, f"{ending[summary['no_verdict']]}."])
