"""The whole product on phantoms: the prostate study, the brain comparison, and an inference with each bundle."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from mri_bundles.errors import InputError
from mri_bundles.io.cases import assign_splits, read_cases, select, write_cases
from mri_bundles.simulate.prostate import write_prostate_cohort
from mri_bundles.study.brain import compare_brain_models
from mri_bundles.study.conduct import conduct
from mri_bundles.study.jobs import Job, Jobs
from mri_bundles.study.ledger import Ledger
from mri_bundles.study.plan import Plan
from mri_bundles.study.run import Run
from mri_bundles.study.settings import Model, Study, read_study
from mri_bundles.study.workers import Start, workers

PROSTATES, BRAINS = "phantoms/prostate", "phantoms/brain"
HEADER = "# The demo's study. Change it, and run `mri-bundles study` on it: only what changed is redone.\n"


@dataclass(frozen=True)
class Size:
    """More patients are tested than trained on, since a verdict needs lesions and scoring is cheap."""

    training_patients: int = 50
    test_patients: int = 78
    brains: int = 20
    overrides: dict[str, Any] = field(default_factory=dict)


def demo(output: Path, size: Size = Size()) -> None:
    settings = output / "study.yaml"
    content = {"cases": f"{PROSTATES}/cases.csv", "output": ".", "margin": 0.05, "overlays": ["quick"]}
    content |= {"overrides": size.overrides} if size.overrides else {}
    text = HEADER + yaml.safe_dump(content, sort_keys=False)
    if settings.exists() and settings.read_text(encoding="utf-8", errors="replace") != text:
        raise InputError(
            f"{settings} is not the demo's own. Run it with `mri-bundles study`, or give another --output."
        )

    with workers(output / "logs") as start:
        if not settings.exists():
            brains = start("simulating brains", _simulate_brains, output, size)
            start("simulating prostates", _simulate_prostates, output, size).result()
            brains.result()
            settings.write_text(text, encoding="utf-8")
        study = read_study(settings)
        _share_out(start, study, size)
    conduct(study)
    print(f"\nOpen {study.output / 'report.html'} for the prostate study,")
    print(f"and {study.output / 'brain.html'} for the brain comparison.")


def _share_out(start: Start, study: Study, size: Size) -> None:
    """Every step but the analysis, each as soon as its inputs are there, and the longest first."""
    home, arms = study.output, sorted(study.arms, key=lambda arm: not arm.model.train)
    detector = start("training the detector", _step, study, Run.train_detector)
    images = {arm.name: start(f"reconstructing {arm.name}", _step, study, Run.make_images, arm) for arm in arms}
    multinet = start("comparing the brain models", compare_brain_models, home, home / BRAINS, size.overrides)
    made = {name: step.result() for name, step in images.items()}
    steps = [start(f"detection on {arm.name}", _step, study, Run.detect, arm, detector.result()) for arm in arms]
    for bundle, overlays, checkpoint in (
        ("multinet_brain", (), multinet.result()),
        ("prostate_dlrecon", ("r4",), made["R4 U-Net"].sources[0]),
        ("prostate_dldetect", ("ensemble",), detector.result()),
    ):
        job = Job(f"inference with {bundle}", bundle, Model((*overlays, "quick"), {}), seed=0)
        steps.append(start(job.name, _infer, home, job, checkpoint))
    for step in steps:
        step.result()


def _simulate_brains(output: Path, size: Size) -> None:
    from mri_bundles.simulate.brain import write_brain_cohort  # only the workers need torch

    write_brain_cohort(output / BRAINS, patients=size.brains)


def _simulate_prostates(output: Path, size: Size) -> None:
    cases = write_prostate_cohort(output / PROSTATES, patients=size.training_patients + size.test_patients)
    splits = ["train"] * size.training_patients + ["test"] * size.test_patients
    cases = [replace(case, split=split, fold=None) for case, split in zip(cases, splits, strict=True)]
    write_cases(output / PROSTATES / "cases.csv", assign_splits(cases, seed=0))


def _step(study: Study, step: Callable[..., Any], *arguments: Any) -> Any:
    return step(Run(Plan(study), Jobs(Ledger(study.output))), *arguments)


def _infer(home: Path, job: Job, checkpoint: Path) -> None:
    brain = job.bundle == "multinet_brain"
    cases = read_cases(home / BRAINS, kind="raw") if brain else read_cases(home / PROSTATES, kind="volume")
    scan, folder = select(cases, "test", 0)[0].image, home / "inference" / job.bundle
    Jobs(Ledger(home)).evaluate(job, ["inference"], folder, (scan, checkpoint), dataset_dir=scan, checkpoint=checkpoint)
