"""What the report says of how a study was made: no patients and no local paths."""

from collections import Counter
from pathlib import Path

from mri_bundles.study.plan import Plan
from mri_bundles.study.settings import REFERENCE, WEIGHTLESS, Arm, Model
from mri_bundles.study.tables import Row


def provenance(plan: Plan, *, data: str, detector: str, arms: dict[str, str]) -> Row:
    """From hashes: of the scored `data`, the `detector`'s weights, and what each of the `arms` is made from."""
    study = plan.study
    origin = "trained in this study" if study.detector and study.detector.train else "given"
    ensemble = f"The mean heatmap of {plan.folds} folds, {origin} (hash {detector})."
    return {
        "split": study.split,
        "listed": len(plan.listed),
        "unlabelled": len(plan.held_out) - len(plan.cases),
        "sources": Counter(case.source or "real" for case in plan.cases),
        "data": data,
        "detectors": plan.detectors,
        "detector": study.detector and _recipe(study.detector, ensemble),
        "arms": [{"name": arm.name} | _recipe(arm.model, _describe(arm, arms[arm.name])) for arm in study.arms],
    }


def _describe(arm: Arm, made_from: str) -> str:
    if arm.name == REFERENCE:
        return "The scans as acquired, resampled and cropped like every arm."
    if arm.folder:
        return f"Images from outside (hash {made_from})."
    if WEIGHTLESS.intersection(arm.model.overlays):
        return "Undersampled and zero-filled."
    weights = "weights trained in this study" if arm.model.train else "given weights" if arm.model.checkpoint else None
    return f"Undersampled, then reconstructed with {weights or 'the starter weights'} (hash {made_from})."


def _recipe(model: Model, description: str) -> Row:
    overrides = {key: value for key, value in model.overrides.items() if key not in ("cache_dir", "starter")}
    overlays = [Path(name).name for name in model.overlays if name != "naive"]  # R1 and folders pass through it too
    return {"description": description, "overlays": overlays, "overrides": overrides}
