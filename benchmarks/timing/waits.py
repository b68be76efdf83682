"""What a user waits for: whole commands by the clock, start-up included, each beside a yardstick."""

import contextlib
import io
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import yaml

from timing.rates import run

CLI = str(Path(sys.executable).with_name("mri-bundles"))
HEADER = "| Command | Time | Yardstick | Its time | Ratio |\n|---|---|---|---|---|"
REAL_SCANS = 6
ARMS = {
    f"R{acceleration} {model}": [f"r{acceleration}", model]
    for acceleration in (4, 8)
    for model in ("pretrained", "consistent")
}


@dataclass(frozen=True)
class Wait:
    seconds: float
    yardstick: str = ""
    its_seconds: float = 0

    def row(self, title: str) -> str:
        beside = f"{self.its_seconds:.1f} s | {self.seconds / self.its_seconds:.2f}" if self.yardstick else "|"
        return f"| {title} | {self.seconds:.1f} s | {self.yardstick} | {beside} |"


def _seconds(work: Callable[[], object], repeats: int = 1) -> float:
    best = float("inf")
    for _ in range(repeats):
        begun = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            work()
        best = min(best, time.perf_counter() - begun)
    return best


def _command(*arguments: object, repeats: int = 1) -> float:
    return _seconds(lambda: run([str(argument) for argument in arguments]), repeats)


def _inference(bundle: str, overlays: list[str], scans: Path, output: Path, repeats: int = 1) -> float:
    from mri_bundles.workflow.launch import config_files

    files = [str(file) for file in config_files(bundle, ["inference", *overlays])]
    options = ["--config_file", files, "--dataset_dir", scans, "--output_dir", output]
    return _command(sys.executable, "-m", "monai.bundle", "run", *options, repeats=repeats)


def _real_scans(folder: Path) -> Path:
    from mri_bundles.io.cases import read_cases, write_cases

    cases = read_cases(Path(os.environ["MRI_BUNDLES_DATA"], "prostate15"), kind="volume")
    write_cases(folder / "real/cases.csv", [case for case in cases if case.label][:REAL_SCANS])
    return folder / "real/cases.csv"


def cold_reconstruct(folder: Path) -> Wait:
    script = (
        f"import numpy; from mri_bundles import reconstruct; reconstruct(numpy.load({str(folder / 'slice.npy')!r}))"
    )
    ours, torch = (_command(sys.executable, "-c", code, repeats=5) for code in (script, "import torch"))
    return Wait(ours, "`import torch`", torch)


def cold_bundle(folder: Path) -> Wait:
    import numpy as np

    from mri_bundles import reconstruct

    ours = _inference("multinet_brain", ["consistent"], folder / "slice.npy", folder / "cold", repeats=3)
    monai = _command(sys.executable, "-c", "import monai.bundle", repeats=3)
    work = _seconds(lambda: reconstruct(np.load(folder / "slice.npy")), repeats=2)
    return Wait(ours, "`import monai.bundle`, plus the slice's work", monai + work)


def probe(folder: Path) -> Wait:
    scans = _real_scans(folder)
    ours = _command(CLI, "probe", scans, "--accelerations", 4, 8, "--output", folder / "probe")
    plain = sum(_inference("prostate_dlrecon", [r, "consistent"], scans, folder / f"plain_{r}") for r in ("r4", "r8"))
    return Wait(ours, "inference of those scans at R4 and at R8", plain)


def study(folder: Path) -> Wait:
    """The yardstick counts only the time inside the networks, each with every core to itself."""
    from mri_bundles.workflow.engines import PrecisionInferer
    from mri_bundles.workflow.launch import run_bundle

    scans, inside, infer = _real_scans(folder), [], PrecisionInferer.__call__
    arms = {name: {"overlays": overlays} for name, overlays in ARMS.items()}
    settings = {"cases": str(scans), "split": "all", "paper_arms": False, "detector": {"overlays": ["pretrained"]}}
    (folder / "study.yaml").write_text(yaml.safe_dump(settings | {"arms": arms}))
    ours = _command(CLI, "study", folder / "study.yaml")

    def timed(*arguments: Any, **named: Any) -> Any:
        begun = time.perf_counter()
        result = infer(*arguments, **named)
        inside.append(time.perf_counter() - begun)
        return result

    def networks(bundle: str, overlays: list[str]) -> float:
        inside.clear()
        with mock.patch.object(PrecisionInferer, "__call__", timed):
            _seconds(
                lambda: run_bundle(bundle, ["inference", *overlays], dataset_dir=scans, output_dir=folder / bundle)
            )
        return sum(inside)

    detection = (1 + len(ARMS)) * networks("prostate_dldetect", ["pretrained"])
    return Wait(ours, "its networks", detection + sum(networks("prostate_dlrecon", arm) for arm in ARMS.values()))


def demo(folder: Path) -> Wait:
    return Wait(_command(CLI, "demo", "--output", folder / "demo"))


WAITS = {wait.__name__: wait for wait in (cold_reconstruct, cold_bundle, probe, study, demo)}
NEED_DATA = ("probe", "study")
