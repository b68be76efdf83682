"""A model of one of our bundles, as a study runs it. Nothing here imports torch until it runs."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mri_bundles.errors import InputError
from mri_bundles.study.settings import Model
from mri_bundles.study.steps.ledger import Ledger, key_of
from mri_bundles.workflow.config.files import names_in
from mri_bundles.workflow.config.overlays import in_order
from mri_bundles.workflow.config.own_code import code_digest
from mri_bundles.workflow.contract import Contract, contract_of
from mri_bundles.workflow.launch import effective_config, inspect_model, load_model, starter_weights, user_code

if TYPE_CHECKING:
    from mri_bundles.workflow.model import Model as Loaded

# Keys that change no result.
INCIDENTAL = {
    *("_desc_", "about_model", "about_weights", "name_suffix"),
    *("cache_dir", "device", "distributed", "starter", "workers"),
}
FOLDS = 5
Weights = Literal["none", "shipped", "given", "trained"]


@dataclass(frozen=True)
class Job:
    """`checkpoint` is None until the study has trained it. With `folds` it holds "{fold}"."""

    name: str
    bundle: str
    overlays: tuple[str, ...]
    own_overrides: dict[str, Any]
    seed: int
    weights: Weights = "none"
    checkpoint: Path | None = None
    folds: int = 0

    def configs(self, base: str = "inference", *more: str) -> list[str]:
        """In the order that the bundles need, with the user's own files last."""
        ensemble = ["ensemble"] if self.folds and base == "inference" else []
        return in_order(dict.fromkeys([base, *ensemble, *self.overlays, *more]))

    def overrides(self, base: str = "inference") -> dict[str, Any]:
        """An inference leaves out those that only a training reads."""
        unread = _training_keys(self.bundle) if base == "inference" else set()
        own = {key: value for key, value in self.own_overrides.items() if names_in(key)[0] not in unread}
        return own | {"seed": self.seed} | ({"checkpoint": str(self.checkpoint)} if self.checkpoint else {})

    @property
    def contract(self) -> Contract:
        return contract_of(self.settings())

    def settings(self, base: str = "inference") -> dict[str, Any]:
        return effective_config(self.bundle, self.configs(base), **self.overrides(base))

    def own_settings(self) -> dict[str, Any]:
        """What the user's own overlays and overrides set."""
        files = [overlay for overlay in self.overlays if Path(overlay).is_absolute()]
        return effective_config(self.bundle, files, **self.own_overrides)

    def value(self, key: str, base: str = "inference") -> Any:
        """One setting, with references followed. It is None where the configs lack it."""
        return resolved(self.settings(base), key)

    def starter(self) -> Path | None:
        return starter_weights(self.bundle, self.settings("train"))

    def weight_files(self) -> list[Path]:
        if self.checkpoint and self.folds:
            return [Path(str(self.checkpoint).replace("{fold}", str(fold))) for fold in range(self.folds)]
        return [self.checkpoint] if self.checkpoint else []

    def code(self, base: str) -> str:
        """A hash of what the user's own modules do."""
        return code_digest(user_code(self.bundle, self.configs(base), **self.overrides(base)))

    def key(self, ledger: Ledger, base: str = "inference") -> str:
        """Changes with the settings, the weights and the user's code."""
        ignored = INCIDENTAL | {"checkpoint"} | (_training_keys(self.bundle) if base == "inference" else set())
        settings = {key: value for key, value in self.settings(base).items() if names_in(key)[0] not in ignored}
        return key_of(settings, ledger.content(self.weight_files()), self.code(base))

    @property
    def awaits_training(self) -> bool:
        return self.weights == "trained" and not self.checkpoint

    def inspect(self, base: str) -> dict[str, Any]:
        """Check the configs, the user's imports and the weights. Gives the network's size and the scans it has seen."""
        found = inspect_model(self.bundle, self.configs(base), **self.overrides(base))
        return {"parameters": found.parameters, "seen": sorted(found.seen)}

    def load(self) -> "Loaded":
        return load_model(self.bundle, self.configs(), **self.overrides())


@cache
def _training_keys(bundle: str) -> set[str]:
    return effective_config(bundle, ["train"]).keys() - effective_config(bundle, ["inference"]).keys()


def job_of(name: str, bundle: str, model: Model, seed: int) -> Job:
    """The job, with weights from where the study file and the model's own config say.

    A shared overlay that brings weights is meant for the bundle's default model, so other models leave it out.
    """

    def sets(key: str, overlay: str) -> bool:
        return key in effective_config(bundle, [overlay])

    own_model = any(sets("model", overlay) for overlay in model.overlays)
    shared = [overlay for overlay in model.shared if not (own_model and sets("needs_weights", overlay))]
    job = Job(name, bundle, tuple(dict.fromkeys([*shared, *model.overlays])), model.overrides, seed)
    needs = job.contract.needs_weights
    if needs == "none":
        if model.train or model.checkpoint:
            raise InputError(f"{name} has no weights. Remove its `checkpoint` and `train`.")
        return job
    if model.checkpoint:
        return replace(job, weights="given", checkpoint=model.checkpoint)
    if needs == "shipped" and not model.train:
        return replace(job, weights="shipped", checkpoint=job.starter())
    if model.train is False:
        raise InputError(f"{name} needs weights. Give it a `checkpoint`, or remove `train: false`.")
    return replace(job, weights="trained")


def resolved(config: dict[str, Any], key: str) -> Any:
    """The value of `key` with each "@name" replaced by that key's value. Expressions stay as text."""

    def follow(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: follow(item) for name, item in value.items()}
        if isinstance(value, list):
            return [follow(item) for item in value]
        refers = isinstance(value, str) and value.startswith("@") and value[1:] in config
        return resolved(config, value[1:]) if refers else value

    return follow(config.get(key))
