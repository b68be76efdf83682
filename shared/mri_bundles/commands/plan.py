"""`mri-bundles plan`."""

import argparse
from pathlib import Path

from mri_bundles.commands.arguments import between


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pilot", type=Path, metavar="DIR", help="the output folder of a finished study with a detector")
    add("--margin", type=between(0.001, 0.499, float), help="the loss in normalised pAUC that you accept (the pilot's)")
    add(
        "--prevalence",
        type=between(0.001, 1, float),
        help="the share of patients with lesions (the pilot's)",
    )
    add("--arms", type=between(1, 100), help="how many arms the new study compares with R1 (the pilot's)")
    add("--power", type=between(0.5, 0.99, float), default=0.8, help="the chance of reaching a verdict (%(default)s)")
    add("--loss", type=between(0, 1, float), default=0.0, help="the true loss to plan for (0: as good as R1)")


def run(options: argparse.Namespace) -> None:
    from mri_bundles.study.analyse.planning import plan_from_pilot

    keys = {key: getattr(options, key) for key in ("margin", "prevalence", "arms", "power", "loss")}
    print(plan_from_pilot(options.pilot, **keys))
