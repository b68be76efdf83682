"""What every config runs first: it stops a mistaken run before any work, and says what a sound one will do."""

import inspect
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Any

import torch
from monai.bundle import ConfigParser, ConfigWorkflow
from monai.utils import ensure_tuple

from mri_bundles.errors import InputError, input_error_behind
from mri_bundles.workflow.distributed import barrier, say, world_size
from mri_bundles.workflow.hardware import choose_device, choose_precision, keep_freed_memory
from mri_bundles.workflow.misspellings import refuse_unknown_arguments, refuse_unused_keys
from mri_bundles.workflow.overlays import check_order, is_ours
from mri_bundles.workflow.settings import RULES, checked


def preflight() -> None:
    """Check the workflow that is calling. A config cannot see its own files or overrides, so look up the stack."""
    sys.excepthook = _report_briefly
    callers = [frame.frame.f_locals for frame in inspect.stack(0)]
    workflow = next((scope["self"] for scope in callers if isinstance(scope.get("self"), ConfigWorkflow)), None)
    if workflow is None:
        return
    files = next((scope["config_file"] for scope in callers if "workflow_class" in scope), ())
    if sum(argument.startswith(("--config_file", "--config-file")) for argument in sys.argv) > 1:
        raise InputError("""--config_file is given twice, and only the last counts. Give one list: "['a', 'b']".""")
    if isinstance(files, str) and not Path(files).is_file():
        files = files.split(",")
    # MONAI drops an override of None in silence, so that `--cache_dir None` would go on caching.
    runs = [scope for scope in callers if {"override", "tracking"} <= scope.keys()]
    workflow.parser.update({key: None for run in runs[:1] for key, value in run["override"].items() if value is None})
    check_workflow(workflow, [Path(file) for file in ensure_tuple(files)])


def check_workflow(workflow: ConfigWorkflow, files: Sequence[Path]) -> None:
    """Check and settle the settings of a `workflow` made from `files`."""
    parser, config = workflow.parser, workflow.parser.get()
    configs = {file: ConfigParser.load_config_file(file) for file in files}
    declared: dict[str, Any] = {} if configs else dict(config)
    if configs:
        check_order(configs)
        for file in reversed(configs):
            declared |= configs[file] if is_ours(file) or file == files[0] else {}
    refuse_unused_keys(config, declared)
    for key in config:
        config[key] = checked(key, config[key], declared.get(key))
    config["bundle_root"] = config["bundle_root"] or str(workflow.config_root_path.parent)
    if config["job"] != "train" and not config["checkpoint"].startswith("$"):
        config["starter"] = None  # weights that the user names have no stand-in
    if config["job"] != "train" and config["model"] in ("detector", "ensemble") and config["precision"] == "auto":
        config["precision"] = "fp32"  # bf16's rounding is enough to turn a miss into a hit
    refuse_unknown_arguments(parser, config)
    _refuse_contradictions(config)
    parser.parse(reset=True)
    if config["dataset_dir"] is not None:  # without scans, a tool is only after the network
        _begin(config["job"], {key: parser.get_parsed_content(key) for key in config if key in RULES})


def _begin(job: str, settings: dict[str, Any]) -> None:
    device = choose_device(settings["device"])
    settings |= {"device": device, "precision": choose_precision(settings["precision"], device)}
    say(f"{job}\n" + "\n".join(f"  {key:<22}{value}" for key, value in settings.items() if value is not None))
    weights = [Path(settings["checkpoint"]).parent, settings.get("cache_dir")] if job == "train" else []
    for folder in filter(None, [settings["output_dir"], *weights]):
        existing = next(path for path in (Path(folder).absolute(), *Path(folder).absolute().parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise InputError(f"Nothing can be written into {folder}: {existing} is a file, or read-only.")
    torch.manual_seed(settings["seed"])
    keep_freed_memory()
    barrier()


def _report_briefly(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if cause := input_error_behind(error):
        print(f"error: {cause}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)


def _refuse_contradictions(config: dict[str, Any]) -> None:
    model = config["model"]
    if config["job"] == "train" and model in ("naive", "naive_phase", "ensemble"):
        raise InputError(f"{model}.json has nothing to train. Put evaluate.json before it, or use inference.json.")
    if config.get("undersample") is False and config["takes"] == "complex_images":
        raise InputError(f"{model}.json needs k-space, which an already undersampled magnitude image has lost.")
    if config.get("reconstructions") and (
        config["job"] != "evaluate" or model not in ("naive", "detector", "ensemble")
    ):
        raise InputError("reconstructions are for scoring: add evaluate.json, and in DLRecon naive.json.")
    if world_size() > 1 and ":" in config["device"]:
        raise InputError("Under torchrun each process takes its own GPU. Drop --device, or give cuda.")
    if world_size() > 1 and not config["distributed"]:
        raise InputError("Under torchrun, add multi_gpu_train.json as the last config.")
