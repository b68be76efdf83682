"""Finding, reading and merging config files as MONAI does, without the seconds that importing it takes."""

import json
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from mri_bundles.errors import InputError
from mri_bundles.locations import bundle_folder

Config = dict[str, Any]
_IN_BUNDLE = re.compile(r"""\$\s*@bundle_root\s*\+\s*(['"])/([^'"]+)\1(\s*%\s*@acceleration)?""")


def config_files(bundle: str | Path, configs: Sequence[str | Path]) -> list[Path]:
    """A name such as "r8" or "r8.json" is the bundle's own config; anything else is a path."""
    folder = bundle_folder(bundle) / "configs"
    own = {name: file for file in folder.glob("*.json") for name in (file.name, file.stem)}
    files = [own.get(str(config), Path(config)) for config in configs]
    if missing := [file for file in files if not file.is_file()]:
        raise InputError(f"{missing[0]} is neither a file nor one of the configs in {folder}.")
    return files


def read_config(file: Path) -> Config:
    if file.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise InputError(f"{file} is not a config. Its name must end in .json or .yaml.")
    try:
        config = (json.loads if file.suffix.lower() == ".json" else yaml.safe_load)(file.read_bytes())
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{file} cannot be read: {' '.join(str(error).split())}.") from None
    if not isinstance(config, dict):
        raise InputError(f'{file} must hold keys with their values, such as {{"acceleration": 6}}.')
    return config


def effective_config(bundle: str | Path, configs: Sequence[str | Path], **overrides: Any) -> Config:
    """The config that the files and the overrides make together, unevaluated."""
    return merged([*map(read_config, config_files(bundle, configs)), plain(overrides)])


def merged(layers: Sequence[Config]) -> Config:
    """Later layers win; "a#b" sets a part of "a", and "+a" adds to it. A key that has no place stays as it is."""
    config: Config = {}
    for key, value in (item for layer in deepcopy(layers) for item in layer.items()):
        *parents, last = names_in(key)
        holder = part_at(config, parents)
        if not (isinstance(holder, dict) or last in parts_of(holder)):
            config[key] = value
            continue
        if key.startswith("+") and isinstance(earlier := parts_of(holder).get(last), type(value)):
            value = earlier | value if isinstance(value, dict) else earlier + value
        holder[int(last) if isinstance(holder, list) else last] = value
    return config


def names_in(key: str) -> list[str]:
    """The path that a key such as "+train#handlers" takes through a config."""
    return re.split("#|::", key.removeprefix("+"))


def parts_of(config: Any) -> Config:
    """What lies one level down in a config, by the name that an override gives it."""
    if isinstance(config, list):
        return {str(index): part for index, part in enumerate(config)}
    return config if isinstance(config, dict) else {}


def part_at(config: Any, names: Sequence[str]) -> Any:
    for name in names:
        config = parts_of(config).get(name)
    return config


def everything_in(config: Any) -> Iterator[Any]:
    """The config itself, and each of its parts at any depth."""
    yield config
    for part in parts_of(config).values():
        yield from everything_in(part)


def plain(overrides: Config) -> Config:
    return {key: str(value) if isinstance(value, Path) else value for key, value in overrides.items()}


def starter_weights(bundle: str | Path, config: Config) -> Path | None:
    """Where an effective config's `starter` points. It is read, not evaluated, which would import MONAI."""
    if not (starter := config.get("starter")):
        return None
    if inside := _IN_BUNDLE.fullmatch(starter):
        file = inside[2] % config["acceleration"] if inside[3] else inside[2]
        return Path(config.get("bundle_root") or bundle_folder(bundle), file)
    if starter.startswith(("$", "@", "%")):
        raise InputError(f"""starter is "{starter}". Give a path, or "$@bundle_root + '/models/FILE.pt'".""")
    return Path(starter)
