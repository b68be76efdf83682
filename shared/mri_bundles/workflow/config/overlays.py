"""Checks on the list of config files: later files win, so a wrong order loses an overlay in silence."""

from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.workflow.config.files import Config, read_config

ORDER = (
    ("train", "inference"),
    ("evaluate",),
    ("r4", "r8"),
    ("naive", "naive_phase", "unet32", "consistent", "ensemble", "pretrained"),
    ("starter", "self_supervised"),
    ("quick",),
    ("multi_gpu_train",),
)
_PLACE = {name: place for place, names in enumerate(ORDER) for name in names}
_ADVICE = "The order is: train or inference, evaluate, acceleration, model, quick, multi_gpu_train, your own."


def in_order(names: Iterable[str]) -> list[str]:
    """Our configs as they must follow each other, and then the user's own files."""
    return sorted(names, key=lambda name: _PLACE.get(name, len(ORDER)))


def check_order(configs: dict[Path, Config]) -> None:
    """Refuse any order of `configs` in which a file undoes one that was meant to take effect."""
    base, *overlays = configs
    if "network_def" not in configs[base] or "run" not in configs[base]:
        raise InputError(f"{base.name} is an overlay, and must follow train.json or inference.json. {_ADVICE}")
    places = {base: 0} | {file: _PLACE[file.stem] if _is_ours(file, base.parent) else len(ORDER) for file in overlays}
    if _PLACE["evaluate"] in places.values() and "validate" not in configs[base]:
        raise InputError(f"evaluate.json goes on train.json, not on {base.name}.")
    for earlier, later in combinations(configs, 2):
        if places[earlier] == places[later] < len(ORDER):
            raise InputError(f"{earlier.name} and {later.name} are alternatives. Give only one of them.")
        lost = [key for key, value in configs[earlier].items() if configs[later].get(key, value) != value]
        if places[earlier] > places[later] and (lost := [key for key in lost if key != "_desc_"]):
            raise InputError(f"{later.name} would undo the `{lost[0]}` of {earlier.name}. {_ADVICE}")


def declared_keys(folder: Path, configs: dict[Path, Config], job: str) -> Config:
    """The keys that a run may set, with their defaults. Without its `configs`, all that `folder` has for the job."""
    base, *overlays = [*configs] or [folder / ("inference.json" if job == "inference" else "train.json")]
    if not base.is_file():
        return {}
    shipped = [file for file in sorted(folder.glob("*.json")) if _is_ours(file, folder)]
    if not configs:
        overlays = [file for file in shipped if _PLACE[file.stem]]
    declared: Config = {}
    for file in overlays:
        if _is_ours(file, folder):
            declared |= read_config(file)
        else:  # a model's one overlay serves every job, so it may hold the keys of another
            known = {key: value for other in shipped for key, value in read_config(other).items()}
            declared |= {key: known[key] for key in configs[file].keys() & known.keys()}
    return declared | read_config(base)


def _is_ours(file: Path, folder: Path) -> bool:
    """A user's file may have one of our names, but it lies in another folder than the base config."""
    return file.stem in _PLACE and file.suffix == ".json" and file.parent.resolve() == folder.resolve()
