"""`mri-bundles probe`."""

import argparse
from pathlib import Path

from mri_bundles.study.probe.settings import CONTRAST, SITES, SIZE_MM, SIZES_MM


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "scans", type=Path, metavar="SCANS", help="prostate scans or raw brain k-space: a folder, a file or a cases.csv"
    )
    add("--output", type=Path, default=Path("probe_results"), metavar="DIR", help="default: %(default)s")
    add("--accelerations", type=int, nargs="+", default=[4, 8], metavar="R", help="default: 4 8")
    add("--size", type=float, metavar="MM", help=f"diameter of the lesion that matters; default: {SIZE_MM}")
    add(
        "--contrast",
        type=float,
        metavar="FRACTION",
        help=f"its contrast, negative if it is dark; default: {-CONTRAST} in the prostate, {CONTRAST} in the brain",
    )
    sizes = " ".join(map(str, SIZES_MM))
    add("--sizes", type=float, nargs="+", metavar="MM", help=f"diameters for the curves; default: {sizes}")
    add("--regions", type=Path, metavar="DIR", help="masks of the organ, named after the scans; optional")
    add("--sites", type=int, metavar="N", help=f"lesions of each size, in all scans together; default: {SITES}")
    add("--pixel-mm", type=float, nargs="+", metavar="MM", help="for raw files that do not record their pixel size")
    add("--seed", type=int, default=0, help="chooses the sites and the prostate's sampling mask; default: 0")


def run(options: argparse.Namespace) -> None:
    from mri_bundles.study.conduct import conduct
    from mri_bundles.study.probe.study_file import write_probe_study
    from mri_bundles.study.settings import read_study

    names = ("size", "contrast", "sizes", "regions", "sites", "pixel_mm")
    settings = {name: value for name in names if (value := getattr(options, name)) is not None}
    path = write_probe_study(options.scans, options.output, options.accelerations, settings, seed=options.seed)
    conduct(read_study(path))
