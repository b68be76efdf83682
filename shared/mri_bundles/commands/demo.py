"""`mri-bundles demo`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="a stopped demo goes on from there")


def run(options: argparse.Namespace) -> None:
    from mri_bundles.demo import demo

    demo(options.output)
