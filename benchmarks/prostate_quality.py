"""The prostate results of docs/results.md: `python benchmarks/prostate_quality.py TABLE FOLDER`.

Each table scores shipped weights on patients that they never saw. All need MRI_BUNDLES_DATA, and write into FOLDER.
"""

import contextlib
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mri_bundles.io.cases import Case, read_cases, select, write_cases
from mri_bundles.io.tables import read_table
from mri_bundles.metrics.froc import Froc
from mri_bundles.metrics.matching import Finding
from mri_bundles.workflow.launch import run_bundle

DATA = Path(os.environ["MRI_BUNDLES_DATA"])
PROSTATES = DATA / "prostate15"
FALSE_POSITIVES = (0.5, 1, 2.5, 5)


def evaluate(bundle: str, overlay: str, cases: Path, output: Path, **options: Any) -> dict[str, Any]:
    with contextlib.redirect_stdout(sys.stderr):
        return run_bundle(bundle, ["train", "evaluate", overlay], dataset_dir=cases, output_dir=output, **options)


def print_quality(folder: Path, acceleration: int, overlays: list[str]) -> None:
    for overlay in overlays:
        output = folder / f"{overlay}_r{acceleration}"
        scores = evaluate("prostate_dlrecon", overlay, PROSTATES, output, acceleration=acceleration)
        print(f"R{acceleration} {overlay}: SSIM {scores['ssim']:.4f}, NMSE {scores['nmse']:.2g}", flush=True)


def paper(folder: Path) -> None:
    """The paper's U-Nets beside zero-filling."""
    for acceleration in (4, 8):
        print_quality(folder, acceleration, ["naive", "pretrained"])


def accelerations(folder: Path) -> None:
    """The consistent starter beside zero-filling with the same phase."""
    for acceleration in range(1, 13):
        print_quality(folder, acceleration, ["naive_phase", "consistent"])


def print_froc(folder: Path, name: str, cases: list[Case]) -> None:
    write_cases(folder / f"{name}.csv", [replace(case, split="test") for case in cases])
    scores = evaluate("prostate_dldetect", "pretrained", folder / f"{name}.csv", folder / name)
    findings: dict[str, list[Finding]] = {case.name: [] for case in cases}
    for row in read_table(folder / name / "findings.csv"):
        numbers = int(row["lesion"]), int(row["candidate"]), float(row["confidence"]), float(row["overlap"])
        findings[row["case"]].append(Finding(row["kind"], *numbers))  # type: ignore[arg-type]
    hits = Froc(findings).sensitivity(np.array(FALSE_POSITIVES))[:, 0] * scores["lesions"]
    print(f"{name}: pAUC {scores['pauc']:.2f}; of {scores['lesions']} lesions in {len(cases)} scans, it hits")
    for allowed, count in zip(FALSE_POSITIVES, hits, strict=True):
        print(f"  {count:.0f} at {allowed} false positives per patient", flush=True)


def detector(folder: Path) -> None:
    """The pretrained detector on real lesions. Each findings.csv lists every hit, miss and false positive."""
    whole = select(read_cases(PROSTATES, kind="volume"), "test", 0)
    crops = [
        Case(case.name, case.name, case / "t2.nii.gz", case / "lesion.nii.gz")
        for case in sorted((DATA / "gland_crops").iterdir())
    ]
    for name, cases in {"whole": whole, "crops": crops, "both": whole + crops}.items():
        print_froc(folder, name, cases)


if __name__ == "__main__":
    {"paper": paper, "accelerations": accelerations, "detector": detector}[sys.argv[1]](Path(sys.argv[2]))
