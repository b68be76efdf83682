"""The step that gives an arm its heatmaps, whatever the detector is."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case
from mri_bundles.io.scan_files import scan_files
from mri_bundles.study.detect import outside
from mri_bundles.study.plan import Plan
from mri_bundles.study.steps.ledger import Ledger
from mri_bundles.study.steps.steps import CaseStep, Later
from mri_bundles.wording import some


def detection_steps(plan: Plan, ledger: Ledger, arms: Sequence[str]) -> list[CaseStep]:
    if not (plan.detector or plan.program):
        _refuse_missing_heatmaps(plan, arms)
    return [_step(plan, ledger, arm) for arm in arms]


def _step(plan: Plan, ledger: Ledger, arm: str) -> CaseStep:
    layout = plan.layout
    images = {case: ledger.content([layout.image(arm, case.name)]) for case in plan.cases}
    if plan.detector:
        detectors = dict.fromkeys(images, plan.detector.key(ledger))
        work = partial(Later("detect.ours:write_heatmaps"), layout, plan.detector, arm)
    elif plan.program:
        detectors = dict.fromkeys(images, plan.program.command.key(ledger))
        work = partial(outside.from_command, layout, plan.program, arm)
    else:
        files = _given_heatmaps(plan, arm)
        _refuse_stale_heatmaps(ledger, arm, images, files)
        detectors = {case: ledger.content(scan_files(file)) for case, file in files.items()}
        work = partial(outside.from_folder, layout, plan.heatmap_folder(arm), arm)
    return CaseStep(
        f"detection on {arm}",
        {case: (image, detectors[case]) for case, image in images.items()},
        lambda case: list(layout.heatmaps(arm, case, plan.folds or 0).values()),
        work,
        whole=bool(plan.program),
    )


def _given_heatmaps(plan: Plan, arm: str) -> dict[Case, Path]:
    folder = plan.heatmap_folder(arm)
    return {case: file for case in plan.cases if (file := outside.heatmap_file(folder, case.name))}


def _refuse_missing_heatmaps(plan: Plan, arms: Sequence[str]) -> None:
    """This comes after the images are made, since the user's detector needs them."""
    lines = []
    for arm in arms:
        given = _given_heatmaps(plan, arm)
        if missing := [case.name for case in plan.cases if case not in given]:
            lines.append(f"\n  {plan.layout.arm(arm, 'images')} → {plan.heatmap_folder(arm)} ({some(missing, 2)})")
    if lines:
        raise InputError(
            "Heatmaps are missing. The images are ready: run your detector on each folder below, save a heatmap "
            "named after each case, and run the study again." + "".join(lines)
        )


def _refuse_stale_heatmaps(ledger: Ledger, arm: str, images: dict[Case, str], files: dict[Case, Path]) -> None:
    """A heatmap that was not saved again since its image changed belongs to the old image."""
    record = f"given heatmaps of {arm}.json"
    before = ledger.read(record)
    now = {case.name: [images[case], ledger.content([file]), file.stat().st_mtime_ns] for case, file in files.items()}
    if stale := [
        case for case, state in now.items() if before.get(case, state) != state and before[case][1:] == state[1:]
    ]:
        raise InputError(
            f'The images of "{arm}" have changed for {some(stale)}, but their heatmaps have not. '
            "Run your detector on the new images."
        )
    ledger.write(record, now)
