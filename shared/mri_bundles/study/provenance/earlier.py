"""The provenance that release 0.2.0 wrote, with today's keys. It described each model in a sentence."""

import re
from typing import Any

UNKNOWN_MODEL: dict[str, Any] = dict.fromkeys(
    (
        *("kind", "model", "about_model", "weights", "about_weights", "hash"),
        *("parameters", "seen_cases", "command", "training"),
    )
) | {"overlays": [], "overrides": {}}


def upgraded(provenance: dict[str, Any]) -> dict[str, Any]:
    """What it did not record is None."""
    detector = provenance["detector"]
    if detector:
        detector = _model(detector) | {"kind": "ours", "folds": len(provenance["detectors"]) - 1}
    arms = [_arm(arm, provenance["arms"][0]) for arm in provenance["arms"]]
    unknown = {"format": 1, "organ": "prostate", "skipped": 0, "scoring": None, "probe": None}
    return provenance | unknown | {"detector": detector, "arms": arms}


def _model(old: dict[str, Any]) -> dict[str, Any]:
    said = old["description"]
    words = {"zero-filled": "none", "trained in this study": "trained", "starter": "shipped", "given": "given"}
    weights = next((origin for phrase, origin in words.items() if phrase in said), None)
    found = re.search(r"\(hash (\w+)\)", said)
    return UNKNOWN_MODEL | old | {"weights": weights, "hash": found and found[1]}


def _arm(old: dict[str, Any], reference: dict[str, Any]) -> dict[str, Any]:
    arm = _model(old)
    if old is reference:
        return arm | {"kind": "reference", "group": "", "acquisition": None}
    if "from outside" in old["description"]:
        return arm | {"kind": "folder", "group": "outside images", "acquisition": None}
    overlays, overrides = set(old["overlays"]), old["overrides"]
    phase = bool(overlays & {"naive_phase", "consistent"})  # the two overlays of 0.2.0 that simulated one
    mask = {key: overrides[key] for key in ("mask_seed", "direction") if key in overrides}
    acceleration = overrides.get("acceleration", 8 if "r8" in overlays else 4 if "r4" in overlays else None)
    group = ["simulated phase" if phase else "magnitude images", *(f"{key} {mask[key]}" for key in mask)]
    return arm | {
        "kind": "bundle",
        "about_model": "zero-filling, which leaves the missing lines empty" if arm["weights"] == "none" else None,
        "group": ", ".join(group).replace("_", " "),
        "acquisition": acceleration and {"acceleration": acceleration, "phase": phase} | mask,
    }
