"""Time and peak memory of whole commands, on ten times the cases and on very large scans."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from mri_bundles.locations import bundle_folder
from mri_bundles.workflow.launch import config_files

CLI = str(Path(sys.executable).with_name("mri-bundles"))
BRAIN, RECON, DETECT = "multinet_brain", "prostate_dlrecon", "prostate_dldetect"
FEW = 10
STUDY = f"""
cases: prepared
split: all
paper_arms: false
overlays: [quick]
detector: {{checkpoint: {DETECT}/models/fold0_quick.pt}}
arms: {{R4 U-Net: {{overlays: [r4], checkpoint: {RECON}/models/unet_r4_quick.pt}}}}
"""


def measured(folder: Path, *arguments: str) -> str:
    """Processor time, which other work on the machine disturbs less than the clock, and peak memory."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(arguments, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{arguments} failed:\n{log.read().decode()[-2000:]}")
    return f"{usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss / 2**20:.2f} GB"


def cli(options: str) -> list[str]:
    return [CLI, *options.split()]


def bundle(name: str, configs: str, options: str) -> list[str]:
    files = str([str(file) for file in config_files(name, configs.split())])
    return [
        sys.executable,
        "-m",
        "monai.bundle",
        "run",
        "--config_file",
        files,
        "--bundle_root",
        name,
        *options.split(),
    ]


def many_cases(count: int) -> dict[str, list[str]]:
    brains, prostates, epoch = "--dataset_dir brain", "--dataset_dir prepared", "--epochs 1 --steps_per_epoch None"
    return {
        "simulate prostate": cli(f"simulate prostate --output prostate --patients {count} --format dicom"),
        "simulate brain": cli(f"simulate brain --output brain --patients {count} --slices 1 --size 48"),
        "prepare": cli("prepare prostate/images --labels prostate/labels --output prepared"),
        "Multinet: an epoch": bundle(BRAIN, "train quick", f"{brains} {epoch}"),
        "consistent brain: inference": bundle(BRAIN, "inference consistent", f"{brains} {starter(BRAIN)}"),
        "DLRecon: an epoch": bundle(RECON, "train quick", f"{prostates} {epoch}"),
        "DLRecon: inference with DICOM out": bundle(RECON, "inference quick", f"{prostates} --write_dicom true"),
        "DLDetect: an epoch": bundle(DETECT, "train quick", f"{prostates} {epoch}"),
        "DLDetect: inference": bundle(DETECT, "inference quick", f"{prostates} --output_dir heatmaps"),
        "score": cli("score --predictions heatmaps --labels prostate/labels --output scores"),
        "probe": cli("probe prepared --accelerations 4 --output probe"),
        "study with given weights": cli("study study.yaml"),
    }


def large_scans() -> dict[str, list[str]]:
    step, large, brain = (
        "--dataset_dir usual --epochs 1 --steps_per_epoch 1",
        "--dataset_dir large",
        "--dataset_dir brain",
    )
    return {
        "simulate 3 prostates of 384 × 384 × 19": cli("simulate prostate --output usual --patients 3 --size 384"),
        "simulate one of 1024 × 1024 × 32": cli(
            "simulate prostate --output large --patients 1 --size 1024 --slices 32"
        ),
        "simulate a brain of 4 × 32 × 1280 × 640": cli(
            "simulate brain --output brain --patients 1 --size 640 --coils 32"
        ),
        "DLRecon: a step of batch 12": bundle(RECON, "train", step),
        "DLDetect: a step of batch 12": bundle(DETECT, "train", step),
        "DLRecon on the large prostate": bundle(RECON, "inference", large),
        "the consistent model on it": bundle(RECON, "inference consistent", f"{large} {starter(RECON)}"),
        "DLDetect on it": bundle(DETECT, "inference", large),
        "the consistent model on the large brain": bundle(BRAIN, "inference consistent", f"{brain} {starter(BRAIN)}"),
    }


def starter(name: str) -> str:
    return f"--checkpoint {bundle_folder(name) / 'models/starter.pt'}"


def main() -> None:
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        for folder in (few, many):
            Path(folder, "study.yaml").write_text(STUDY)
        print(f"| Command | {FEW} cases | {10 * FEW} cases |\n|---|---|---|")
        for (name, small), large in zip(many_cases(FEW).items(), many_cases(10 * FEW).values(), strict=True):
            print(f"| {name} | {measured(Path(few), *small)} | {measured(Path(many), *large)} |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in large_scans().items():
            print(f"| {name} | {measured(Path(folder), *arguments)} |", flush=True)


if __name__ == "__main__":
    main()
