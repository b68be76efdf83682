"""Loading weights into a network, if they were trained for this run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from mri_bundles.errors import InputError
from mri_bundles.networks import Ensemble
from mri_bundles.networks.checkpoint import read_weights
from mri_bundles.workflow.cohort import Cohort
from mri_bundles.workflow.distributed import say


def fill(network: nn.Module, path: Path, wanted: dict[str, Any]) -> set[str]:
    """Load the weights into `network` if they were trained as `wanted`; returns the hashes of what they saw."""
    weights, record = read_weights(path)
    for key, value in wanted.items():
        trained = record.trained_for.get(key, value)
        if trained != value and not (key == "acceleration" and set(value) <= set(trained)):
            raise InputError(
                f"{path} was trained with {key} {trained}, but this run has {value}. "
                "Use the overlays and settings that it was trained with, or other weights."
            )
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise InputError(f"{path} does not fit this network. Use the overlays that it was trained with.") from None
    say(f"weights: {path}")
    return set(record.seen)


@dataclass(kw_only=True)
class Weights:
    """The weights at `checkpoint`, or the `starter` weights while there are none.

    For an ensemble, "{fold}" in `checkpoint` stands for each member. Scoring a "test" `cohort` that the weights
    have seen is refused.
    """

    checkpoint: str
    trained_for: dict[str, Any]
    starter: str | None = None
    cohort: Cohort | None = None
    split: str = "all"

    def load_into(self, network: nn.Module) -> None:
        seen: set[str] = set()
        if isinstance(network, Ensemble) and "{fold}" in self.checkpoint:
            for fold, member in enumerate(network.members):
                seen |= fill(member, Path(self.checkpoint.replace("{fold}", str(fold))), self.trained_for)
        elif list(network.parameters()):
            path = self.starter if self.starter and not Path(self.checkpoint).exists() else self.checkpoint
            seen = fill(network, Path(path), self.trained_for)
        scans = self.cohort.fingerprints if self.cohort and seen else {}
        if known := [name for name, found in scans.items() if found in seen]:
            problem = f"{len(known)} of the {len(scans)} cases were used to train or validate these weights"
            if self.split == "test":
                raise InputError(
                    f'{problem}, such as "{known[0]}", so they are no test. Use the training\'s case list.'
                )
            say(f"note: {problem}, so the scores are optimistic")
