"""Keeping preprocessed scans between the epochs of a training: on disk, or on the device."""

import hashlib
import pickle
import shutil
import sys
import tempfile
import weakref
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose

from mri_bundles.io.cases import Case
from mri_bundles.io.files import atomic, stamp
from mri_bundles.io.scan_files import scan_files
from mri_bundles.transforms.sample import Sample, tensors_of, with_tensors
from mri_bundles.workflow.config.own_code import code_digest, own_modules, source_files, uninstalled_folders


class Scratch:
    """A private folder for one run, which is deleted with it. The cache holds patients' scans."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix="mri-bundles-")
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class _Recipe(pickle.Pickler):
    """Pickles transforms without their random state, and notes the modules that their code comes from."""

    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, type | FunctionType):
            self.modules.add(str(value.__module__).partition(".")[0])
        if isinstance(value, FunctionType) and value.__name__ == "<lambda>":  # from a config's expression
            return repr((value.__code__.co_code, value.__code__.co_consts, value.__code__.co_names))
        return "random" if isinstance(value, np.random.RandomState) else None


def _digest(transforms: Sequence[Any], keys: Sequence[str]) -> bytes:
    """A hash of the transforms' settings, of our code behind them, and of any code of the user's."""
    recipe = _Recipe(settings := BytesIO())
    recipe.dump((transforms, keys))
    package = Path(__file__).parents[1]
    own = own_modules(recipe.modules - sys.stdlib_module_names, uninstalled_folders()).values()
    modules = [*(package / part for part in ("io", "kspace", "transforms")), *own]
    code = code_digest(file for module in modules for file in source_files(module))
    return hashlib.sha256(settings.getvalue() + code.encode()).digest()


class Cached:
    """Keeps the `keys` that deterministic `transforms` give for each case on disk, until files or transforms change."""

    def __init__(self, *, transforms: Sequence[Any], keys: Sequence[str], folder: str | None) -> None:
        self.transform, self.keys, self.folder = Compose(transforms), keys, folder
        self.recipe = _digest(transforms, keys) if folder else b""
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
            tensors = tensors_of(self.transform(item), *self.keys)
            with atomic(path) as partial:
                torch.save({key: _packed(value) for key, value in tensors.items()}, partial)
        return with_tensors(item, {key: _unpacked(value) for key, value in torch.load(path).items()})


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
