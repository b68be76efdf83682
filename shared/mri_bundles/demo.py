"""The whole product on phantoms: the probe, the prostate paper's study, and the brain paper's comparison."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from mri_bundles.errors import InputError
from mri_bundles.io.cases import assign_splits, read_cases, write_cases
from mri_bundles.study.conduct import conduct
from mri_bundles.study.layout import Layout
from mri_bundles.study.settings import read_study
from mri_bundles.study.steps.workers import Workers

PROSTATES, BRAINS, PROBED = "phantoms/prostate/cases.csv", "phantoms/brain/cases.csv", "phantoms/prostate/probed.csv"
HEADER = "# The demo's study. Change it, and run `mri-bundles study` on it: only what changed is redone.\n"


@dataclass(frozen=True)
class Size:
    """More patients are tested than trained on, since a verdict needs lesions and scoring is cheap."""

    training_patients: int = 50
    test_patients: int = 60
    probed_patients: int = 6
    brains: int = 20
    overrides: dict[str, Any] = field(default_factory=dict)
    probe: dict[str, Any] = field(default_factory=dict)


def demo(output: Path, size: Size = Size()) -> None:
    studies = _studies(size)
    for file in filter(Path.exists, (output / name for name in studies)):
        if not file.read_text(encoding="utf-8", errors="replace").startswith(HEADER):
            raise InputError(
                f"{file} is not the demo's own. Run it with `mri-bundles study`, or give another --output."
            )
    output.mkdir(parents=True, exist_ok=True)
    for name, (_, content) in studies.items():
        if not (output / name).exists():
            text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None)
            (output / name).write_text(HEADER + text, encoding="utf-8")

    with Workers() as workers:
        print(f"Simulating phantoms. Each step's log is in {output / 'logs'}.", flush=True)
        simulations = {PROBED: _simulate_prostates, BRAINS: _simulate_brains}
        log = Layout(output).log("simulating")
        workers.run(
            [(log, partial(make, output, size)) for last, make in simulations.items() if not (output / last).exists()]
        )
        for number, (name, (question, _)) in enumerate(studies.items(), 1):
            print(f"\n{number}. {question}\n", flush=True)
            conduct(read_study(output / name), shared=workers)
    print("\nOpen these reports:")
    for name, (question, _) in studies.items():
        print(f"  {read_study(output / name).output / 'report.html'}\n    {question}")


def _studies(size: Size) -> dict[str, tuple[str, dict[str, Any]]]:
    """By file name, each study's question and content. The trainings are cut short, which is enough for phantoms."""

    def brief(**overrides: int) -> dict[str, Any]:
        return {"overrides": overrides | size.overrides}

    probe = {"cases": PROBED, "split": "all", "probe": {"only": True} | size.probe, "paper_arms": False}
    probe["arms"] = {
        f"R{acceleration} {name}": {"overlays": [f"r{acceleration}", overlay]}
        for acceleration in (4, 8)
        for name, overlay in (("zero-filled", "naive_phase"), ("consistent", "consistent"))
    }
    prostate = {"cases": PROSTATES, "output": ".", "margin": 0.05, "overlays": ["quick"]}
    prostate |= {"scoring": {"spacing": [1, 1, None], "crop": [96, 96, 8]}}
    prostate |= {"reconstruction": brief(epochs=4), "detector": brief(epochs=3)}
    brain = {"cases": BRAINS, "overlays": ["quick"], **brief(epochs=8), "paper_arms": False}
    brain["arms"] = {
        "Zero-filled": {"overlays": ["naive"]},
        "Unet-16": {"overlays": ["unet32"], "baseline": "Zero-filled"},
        "Multinet-8": {"overlays": [], "baseline": "Unet-16"},
    }
    return {
        "probe.yaml": ("How small a lesion survives? The probe needs no training and no labels.", probe),
        "study.yaml": ("Are the lesions still found? This trains two U-Nets and a detector.", prostate),
        "brain.yaml": ("Does keeping the coils apart help in the brain? This trains two small networks.", brain),
    }


def _simulate_brains(output: Path, size: Size) -> None:
    from mri_bundles.simulate.brain import write_brain_cohort  # only the workers need torch

    write_brain_cohort((output / BRAINS).parent, patients=size.brains)


def _simulate_prostates(output: Path, size: Size) -> None:
    from mri_bundles.simulate.prostate import write_prostate_cohort

    if not (output / "weights").exists():  # else the phantoms are there, and were trained on
        cases = write_prostate_cohort((output / PROSTATES).parent, patients=size.training_patients + size.test_patients)
        splits = ["train"] * size.training_patients + ["test"] * size.test_patients
        cases = [replace(case, split=split, fold=None) for case, split in zip(cases, splits, strict=True)]
        write_cases(output / PROSTATES, assign_splits(cases, seed=0))
    write_cases(output / PROBED, read_cases(output / PROSTATES, kind="volume")[-size.probed_patients :])
