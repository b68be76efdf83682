"""Running bundles from tests: in this process, or as a user types it."""

import subprocess
import sys

from mri_bundles.workflow.launch import config_files, effective_config, run_bundle

BRAIN, RECON, DETECT = BUNDLES = ("multinet_brain", "prostate_dlrecon", "prostate_dldetect")
BRIEF = {"epochs": 1, "steps_per_epoch": 2}


def run(bundle, configs, data, output, **overrides):
    """Run on the CPU with everything written under `output`; returns the summary."""
    declared = effective_config(bundle, configs.split())
    defaults = {"device": "cpu"} | ({"cache_dir": output / "cache"} if "cache_dir" in declared else {})
    return run_bundle(bundle, configs.split(), dataset_dir=data, output_dir=output, **defaults | overrides)


def command(bundle, configs, *, processes=1, **overrides):
    launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc_per_node={processes}"] * (processes > 1)
    files = str([str(file) for file in config_files(bundle, configs.split())])
    flags = [part for key, value in ({"device": "cpu"} | overrides).items() for part in (f"--{key}", str(value))]
    return [sys.executable, *launcher, "-m", "monai.bundle", "run", "--config_file", files, *flags]


def shell(arguments, **options):
    return subprocess.run(arguments, capture_output=True, text=True, timeout=400, **options)
