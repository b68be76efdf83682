"""`mri-bundles prepare`: find and check scans, split the patients and write cases.csv."""

import argparse
import shlex
from collections import Counter
from pathlib import Path

from mri_bundles.io.cases import Case
from mri_bundles.prepare.case_list import prepare
from mri_bundles.prepare.found import Skipped, problems_among
from mri_bundles.wording import counted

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
    cases, skipped = prepare(
        options.folder,
        options.output,
        labels=options.labels,
        unlabelled=options.unlabelled,
        choices=options.choose,
        seed=options.seed,
        overwrite=options.overwrite,
    )
    _print_counts(options.output / "cases.csv", cases)
    _print_skipped(options.output / "skipped.csv", skipped)
    listing = shlex.quote(str(options.output / "cases.csv"))
    print("To train or to detect lesions, name the list under `cases:` in a study.yaml, or give it as --dataset_dir.")
    print(f"Next, to see how small a lesion survives acceleration:\n  mri-bundles probe {listing}")


def _print_counts(listing: Path, cases: list[Case]) -> None:
    patients = Counter({case.patient: case.split for case in cases}.values())
    labelled = sum(bool(case.label) for case in cases)
    print(
        f"{listing}: {counted(len(cases), 'case')} of {counted(patients.total(), 'patient')}, "
        f"{patients['train']} for training and {patients['test']} for testing; {counted(labelled, 'lesion mask')}"
    )
    if 0 < labelled < len(cases):
        print("A case without a mask counts as unknown. If those are free of lesions, add --unlabelled negative.")
    if patients.total() < 3:
        print("Training needs three patients or more. Scans with the same patient ID count as one patient's.")


def _print_skipped(table: Path, skipped: list[Skipped]) -> None:
    problems = problems_among(skipped)
    routine = Counter(row.reason.partition(":")[0] for row in skipped if not row.case)
    print(f"{table}: {counted(len(skipped), 'row')}")
    for reason, count in routine.most_common():
        print(f"  {count} × {reason}")
    if problems:
        print(f"Left out ({len(problems)}):", *problems[:_MOST_PROBLEMS_SHOWN], sep="\n  ")
