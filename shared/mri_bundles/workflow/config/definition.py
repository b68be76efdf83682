"""A network's definition as plain data. Checkpoints record it, since weights may fit a network that is not theirs."""

import inspect
import json
import re
from contextlib import suppress
from pydoc import locate
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser

from mri_bundles.workflow.config.files import everything_in, parts_of


def definition_of(parser: ConfigParser, key: str = "network_def") -> Any:
    """The config at `key`, with its references resolved and its classes' default arguments filled in."""
    config = parser[key]
    if isinstance(config, str) and config.startswith("@"):
        return definition_of(parser, config[1:])
    if isinstance(config, str) and config.startswith("$"):
        value = parser.get_parsed_content(key)
        if _is_plain(value):
            return json.loads(json.dumps(value))
        return re.sub(r"@((?:\w|#|::)+)", lambda reference: repr(definition_of(parser, reference[1])), config)
    parts = {name: definition_of(parser, f"{key}::{name}") for name in parts_of(config) if name != "_desc_"}
    if ConfigComponent.is_instantiable(config):
        target = ConfigComponent(config, locator=parser.locator).resolve_module_name()
        return _with_defaults(parts | {"_target_": target})
    if isinstance(config, dict):
        return parts
    return list(parts.values()) if isinstance(config, list) else json.loads(json.dumps(config, default=str))


def classes_in(definition: Any) -> list[str]:
    """Our own classes go by their names alone, so that they can move between modules."""
    targets = [part["_target_"] for part in everything_in(definition) if "_target_" in parts_of(part)]
    return [re.sub(r"^mri_bundles\..*\.", "mri_bundles.", target) for target in targets]


def is_all_ours(definition: Any) -> bool:
    classes = classes_in(definition)
    return bool(classes) and all(name.startswith("mri_bundles.") for name in classes)


def other_classes(recorded: Any, wanted: Any) -> str:
    """In words, how the two are made of other classes; empty if they are not."""
    before, now = classes_in(recorded), classes_in(wanted)
    return f"it was {' with '.join(before)}, and is {' with '.join(now)}" if before != now else ""


def difference(recorded: Any, wanted: Any, name: str = "network_def") -> str:
    """In words, the first way in which the two differ; empty if they do not."""
    if not (isinstance(recorded, dict) and isinstance(wanted, dict)):
        return f"{name} was {recorded}, and is {wanted}" if recorded != wanted else ""
    if classes := other_classes(recorded, wanted):
        return classes
    recorded = _with_defaults(recorded)  # the class may have gained an argument since
    keys = [key for key in wanted | recorded if key != "_target_"]
    return next(filter(None, (difference(recorded.get(key), wanted.get(key), key) for key in keys)), "")


def _with_defaults(component: dict[str, Any]) -> dict[str, Any]:
    defaults = {}
    with suppress(TypeError, ValueError):  # not a class, or one that is gone
        parameters = inspect.signature(locate(component.get("_target_", ""))).parameters  # type: ignore[arg-type]
        defaults = {name: one.default for name, one in parameters.items() if _is_plain(one.default)}
    return component | {name: json.loads(json.dumps(one)) for name, one in defaults.items() if name not in component}


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
