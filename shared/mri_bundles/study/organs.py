"""What differs between a study of prostates and one of brains. The case list decides which it is."""

from dataclasses import dataclass
from typing import Any

from mri_bundles.io.cases import Kind


@dataclass(frozen=True)
class Organ:
    """`bundle` reconstructs its scans, and its overlay `zero_filling` gives the acquisition that a command meets."""

    name: str
    kind: Kind
    bundle: str
    zero_filling: str
    paper_arms: dict[str, dict[str, Any]]
    detector_bundle: str | None
    scoring: dict[str, Any]


PROSTATE = Organ(
    name="prostate",
    kind="volume",
    bundle="prostate_dlrecon",
    zero_filling="naive_phase",
    paper_arms={
        "R4 naive": {"overlays": ["r4", "naive"]},
        "R4 U-Net": {"overlays": ["r4"], "baseline": "R4 naive"},
        "R8 naive": {"overlays": ["r8", "naive"]},
        "R8 U-Net": {"overlays": ["r8"], "baseline": "R8 naive"},
    },
    detector_bundle="prostate_dldetect",
    scoring={"window": "gaussian", "spacing": (0.5, 0.5, None), "crop": (256, 256, 16)},
)
BRAIN = Organ(
    name="brain",
    kind="raw",
    bundle="multinet_brain",
    zero_filling="naive",
    paper_arms={
        "Zero-filled": {"overlays": ["naive"]},
        "Unet-32": {"overlays": ["unet32"], "baseline": "Zero-filled"},
        "Multinet-16": {"overlays": [], "baseline": "Unet-32"},
    },
    detector_bundle=None,
    scoring={"window": "uniform", "spacing": None, "crop": None},
)
ORGANS = {organ.name: organ for organ in (PROSTATE, BRAIN)}
