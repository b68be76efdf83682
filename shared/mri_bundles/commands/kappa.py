"""`mri-bundles kappa`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sheet", type=Path, help="the reader's sheet, saved as CSV")
    add("--key", type=Path, required=True, help="the study's output folder, or the set's file in its reader_keys/")
    add("--minor", choices=("consistent", "inconsistent"), default="consistent", help="what minor variation counts as")
    add("--output", type=Path, metavar="DIR", help="also write kappa.json there")


def run(options: argparse.Namespace) -> None:
    from mri_bundles.io.tables import write_json
    from mri_bundles.study.reader.agreement import agreement
    from mri_bundles.wording import counted, some

    result = agreement(options.sheet, options.key, minor_counts_as=options.minor)
    print(f"{'reader':<18}detector: consistent  inconsistent")
    for grade, counts in result["table"].items():
        print(f"{grade:<18}{counts['consistent']:>20}{counts['inconsistent']:>14}")
    low, high = result["interval"]
    print(f"\nCohen's kappa {result['kappa']:.2f} (95% interval {low:.2f} to {high:.2f})")
    print(f"Agreement on {result['agreement']:.0%} of {counted(result['pairs'], 'pair')}", end="")
    print(f", with minor variation counted as {options.minor}")
    if result["ungraded"]:
        print(f"Not graded, and left out: {some(result['ungraded'])}")
    if options.output:
        write_json(options.output / "kappa.json", result)
