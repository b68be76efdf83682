"""The tables of docs/speed.md: `python benchmarks/speed.py [JOB ...]`. Run nothing else meanwhile.

With --gpu, the jobs that have a network run on the GPU, on more input. Otherwise no contender sees one.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from timing import rates, waits


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"default: all of {', '.join([*rates.JOBS, *waits.WAITS])}")
    add("--gpu", action="store_true")
    add("--fp32", action="store_true", help="also time our networks in fp32, as the peers run")
    add("--against", type=Path, metavar="CHECKOUT", help="also time the networks of an earlier checkout")
    return parser.parse_args()


def main() -> None:
    options = arguments()
    if not options.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    earlier = {"PYTHONPATH": str(options.against.resolve() / "shared")} if options.against else {}
    variants = {"ours in fp32": {"PRECISION": "fp32"}} if options.fp32 else {}
    variants |= {"earlier checkout": earlier} if earlier else {}
    chosen = options.jobs or [
        *(name for name, job in rates.JOBS.items() if job.gpu_sizes or not options.gpu),
        *waits.WAITS,
    ]
    needs = {name: job.needs for name, job in rates.JOBS.items()} | dict.fromkeys(waits.NEED_DATA, "data")
    missing = {"data": "MRI_BUNDLES_DATA" not in os.environ, "bart": not shutil.which("bart")}
    for name in [name for name in chosen if missing.get(needs.get(name, ""))]:
        print(f"{name} is skipped: it needs {needs[name]}")
        chosen.remove(name)
    with tempfile.TemporaryDirectory() as folder:
        rates.run([sys.executable, "-m", "timing.inputs", folder], earlier)  # later releases can read its weights
        print(rates.HEADER)
        for name in [name for name in chosen if name not in waits.WAITS]:
            rates.print_rates(name, Path(folder), gpu=options.gpu, variants=variants)
        print(f"\n{waits.HEADER}")
        for name in [name for name in chosen if name in waits.WAITS]:
            print(waits.WAITS[name](Path(folder)).row(name), flush=True)


if __name__ == "__main__":
    main()
