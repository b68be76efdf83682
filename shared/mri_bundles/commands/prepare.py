"""`mri-bundles prepare`: find and check scans, split the patients and write cases.csv."""

import argparse
import shlex
from collections import Counter
from pathlib import Path

from mri_bundles.io.formats import is_raw
from mri_bundles.locations import BUNDLES_ROOT

_MOST_PROBLEMS_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a DICOM export, a public data set, or a folder of scans or raw data")
    parser.add_argument("--labels", type=Path, metavar="DIR", help="lesion masks, named after their cases")
    parser.add_argument(
        "--unlabelled", choices=("unknown", "negative"), help="what a case without a mask is (default: unknown)"
    )
    parser.add_argument("--output", type=Path, metavar="DIR", required=True, help="for cases.csv and skipped.csv")
    parser.add_argument(
        "--choose",
        action="append",
        default=[],
        metavar="CASE=SERIES",
        help="which of a study's axial T2W series to take; `first` or `last` decides for all studies; repeatable",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the split (default: 0)")
    parser.add_argument("--overwrite", action="store_true", help="replace cases.csv even if it was edited")


def run(options: argparse.Namespace) -> None:
    from mri_bundles.prepare.case_list import prepare

    cases, skipped = prepare(
        options.folder,
        options.output,
        labels=options.labels,
        unlabelled=options.unlabelled,
        choices=options.choose,
        seed=options.seed,
        overwrite=options.overwrite,
    )
    raw = is_raw(cases[0].image)
    labelled = sum(bool(case.label) for case in cases)
    patients = Counter({case.patient: case.split for case in cases}.values())
    print(
        f"{options.output / 'cases.csv'}: {len(cases)} case(s) of {patients.total()} patient(s), "
        f"{patients['train']} for training and {patients['test']} for testing"
        + ("" if raw and not labelled else f"; {labelled} case(s) have a label")
    )
    problems = list(dict.fromkeys(f"{row.case}: {row.reason}" for row in skipped if row.case))
    routine = Counter(row.reason.partition(":")[0] for row in skipped if not row.case)
    print(f"{options.output / 'skipped.csv'}: {len(skipped)} row(s)")
    for reason, count in routine.most_common():
        print(f"  {count} × {reason}")
    if problems:
        print(f"Left out ({len(problems)}):", *problems[:_MOST_PROBLEMS_SHOWN], sep="\n  ")
    if 0 < labelled < len(cases):
        print("A case without a label counts as unknown. If those are free of lesions, add --unlabelled negative.")
    if patients.total() < 3:
        print("Training needs three patients or more. Scans with one DICOM patient ID count as one patient's.")
    else:
        print("To compare accelerations, name this cases.csv under `cases:` in a study.yaml for `mri-bundles study`.")
    bundle = BUNDLES_ROOT / ("multinet_brain" if raw else "prostate_dlrecon")
    config = bundle / "configs" / ("inference.json" if patients.total() < 3 else "train.json")
    paths = {"bundle_root": bundle, "config_file": config, "dataset_dir": options.output.resolve()}
    print("Next:\n  python -m monai.bundle run", *(f"--{key} {shlex.quote(str(path))}" for key, path in paths.items()))
