"""Loading weights into a network, if they were trained for this run."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from mri_bundles.errors import InputError
from mri_bundles.networks import Ensemble
from mri_bundles.networks.checkpoint import read_weights
from mri_bundles.workflow.config.definition import difference, other_classes
from mri_bundles.workflow.distributed import say

_ADVICE = "Use the overlays and settings that it was trained with, or other weights."


@dataclass(kw_only=True)
class Weights:
    """The weights at `checkpoint`, or the `starter` weights while there are none.

    For an ensemble, "{fold}" in `checkpoint` stands for each member. `definition` is the network's, as JSON text.
    `about_starter` is printed when the starter is used, and `shipped_overlay` is named when there are no weights.
    """

    checkpoint: str
    trained_for: dict[str, Any]
    definition: str | None = None
    starter: str | None = None
    about_starter: str | None = None
    shipped_overlay: str | None = None

    @property
    def network_definition(self) -> Any:
        return json.loads(self.definition or "null")

    @property
    def path(self) -> Path:
        return Path(self.starter if self.starter and not Path(self.checkpoint).exists() else self.checkpoint)

    def load_into(self, network: nn.Module) -> set[str]:
        """Returns the hashes of the scans that the weights have seen."""
        if not network.state_dict():
            return set()
        if isinstance(network, Ensemble) and "{fold}" in self.checkpoint:
            files = [Path(self.checkpoint.replace("{fold}", str(fold))) for fold in range(len(network.members))]
            return set().union(*map(self._load, network.members, files))
        return self._load(network, self.path)

    def start(self, network: nn.Module) -> set[str]:
        """Load the starter to train it further. It may be for other settings, but not of another kind of network."""
        return self._fill(network, Path(self.starter), other_classes) if self.starter else set()

    def _load(self, network: nn.Module, path: Path) -> set[str]:
        if not path.is_file():
            shipped = f" For our weights of the paper's network, add {self.shipped_overlay}." * bool(
                self.shipped_overlay
            )
            raise InputError(
                f"There are no weights at {path}. Train them with train.json, or give --checkpoint.{shipped}"
            )
        return self._fill(network, path, difference, self.trained_for)

    def _fill(
        self, network: nn.Module, path: Path, compare: Callable[[Any, Any], str], wanted: dict[str, Any] | None = None
    ) -> set[str]:
        weights, record = read_weights(path)
        for key, value in (wanted or {}).items():
            trained = record.trained_for.get(key, value)
            if trained != value and not (key == "acceleration" and set(value) <= set(trained)):
                raise InputError(f"{path} was trained with {key} {trained}, but this run has {value}. {_ADVICE}")
        if record.network and self.definition and (change := compare(record.network, self.network_definition)):
            raise InputError(f"{path} does not fit this network: {change}. {_ADVICE}")
        try:
            network.load_state_dict(weights)
        except RuntimeError:
            raise InputError(f"{path} does not fit this network. {_ADVICE}") from None
        about = self.about_starter if self.starter and path == Path(self.starter) else None
        say(f"weights: {path}" + (f"\n  {about}" if about else ""))
        return set(record.seen)
