"""What a package says of the model in it: its metadata and its model card."""

from pathlib import Path

from mri_bundles.pack.configs import settled
from mri_bundles.pack.model import PackedModel
from mri_bundles.workflow.config.definition import classes_in, is_all_ours
from mri_bundles.workflow.config.files import Config, effective_config

_CARD = """\
# {bundle}: {model}

{task}. {description} This is research software, not a medical device.

| | |
|---|---|
{table}

## Run it

The code is in this folder. `SCANS` is a folder of scans, or one scan.

```sh
pip install {pins}
python -m monai.bundle run --config_file {bundle}/configs/inference.json --dataset_dir SCANS --output_dir results
```

## Limits

- {weights} `data_license.txt` has the credit and terms of their training data.
- Test the model on your own scans before you rely on it. A learned model can remove or invent detail.
- The package holds no trace of its training scans, so it cannot tell you when you test it on one of them.
"""


def metadata_of(model: PackedModel, packages: dict[str, str]) -> Config:
    """The bundle's metadata, with the description, input and output of the model that is packed."""
    metadata, config = effective_config(model.source, ["metadata"]), settled(model, "inference")
    about = config["about_model"] if is_all_ours(model.definition) else " with ".join(classes_in(model.definition))
    metadata["description"] = f"The model is {(about or model.contract.name).rstrip('.')}."
    metadata["required_packages_version"] |= packages
    image = metadata["network_data_format"]["inputs"]["image"]
    image["spatial_shape"] = config.get("crop", image["spatial_shape"])
    image["num_channels"] = config.get("coils", 1)
    if "coils" in config:
        image["channel_def"] = {str(coil): f"coil {coil}" for coil in range(config["coils"])}
    if model.contract.has_phase:
        kind = "kspace" if model.contract.takes == "kspace" else "complex"
        image |= {"dtype": "complex64", "format": kind, "value_range": []}
    prediction = metadata["network_data_format"]["outputs"]["pred"]
    prediction["spatial_shape"] = image["spatial_shape"]
    if model.contract.needs_weights == "folds":
        folds = range(config["network_def"]["folds"])
        prediction |= {"num_channels": len(folds), "channel_def": {str(fold): f"lesion, fold {fold}" for fold in folds}}
    return metadata


def write_card(path: Path, model: PackedModel, metadata: Config) -> None:
    versions = {"monai": "monai_version", "torch": "pytorch_version", "numpy": "numpy_version"}
    pins = {name: metadata[key] for name, key in versions.items()} | metadata["required_packages_version"]
    facts = {"Network": f"`forward({', '.join(model.inputs)})`, {model.parameters:,} parameters"}
    facts |= {f"Trained with `{key}`": value for key, value in (model.record.trained_for | model.record.recipe).items()}
    for key, value in model.record.result.items():
        facts["Best epoch" if key == "epoch" else f"Validation {key}"] = f"{value:.4g}"
    card = _CARD.format(
        bundle=model.source.name,
        model=model.contract.name,
        task=metadata["task"],
        description=metadata["description"],
        table="\n".join(f"| {key} | {value} |" for key, value in facts.items() if value is not None),
        pins=" ".join(f"{name}=={release}" for name, release in pins.items()),
        weights=settled(model, "inference")["about_weights"] or "The weights are in `models/model.pt`.",
    )
    path.parent.mkdir()
    path.write_text(card, encoding="utf-8")
