"""`mri-bundles kappa`."""

import argparse
from math import isnan
from pathlib import Path
from typing import Any

from mri_bundles.wording import counted, some


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sheets",
        type=Path,
        nargs="+",
        metavar="GRADES",
        help="one CSV file for each reader, as the reader page saves it",
    )
    add("--key", type=Path, required=True, help="the study's output folder, or the set's file in its reader_keys/")
    add("--minor", choices=("consistent", "inconsistent"), default="consistent", help="what minor variation counts as")
    add("--output", type=Path, metavar="DIR", help="also write kappa.json there")


def run(options: argparse.Namespace) -> None:
    from mri_bundles.io.tables import write_json
    from mri_bundles.study.reader.agreement import agreement

    result = agreement(options.sheets, options.key, minor_counts_as=options.minor)
    for name, reader in result["readers"].items():
        print(f"{name} against the detector\n{'reader':<18}detector: consistent  inconsistent")
        for grade, counts in reader["table"].items():
            print(f"{grade:<18}{counts['consistent']:>20}{counts['inconsistent']:>14}")
        print(_sentence("Cohen's", reader))
        if reader["ungraded"]:
            print(f"Not graded, and left out: {some(reader['ungraded'])}")
        print()
    for two in result["between_readers"]:
        print(" against ".join(two["readers"]) + ": " + _sentence("Cohen's", two))
    if result["all_readers"]:
        print("All readers: " + _sentence("Fleiss's", result["all_readers"]))
    print(f"Minor variation counts as {options.minor}.")
    if options.output:
        first, *others = result["readers"].values()
        write_json(options.output / "kappa.json", result if others else first | result)


def _sentence(whose: str, result: dict[str, Any]) -> str:
    if not result["pairs"]:
        return "they graded no pair in common."
    agreed, (low, high) = (
        f"agreement on {result['agreement']:.0%} of {counted(result['pairs'], 'pair')}",
        result["interval"],
    )
    if isnan(result["kappa"]):
        return f"No kappa, because every grade is the same; {agreed}"
    return f"{whose} kappa {result['kappa']:.2f} (95% interval {low:.2f} to {high:.2f}); {agreed}"
