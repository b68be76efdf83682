"""Mistyped keys and arguments, which MONAI would accept in silence or answer with a traceback."""

import inspect
import json
import re
from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from difflib import get_close_matches
from pathlib import Path
from pydoc import locate
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser, ReferenceResolver
from monai.bundle.utils import merge_kv

from mri_bundles.errors import InputError


def refuse_unknown_parents(files: Sequence[Path], overrides: dict[str, Any]) -> None:
    """MONAI meets `trian#trainer#x` with a KeyError while it builds a workflow, so this must come before that."""
    configs = [*map(ConfigParser.load_config_file, files), overrides]
    merged = ConfigParser({})
    for key, value in (item for config in configs for item in config.items()):
        try:
            if not key.startswith("_meta_"):
                merge_kv(merged, key, deepcopy(value))
        except (KeyError, IndexError, TypeError, ValueError):
            holder, names = merged.get(), ReferenceResolver.split_id(key.removeprefix("+"))
            while len(names) > 1 and names[0] in _parts(holder):
                holder = _parts(holder)[names.pop(0)]
            raise _unknown(names[0], _parts(holder), f'For "{key}", the config') from None


def refuse_unused_keys(config: dict[str, Any], declared: dict[str, Any]) -> None:
    referenced = set(re.findall(r"[@%]((?:\w|#|::)+)", json.dumps(config, default=str).replace("::", "#")))
    for key, value in config.items():
        if key not in {*declared, *referenced, "_meta_", "_desc_", "imports", "finalize"}:
            raise _unknown(key, [name for name in declared if "#" not in name], "This config")
        if key in ("train", "validate"):
            for part in value.keys() - declared[key].keys():
                if f"{key}#{part}" not in {*declared, *referenced}:
                    raise _unknown(part, declared[key], key)


def refuse_unknown_arguments(parser: ConfigParser, config: dict[str, Any]) -> None:
    for component in _components(config):
        item = ConfigComponent(component, locator=parser.locator)
        target = locate(name) if isinstance(name := item.resolve_module_name(), str) else name
        if not callable(target):
            continue  # it may live in the bundle's folder, which joins the path later
        parameters = inspect.signature(target).parameters
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
            for argument in item.resolve_args().keys() - parameters.keys():
                raise _unknown(argument, parameters, component["_target_"])


def _unknown(name: str, known: Collection[str], where: str) -> InputError:
    nearest = get_close_matches(name, known, n=1, cutoff=0.5)
    return InputError(f'{where} has no setting "{name}".' + (f' Did you mean "{nearest[0]}"?' if nearest else ""))


def _parts(config: Any) -> dict[str, Any]:
    """What lies one level down in a config, by the name that an override gives it."""
    if isinstance(config, list):
        return {str(index): part for index, part in enumerate(config)}
    return config if isinstance(config, dict) else {}


def _components(config: Any) -> Iterator[dict[str, Any]]:
    if ConfigComponent.is_instantiable(config):
        yield config
    for part in _parts(config).values():
        yield from _components(part)
