"""Weight files: a flat state dict, as MONAI's tools expect, with a record of its training in the dict's metadata."""

import os
from collections import OrderedDict
from dataclasses import asdict, dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mri_bundles.errors import InputError
from mri_bundles.io.files import atomic

FORMAT_VERSION = 2


@dataclass
class Record:
    """`trained_for` must match wherever the weights are used. `seen` has content hashes of scans, never names.

    `network` is the network's definition, which format 1 lacks.
    """

    format_version: int = FORMAT_VERSION
    trained_for: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)
    seen: list[str] = field(default_factory=list)
    network: Any = None


def save(path: Path, content: Any) -> None:
    torch.save(content, saved := BytesIO())  # PyTorch's own error for a full disk does not name the cause
    with atomic(path) as partial, partial.open("wb") as file:
        file.write(saved.getbuffer())
        file.flush()
        os.fsync(file.fileno())  # a node that dies must not leave a renamed but empty file


def load(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # pickle, zip and torch each have their own
        raise InputError(f"{path} is damaged or not a checkpoint ({type(error).__name__}). Copy it again.") from None


def save_weights(path: Path, weights: dict[str, Tensor], record: Record) -> None:
    flat = OrderedDict((name, tensor.cpu()) for name, tensor in weights.items())
    flat._metadata = {"mri_bundles": asdict(record)}  # type: ignore[attr-defined]
    save(path, flat)


def read_weights(path: Path) -> tuple[dict[str, Tensor], Record]:
    """The weights and their record, which is empty for a state dict saved by other code."""
    if not path.is_file():
        raise InputError(f"There are no weights at {path}. Train them with train.json, or give --checkpoint.")
    weights = load(path)
    if not isinstance(weights, dict) or not all(isinstance(tensor, Tensor) for tensor in weights.values()):
        raise InputError(f"{path} does not hold plain weights. Give the file that training names at its end.")
    record = getattr(weights, "_metadata", {}).get("mri_bundles", {})
    if record.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{path} has format {record['format_version']}, from a later release. Upgrade mri-bundles.")
    return weights, Record(**record)
