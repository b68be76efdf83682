"""What a model declares of itself, once, in its overlay. All other code asks this, and never the model's name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mri_bundles.errors import InputError

TAKES = ("magnitudes", "whole_magnitudes", "complex_images", "kspace")
WEIGHTS = ("none", "shipped", "trained", "folds")


@dataclass(frozen=True, kw_only=True)
class Contract:
    """docs/your-network.md explains each field. `offers` is what the bundle can give to a network."""

    bundle: str
    name: str
    takes: str
    offers: Sequence[str]
    gives: str
    needs_weights: str
    coil_count: str | None = None
    slice_wise: bool = False

    def __post_init__(self) -> None:
        if self.takes not in self.offers:
            raise InputError(f'takes is "{self.takes}", but {self.bundle} gives a network {" or ".join(self.offers)}.')

    @property
    def has_phase(self) -> bool:
        """Whether the network gets complex data and the mask. A prostate scan then gets a simulated phase."""
        return self.takes in ("complex_images", "kspace")

    @property
    def any_coils(self) -> bool:
        return self.coil_count == "any" if self.coil_count else self.has_phase

    @property
    def learns_its_mask(self) -> bool:
        """A network that is trained without seeing the mask suits only masks like those of its training."""
        return self.needs_weights != "none" and not self.has_phase

    def trained_for(self, *, coils: int | None = None, **settings: Any) -> dict[str, Any]:
        """What a checkpoint records, and a run must match: of the `settings`, those that these weights depend on."""
        bound = {key: value for key, value in settings.items() if key == "acceleration" or self.takes == "magnitudes"}
        bound |= {"coils": coils} if coils and not self.any_coils else {}
        return {"bundle": self.bundle, "model": self.name, "takes": self.takes} | bound


def contract_of(config: dict[str, Any]) -> Contract:
    """The contract in a merged config, read without MONAI."""
    fields = {
        key: config[value[1:]] if isinstance(value, str) and value.startswith("@") else value
        for key, value in config["contract"].items()
        if key != "_target_"
    }
    return Contract(**fields)
