"""A user's own Python files, which lie beside the configs that name them."""

import ast
import hashlib
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.workflow.config.files import Config, everything_in

_PACKAGE = __name__.partition(".")[0]


def code_folders(files: Sequence[Path]) -> list[Path]:
    """Where a config's modules may lie: beside it and, as in the model zoo, beside its folder `configs`."""
    parents = [file.resolve().parent for file in reversed(files)]
    return list(dict.fromkeys([*parents, *(parent.parent for parent in parents if parent.name == "configs")]))


def uninstalled_folders() -> list[Path]:
    """The folders on the path that hold neither Python's own modules nor installed packages."""
    installed = [
        Path(folder).resolve()
        for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    ]
    folders = [Path(folder).resolve() for folder in sys.path]
    return [folder for folder in folders if not any(map(folder.is_relative_to, installed))]


def modules_named(config: Config) -> set[str]:
    """The top-level modules, other than ours, that a config's `_target_`s and import expressions name."""
    names = set()
    for part in everything_in(config):
        if isinstance(part, dict) and "." in str(part.get("_target_")):
            names.add(part["_target_"].partition(".")[0])
        elif isinstance(part, str) and (imported := re.match(r"\$\s*(?:import|from)\s+(\w+)", part)):
            names.add(imported[1])
    return names - {_PACKAGE}


def own_modules(names: Iterable[str], folders: Sequence[Path]) -> dict[str, Path]:
    """The file or package folder of each module that lies in one of the `folders`, and of those that it imports."""
    found: dict[str, Path] = {}
    waiting = sorted(names)
    while waiting:
        name = waiting.pop()
        places = (place for folder in folders for place in (folder / f"{name}.py", folder / name))
        if name not in (*found, _PACKAGE) and (place := next(filter(source_files, places), None)):
            found[name] = place
            waiting += [imported for file in source_files(place) for imported in imports_of(file)]
    return dict(sorted(found.items()))


def source_files(module: Path) -> list[Path]:
    return [module] if module.is_file() and module.suffix == ".py" else sorted(module.rglob("*.py"))


def imports_of(file: Path) -> Iterator[str]:
    for node in ast.walk(_syntax_tree(file)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def code_digest(files: Iterable[Path]) -> str:
    """A hash of what the files do. Comments, docstrings and layout do not change it."""
    digest = hashlib.sha256()
    for file in files:
        tree = _syntax_tree(file)
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
                del node.body[0]
        digest.update(ast.unparse(tree).encode())
    return digest.hexdigest()


def make_importable(config: Config, folders: Sequence[Path]) -> None:
    """Put the folders that hold the config's own modules on the path."""
    for name, place in own_modules(modules_named(config), folders).items():
        loaded = getattr(sys.modules.get(name), "__file__", None)
        if loaded and not Path(loaded).resolve().is_relative_to(place):
            raise InputError(f"{place} has the same name as {loaded}, which is already imported. Rename your module.")
        if sys.path[:1] != [str(place.parent)]:
            sys.path.insert(0, str(place.parent))


@contextmanager
def imports_undone() -> Iterator[None]:
    """Afterwards, forget the folders put on the path and their modules: the next run may have others of those names."""
    path, modules = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        added = [Path(folder) for folder in sys.path if folder not in path]
        own = own_modules({name.partition(".")[0] for name in sys.modules.keys() - modules} - modules, added)
        for name in [name for name in sys.modules if name.partition(".")[0] in own]:
            del sys.modules[name]
        sys.path[:] = path


def _syntax_tree(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None
