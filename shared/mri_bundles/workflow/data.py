"""Datasets and loaders. A sample depends on the seed and its place in the run alone, so a resumed run repeats it."""

import gc
import hashlib
import math
import os
import pickle
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import Dataset, MetaTensor
from monai.transforms import Compose
from torch.utils.data import DataLoader

from mri_bundles.errors import input_error_behind
from mri_bundles.io.cases import Case
from mri_bundles.io.files import atomic, stamp
from mri_bundles.io.scan_files import scan_files
from mri_bundles.transforms.sample import Sample
from mri_bundles.workflow.distributed import rank, world_size

Draw = tuple[int, int]  # an item's index, and the seed of its random transforms


class _SettingsPickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        return "random" if isinstance(value, np.random.RandomState) else None


class Cached:
    """Keeps the `keys` that deterministic `transforms` give for each case on disk, until files or transforms change."""

    def __init__(self, *, transforms: Sequence[Any], keys: Sequence[str], folder: str | None) -> None:
        self.transform, self.keys, self.folder = Compose(transforms), keys, folder
        package = Path(__file__).parents[1]
        code = [file for part in ("io", "kspace", "transforms") for file in sorted((package / part).glob("*.py"))]
        _SettingsPickler(recipe := BytesIO()).dump((transforms, keys, [file.read_bytes() for file in code]))
        self.recipe = hashlib.sha256(recipe.getvalue()).digest()
        self.files: dict[Case, list[Path]] = {}  # found once, since that can mean looking through a whole export

    def __call__(self, item: Sample) -> Sample:
        if self.folder is None:
            return self.transform(item)
        case = item["case"]
        if case not in self.files:
            self.files[case] = [file for scan in (case.image, case.label) if scan for file in scan_files(scan)]
        sources = [stamp(file) for file in self.files[case]]
        name = hashlib.sha256(self.recipe + repr((case.image, case.acquired_lines, sources)).encode()).hexdigest()
        path = Path(self.folder) / f"{name[:32]}.pt"
        if not path.exists():
            sample = self.transform(item)
            with atomic(path) as partial:
                torch.save({key: _packed(sample[key]) for key in self.keys if key in sample}, partial)
        return item | {key: _unpacked(value) for key, value in torch.load(path).items()}


def _packed(value: Any) -> Any:
    return (value.as_tensor().clone(), value.affine) if isinstance(value, MetaTensor) else value


def _unpacked(value: Any) -> Any:
    return MetaTensor(value[0], affine=value[1]) if isinstance(value, tuple) else value


class Resident:
    """Keeps the "scan" that `transforms` give for each case on `device`: for a few scans, and without workers."""

    def __init__(self, *, transforms: Sequence[Any], device: torch.device) -> None:
        self.transform, self.device = Compose(transforms), device
        self.kept: dict[str, Sample] = {}

    def __call__(self, item: Sample) -> Sample:
        if (name := item["case"].name) not in self.kept:
            self.kept[name] = item | {"scan": self.transform(item)["scan"].to(self.device)}
        return self.kept[name]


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


def case_loader(*, dataset: Samples, workers: int | None, device: torch.device) -> DataLoader:
    """One sample at a time, in order. Each case goes to one process, whole; a process with none gets an empty batch."""
    names = list(dict.fromkeys(item["case"].name for item in dataset.data))
    mine = set(names[rank() :: world_size()])
    batches = [[index] for index, item in enumerate(dataset.data) if item["case"].name in mine]
    return _loader(dataset, batches or [[]], workers, device)


def _loader(dataset: Samples, batches: Any, workers: int | None, device: torch.device) -> DataLoader:
    on_gpu = device.type == "cuda"
    if workers is None:  # on a CPU the network already has every core
        workers = min(8, (os.cpu_count() or 1) // torch.cuda.device_count()) if on_gpu else 0
    if on_gpu:  # an earlier run's graphs must not be freed in a forked worker, or while another is recorded
        gc.collect()
    pinned = on_gpu and workers > 0
    return DataLoader(dataset, batch_sampler=batches, collate_fn=_listed, num_workers=workers, pin_memory=pinned)


def _listed(batch: list[Sample | list[Sample]]) -> list[Sample]:
    """As in MONAI, a transform may turn one item into several samples."""
    return [sample for part in batch for sample in (part if isinstance(part, list) else [part])]
