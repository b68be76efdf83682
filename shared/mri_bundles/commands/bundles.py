"""`mri-bundles bundles`."""

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.locations import BUNDLES, BUNDLES_ROOT, shipped_weights


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, help="copy the bundles into this folder, to edit and train them there")


def run(options: Namespace) -> None:
    root = options.output or BUNDLES_ROOT
    if options.output:
        if taken := next((root / name for name in BUNDLES if (root / name).exists()), None):
            raise InputError(f"{taken} exists already. Give another --output, so that nothing is overwritten.")
        for name in BUNDLES:
            shutil.copytree(BUNDLES_ROOT / name, root / name, ignore=_results)
    print("\n".join(str(root / name) for name in BUNDLES))


def _results(folder: str, names: list[str]) -> list[str]:
    if Path(folder).name == "models":
        return sorted(set(names) - {file.name for file in shipped_weights(Path(folder).parent)})
    return ["outputs"]
