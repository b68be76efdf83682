"""Running a bundle's configs from Python, exactly as `python -m monai.bundle run` does."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mri_bundles.errors import InputError, unwrapped
from mri_bundles.locations import bundle_folder

if TYPE_CHECKING:
    from monai.bundle import ConfigWorkflow

_IN_BUNDLE = re.compile(r"""\$\s*@bundle_root\s*\+\s*(['"])/([^'"]+)\1""")


def config_files(bundle: str | Path, configs: Sequence[str | Path]) -> list[Path]:
    """A name such as "r8" or "r8.json" is the bundle's own config; anything else is a path."""
    folder = bundle_folder(bundle) / "configs"
    own = {name: file for file in folder.glob("*.json") for name in (file.name, file.stem)}
    files = [own.get(str(config), Path(config)) for config in configs]
    if missing := [file for file in files if not file.is_file()]:
        raise InputError(f"{missing[0]} is neither a file nor one of the configs in {folder}.")
    return files


def _plain(overrides: dict[str, Any]) -> dict[str, Any]:
    return {key: str(value) if isinstance(value, Path) else value for key, value in overrides.items()}


def effective_config(bundle: str | Path, configs: Sequence[str | Path], **overrides: Any) -> dict[str, Any]:
    """The configs' keys as the last one sets them, unevaluated: it changes whenever a run's settings do."""
    merged: dict[str, Any] = {}
    for file in config_files(bundle, configs):
        merged |= json.loads(file.read_text(encoding="utf-8-sig"))
    return merged | _plain(overrides)


def starter_weights(bundle: str | Path, config: dict[str, Any]) -> Path | None:
    """Where an effective config's `starter` points. It is read, not evaluated, which would import MONAI."""
    if not (starter := config.get("starter")):
        return None
    if inside := _IN_BUNDLE.fullmatch(starter):
        return Path(config.get("bundle_root") or bundle_folder(bundle), inside[2])
    if starter.startswith(("$", "@", "%")):
        raise InputError(f"""starter is "{starter}". Give a path, or "$@bundle_root + '/models/FILE.pt'".""")
    return Path(starter)


def checked_workflow(bundle: str | Path, configs: Sequence[str | Path], **overrides: Any) -> "ConfigWorkflow":
    """A base config and its overlays, put through the preflight and ready to run."""
    from monai.bundle import ConfigWorkflow

    from mri_bundles.workflow.misspellings import refuse_unknown_parents
    from mri_bundles.workflow.preflight import check_workflow

    files, overrides = config_files(bundle, configs), _plain(overrides)
    refuse_unknown_parents(files, overrides)
    workflow = ConfigWorkflow(config_file=[str(file) for file in files], **overrides)
    with unwrapped():
        check_workflow(workflow, files)
    return workflow


def run_bundle(bundle: str | Path, configs: Sequence[str | Path], **overrides: Any) -> None:
    """Run a base config and its overlays in this process. A user's mistake is raised as `InputError`."""
    with unwrapped():
        checked_workflow(bundle, configs, **overrides).run()
