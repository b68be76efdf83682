"""The code that a package carries: ours, and the user's own modules. Installed packages are pinned instead."""

import shutil
import sys
from dataclasses import dataclass
from importlib.metadata import packages_distributions, version
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.pack.model import PackedModel
from mri_bundles.workflow.config.files import config_files
from mri_bundles.workflow.config.own_code import (
    code_folders,
    imports_of,
    modules_named,
    own_modules,
    source_files,
    uninstalled_folders,
)

_PACKAGE = Path(__file__).parents[1]
_NOT_AT_RUN_TIME = {"bundles", "cli.py", "commands", "demo", "demo.py", "pack", "prepare", "score.py", "study"}


@dataclass(frozen=True)
class Code:
    """The user's `modules`, as files or package folders, and the version of each installed package that they need."""

    modules: list[Path]
    packages: dict[str, str]


def code_of(model: PackedModel) -> Code:
    named = modules_named(model.config("inference")) | modules_named(model.config("train"))
    folders = [*code_folders(config_files(model.source, model.overlays)), *uninstalled_folders()]
    own = own_modules(named - sys.stdlib_module_names, folders)
    imported = {name for module in own.values() for file in source_files(module) for name in imports_of(file)}
    installed = packages_distributions()
    others = (named | imported) - own.keys() - sys.stdlib_module_names - {_PACKAGE.name, "torch", "monai", "numpy"}
    if missing := sorted(others & named - installed.keys()):
        raise InputError(f'The module "{missing[0]}" cannot be packed. Keep its file beside the overlay that names it.')
    packages = {package: version(package) for name in sorted(others) for package in installed.get(name, [])}
    return Code(list(own.values()), packages)


def copy_code(folder: Path, code: Code) -> None:
    """Python files only: a package folder may also hold data."""
    ours = [part for part in _PACKAGE.iterdir() if part.name not in _NOT_AT_RUN_TIME]
    copies = {file: file.relative_to(_PACKAGE.parent) for part in ours for file in source_files(part)}
    copies |= {file: file.relative_to(module.parent) for module in code.modules for file in source_files(module)}
    for file, place in copies.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / place)
    # The code looks up its own release, to write it into DICOM results.
    release = version("mri-bundles")
    (info := folder / f"mri_bundles-{release}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: mri-bundles\nVersion: {release}\n")
