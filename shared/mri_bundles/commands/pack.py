"""`mri-bundles pack`."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a bundle's name or folder")
    parser.add_argument("--output", type=Path, required=True, help="where the bundle's folder and zip go")
    parser.add_argument("--checkpoint", help="the weights, which say what they are; {fold} packs an ensemble")
    parser.add_argument(
        "--overlays", nargs="+", default=[], help="such as: r8 consistent. Without --checkpoint, packs their weights"
    )
    parser.add_argument("--data-licence", type=Path, help="a text file with the training data's credit and terms")
    parser.add_argument("--url", help="where you will host models/model.pt; writes large_files.yml")


def run(options: Namespace) -> None:
    from mri_bundles.pack import pack

    folder = pack(
        options.bundle,
        options.output,
        checkpoint=options.checkpoint,
        overlays=options.overlays,
        data_licence=options.data_licence,
        url=options.url,
    )
    print(f"packed {folder} and {folder}.zip; run it with")
    config = shlex.quote(str(folder / "configs/inference.json"))
    print(f"  python -m monai.bundle run --config_file {config} --dataset_dir SCANS")
