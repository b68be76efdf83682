"""Calls side by side in several processes. Reading, scoring and small networks gain little from threads."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from multiprocessing import get_context, parent_process, set_start_method
from pathlib import Path
from typing import Any, Self

from mri_bundles.errors import InputError
from mri_bundles.workflow.distributed import gather, rank, world_size

MOST_PROCESSES = 4  # each holds its own torch and its own network
Call = tuple[Path, Callable[[], Any]]  # the file that it prints into, and a function that can be pickled


def usable_cores() -> int:
    """As for PyTorch, OMP_NUM_THREADS limits them."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit) or cores) if limit.isdigit() else cores


class Workers:
    """`count` processes that share the cores. One is this process itself, and under torchrun they are its processes."""

    def __init__(self, count: int | None = None) -> None:
        self.count = world_size() if world_size() > 1 else count or min(usable_cores(), MOST_PROCESSES)
        own = self.count > 1 and world_size() == 1
        self.pool = ProcessPoolExecutor(self.count, get_context("spawn"), _set_up) if own else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.pool:
            self.pool.shutdown(cancel_futures=True)

    def run(self, calls: Sequence[Call], meanwhile: Callable[[], object] = lambda: None) -> list[Any]:
        """Every call's result, in order. `meanwhile` is called about once a second while they run."""
        if not calls:
            return []
        if not self.pool:
            mine, step = calls[rank() :: world_size()], world_size()
            with _alone():
                results = [_printing_into(log, function) for log, function in mine]
            parts = gather(results)
            return [parts[index % step][index // step] for index in range(len(calls))]
        threads = max(usable_cores() // min(self.count, len(calls)), 1)
        try:
            futures = [self.pool.submit(_in_worker, log, function, threads) for log, function in calls]
            while (state := wait(futures, 1, FIRST_EXCEPTION)).not_done:
                meanwhile()
                for future in state.done:
                    future.result()
            return [future.result() for future in futures]
        except BrokenProcessPool:
            raise InputError(
                "A worker process was ended, most often for lack of memory. Add `processes: 1` to the study's YAML "
                "file and run it again: it continues where it stopped."
            ) from None


@contextmanager
def _alone() -> Iterator[None]:
    """Under torchrun, let a bundle run as if this were the only process. It keeps its own GPU."""
    hidden = {name: os.environ.pop(name) for name in ("RANK", "WORLD_SIZE") if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _set_up() -> None:
    set_start_method(None, force=True)  # or a GPU run's loader processes would be spawned too, and import torch anew
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Ctrl-C would end the call, and the worker take the next
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.disable()  # MONAI makes millions of objects, and each search for garbage among them takes a third of a second
    import_module("mri_bundles.workflow.preflight")
    gc.freeze()
    gc.enable()


def _end_with_parent() -> None:
    """A study that is killed loses its lock, so its workers must not go on writing."""
    parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def _in_worker(log: Path, function: Callable[[], Any], threads: int) -> Any:
    import torch

    torch.set_num_threads(threads)
    return _printing_into(log, function, errors=True)


def _printing_into(log: Path, function: Callable[[], Any], *, errors: bool = False) -> Any:
    """Progress bars go to standard error. Those of several workers would mingle, so they go into the log too."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with (
        log.open("a", buffering=1, encoding="utf-8") as file,
        redirect_stdout(file),
        redirect_stderr(file if errors else sys.stderr),
    ):
        return function()
