"""Running bundles from tests: in this process, or as a user types it."""

import importlib.metadata
import os
import re
import subprocess
import sys

from packaging.requirements import Requirement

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


def link_packages(names, folder):
    """Fill `folder` as pip would for these packages alone, with links to the installed ones."""
    for name in names:
        package = importlib.metadata.distribution(name)
        parts = {file.parts[0] for file in package.files} - {"..", "__pycache__"}
        if new := [part for part in parts if not (folder / part).exists()]:
            for part in new:
                (folder / part).symlink_to(package.locate_file(part))
            needs = map(Requirement, package.requires or [])
            link_packages([need.name for need in needs if not need.marker or need.marker.evaluate()], folder)


def run_elsewhere(runs, folder):
    """Run packed bundles, each with its options, in one process that has only the packages that their cards name."""
    script = "import importlib.util, runpy, sys\nassert not importlib.util.find_spec('mri_bundles')\n"
    for package, options in runs.items():
        flags = [f"--{key}={value}" for key, value in options.items()]
        arguments = ["run", f"--config_file={package.relative_to(folder)}/configs/inference.json", *flags]
        script += f"sys.argv[1:] = {arguments}; runpy.run_module('monai.bundle', run_name='__main__')\n"
    cards = [(package / "docs/README.md").read_text() for package in runs]
    (site := folder / "site").mkdir()
    link_packages(set.intersection(*(set(re.findall(r"(\S+)==", card)) for card in cards)), site)
    result = shell([sys.executable, "-S", "-c", script], env=os.environ | {"PYTHONPATH": str(site)}, cwd=folder)
    assert result.returncode == 0, result.stderr
