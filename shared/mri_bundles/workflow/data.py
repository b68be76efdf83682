"""Datasets and loaders. A sample depends on the seed and its place in the run alone, so a resumed run repeats it."""

import gc
import math
import os
from collections.abc import Iterator, Sequence
from itertools import count, groupby, islice
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from monai.transforms import Compose
from torch.utils.data import DataLoader

from mri_bundles.errors import InputError, input_error_behind
from mri_bundles.io.cases import Case
from mri_bundles.transforms.sample import Sample, tensors_of, with_tensors
from mri_bundles.workflow.distributed import rank, world_size

Draw = tuple[int, int]  # an item's index, and the seed of its random transforms
SLICES_AT_ONCE = {"cpu": 1, "cuda": 16}  # a processor is fastest while a slice fits its cache


class Samples(Dataset):
    """Transformed items. A user's error comes back as the sample's "error", since a worker could only raise it raw."""

    def __init__(self, *, data: Sequence[Sample], transform: Compose) -> None:
        super().__init__(data, transform)

    def __getitem__(self, draw: Any) -> Sample:
        index, seed = draw if isinstance(draw, tuple) else (draw, 0)
        item = self.data[index]
        if "error" in item:
            return item
        try:
            return self.transform.set_random_state(seed)(item)
        except RuntimeError as error:
            if cause := input_error_behind(error):
                return {"case": item["case"], "error": str(cause)}
            raise


class ShuffledBatches:
    """This process's batches, epoch after epoch from `first_epoch`. An epoch is one pass, or `steps` batches."""

    def __init__(self, size: int, batch_size: int, steps: int | None, seed: int) -> None:
        self.size, self.batch_size, self.seed = size, batch_size, seed
        self.per_process = steps * batch_size if steps else math.ceil(size / world_size())
        self.first_epoch = 0

    def __len__(self) -> int:
        return math.ceil(self.per_process / self.batch_size)

    def __iter__(self) -> Iterator[list[Draw]]:
        total = self.per_process * world_size()
        for epoch in count(self.first_epoch):
            random = np.random.default_rng([self.seed, epoch])
            order = np.concatenate([random.permutation(self.size) for _ in range(math.ceil(total / self.size))])
            draws = list(zip(order[:total].tolist(), random.integers(2**31, size=total).tolist(), strict=True))
            mine = draws[rank() :: world_size()]
            yield from (mine[start : start + self.batch_size] for start in range(0, len(mine), self.batch_size))


def training_loader(
    *, dataset: Samples, batch_size: int, steps: int | None, seed: int, workers: int | None, device: torch.device
) -> DataLoader:
    return _loader(dataset, ShuffledBatches(len(dataset), batch_size, steps, seed), workers, device)


class CaseLoader:
    """The cases in order, each as batches of its slices. A case goes to one process, whole."""

    def __init__(self, *, dataset: Samples, workers: int | None, device: torch.device) -> None:
        self.dataset, size = dataset, SLICES_AT_ONCE[device.type]
        cases = [list(own) for _, own in groupby(range(len(dataset)), lambda index: dataset.data[index]["case"])]
        mine = cases[rank() :: world_size()]
        self.cases: list[Case] = [dataset.data[case[0]]["case"] for case in mine]
        batches = [case[start : start + size] for case in mine for start in range(0, len(case), size)]
        self.counts = [math.ceil(len(case) / size) for case in mine] or [0]  # a process without a case still joins in
        self.loader = _loader(dataset, batches, workers, device)

    def __len__(self) -> int:
        return len(self.counts)

    def __iter__(self) -> Iterator[Iterator[list[Sample]]]:
        batches = iter(self.loader)
        for number in self.counts:
            yield (case := islice(batches, number))
            for _ in case:  # the rest of a case that failed
                pass


def refuse_no_scans(loader: Any) -> None:
    if not len(loader.dataset):
        raise InputError("No scans are given. Add --dataset_dir: a folder of scans, or one that holds cases.csv.")


class _Batch(list[Sample]):
    def pin_memory(self) -> "_Batch":
        """Only the tensors: PyTorch would walk through every other object of a sample too, which takes longer."""
        return _Batch(
            with_tensors(sample, {key: value.pin_memory() for key, value in tensors_of(sample).items()})
            for sample in self
        )


def _loader(dataset: Samples, batches: Any, workers: int | None, device: torch.device) -> DataLoader:
    on_gpu = device.type == "cuda"
    if workers is None:  # on a CPU the network already has every core
        workers = min(8, (os.cpu_count() or 1) // torch.cuda.device_count()) if on_gpu else 0
    if on_gpu:  # an earlier run's graphs must not be freed while another is recorded
        gc.collect()
    return DataLoader(
        dataset,
        batch_sampler=batches,
        collate_fn=_listed,
        num_workers=workers,
        pin_memory=on_gpu and workers > 0,
        worker_init_fn=_leave_inherited_garbage,
    )


def _leave_inherited_garbage(worker: int) -> None:
    """A forked worker aborts if it collects its parent's CUDA tensors."""
    gc.freeze()


def _listed(batch: list[Sample | list[Sample]]) -> list[Sample]:
    """As in MONAI, a transform may turn one item into several samples."""
    return _Batch(sample for part in batch for sample in (part if isinstance(part, list) else [part]))
