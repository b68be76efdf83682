"""The brain results of docs/results.md: `python benchmarks/brain_quality.py {papers,starter} FOLDER`.

"papers" trains Unet-32, Multinet-16 and the consistent model alike, which needs a GPU, and can be stopped and run
again. "starter" compares the starter weights with BART. Both need MRI_BUNDLES_DATA; each prints rows of SSIM / NMSE.
"""

import contextlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mri_bundles.io.fastmri import write_scan
from peers import bart_reconstruction

from mri_bundles.io.cases import read_cases, select
from mri_bundles.io.raw import open_raw
from mri_bundles.kspace.fourier import fftc, ifftc
from mri_bundles.metrics.image import image_quality
from mri_bundles.simulate.brain import write_simulated_cohort
from mri_bundles.transforms import LoadKspaced, MaskKspaced
from mri_bundles.workflow.launch import run_bundle

DATA = Path(os.environ["MRI_BUNDLES_DATA"]) / "brain"
BART_WEIGHTS = (0.002, 0.01, 0.04)


def run(folder: Path, configs: list[str], data: Path, **options: Any) -> Path:
    output = folder / "out" / "_".join([data.name, *configs])
    with contextlib.redirect_stdout(sys.stderr):
        run_bundle("multinet_brain", configs, dataset_dir=data, output_dir=output, **options)
    return output


def score(folder: Path, overlays: list[str], data: Path, **options: Any) -> str:
    output = run(folder, ["train", "evaluate", *overlays], data, split="all", save_images=True, **options)
    return "{ssim:.3f} / {nmse:.4f}".format(**json.loads((output / "summary.json").read_text()))


def real_slice(folder: Path, coils: int) -> Path:
    """The one real, fully sampled slice under ten file names, which gives it ten masks."""
    kspace = torch.tensor(np.load(DATA / "kspace/prescan_16coil.npy"), dtype=torch.complex64).mT[None, :: 16 // coils]
    for mask in range(10):
        target = ifftc(kspace).norm(dim=1).numpy()
        write_scan(folder / f"real{coils}/mask{mask}.h5", kspace.numpy(), target, patient="real", acquisition="")
    return folder / f"real{coils}"


def test_patient(folder: Path, slices: int, *, one_array: bool) -> Path:
    """The scans of the patient whom seed 0 holds out."""
    if not (cohort := folder / f"test{slices}").exists():
        write_simulated_cohort(cohort, DATA / "images/patient19", seed=1, slices=slices, one_array=one_array)
    return cohort


def papers(folder: Path) -> None:
    if not (training := folder / "training").exists():
        write_simulated_cohort(training, DATA / "images", slices=4, variants=12, one_array=True)
    cases = read_cases(training, kind="raw")
    assert {case.patient for case in select(cases, "test", 0)} == {"patient19"}
    tests = [test_patient(folder, 16, one_array=True), real_slice(folder, 16)]
    for acceleration in ("r4", "r8"):
        print(acceleration, "zero-filled", *(score(folder, [acceleration, "naive"], data) for data in tests), sep=" | ")
        for model in ("unet32", "multinet", "consistent"):
            overlays = [acceleration, *([model] * (model != "multinet"))]
            weights = {"checkpoint": folder / f"{model}_{acceleration}.pt", "starter": None}
            schedule = (
                {"learning_rate": 0.003, "strip_rows": None} if model == "consistent" else {"scheduler#step_size": 8}
            )
            length = {"epochs": 10, "steps_per_epoch": 300, "val_interval": 5}
            run(folder, ["train", *overlays], training, resume=True, **weights | schedule | length)
            print(
                acceleration,
                model,
                *(score(folder, overlays, data, **weights) for data in tests),
                sep=" | ",
                flush=True,
            )


def bart_score(folder: Path, data: Path, acceleration: int) -> str:
    """On our masks, with two favours that no user has: the best of three weights, and a gain fitted to the truth."""
    masking = MaskKspaced(acceleration=acceleration, centre_fraction=None, pattern="random")
    scores: dict[float, list[dict[str, float]]] = {weight: [] for weight in BART_WEIGHTS}
    for case in read_cases(data, kind="raw"):
        scan = open_raw(case.image)
        slices = [LoadKspaced(target=True)({"raw": scan, "slice": index}) for index in range(scan.slices)]
        target = torch.cat([one["reference"] for one in slices])
        masked = [
            fftc(ifftc(torch.tensor(one["kspace"]), (-2,))[:, one["rows"]], (-2,)) * masking(one)["mask"]
            for one in slices
        ]
        central = round(scan.width * 0.32 / acceleration)
        for weight, rows in scores.items():
            images = torch.tensor(
                np.stack([bart_reconstruction(one.numpy(), central, weight, folder) for one in masked])
            )
            rows.append(image_quality(images * (images * target).sum() / images.square().sum(), target, "uniform"))
    ssim, nmse = min(
        (np.mean([[row["ssim"], row["nmse"]] for row in rows], 0) for rows in scores.values()), key=lambda pair: pair[1]
    )
    return f"{ssim:.3f} / {nmse:.4f}"


def starter(folder: Path) -> None:
    simulated = test_patient(folder, 3, one_array=False)
    for data, acceleration in ((simulated, 4), (simulated, 8), (real_slice(folder, 16), 4), (real_slice(folder, 8), 4)):
        ours = [score(folder, [f"r{acceleration}", model], data) for model in ("naive", "consistent")]
        print(
            data.name,
            f"R{acceleration}",
            ours[0],
            bart_score(folder, data, acceleration),
            ours[1],
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    {"papers": papers, "starter": starter}[sys.argv[1]](Path(sys.argv[2]))
