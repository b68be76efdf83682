"""Steps side by side, one to a core. Small networks gain little from threads, and nearly all from processes."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context, set_start_method
from pathlib import Path
from typing import Any

from mri_bundles.io.files import file_stem

MOST_WORKERS = 4  # each holds its own torch
Start = Callable[..., Future[Any]]


@contextmanager
def workers(logs: Path) -> Iterator[Start]:
    """Yield `start(name, function, *arguments)`. Steps start in order, and each prints into its own file in `logs`."""
    count = min(os.cpu_count() or 1, MOST_WORKERS)
    logs.mkdir(parents=True, exist_ok=True)
    print(f"working in {count} processes, with each step's log in {logs}", flush=True)
    pool = ProcessPoolExecutor(count, get_context("spawn"), _set_up)

    def start(name: str, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        step = pool.submit(_logged, logs / f"{file_stem(name)}.log", function, *arguments)
        step.add_done_callback(lambda _: step.cancelled() or step.exception() or print(f"done: {name}", flush=True))
        return step

    try:
        yield start
    finally:
        pool.shutdown(cancel_futures=True)


def _set_up() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # read when torch is imported
    set_start_method(None, force=True)  # or a GPU run's loader processes would be spawned too, and import torch anew
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Ctrl-C would end the step, and the worker take the next


def _logged(log: Path, function: Callable[..., Any], *arguments: Any) -> Any:
    with log.open("a") as file:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(file.fileno(), stream.fileno())
    return function(*arguments)
