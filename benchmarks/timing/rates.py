"""Steady rates: our public interface beside each peer.

Every contender gets a process of its own and works on a small and a large input in turn. The steady rate is the
difference between the two, best of two. Start-up is all the rest of a first small run, imports included.
"""

import importlib
import json
import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

SLOW_SECONDS = 15  # a contender that takes longer on its small input runs each size once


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
    "masked_brain_inference": Job("slice", (16, 48), ("masked_unet32_inference",), gpu_sizes=(48, 400)),
    "brain_training": Job("slice", (1, 7), ("unet32_training", "plain_multinet_training"), gpu_sizes=(20, 300)),
    "brain_loading": Job("slice", (4, 100), ("fastmri_loading",)),
    "dlrecon_training": Job("volume", (1, 3), ("monai_dlrecon_training",), gpu_sizes=(5, 65)),
    "dlrecon_inference": Job("scan", (1, 2), ("monai_dlrecon_inference",), gpu_sizes=(4, 20)),
    "dldetect_inference": Job("scan", (1, 4), ("monai_dldetect_inference",), gpu_sizes=(4, 20)),
    "candidates": Job("case", (1, 5), ("picai_candidates",), "data"),
    "score": Job("case", (6, 306), ("picai_score",), "data"),
    "bootstrap": Job("replicate", (1000, 11000), ("picai_bootstrap",)),
    "consistent_brain_inference": Job("slice", (4, 12), ("bart_inference", "varnet_forward"), "bart", (20, 400)),
    "consistent_prostate_inference": Job("scan", (1, 4), (), gpu_sizes=(4, 20)),
}
HEADER = "| Job | Contender | Steady | Start-up | Peak memory | Ours is faster by |\n|---|---|---|---|---|---|"


def print_rates(title: str, folder: Path, *, gpu: bool, variants: dict[str, dict[str, str]]) -> None:
    """`variants` are further runs of our own side, each with its name and its environment variables."""
    job = JOBS[title]
    sizes = (gpu and job.gpu_sizes) or job.sizes
    contenders: list[tuple[str, str, str, dict[str, str]]] = [("ours", "ours", title, {})]
    contenders += [(label, "ours", title, variables) for label, variables in variants.items() if job.gpu_sizes]
    contenders += [(peer, "peers", peer, {}) for peer in job.peers]
    ours = 0.0
    for label, module, name, variables in contenders:
        arguments = [sys.executable, "-m", __name__, module, name, str(folder), *map(str, sizes)]
        rate, start, memory = json.loads(run(arguments, variables).splitlines()[-1])
        ratio = f"{rate / ours:.1f}×" if ours else ""
        ours = ours or rate
        cells = [title * (not ratio), label, f"{1000 * rate:.4g} ms/{job.unit}", f"{start:.1f} s", f"{memory:.1f} GB"]
        print(f"| {' | '.join(cells)} | {ratio} |", flush=True)


def run(arguments: list[str], variables: dict[str, str] | None = None) -> str:
    """What a command prints. It runs in the benchmarks' folder, so that it can import this package."""
    environment = os.environ | (variables or {})
    result = subprocess.run(arguments, capture_output=True, text=True, cwd=Path(__file__).parents[1], env=environment)
    if result.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{result.stderr[-3000:]}")
    return result.stdout


def _contend(module: str, name: str, folder: Path, sizes: list[int]) -> list[float]:
    """Rate, start-up and peak memory of one contender. A slow one may return the share of the units that it did."""
    begun = time.perf_counter()
    work = getattr(importlib.import_module(f"timing.{module}"), name)(folder)
    first_share = work(sizes[0]) or 1
    first = time.perf_counter() - begun
    best = [float("inf")] * 2
    for _ in range(2 if first < SLOW_SECONDS and name != "picai_score" else 1):
        for index, size in enumerate(sizes):
            begun = time.perf_counter()
            share = work(size) or 1
            best[index] = min(best[index], (time.perf_counter() - begun) / share)
    rate = (best[1] - best[0]) / (sizes[1] - sizes[0])
    return [rate, first - rate * sizes[0] * first_share, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20]


if __name__ == "__main__":
    module, name, folder, *sizes = sys.argv[1:]
    print(f"\n{json.dumps(_contend(module, name, Path(folder), [int(size) for size in sizes]))}")
