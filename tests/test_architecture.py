"""Imports run one way, and the commands that promise a fast start keep it."""

import ast
import sys
from pathlib import Path

import pytest

import mri_bundles
from runs import shell

PACKAGE = Path(mri_bundles.__file__).parent
LAYERS = [
    {"__init__", "errors", "wording"},
    {"io", "metrics", "kspace", "locations", "hardware", "memory"},
    {"networks", "transforms", "prepare"},
    {"arrays"},
    {"workflow"},
    {"handlers", "simulate"},
    {"score"},
    {"study", "pack"},
    {"demo"},
    {"commands"},
    {"cli"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def test_no_module_imports_from_a_layer_above_it():
    for file in PACKAGE.rglob("*.py"):
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imports(file):
            if name[0] == "mri_bundles" and name[1] != own and own != "__init__":  # which imports on first use
                assert HEIGHT[name[1]] < HEIGHT[own], f"{file} imports {name}"
            assert HEIGHT[own] > 1 or name[0] not in ("monai", "ignite"), f"{file} imports {name}"


@pytest.mark.parametrize("module", ["cli", "commands.score", "metrics.froc", "io.volumes", "workflow.launch"])
def test_light_modules_load_no_torch(module):
    assert (
        shell([sys.executable, "-c", f"import sys, mri_bundles.{module}; print('torch' in sys.modules)"]).stdout
        == "False\n"
    )
