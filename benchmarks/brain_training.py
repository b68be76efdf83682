"""Training through the brain bundle: `python benchmarks/brain_training.py {tuning,adapting,papers} FOLDER`.

"tuning" compares self-supervised with supervised tuning of the starter. "adapting" tunes it on single real slices.
"papers" trains Unet-32 and Multinet-16 alike, which needs a GPU, and can be stopped and run again.
All need MRI_BUNDLES_DATA.
"""

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from brain_scans import DATA, Trial, nmse, real_slices, rss, trials, volumes

from mri_bundles import reconstruct
from mri_bundles.io.cases import Case, read_cases, select, write_cases
from mri_bundles.io.raw import write_scan
from mri_bundles.kspace.fourier import fftc
from mri_bundles.kspace.masks import brain_mask
from mri_bundles.simulate.brain import write_simulated_cohort
from mri_bundles.simulate.brain_images import plain_scan
from mri_bundles.simulate.coils import measure
from mri_bundles.workflow.launch import run_bundle

SIZE = 96


def run(folder: Path, configs: list[str], data: Path, **options: Any) -> Path:
    output = folder / "out" / "_".join([data.stem, *configs])
    with contextlib.redirect_stdout(sys.stderr):
        run_bundle("multinet_brain", configs, dataset_dir=data, output_dir=output, **options)
    return output


def save(path: Path, kspace: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["kspace"] = kspace
    return path


def unfamiliar_scan(volume: torch.Tensor, random: np.random.Generator) -> np.ndarray:
    """Six slices under a flat row of four surface coils behind the head. The starter only met rings of loops."""
    images = plain_scan(volume[::3], 6, SIZE, 1, random, one_array=True).abs()[:, 0]
    line = torch.linspace(-1, 1, SIZE)
    offsets = torch.complex(line - torch.linspace(-0.75, 0.75, 4)[:, None, None], 1.15 - line[:, None])
    array = 1 / (offsets * offsets.abs().sqrt())
    return fftc(measure(images, array[None], SIZE, np.array(0.004), random)).numpy()


def tuning(folder: Path) -> None:
    """The same scans and steps, once fully sampled and once with one random R4 mask for each scan."""
    random, lists = np.random.default_rng(0), {"full": [], "undersampled": []}  # type: ignore[var-annotated]
    for patient, fold in (("patient01", 1), ("patient03", 1), ("patient12", 1), ("patient20", 0)):
        for number, volume in enumerate(volumes(patient)[: 2 + fold]):
            name, full = f"{patient}_{number}", unfamiliar_scan(volume, random)
            mask = brain_mask(SIZE, 4, None, "random", np.random.RandomState(len(lists["full"])))
            for kind, kspace in (("full", full), ("undersampled", full * mask)):
                file = save(folder / kind / f"{name}.h5", kspace)
                lists[kind].append(Case(name, patient, file, split="train", fold=fold))
    slices = [full for volume in volumes("patient19") for full in unfamiliar_scan(volume, random)]
    masks = [brain_mask(SIZE, 4, None, "random", np.random.RandomState(100 + seed)) for seed in range(len(slices))]

    def error(**weights: Any) -> float:
        pairs = zip(slices, masks, strict=True)
        return float(
            np.mean([nmse(reconstruct(full * mask, error_limit=None, **weights), full) for full, mask in pairs])
        )

    print(f"starter: NMSE {error():.5f}", flush=True)
    for kind, overlays in (("full", []), ("undersampled", ["self_supervised"])):
        write_cases(folder / kind / "cases.csv", lists[kind])
        checkpoint = folder / f"{kind}.pt"
        length = {"epochs": 2, "steps_per_epoch": 60, "overwrite": True}
        run(folder, ["train", "consistent", *overlays], folder / kind, checkpoint=checkpoint, **length)
        print(f"tuned on {kind} scans: NMSE {error(checkpoint=checkpoint):.5f}", flush=True)


def adapted(trial: Trial, folder: Path) -> None:
    name, kspace = f"{trial.name}_{trial.kind.replace(' ', '_')}", trial.full * trial.mask
    data, checkpoint = save(folder / name / "scan.h5", kspace[None]).parent, folder / f"{name}.pt"
    run(folder, ["train", "consistent", "self_supervised"], data, checkpoint=checkpoint, epochs=2, overwrite=True)
    before, after = (nmse(reconstruct(kspace, checkpoint=weights), trial.full) for weights in (None, checkpoint))
    print(f"{trial.name}, {trial.kind}: NMSE {before:.5f} before, {after:.5f} after", flush=True)


def adapting(folder: Path) -> None:
    for trial in trials(real_slices(), most=1):
        if trial.kind == ("scanner R4" if trial.name == "prescan_16coil" else "random R4"):
            adapted(trial, folder)


def papers(folder: Path) -> None:
    """Rows of SSIM / NMSE, on the simulated test patient and on the real 16-coil slice under ten masks."""
    training, tests = folder / "training", [folder / "simulated", folder / "real"]
    if not training.exists():
        write_simulated_cohort(tests[0], DATA / "images/patient19", seed=1, slices=16, one_array=True)
        kspace = real_slices()["prescan_16coil"][None]
        for mask in range(10):  # a file's name seeds its mask
            write_scan(tests[1] / f"mask{mask}.h5", kspace, rss(kspace), patient="real", acquisition="")
        write_simulated_cohort(training, DATA / "images", slices=4, variants=12, one_array=True)
    assert {case.patient for case in select(read_cases(training, kind="raw"), "test", 0)} == {"patient19"}

    def score(overlays: list[str], data: Path, **options: Any) -> str:
        output = run(folder, ["train", "evaluate", *overlays], data, split="all", **options)
        return "{ssim:.3f} / {nmse:.4f}".format(**json.loads((output / "summary.json").read_text()))

    for acceleration in ("r4", "r8"):
        print(acceleration, "zero-filled", *(score([acceleration, "naive"], data) for data in tests), sep=" | ")
        for model, overlays in (("unet32", [acceleration, "unet32"]), ("multinet", [acceleration])):
            checkpoint = folder / f"{model}_{acceleration}.pt"
            length = {"epochs": 10, "steps_per_epoch": 300, "val_interval": 5, "scheduler#step_size": 8}
            run(folder, ["train", *overlays], training, resume=True, checkpoint=checkpoint, **length)
            print(acceleration, model, *(score(overlays, data, checkpoint=checkpoint) for data in tests), sep=" | ")


if __name__ == "__main__":
    {"tuning": tuning, "adapting": adapting, "papers": papers}[sys.argv[1]](Path(sys.argv[2]))
