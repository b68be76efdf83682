"""Checks on the list of config files: later files win, so a wrong order loses an overlay in silence."""

from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from typing import Any

from mri_bundles.errors import InputError

ORDER = (
    ("train", "inference"),
    ("evaluate",),
    ("r4", "r8"),
    ("naive", "naive_phase", "unet32", "consistent", "ensemble"),
    ("starter",),
    ("quick",),
    ("multi_gpu_train",),
)
_PLACE = {name: place for place, names in enumerate(ORDER) for name in names}
_ADVICE = "The order is: train or inference, evaluate, acceleration, model, quick, multi_gpu_train, your own."


def is_ours(file: Path) -> bool:
    return file.stem in _PLACE


def in_order(names: Iterable[str]) -> list[str]:
    """Our configs as they must follow each other, and then the user's own files."""
    return sorted(names, key=lambda name: _PLACE.get(name, len(ORDER)))


def check_order(configs: dict[Path, dict[str, Any]]) -> None:
    """Refuse any order of `configs` in which a file undoes one that was meant to take effect."""
    base, *overlays = configs
    if "network_def" not in configs[base] or "run" not in configs[base]:
        raise InputError(f"{base.name} is an overlay, and must follow train.json or inference.json. {_ADVICE}")
    names = [file.stem for file in overlays]
    if "evaluate" in names and "validate" not in configs[base]:
        raise InputError(f"evaluate.json goes on train.json, not on {base.name}.")
    for earlier, later in combinations(configs, 2):
        first, second = (_PLACE.get(file.stem, 0 if file == base else len(ORDER)) for file in (earlier, later))
        if first == second < len(ORDER):
            raise InputError(f"{earlier.name} and {later.name} are alternatives. Give only one of them.")
        lost = [key for key, value in configs[earlier].items() if configs[later].get(key, value) != value]
        if first > second and (lost := [key for key in lost if key != "_desc_"]):
            raise InputError(f"{later.name} would undo the `{lost[0]}` of {earlier.name}. {_ADVICE}")
