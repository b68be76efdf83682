"""The `mri-bundles` command line. Only the chosen command's module is imported, so it starts fast."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from mri_bundles.errors import input_error_behind

COMMANDS = {
    "probe": "how small a lesion survives acceleration, from a few scans without labels",
    "demo": "run the probe and both papers' studies on phantoms",
    "simulate": "make phantoms, k-space from brain images, or scans with inserted lesions",
    "prepare": "find and check scans, split the patients and write cases.csv",
    "score": "FROC, pAUC, AP and AUROC of any model's heatmaps",
    "study": "test whether lesions are still found after reconstruction",
    "plan": "how many patients a study needs, from a pilot",
    "kappa": "how well readers agree with the detector, and with each other",
    "pack": "turn a bundle and its weights into a self-contained model-zoo bundle",
    "bundles": "show where the bundles are, or copy them out",
}


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(prog="mri-bundles", description="MONAI bundles for accelerated MRI.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:
            command = import_module(f"mri_bundles.commands.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except Exception as error:
        if cause := input_error_behind(error):
            sys.exit(f"error: {cause}")
        raise
