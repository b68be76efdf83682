"""The provenance of a study that has just run."""

from collections import Counter
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mri_bundles.study.checks import Checks
from mri_bundles.study.layout import REFERENCE, detector_names
from mri_bundles.study.plan import Plan
from mri_bundles.study.provenance.earlier import UNKNOWN_MODEL
from mri_bundles.study.reconstruct.maker import group_names
from mri_bundles.study.steps.commands import Command
from mri_bundles.study.steps.jobs import Job
from mri_bundles.study.steps.ledger import Ledger
from mri_bundles.study.tables import FORMAT, Row
from mri_bundles.workflow.config.files import effective_config, names_in

PACKAGES = ("mri-bundles", "monai", "torch", "numpy", "scipy")


def provenance(plan: Plan, checks: Checks, ledger: Ledger, *, data: str) -> Row:
    """`data` is a hash of the scored cases."""
    study = plan.study
    groups = group_names({name: maker.acquisition for name, maker in plan.makers.items()})
    arms: dict[str, Row] = {REFERENCE: {"kind": "reference", "group": "", "acquisition": None}}
    for name, files in plan.outside.items():
        arms[name] = {
            "kind": "folder",
            "hash": ledger.content(files.values()),
            "group": "outside images",
            "acquisition": None,
        }
    for name, maker in plan.makers.items():
        made = _command(maker.command.program, ledger) if maker.command else _model(maker.job, plan, checks, ledger)
        arms[name] = {"kind": "bundle"} | made | {"group": groups[name], "acquisition": maker.acquisition}
    return {
        "format": FORMAT,
        "organ": study.organ.name,
        "split": study.split,
        "listed": len(plan.listed),
        "unlabelled": len(plan.held_out) - len(plan.labelled),
        "skipped": len(plan.labelled) - len(plan.cases),
        "sources": Counter(case.source or "real" for case in plan.cases),
        "data": data,
        "scoring": asdict(plan.scoring),
        "probe": study.probe and asdict(study.probe) | {"regions": bool(study.probe.regions)},
        "detectors": [] if plan.folds is None else detector_names(plan.folds),
        "detector": study.detector and UNKNOWN_MODEL | {"folds": plan.folds} | _detector(plan, checks, ledger),
        "arms": [{"name": arm.name} | UNKNOWN_MODEL | arms[arm.name] for arm in study.arms],
        "versions": {name: version(name) for name in PACKAGES},
    }


def _detector(plan: Plan, checks: Checks, ledger: Ledger) -> Row:
    if plan.detector:
        return {"kind": "ours"} | _model(plan.detector, plan, checks, ledger)
    if not plan.program:
        return {"kind": "heatmaps"}
    bundle = plan.study.detector and plan.study.detector.bundle
    return _command(plan.program.command, ledger) | (
        {"kind": "bundle", "model": bundle.name, "command": None} if bundle else {}
    )


def _command(command: Command, ledger: Ledger) -> Row:
    return {"kind": "command", "command": command.shown, "hash": command.key(ledger)}


def _model(job: Job, plan: Plan, checks: Checks, ledger: Ledger) -> Row:
    own = job.own_settings()
    other_network = any(names_in(key)[0] in ("network_def", "detector") for key in own) and "about_model" not in own
    # The ensemble's overlay would hide the name of its members.
    config = effective_config(job.bundle, job.configs("train"), **job.own_overrides)
    return {
        "model": config["model"],
        "about_model": None if other_network else config.get("about_model"),
        "weights": job.weights,
        "about_weights": config.get("about_weights") if job.weights == "shipped" else None,
        "hash": ledger.content(job.weight_files()) if job.checkpoint else None,
        "parameters": checks.parameters[job.name],
        "seen_cases": len(checks.seen_cases(job)),
        "overlays": [Path(name).name for name in job.overlays],
        "overrides": {key: _without_folders(value) for key, value in job.own_overrides.items() if key != "cache_dir"},
        "training": _training(job, plan) if job.weights == "trained" else None,
    }


def _training(job: Job, plan: Plan) -> Row:
    cases = plan.training_cases(job)
    facts: Row = {"cases": len(cases), "patients": len({case.patient for case in cases})}
    facts |= {key: job.value(key, "train") for key in ("epochs", "batch_size", "learning_rate", "patience")}
    facts = {key: None if isinstance(value, str) else value for key, value in facts.items()}  # an expression
    parts = {key: job.value(key, "train") for key in ("loss", "optimizer")}
    return facts | {
        key: part["_target_"].rpartition(".")[2] if isinstance(part, dict) else None for key, part in parts.items()
    }


def _without_folders(value: Any) -> Any:
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
