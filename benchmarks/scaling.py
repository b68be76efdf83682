"""Time and peak memory of whole commands, on ten times the cases and on very large scans."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mri_bundles.workflow.launch import config_files

CLI = str(Path(sys.executable).with_name("mri-bundles"))
BRAIN, RECON, DETECT = "multinet_brain", "prostate_dlrecon", "prostate_dldetect"
STUDY = "cases: prostate/cases.csv\noverlays: [quick]\noverrides: {epochs: 1, steps_per_epoch: null}\n"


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
    train = "--epochs 1 --steps_per_epoch None"
    return {
        "simulate prostate": cli(f"simulate prostate --output prostate --patients {count}"),
        "simulate brain": cli(f"simulate brain --output brain --patients {count} --slices 1 --size 48"),
        "prepare": cli("prepare prostate/images --labels prostate/labels --output prepared"),
        "brain: train an epoch": bundle(BRAIN, "train quick", f"--dataset_dir brain {train}"),
        "brain: infer": bundle(BRAIN, "inference quick", "--dataset_dir brain"),
        "DLRecon: evaluate": bundle(RECON, "train evaluate naive quick", "--dataset_dir prepared --split all"),
        "DLDetect: train an epoch": bundle(DETECT, "train quick", f"--dataset_dir prepared {train}"),
        "DLDetect: infer": bundle(DETECT, "inference quick", "--dataset_dir prepared --output_dir heatmaps"),
        "score": cli("score --predictions heatmaps --labels prostate/labels --output scores"),
    }


def other_configs(count: int) -> dict[str, list[str]]:
    brains, prostates, train = "--dataset_dir brain", "--dataset_dir prostate", "--epochs 1 --steps_per_epoch None"
    return {
        "simulate prostate as DICOM": cli(f"simulate prostate --output prostate --patients {count} --format dicom"),
        "simulate brain": cli(f"simulate brain --output brain --patients {count} --slices 1 --size 48"),
        "Unet: train an epoch": bundle(BRAIN, "train r8 unet32 quick", f"{brains} {train}"),
        "Unet: evaluate": bundle(BRAIN, "train evaluate r8 unet32 quick", f"{brains} --split all"),
        "consistent brain: infer": bundle(BRAIN, "inference consistent", f"{brains} --checkpoint {starter(BRAIN)}"),
        "consistent brain: train an epoch": bundle(BRAIN, "train consistent", f"{brains} {train} --starter None"),
        "DLRecon: train an epoch": bundle(RECON, "train quick", f"{prostates} {train}"),
        "DLRecon: infer, DICOM out": bundle(RECON, "inference quick", f"{prostates} --write_dicom true"),
        "consistent prostate: evaluate": bundle(
            RECON, "train evaluate consistent quick", f"{prostates} --checkpoint {starter(RECON)}"
        ),
        "study, with an epoch of each training": cli("study study.yaml"),
        "pack": cli(f"pack {RECON} --checkpoint {RECON}/models/unet_r4_quick.pt --output packed"),
    }


def large_scans() -> dict[str, list[str]]:
    step = "--epochs 1 --steps_per_epoch 1"
    return {
        "simulate 3 prostates of 384 × 384 × 19": cli("simulate prostate --output usual --patients 3 --size 384"),
        "simulate a prostate of 1024 × 1024 × 32": cli(
            "simulate prostate --output large --patients 1 --size 1024 --slices 32"
        ),
        "simulate 3 brains": cli("simulate brain --output brains --patients 3 --slices 1"),
        "simulate a brain of 4 × 32 × 1280 × 640": cli(
            "simulate brain --output brain --patients 1 --size 640 --coils 32"
        ),
        "DLRecon: a step of batch 12": bundle(RECON, "train", f"--dataset_dir usual {step}"),
        "DLDetect: a step of batch 12": bundle(DETECT, "train", f"--dataset_dir usual {step}"),
        "brain: a step": bundle(BRAIN, "train", f"--dataset_dir brains {step}"),
        "DLRecon on the large scan": bundle(RECON, "inference", "--dataset_dir large"),
        "consistent DLRecon on it": bundle(
            RECON, "inference consistent", f"--dataset_dir large --checkpoint {starter(RECON)}"
        ),
        "DLDetect on it": bundle(DETECT, "inference", "--dataset_dir large"),
        "Multinet on the large brain": bundle(BRAIN, "inference", "--dataset_dir brain --compress_coils true"),
        "consistent on it": bundle(BRAIN, "inference consistent", f"--dataset_dir brain --checkpoint {starter(BRAIN)}"),
    }


def starter(name: str) -> Path:
    return config_files(name, ["train"])[0].parents[1] / "models/starter.pt"


def main() -> None:
    begun = time.perf_counter()
    subprocess.run(cli("--help"), check=True, capture_output=True)
    print(f"mri-bundles --help: {time.perf_counter() - begun:.2f} s")
    for commands, count in ((many_cases, 100), (other_configs, 20)):
        with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
            for folder in (few, many):
                (Path(folder) / "study.yaml").write_text(STUDY)
            print(f"| Command | {count} cases | {10 * count:,} cases |\n|---|---|---|")
            for (name, small), large in zip(commands(count).items(), commands(10 * count).values(), strict=True):
                print(f"| {name} | {measured(Path(few), *small)} | {measured(Path(many), *large)} |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in large_scans().items():
            print(f"| {name} | {measured(Path(folder), *arguments)} |", flush=True)


if __name__ == "__main__":
    main()
