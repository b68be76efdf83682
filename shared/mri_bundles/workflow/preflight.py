"""What every config runs first: it stops a mistaken run before any work, and says what a sound one will do."""

import gc
import inspect
import json
import os
import re
import sys
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from types import TracebackType
from typing import Any

import torch
from monai.bundle import ComponentLocator, ConfigParser, ConfigWorkflow
from monai.utils import ensure_tuple

from mri_bundles.errors import InputError, input_error_behind
from mri_bundles.hardware import choose_device, choose_precision
from mri_bundles.workflow.config.definition import definition_of, is_all_ours
from mri_bundles.workflow.config.files import Config, parts_of, read_config
from mri_bundles.workflow.config.misspellings import (
    MONAI_KEYS,
    merged_for_job,
    refuse_unknown_arguments,
    refuse_unused_keys,
)
from mri_bundles.workflow.config.overlays import check_order, declared_keys
from mri_bundles.workflow.config.own_code import code_folders, make_importable
from mri_bundles.workflow.config.settings import RULES, checked
from mri_bundles.workflow.contract import Contract, contract_of
from mri_bundles.workflow.distributed import barrier, say, world_size

_LOCATOR = ComponentLocator()  # shared, since each new one lists all of MONAI's classes again


class CheckedWorkflow(ConfigWorkflow):
    """A workflow that remembers its files for the preflight, and leaves the caller's logging alone."""

    def __init__(self, files: Sequence[Path], overrides: Config) -> None:
        config = merged_for_job(files, overrides)
        super().__init__(str(files[0]), logging_file=False)
        self.parser.locator = _LOCATOR
        self.parser.update(config)
        self.files = files

    def initialize(self) -> Any:
        if "preflight" not in json.dumps(self.parser.get("initialize"), default=str):  # an overlay replaced it
            check_workflow(self, self.files)
        return super().initialize()


def preflight() -> None:
    """Check the workflow that is calling. A config cannot see its own files or overrides, so look up the stack."""
    if getattr(sys.modules["__main__"].__spec__, "parent", "") == "monai.bundle":  # the process is ours
        sys.excepthook = _report_briefly
        gc.freeze()  # each full collection, and the exit, would walk through MONAI's million objects
    callers = [frame.frame.f_locals for frame in inspect.stack(0)]
    workflow = next((scope["self"] for scope in callers if isinstance(scope.get("self"), ConfigWorkflow)), None)
    if isinstance(workflow, CheckedWorkflow):
        check_workflow(workflow, workflow.files)
    elif workflow is not None:
        # MONAI drops an override of None in silence, so that `--cache_dir None` would go on caching.
        overrides: Config = next(
            (scope["override"] for scope in callers if {"override", "tracking"} <= scope.keys()), {}
        )
        workflow.parser.update({key: None for key, value in overrides.items() if value is None})
        check_workflow(workflow, _files_given(callers))


def check_workflow(workflow: ConfigWorkflow, files: Sequence[Path]) -> None:
    """Check and settle the settings of a `workflow`. Its `files` are unknown where a caller made it without `run`."""
    parser, config, folder = workflow.parser, workflow.parser.get(), workflow.config_root_path
    configs = {file: read_config(file) for file in files}
    if configs:
        check_order(configs)
    if "contract" not in config:
        raise InputError(
            f"{folder} holds the configs of an earlier release. Copy new ones with `mri-bundles bundles --output DIR`, "
            "and move your weights into their folder `models`."
        )
    declared = declared_keys(folder, configs, config["job"]) or config
    refuse_unused_keys(config, declared)
    for key in config.keys() - MONAI_KEYS:
        config[key] = checked(key, config[key], declared.get(key))
    config["bundle_root"] = config["bundle_root"] or str(folder.parent)
    make_importable(config, code_folders(files or [folder / "inference.json"]))
    refuse_unknown_arguments(parser, config)
    contract = contract_of(config)
    _refuse_contradictions(config, contract)
    parser.parse(reset=True)
    _settle(config, contract, definition_of(parser))
    parser.parse(reset=True)
    if config["dataset_dir"] is not None:  # without scans, a tool is only after the network
        _begin(parser)


def _files_given(callers: list[dict[str, Any]]) -> list[Path]:
    if sum(argument.startswith(("--config_file", "--config-file")) for argument in sys.argv) > 1:
        raise InputError("""--config_file is given twice, and only the last counts. Give one list: "['a', 'b']".""")
    files = next((scope["config_file"] for scope in callers if "workflow_class" in scope), ())
    if isinstance(files, str) and not Path(files).is_file():
        files = files.split(",")
    return [Path(file) for file in ensure_tuple(files)]


def _settle(config: Config, contract: Contract, definition: Any) -> None:
    """The defaults that follow from the model and the job."""
    config["definition"] = json.dumps(definition)
    scoring = config["job"] != "train"
    if scoring and not config["checkpoint"].startswith("$"):
        config["starter"] = None  # weights that the user names have no stand-in
    if contract.has_phase and isinstance(config.get("augmentation"), list):
        # Turning or mirroring the magnitudes would leave the k-space as it was, and so no longer the reference's.
        config["augmentation"] = [step for step in config["augmentation"] if not _alters_magnitudes_only(step)]
    if scoring:
        _keep_checkpoint_loader(config)
    # bf16's rounding is enough to turn a missed lesion into a hit, and a user's network may not support it.
    if config["precision"] == "auto" and (not is_all_ours(definition) or (scoring and contract.gives == "heatmap")):
        config["precision"] = "fp32"


def _keep_checkpoint_loader(config: Config) -> None:
    """An overlay that replaces the evaluator's handlers must not leave the network with random weights."""
    section = config.get("validate", config)
    given = section["evaluator"]["val_handlers"]
    handlers = section["handlers"] if given in ("@handlers", "@validate::handlers") else given
    if not re.search("CheckpointLoader|@checkpoint_loader", json.dumps(handlers, default=str)):
        if not isinstance(handlers, list):
            raise InputError("The evaluator's handlers load no weights. Put @checkpoint_loader first among them.")
        handlers.insert(0, deepcopy(config["checkpoint_loader"]))


def _alters_magnitudes_only(step: Any) -> bool:
    keys = ensure_tuple(parts_of(step).get("keys", ()))
    return "image" in keys and not {"measured", "measured_kspace"} & set(keys)


def _begin(parser: ConfigParser) -> None:
    job = parser["job"]
    settings = {key: parser.get_parsed_content(key) for key in parser.get() if key in RULES}
    device = choose_device(settings["device"])
    settings |= {"device": device, "precision": choose_precision(settings["precision"], device)}
    say(f"{job}\n" + "\n".join(f"  {key:<22}{value}" for key, value in settings.items() if value is not None))
    weights = [Path(settings["checkpoint"]).parent, settings.get("cache_dir")] if job == "train" else []
    for folder in filter(None, [settings["output_dir"], *weights]):
        existing = next(path for path in (Path(folder).absolute(), *Path(folder).absolute().parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise InputError(f"Nothing can be written into {folder}: {existing} is a file, or read-only.")
    torch.manual_seed(settings["seed"])
    if job == "train" and not any(weight.requires_grad for weight in parser.get_parsed_content("network").parameters()):
        raise _nothing_to_train(parser["model"])
    barrier()


def _report_briefly(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if cause := input_error_behind(error):
        print(f"error: {cause}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)


def _nothing_to_train(model: str) -> InputError:
    return InputError(f'The model "{model}" has nothing to train. Add evaluate.json, or use inference.json.')


def _refuse_contradictions(config: Config, contract: Contract) -> None:
    if config["job"] == "train" and contract.needs_weights == "none":
        raise _nothing_to_train(contract.name)
    if config["job"] == "train" and contract.needs_weights == "folds":
        raise InputError("An ensemble has nothing to train. Train each --fold without ensemble.json.")
    if config.get("undersample") is False and contract.has_phase and config["cases"]["kind"] == "volume":
        raise InputError(
            f'The model "{contract.name}" needs k-space, which an already undersampled magnitude image has lost.'
        )
    passes_images_on = contract.needs_weights == "none" and not contract.has_phase
    if config.get("reconstructions") and not (contract.gives == "heatmap" or passes_images_on):
        raise InputError("reconstructions are for scoring: add evaluate.json, and in DLRecon naive.json.")
    if world_size() > 1 and ":" in config["device"]:
        raise InputError("Under torchrun each process takes its own GPU. Drop --device, or give cuda.")
    if world_size() > 1 and not config["distributed"]:
        raise InputError("Under torchrun, add multi_gpu_train.json as the last config.")
