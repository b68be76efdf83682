"""The top-level keys that users set, and the values that each can take."""

import math
import re
from typing import Any

from jsonschema import Draft202012Validator

from mri_bundles.errors import InputError
from mri_bundles.kspace.masks import MASK_PATTERNS
from mri_bundles.workflow.config.files import everything_in
from mri_bundles.workflow.contract import TAKES, WEIGHTS

Rule = dict[str, Any]


def _whole(least: int, most: int = 2**31) -> Rule:
    return {"type": "integer", "minimum": least, "maximum": most, "description": f"a whole number from {least}"}


def _choice(*choices: str) -> Rule:
    return {"enum": choices, "description": f"one of {', '.join(choices)}"}


def _optional(rule: Rule) -> Rule:
    return {"anyOf": [rule, {"type": "null"}], "description": f"{rule['description']}, or null"}


def _list(rule: Rule, least: int, most: int) -> Rule:
    count = least if least == most else f"{least} to {most}"
    description = f"a list of {count} values, each {rule['description']}"
    return {"type": "array", "items": rule, "minItems": least, "maxItems": most, "description": description}


PATH = {"type": "string", "minLength": 1, "description": "a path"}
SWITCH = {"type": "boolean", "description": "true or false"}
POSITIVE = {"type": "number", "exclusiveMinimum": 0, "description": "a number above 0"}
FRACTION = {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1, "description": "between 0 and 1"}

_NEEDED_PATHS = ("output_dir", "checkpoint")
_OPTIONAL_PATHS = (
    "bundle_root",
    "dataset_dir",
    "cache_dir",
    "starter",
    "reconstructions",
    "images",
    "regions",
    "findings",
)
PATHS = {*_NEEDED_PATHS, *_OPTIONAL_PATHS}
RULES: dict[str, Rule] = {
    **dict.fromkeys(_NEEDED_PATHS, PATH),
    **dict.fromkeys(_OPTIONAL_PATHS, _optional(PATH)),
    **dict.fromkeys(("resume", "overwrite", "undersample", "compress_coils", "save_images", "write_dicom"), SWITCH),
    **dict.fromkeys(("epochs", "batch_size", "val_interval", "acceleration", "channels", "coils"), _whole(1)),
    **dict.fromkeys(("strips", "pixels"), _whole(1)),
    **dict.fromkeys(("patience", "steps_per_epoch", "micro_batch_size", "strip_rows"), _optional(_whole(1))),
    **dict.fromkeys(("seed", "mask_seed", "fold"), _whole(0)),
    "axes": {"type": ["string", "array", "null"], "description": "names such as coil,readout,phase"},
    "takes": _choice(*TAKES),
    "needs_weights": _choice(*WEIGHTS),
    "coil_count": _optional(_choice("fixed", "any")),
    "train_accelerations": _list(_whole(1), 1, 64),
    "workers": _optional(_whole(0)),
    "learning_rate": POSITIVE,
    "centre_fraction": _optional(FRACTION),
    "mask_pattern": _choice(*MASK_PATTERNS),
    "direction": _choice("left_right", "dicom"),
    "split": _choice("test", "val", "train", "all"),
    "precision": _choice("auto", "fp32", "bf16"),
    "device": {"type": "string", "pattern": r"^(auto|cpu|cuda(:\d+)?)$", "description": "auto, cpu, cuda or cuda:N"},
    "spacing": _list(_optional(POSITIVE), 3, 3),
    "crop": _list(_whole(1), 3, 3) | {"prefixItems": [_whole(16)] * 2, "description": "[x, y, z] from [16, 16, 1]"},
    "fp_range": _list({"type": "number", "minimum": 0, "description": "a number from 0"}, 2, 2),
    "filters": _list(_whole(2), 2, 6),
}
_WORDS = {"true": True, "false": False, "null": None, "none": None}


def _as_meant(key: str, value: Any) -> Any:
    """Undo what the command line's parser does: `false` stays a string, and a folder named 2024 becomes a number."""
    if isinstance(value, list | tuple):
        return [_as_meant(key, part) for part in value]
    if isinstance(value, str):
        if key not in PATHS and re.fullmatch(r"\d+(\.\d*)?[eE][-+]?\d+", value):  # YAML reads 1e-4 as text
            return _as_meant(key, float(value))
        return value if value in RULES.get(key, {}).get("enum", ()) else _WORDS.get(value.lower(), value)
    if key in PATHS and type(value) is int or hasattr(value, "__fspath__"):  # noqa: RUF021
        return str(value)
    return int(value) if isinstance(value, float) and value.is_integer() and key != "spacing" else value


def checked(key: str, value: Any, default: Any) -> Any:
    """`value` as it was meant. A key without a rule of its own keeps the type of its `default`."""
    if isinstance(value, str) and value.startswith(("$", "@", "%")):
        return value
    rule = RULES.get(key) or (SWITCH if isinstance(default, bool) else None)
    if rule is None and isinstance(default, int | float):
        rule = {"type": "number", "description": "a number"}
    if rule is None:
        return value
    value = _as_meant(key, value)
    finite = all(math.isfinite(part) for part in everything_in(value) if isinstance(part, float))
    if not (finite and Draft202012Validator(rule).is_valid(value)):
        raise InputError(f"{key} is {value!r}, but must be {rule['description']}.")
    return value
