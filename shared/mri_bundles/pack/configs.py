"""A package's configs, with the model's overlays and settings worked in."""

import json
import shutil
from pathlib import Path

from mri_bundles.pack.model import PackedModel
from mri_bundles.workflow.config.files import Config, effective_config, names_in
from mri_bundles.workflow.config.settings import PATHS

WEIGHTS = "$@bundle_root + '/models/model.pt'"
# MONAI puts a bundle's folder, and with it the code, on the path only after "initialize".
FIND_THE_CODE = (
    "$__import__('sys').path.insert(0, next(str(caller.config_root_path.resolve().parent) for caller in "
    "(frame.frame.f_locals.get('self') for frame in __import__('inspect').stack(0)) "
    "if isinstance(caller, monai.bundle.ConfigWorkflow)))"
)


def write_configs(folder: Path, model: PackedModel, metadata: Config) -> None:
    folder.mkdir()
    for name in ("logging.conf", "evaluate.json", "r4.json", "r8.json", "multi_gpu_train.json"):
        if (file := model.source / "configs" / name).exists():
            shutil.copyfile(file, folder / name)
    for name, config in {
        "inference": settled(model, "inference"),
        "train": settled(model, "train"),
        "metadata": metadata,
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(config, indent=2) + "\n")


def settled(model: PackedModel, base: str) -> Config:
    """The `base` config of the package. It holds no local path, and no key that only another job has."""
    declared = effective_config(model.source, [base])
    foreign = (effective_config(model.source, ["train", "evaluate", "inference"]).keys() | PATHS) - declared.keys()
    config = {key: value for key, value in model.config(base).items() if names_in(key)[0] not in foreign}
    config |= {key: declared[key] for key in PATHS & declared.keys()}
    config["initialize"] = [FIND_THE_CODE, *config["initialize"]]
    config["about_weights"] = config["about_weights"] if model.is_shipped else None
    if ensemble := config.pop("ensemble", None):  # MONAI's tools take the whole network from `network_def`
        config |= {"network_def": ensemble | {"member": config["network_def"]}, "network": declared["network"]}
    elif model.weights:
        config["needs_weights"] = "shipped"
        if base == "train":  # training starts from the packed weights, and never replaces them
            return config | {"starter": WEIGHTS}
    return config | {"checkpoint": WEIGHTS}
