"""Mistyped keys, classes and arguments, which MONAI would accept in silence or answer with a traceback."""

import inspect
import json
import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path
from pydoc import ErrorDuringImport, locate
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser

from mri_bundles.errors import InputError
from mri_bundles.workflow.config.files import Config, everything_in, merged, names_in, parts_of, read_config
from mri_bundles.workflow.config.overlays import check_order

# MONAI's own keys, and those that its experiment tracking adds.
MONAI_KEYS = {"_meta_", "_desc_", "imports", "finalize"}
MONAI_KEYS |= {"tracking_uri", "experiment_name", "is_not_rank0", "save_execute_config"}


def merged_for_job(files: Sequence[Path], overrides: Config) -> Config:
    """The files and overrides as one config, where MONAI would meet `trian#trainer#x` with a KeyError.

    A model's one overlay serves every job, so what it sets inside the training's parts is left out of an inference.
    """
    configs = {file: read_config(file) for file in files}
    check_order(configs)
    config = merged([*configs.values(), overrides])
    training = files[0].with_name("train.json")
    for key in [key for key in config if len(names_in(key)) > 1 and not key.startswith("_meta_")]:
        names = names_in(key)
        del config[key]
        if (
            key in overrides
            or names[0] in config
            or names[0] not in (read_config(training) if training.exists() else ())
        ):
            holder: Any = config
            while len(names) > 1 and names[0] in parts_of(holder):
                holder = parts_of(holder)[names.pop(0)]
            raise _unknown(names[0], parts_of(holder), f'For "{key}", the config')
    return config


def refuse_unused_keys(config: Config, declared: Config) -> None:
    referenced = set(re.findall(r"[@%]((?:\w|#|::)+)", json.dumps(config, default=str).replace("::", "#")))
    known = {*declared, *referenced, *(reference.partition("#")[0] for reference in referenced), *MONAI_KEYS}
    for key, value in config.items():
        if key not in known:
            raise _unknown(key, [name for name in declared if "#" not in name], "This config")
        if key in ("train", "validate"):
            for part in value.keys() - declared[key].keys():
                if f"{key}#{part}" not in known:
                    raise _unknown(part, declared[key], key)


def refuse_unknown_arguments(parser: ConfigParser, config: Config) -> None:
    for component in filter(ConfigComponent.is_instantiable, everything_in(config)):
        item = ConfigComponent(component, locator=parser.locator)
        try:
            parameters = inspect.signature(_target(item.resolve_module_name())).parameters
        except ValueError as error:
            if isinstance(error, InputError):
                raise
            continue  # a built-in has no signature
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
            for argument in item.resolve_args().keys() - parameters.keys():
                raise _unknown(argument, parameters, component["_target_"])


def _target(name: Any) -> Any:
    try:
        target = locate(name) if isinstance(name, str) else name
    except ErrorDuringImport as error:
        raise InputError(f"{name} cannot be imported: {error}.") from None
    if not callable(target):
        module, _, attribute = name.rpartition(".")
        raise InputError(
            f'There is no "{attribute}" in {module or "MONAI"}. Check the name in `_target_`, and keep your own '
            "Python file beside the config that names it."
        )
    return target


def _unknown(name: str, known: Collection[str], where: str) -> InputError:
    nearest = get_close_matches(name, known, n=1, cutoff=0.5)
    return InputError(f'{where} has no setting "{name}".' + (f' Did you mean "{nearest[0]}"?' if nearest else ""))
