"""Running a bundle's configs from Python, exactly as `python -m monai.bundle run` does."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mri_bundles.errors import unwrapped
from mri_bundles.workflow.config.files import config_files, effective_config, plain, starter_weights
from mri_bundles.workflow.config.own_code import code_folders, imports_undone, modules_named, own_modules, source_files

if TYPE_CHECKING:
    from monai.bundle import ConfigWorkflow

    from mri_bundles.workflow.model import Model

__all__ = [
    "checked_workflow",
    "config_files",
    "effective_config",
    "inspect_model",
    "load_model",
    "run_bundle",
    "starter_weights",
    "user_code",
]

Configs = Sequence[str | Path]


def run_bundle(bundle: str | Path, configs: Configs, **overrides: Any) -> dict[str, Any]:
    """Run a base config and its overlays in this process, and return the run's summary.

    A user's mistake is raised as `InputError`.
    """
    with checked_workflow(bundle, configs, **overrides) as workflow:
        results = workflow.run()
        workflow.finalize()
    return next((result for result in reversed(results) if isinstance(result, dict)), {})


@contextmanager
def checked_workflow(bundle: str | Path, configs: Configs, **overrides: Any) -> Iterator["ConfigWorkflow"]:
    """A workflow that has passed the preflight. Afterwards the caller's imports and random state are as they were."""
    import torch

    from mri_bundles.workflow.preflight import CheckedWorkflow

    files, overrides = config_files(bundle, configs), plain(overrides)
    with unwrapped(), imports_undone(), torch.random.fork_rng(devices=[]):
        with _without_monais_remarks():
            workflow = CheckedWorkflow(files, overrides)
        workflow.initialize()
        yield workflow


@dataclass(frozen=True)
class Inspected:
    """A network's size and definition, and the hashes of the scans that its weights have seen."""

    parameters: int
    definition: Any
    seen: set[str]


def inspect_model(bundle: str | Path, configs: Configs, **overrides: Any) -> Inspected:
    """Check all that can be checked without scans. Outside a training, that includes the weights."""
    with checked_workflow(bundle, configs, **overrides) as workflow:
        part = workflow.parser.get_parsed_content
        network, weights = part("network"), part("weights")
        seen = weights.start(network) if part("job") == "train" else weights.load_into(network)
    return Inspected(sum(weight.numel() for weight in network.parameters()), weights.network_definition, seen)


def load_model(bundle: str | Path, configs: Configs, **overrides: Any) -> "Model":
    """The reconstruction that inference.json and its overlays declare, to run on samples in memory."""
    from mri_bundles.workflow.model import Model

    with checked_workflow(bundle, configs, **overrides) as workflow:
        return Model(workflow.parser)


def user_code(bundle: str | Path, configs: Configs, **overrides: Any) -> list[Path]:
    """The user's own Python files that the configs name, with those beside them that they import."""
    names = modules_named(effective_config(bundle, configs, **overrides))
    modules = own_modules(names, code_folders(config_files(bundle, configs)))
    return [file for module in modules.values() for file in source_files(module)]


@contextmanager
def _without_monais_remarks() -> Iterator[None]:
    """It warns that we leave the caller's logging alone."""
    logger = logging.getLogger("monai.bundle.workflows")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
