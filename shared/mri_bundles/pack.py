"""A bundle and its weights as a self-contained model-zoo folder, with no trace of patients or of this machine."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from statistics import mode
from typing import Any

import yaml
from monai.bundle import ConfigParser

from mri_bundles.errors import InputError
from mri_bundles.locations import bundle_folder
from mri_bundles.networks.checkpoint import Record, read_weights, save_weights
from mri_bundles.workflow.launch import effective_config
from mri_bundles.workflow.settings import PATHS
from mri_bundles.workflow.weights import Weights

Config = dict[str, Any]
WEIGHTS = "$@bundle_root + '/models/model.pt'"
_RUNTIME = ("kspace", "metrics", "io", "networks", "transforms", "handlers", "workflow", "simulate")
_CARD = """
## This package

Plain `configs/inference.json` runs `models/model.pt`. Its model's overlay is built in and the other models' are left
out. The code is in this folder, so these commands replace the ones above:

```sh
pip install {pins}
python -m monai.bundle run --config_file {bundle}/configs/inference.json --dataset_dir SCANS --output_dir results
```

| Setting | Value |
|---|---|
{table}
"""


def pack(
    bundle: str | Path,
    output: Path,
    *,
    checkpoint: str | None = None,
    overlays: Sequence[str] = (),
    data_licence: Path | None = None,
    url: str | None = None,
) -> Path:
    """Write `output`/<bundle> and its zip. Model, size and acceleration follow from the checkpoint's record."""
    source = bundle_folder(bundle).resolve()
    folder = output / source.name
    if taken := next((path for path in (folder, Path(f"{folder}.zip")) if path.exists()), None):
        raise InputError(f"{taken} exists already. Give another --output, so that nothing is overwritten.")
    if data_licence and not data_licence.is_file():
        raise InputError(f"{data_licence} is not a file. Give a text file with the training data's credit and terms.")
    checkpoint = checkpoint or _default_weights(source, overlays)
    _, record = read_weights(Path(checkpoint.replace("{fold}", "0")))
    model = "ensemble" if "{fold}" in checkpoint else record.trained_for.get("model", "")
    overlays = [*([model] if (source / f"configs/{model}.json").exists() else []), *overlays]
    configs = {base: _settled(source, base, overlays, record) for base in ("inference", "train")}
    parser = ConfigParser(configs["inference"] | {"bundle_root": str(source)})
    network, trained_for = parser.get_parsed_content("network_def"), parser.get_parsed_content("trained_for")
    Weights(checkpoint=checkpoint, trained_for=trained_for).load_into(network)

    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output) as scratch:
        staged = Path(scratch) / source.name
        save_weights(staged / "models/model.pt", network.state_dict(), replace(record, seen=[]))
        _write_configs(source, staged / "configs", configs)
        _write_card(source, staged, trained_for | {f"validation {key}": value for key, value in record.result.items()})
        _write_licences(source, staged, record, data_licence)
        _copy_code(staged / "mri_bundles")
        _write_hashes(staged, url)
        archive = shutil.make_archive(str(staged), "zip", scratch, source.name)
        staged.rename(folder)
        Path(archive).rename(f"{folder}.zip")
    return folder


def _default_weights(source: Path, overlays: Sequence[str]) -> str:
    parser = ConfigParser(effective_config(source, ["inference", *overlays], bundle_root=source))
    checkpoint, starter = parser.get_parsed_content("checkpoint"), parser.get_parsed_content("starter")
    return starter if starter and not Path(checkpoint).exists() else checkpoint


def _settled(source: Path, base: str, overlays: Sequence[str], record: Record) -> Config:
    """The `base` config with the overlays and the training's settings worked in."""
    declared, merged = effective_config(source, [base]), effective_config(source, [base, *overlays])
    trained = {key: value for key, value in (record.recipe | record.trained_for).items() if key != "model"}
    if accelerations := trained.pop("acceleration", None):
        chosen = any("acceleration" in effective_config(source, [overlay]) for overlay in overlays)
        trained["acceleration"] = merged["acceleration"] if chosen else mode(accelerations)
    parser = ConfigParser({key: trained.get(key, value) for key, value in merged.items() if "#" not in key})
    parser.update({key: value for key, value in merged.items() if "#" in key and key.split("#")[0] in declared})
    others = effective_config(source, ["train", "inference"]).keys() - declared.keys() | PATHS - declared.keys()
    config = {key: declared[key] if key in PATHS else value for key, value in parser.get().items() if key not in others}
    # Training starts from the packed weights and never replaces them.
    return config | (
        {"starter": WEIGHTS}
        if base == "train" and config["model"] != "ensemble"
        else {"checkpoint": WEIGHTS, "starter": None}
    )


def _write_configs(source: Path, folder: Path, configs: dict[str, Config]) -> None:
    folder.mkdir()
    for name in ("logging.conf", "r4.json", "r8.json", "multi_gpu_train.json"):
        if (source / "configs" / name).exists():
            shutil.copyfile(source / "configs" / name, folder / name)
    others = {"evaluate": effective_config(source, ["evaluate"]), "metadata": _metadata(source, configs["inference"])}
    for name, config in (configs | others).items():
        if "run" in config:  # MONAI puts the bundle's folder, and with it the code, on the path only for "run"
            config = {key: value for key, value in config.items() if key != "initialize"} | {
                "run": config["initialize"] + config["run"]
            }
        (folder / f"{name}.json").write_text(json.dumps(config, indent=2) + "\n")


def _metadata(source: Path, inference: Config) -> Config:
    """The bundle's metadata, with the input and output of the model that is packed."""
    metadata = effective_config(source, ["metadata"])
    image = metadata["network_data_format"]["inputs"]["image"]
    image["spatial_shape"] = inference.get("crop", image["spatial_shape"])
    image["num_channels"] = inference.get("coils", 1)
    if "coils" in inference:
        image["channel_def"] = {str(coil): f"coil {coil}" for coil in range(inference["coils"])}
    if inference["model"] == "consistent":
        image |= {"dtype": "complex64", "format": "complex", "value_range": []}
    prediction = metadata["network_data_format"]["outputs"]["pred"]
    prediction["spatial_shape"] = image["spatial_shape"]
    if inference["model"] == "ensemble":
        folds = range(inference["network_def"]["folds"])
        prediction |= {"num_channels": len(folds), "channel_def": {str(fold): f"lesion, fold {fold}" for fold in folds}}
    return metadata


def _write_card(source: Path, folder: Path, facts: Config) -> None:
    metadata = effective_config(source, ["metadata"])
    versions = {"monai": "monai_version", "torch": "pytorch_version", "numpy": "numpy_version"}
    pins = {name: metadata[key] for name, key in versions.items()} | metadata["required_packages_version"]
    card = (source / "docs/README.md").read_text(encoding="utf-8") + _CARD.format(
        bundle=source.name,
        pins=" ".join(f"{name}=={release}" for name, release in pins.items()),
        table="\n".join(f"| {key} | {value} |" for key, value in facts.items()),
    )
    (folder / "docs").mkdir()
    (folder / "docs/README.md").write_text(card, encoding="utf-8")


def _write_licences(source: Path, folder: Path, record: Record, data_licence: Path | None) -> None:
    shutil.copyfile(source / "LICENSE", folder / "LICENSE")
    terms = [data_licence.read_bytes()] if data_licence else []
    starter = source / "models/starter.pt"
    public = set(read_weights(starter)[1].seen) if starter.exists() else set()
    if not data_licence and (not record.seen or set(record.seen) - public):
        terms.append(b"Whoever packed these weights did not state the source and terms of their training data.\n")
    if public.intersection(record.seen):
        terms.append((source / "docs/data_license.txt").read_bytes())
    (folder / "docs/data_license.txt").write_bytes(b"\n".join(terms))


def _copy_code(folder: Path) -> None:
    package = Path(__file__).parent
    for name in _RUNTIME:
        shutil.copytree(package / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "launch.py"))
    for name in ("__init__.py", "errors.py", "wording.py"):
        shutil.copyfile(package / name, folder / name)
    # The code looks up its own release, to write it into DICOM results.
    release = version("mri-bundles")
    (info := folder.with_name(f"mri_bundles-{release}.dist-info")).mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: mri-bundles\nVersion: {release}\n")


def _write_hashes(folder: Path, url: str | None) -> None:
    def sha256(path: Path) -> str:
        return hashlib.sha256(path.read_bytes()).hexdigest()

    if url:
        entry = {
            "path": "models/model.pt",
            "url": url,
            "hash_val": sha256(folder / "models/model.pt"),
            "hash_type": "sha256",
        }
        (folder / "large_files.yml").write_text(yaml.safe_dump({"large_files": [entry]}, sort_keys=False))
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    (folder / "SHA256SUMS").write_text(
        "".join(f"{sha256(path)}  {path.relative_to(folder).as_posix()}\n" for path in files)
    )
