"""Which model is packed: the overlays and settings that a checkpoint's record leads to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mode
from typing import Any

from torch import Tensor

from mri_bundles.locations import shipped_weights
from mri_bundles.networks.checkpoint import Record, read_weights
from mri_bundles.workflow.config.definition import definition_of, difference, other_classes
from mri_bundles.workflow.config.files import Config, effective_config
from mri_bundles.workflow.config.overlays import in_order
from mri_bundles.workflow.contract import Contract
from mri_bundles.workflow.launch import checked_workflow

_DECLARED = ("bundle", "model", "takes")  # by the overlays, which must agree with the record


@dataclass(frozen=True)
class PackedModel:
    """The bundle in `source` with `overlays` and `settings`. `inputs` names the arguments of its network."""

    source: Path
    overlays: list[str]
    settings: Config
    contract: Contract
    inputs: tuple[str, ...]
    weights: dict[str, Tensor]
    parameters: int
    definition: Any
    record: Record
    is_shipped: bool

    @property
    def public_record(self) -> Record:
        return replace(self.record, seen=[], network=self.definition)

    def config(self, base: str) -> Config:
        config = effective_config(self.source, [base, *self.overlays])
        return config | {key: value for key, value in self.settings.items() if key in config}


def packed_model(source: Path, checkpoint: str | None, overlays: Sequence[str]) -> PackedModel:
    if checkpoint is None:
        with checked_workflow(source, ["inference", *in_order(overlays)]) as workflow:
            checkpoint = str(workflow.parser.get_parsed_content("weights").path)
    first = Path(checkpoint.replace("{fold}", "0"))
    record = read_weights(first)[1] if first.is_file() else Record()
    model = record.trained_for.get("model", "")
    own = [model] if (source / f"configs/{model}.json").is_file() else []
    overlays = in_order(dict.fromkeys([*own, *["ensemble"] * ("{fold}" in checkpoint), *overlays]))
    settings = _trained_settings(source, overlays, record)
    configs = ["inference", *overlays]
    declared = effective_config(source, configs)

    def run_settings() -> Config:
        return {key: value for key, value in settings.items() if key in declared} | {"checkpoint": checkpoint}

    with checked_workflow(source, configs, **run_settings()) as workflow:
        configured = definition_of(workflow.parser)
    # Only the record knows of an override such as `--network_def#levels 3`.
    if record.network and not other_classes(record.network, configured) and difference(record.network, configured):
        settings["network_def"] = record.network
    with checked_workflow(source, configs, **run_settings()) as workflow:
        part = workflow.parser.get_parsed_content
        network, contract = part("network"), part("contract")
        part("weights").load_into(network)
        return PackedModel(
            source=source,
            overlays=overlays,
            settings=settings,
            contract=contract,
            inputs=part("adapter").inputs,
            weights=network.state_dict(),
            parameters=sum(weight.numel() for weight in network.parameters()),
            definition=definition_of(workflow.parser, "ensemble" if "ensemble" in declared else "network_def"),
            record=record,
            is_shipped=first.resolve() in shipped_weights(source),
        )


def _trained_settings(source: Path, overlays: Sequence[str], record: Record) -> Config:
    settings = {key: value for key, value in (record.recipe | record.trained_for).items() if key not in _DECLARED}
    accelerations = settings.pop("acceleration", None)
    chosen = any("acceleration" in effective_config(source, [overlay]) for overlay in overlays)
    if accelerations and not chosen:
        default = effective_config(source, ["inference"])["acceleration"]
        settings["acceleration"] = default if default in accelerations else mode(accelerations)
    return settings
