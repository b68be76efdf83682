"""What study.yaml may hold, and reading it with errors that name the key."""

import math
import re
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError

from mri_bundles.errors import InputError
from mri_bundles.study.probe.settings import SCHEMA as PROBE
from mri_bundles.wording import instead

Rule = dict[str, Any]


def _rule(kind: str, description: str, **limits: Any) -> Rule:
    return {"type": kind, "description": description, **limits}


def _section(**keys: Rule) -> Rule:
    return _rule("object", "a mapping of keys to values", properties=keys, additionalProperties=False)


def _whole(least: int, most: int) -> Rule:
    return _rule("integer", f"a whole number from {least} to {most}", minimum=least, maximum=most)


def _share(example: float) -> Rule:
    return _rule("number", f"a number between 0 and 0.5, such as {example}", exclusiveMinimum=0, exclusiveMaximum=0.5)


TEXT = _rule("string", "text (put a number in quotes)", pattern=r"^\S(.*\S)?$")
SWITCH = _rule("boolean", "true or false")
RATE = _rule("number", "a number of false positives per patient", minimum=0, maximum=100)
CONFIGS = {
    "overlays": _rule("array", "a list such as [r4, naive]", items=TEXT),
    "overrides": _rule("object", "a mapping such as {epochs: 10}", propertyNames=TEXT),
}
ARGUMENT = {"type": ["string", "number"], "description": "text or a number (put {braces} in quotes)"}
COMMAND = _rule(
    "array", 'a list of arguments, such as [python, my.py, "{input}", "{output}"]', items=ARGUMENT, minItems=1
)
ARM = _section(
    folder=TEXT, command=COMMAND, acceleration=_whole(1, 64), checkpoint=TEXT, train=SWITCH, baseline=TEXT, **CONFIGS
)
DETECTOR = _section(checkpoint=TEXT, folds=SWITCH, command=COMMAND, heatmaps=TEXT, bundle=TEXT, **CONFIGS) | {
    "type": ["object", "boolean"],
    "not": {"const": True},
    "description": "a mapping of keys to values, or false",
}
FRACTION = _rule("number", "a number from 0 to 1", minimum=0, maximum=1)
MILLIMETRES = {"type": ["number", "null"], "description": "0.1 to 10 mm, or null", "minimum": 0.1, "maximum": 10}
SCORING = _section(
    spacing=_rule("array", "three sizes in mm, such as [0.5, 0.5, null]", items=MILLIMETRES, minItems=3, maxItems=3),
    crop=_rule("array", "three voxel counts, such as [256, 256, 16]", items=_whole(1, 4096), minItems=3, maxItems=3),
    candidates=_section(peak_fraction=FRACTION, min_voxels=_whole(0, 10**6), floor=FRACTION, most=_whole(1, 10_000))
    | {"type": ["object", "string"], "pattern": "^none$", "description": "a mapping such as {most: 10}, or none"},
    hit=_section(
        overlap={"enum": ["iou", "dice"], "description": "iou or dice"},
        min_overlap=FRACTION,
        prefer={"enum": ["confidence", "overlap"], "description": "confidence or overlap"},
    ),
)
STUDY = _section(
    title=TEXT,
    cases=TEXT,
    output=TEXT,
    split={"enum": ["test", "all"], "description": "test or all"},
    seed=_whole(0, 2**31 - 1),
    margin=_share(0.05),
    alpha=_share(0.025),
    replicates=_whole(1000, 100_000),
    fp_range=_rule("array", "two numbers such as [0.1, 2.5]", items=RATE, minItems=2, maxItems=2),
    operating_point=RATE,
    reconstruction=_section(**CONFIGS),
    detector=DETECTOR,
    scoring=SCORING,
    probe=PROBE,
    processes=_whole(1, 256),
    paper_arms=SWITCH,
    arms=_rule("object", "a mapping of names to arms", propertyNames=TEXT, additionalProperties=ARM),
    reader=_section(arm=TEXT, cases=_whole(1, 500)),
    **CONFIGS,
) | {"required": ["cases"]}


class _Loader(yaml.SafeLoader):
    """YAML lets a repeated key replace the first in silence, which would drop an arm or a margin."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key for key, _ in node.value]
        for index, key in enumerate(keys):
            if key.value in [earlier.value for earlier in keys[:index]]:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _number(loader: _Loader, node: yaml.ScalarNode) -> float | str:
    """1000.0 is a whole number, and .nan, which would pass every limit, is none."""
    value = loader.construct_yaml_float(node)
    return node.value if not math.isfinite(value) else int(value) if value.is_integer() else value


# PyYAML reads a learning rate of 1e-4 as text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^\d+(\.\d*)?[eE][-+]?\d+$"), list("0123456789"))
_Loader.add_constructor("tag:yaml.org,2002:float", _number)


def read_study_file(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. docs/study.md shows a study.yaml.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = "Indent with spaces, not tabs" if r"'\t'" in str(error.problem) else "Correct the YAML there"
        raise InputError(f"{path}, line {line}: {error.problem}. {advice}.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not text in UTF-8. Save it so.") from None
    for problem in Draft202012Validator(STUDY).iter_errors(content):
        raise InputError(f"{path}: {_explain(problem)}")
    return content


def _explain(problem: ValidationError) -> str:
    where = " > ".join(map(str, problem.absolute_path)) or "the file"
    rule: Any = problem.schema
    if problem.validator == "additionalProperties":
        given: Any = problem.instance
        unknown = next(str(key) for key in given if key not in rule["properties"])
        return f'{where} has no key "{unknown}". {instead(unknown, rule["properties"])}'
    if problem.validator == "required":
        return "`cases` is missing. Give the path of a cases.csv, which `mri-bundles prepare` writes."
    found = "nothing" if problem.instance is None else repr(problem.instance)
    found = f"the text {found}" if isinstance(problem.instance, str) else found
    return f"{where} holds {found}, but must be {rule['description']}."
