"""Our public interface beside each peer, in one run: `python benchmarks/speed.py [JOB ...]`.

Every contender gets a process of its own and works on a small and a large input in turn. The steady rate is the
difference between the two, best of two; start-up is all the rest of a first small run, imports included.
With --gpu, the jobs that have a network run on the GPU, on more input; otherwise no contender sees one.
"""

import argparse
import importlib
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Job:
    """`sizes` counts `unit`s. Contenders are functions of ours.py and peers.py; `needs` real data or a program."""

    unit: str
    sizes: tuple[int, int]
    peers: tuple[str, ...]
    needs: str = ""
    gpu_sizes: tuple[int, int] | None = None


JOBS = {
    "brain_inference": Job("slice", (4, 20), ("unet32_inference", "plain_multinet_inference"), gpu_sizes=(20, 400)),
    "brain_training": Job("slice", (1, 7), ("unet32_training", "plain_multinet_training"), gpu_sizes=(20, 300)),
    "brain_loading": Job("slice", (4, 100), ("fastmri_loading",)),
    "dlrecon_training": Job("volume", (1, 3), ("monai_dlrecon_training",), gpu_sizes=(5, 65)),
    "dlrecon_inference": Job("scan", (1, 2), ("monai_dlrecon_inference",), gpu_sizes=(4, 20)),
    "dldetect_inference": Job("scan", (1, 4), ("monai_dldetect_inference",), gpu_sizes=(4, 20)),
    "candidates": Job("case", (1, 5), ("picai_candidates",), "data"),
    "score": Job("case", (6, 306), ("picai_score",), "data"),
    "bootstrap": Job("replicate", (1000, 11000), ("picai_bootstrap",)),
    "consistent_brain_inference": Job("slice", (4, 8), ("bart_inference",), "bart"),
    "consistent_prostate_inference": Job("scan", (1, 2), ()),
}


def contend(module: str, name: str, sizes: tuple[int, int], folder: Path) -> None:
    """In a fresh process: time one contender. A slow one may return the share of the units that it did."""
    begun = time.perf_counter()
    work = getattr(importlib.import_module(module), name)(folder)
    work(sizes[0])
    first = time.perf_counter() - begun
    best = [float("inf")] * 2
    for _ in range(2 if first < 15 and name != "picai_score" else 1):
        for index, size in enumerate(sizes):
            begun = time.perf_counter()
            share = work(size) or 1
            best[index] = min(best[index], (time.perf_counter() - begun) / share)
    rate = (best[1] - best[0]) / (sizes[1] - sizes[0])
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    (folder / "result.json").write_text(json.dumps([rate, first - rate * sizes[0] * share, memory]))


def measure(module: str, name: str, job: str, folder: Path, gpu: bool) -> list[float]:
    arguments = [sys.executable, __file__, job, "--contender", module, name, str(folder), *["--gpu"] * gpu]
    result = subprocess.run(arguments, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{name} failed:\n{result.stderr[-3000:]}")
    return json.loads((folder / "result.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"default: all of {', '.join(JOBS)}")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--contender", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if options.contender:
        (module, name, folder), job = options.contender, JOBS[options.jobs[0]]
        return contend(module, name, (options.gpu and job.gpu_sizes) or job.sizes, Path(folder))
    missing = {"data": "MRI_BUNDLES_DATA" not in os.environ, "bart": not shutil.which("bart"), "": False}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, Path(__file__).with_name("inputs.py"), folder], check=True, capture_output=True)
        print("| Job | Contender | Steady | Start-up | Peak memory | Ours is faster by |\n|---|---|---|---|---|---|")
        for title in options.jobs or [title for title, job in JOBS.items() if job.gpu_sizes or not options.gpu]:
            job = JOBS[title]
            if missing[job.needs]:
                print(f"| {title} | skipped: needs {job.needs} | | | | |")
                continue
            for module, name in [("ours", title), *(("peers", peer) for peer in job.peers)]:
                rate, start, memory = measure(module, name, title, Path(folder), options.gpu)
                if module == "ours":
                    ours = rate
                names, ratio = (f"{title} | ours", "") if module == "ours" else (f"| {name}", f"{rate / ours:.1f}×")
                print(
                    f"| {names} | {1000 * rate:.4g} ms/{job.unit} | {start:.1f} s | {memory:.1f} GB | {ratio} |",
                    flush=True,
                )
    return None


if __name__ == "__main__":
    main()
