"""A study from start to end: run, analyse, report."""

from contextlib import ExitStack
from dataclasses import asdict
from functools import partial

from mri_bundles.errors import InputError
from mri_bundles.io.files import locked
from mri_bundles.study.analyse import analyse
from mri_bundles.study.plan import Plan
from mri_bundles.study.run import Run
from mri_bundles.study.settings import Study
from mri_bundles.study.steps.steps import Step, Steps, on_main, release_key
from mri_bundles.study.steps.workers import Workers
from mri_bundles.study.tables import FILES, load_tables
from mri_bundles.study.terminal import terminal_text
from mri_bundles.workflow.distributed import is_main, say

_ANSWER = "answer.json"


def conduct(study: Study, *, from_tables: bool = False, shared: Workers | None = None) -> None:
    """Bring the output folder up to date and print the answer. Small studies can use workers that are `shared`."""
    plan = None if from_tables else Plan(study)
    with ExitStack() as stack:
        if is_main():
            stack.enter_context(locked(study.output / ".steps" / "lock", study.output))
        steps = Steps(study.output, shared or stack.enter_context(Workers(study.processes)))
        if plan:
            Run(plan, steps, side_by_side=bool(shared))()
        ledger, report, name = steps.ledger, study.output / "report.html", "analysis and report"
        saved = [file for name in (*FILES.values(), "provenance.json") if (file := steps.layout.tables / name).exists()]
        shown = (study.title, study.reader_arm, study.reader_cases, from_tables)
        if from_tables:
            ledger.begin(name)
        outputs = [report, steps.layout.tables, ledger.folder / _ANSWER]
        outputs += [study.output / folder for folder in ("figures", "report_images", "reader", "reader_keys")]
        key = release_key(ledger.content(saved), asdict(study.analysis), shown)
        steps.here(Step(name, key, outputs, partial(on_main, partial(_report, study, steps))))
        say(f"\n{ledger.read(_ANSWER).get('text')}\n\nThe report is {report}")


def _report(study: Study, steps: Steps) -> None:
    from mri_bundles.study.report.write import write_report  # Matplotlib is slow to import

    tables = load_tables(study.output)
    if tables.arms != [arm.name for arm in study.arms]:
        raise InputError(f"{steps.layout.tables} holds other arms than the study names. Run it without --from-tables.")
    results = analyse(tables, study.analysis)
    results.save(steps.layout.tables)
    write_report(study, tables, results)
    steps.ledger.write(_ANSWER, {"text": terminal_text(tables, results)})
