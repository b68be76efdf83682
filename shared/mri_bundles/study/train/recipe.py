"""What decides a training's weights. Anything else can change without a new training."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from mri_bundles.io.cases import Case
from mri_bundles.io.scan_files import scan_files
from mri_bundles.study.steps.jobs import INCIDENTAL, Job, resolved
from mri_bundles.study.steps.ledger import key_of
from mri_bundles.workflow.config.files import names_in

# Of our own configs, the plain settings and the parts that a methods section states.
SETTINGS = (
    *("acceleration", "mask_seed", "direction", "mask_pattern", "centre_fraction", "coils", "compress_coils"),
    *("axes", "spacing", "crop", "filters", "strides", "channels", "strip_rows", "train_accelerations"),
    *("epochs", "steps_per_epoch", "val_interval", "batch_size", "learning_rate", "max_gradient_norm"),
)
PARTS = (
    *("seed", "model", "takes", "network_def", "undersampling", "resampling", "cropping", "normalisation"),
    *("augmentation", "loss", "optimizer", "scheduler"),
)
# Of the user's overlays and overrides, all keys count but these. A longer patience continues the same training.
NOT_DECIDING = INCIDENTAL | {"patience", "precision", "micro_batch_size", "candidate_rule", "hit_rule", "fp_range"}


def recipe_of(job: Job) -> dict[str, Any]:
    config = job.settings("train")
    keys = {*SETTINGS, *PARTS, *(names_in(key)[0] for key in job.own_settings())} - NOT_DECIDING
    recipe = {key: _essentials(resolved(config, key)) for key in sorted(keys) if config.get(key) is not None}
    return recipe | {"bundle": job.bundle, "own_code": job.code("train")}


def cases_key(cases: Iterable[Case], content: Callable[[Sequence[Path], Sequence[Path]], str], *, labels: bool) -> str:
    """`content` hashes a case's scans, given the files that they are made of."""
    rows = []
    for case in cases:
        scans = [case.image, case.label] if labels and case.label else [case.image]
        held = content(scans, [file for scan in scans for file in scan_files(scan)])
        rows.append((case.name, case.patient, case.split, case.fold, case.acquired_lines, held))
    return key_of(rows)


def _essentials(value: Any) -> Any:
    """Without descriptions, and with our classes by name alone, since moving one changes no weights."""
    if isinstance(value, dict):
        return {key: _essentials(item) for key, item in value.items() if key != "_desc_"}
    if isinstance(value, list):
        return [_essentials(item) for item in value]
    return value.rpartition(".")[2] if isinstance(value, str) and value.startswith("mri_bundles.") else value
