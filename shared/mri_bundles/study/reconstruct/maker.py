"""An arm that reconstructs undersampled scans, and the acquisition that it meets."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mri_bundles.study.reconstruct.command import Reconstructor
from mri_bundles.study.steps.jobs import Job
from mri_bundles.study.steps.ledger import Ledger, key_of
from mri_bundles.workflow.config.files import effective_config

if TYPE_CHECKING:
    from mri_bundles.workflow.model import Model

_MASK_SETTINGS = ("mask_seed", "direction", "centre_share", "spread", "pattern", "centre_fraction")


@dataclass(frozen=True)
class Maker:
    """For a `command`, the `job` is zero-filling. It only simulates the acquisition."""

    name: str
    organ: str
    job: Job
    command: Reconstructor | None = None

    def load(self) -> "Model":
        return self.job.load()

    def key(self, ledger: Ledger) -> str:
        return key_of(self.job.key(ledger), self.command and self.command.program.key(ledger))

    @property
    def acquisition(self) -> dict[str, Any]:
        """Arms for which this is equal meet the same masks and the same phase."""
        ours = effective_config(self.job.bundle, ["inference"])["undersampling"]
        undersampling = self.job.value("undersampling")
        if not isinstance(undersampling, dict) or undersampling.get("_target_") != ours["_target_"]:
            return {"acceleration": self.job.value("acceleration"), "own_mask": key_of(undersampling)[:6]}
        phase = undersampling.get("simulate_phase", False)
        return {
            "acceleration": undersampling.get("acceleration"),
            "phase": self.job.contract.has_phase if isinstance(phase, str) else phase,
        } | {key.replace("pattern", "mask_pattern"): undersampling.get(key) for key in _MASK_SETTINGS if key in ours}


def group_names(acquisitions: dict[str, dict[str, Any]]) -> dict[str, str]:
    """For each arm, a phrase for its acquisition. Arms with different phrases cannot be compared fairly.

    It names the phase and the mask, and any other setting in which the arms differ.
    """
    names = {}
    for arm, met in acquisitions.items():
        if "own_mask" in met:
            names[arm] = f"your own undersampling (hash {met['own_mask']})"
            continue
        if "mask_seed" in met:
            parts = ["simulated phase" if met["phase"] else "magnitude images", f"mask seed {met['mask_seed']}"]
        else:
            parts = [f"{met['mask_pattern']} mask"]
        peers = [other for other in acquisitions.values() if other["acceleration"] == met["acceleration"]]
        for key in ("direction", "centre_share", "spread", "centre_fraction"):
            if any(other.get(key, met.get(key)) != met.get(key) for other in peers):
                parts.append(f"{key} {met.get(key) or 'default'}".replace("_", " "))
        names[arm] = ", ".join(parts)
    return names
