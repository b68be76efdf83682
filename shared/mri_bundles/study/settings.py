"""A study as study.yaml declares it, with the defaults filled in and paths made absolute."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mri_bundles.errors import InputError
from mri_bundles.io.cases import kind_of
from mri_bundles.metrics.froc import FP_RANGE
from mri_bundles.study.layout import REFERENCE, Layout
from mri_bundles.study.organs import ORGANS, PROSTATE, Organ
from mri_bundles.study.probe.settings import Probe, read_probe
from mri_bundles.study.schema import read_study_file
from mri_bundles.wording import instead

SET_BY_STUDY = (
    *("dataset_dir", "output_dir", "checkpoint", "split", "seed", "fold"),
    *("resume", "overwrite", "reconstructions", "save_images"),
)
Section = dict[str, Any]


@dataclass(frozen=True)
class Model:
    """A bundle's overlays (its own by name, others by path) and overrides. The `shared` overlays are the study's.

    Where `train` is None, the model's own config says whether it needs training.
    """

    shared: tuple[str, ...] = ()
    overlays: tuple[str, ...] = ()
    overrides: dict[str, Any] = field(default_factory=dict)
    checkpoint: Path | None = None
    train: bool | None = None


@dataclass(frozen=True)
class Arm:
    """Images taken from `folder`, or made by `command` or by `model`. It is compared with the arm `baseline`."""

    name: str
    model: Model = Model()
    folder: Path | None = None
    command: tuple[str, ...] = ()
    baseline: str | None = None


@dataclass(frozen=True)
class Detector:
    """A `command`, folders of `heatmaps` whose path holds "{arm}", another `bundle`, or else ours as `model` says."""

    model: Model
    folds: bool | None = None
    command: tuple[str, ...] = ()
    heatmaps: Path | None = None
    bundle: Path | None = None


@dataclass(frozen=True)
class Analysis:
    """`margin` is in normalised pAUC, `alpha` one-sided over all arms, the rest in false positives per patient."""

    margin: float = 0.05
    alpha: float = 0.025
    replicates: int = 10_000
    fp_range: tuple[float, float] = FP_RANGE
    operating_point: float = 1.0
    seed: int = 0
    baselines: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """`arms` starts with the reference. `home` is the folder of the YAML file."""

    title: str | None
    home: Path
    organ: Organ
    cases: Path
    output: Path
    split: str
    seed: int
    arms: list[Arm]
    detector: Detector | None
    probe: Probe | None
    scoring: Section
    analysis: Analysis
    reader_arm: str
    reader_cases: int
    processes: int | None


def read_study(path: Path) -> Study:
    """Read and check study.yaml. Its paths are relative to it."""
    content = read_study_file(path)
    try:
        return _study(content, path.resolve())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _study(content: Section, path: Path) -> Study:
    home = path.parent
    cases, output = _path(home, content["cases"]), _path(home, content.get("output", f"{path.stem}_results"))
    organ, probe = _organ(cases, output), read_probe(content.get("probe", False), home)
    declared = _declared_arms(content, organ)
    shared = [content, content.get("reconstruction", {})]
    arms = [Arm(REFERENCE), *(_arm(name, keys, home, shared, organ) for name, keys in declared.items())]

    reader = content.get("reader", {})
    baselines = {arm.name: arm.baseline for arm in arms if arm.baseline}
    for name in (*baselines.values(), reader.get("arm")):
        if name and name not in declared:
            raise InputError(f'there is no arm "{name}". {instead(name, declared)}')
    keys = {key: value for key, value in content.items() if key in Analysis.__annotations__}
    analysis = Analysis(**keys, baselines=baselines)
    if analysis.fp_range[0] >= analysis.fp_range[1]:
        raise InputError("fp_range must rise, as [0.1, 2.5] does.")
    if probe and probe.only and content.get("detector", False) is not False:
        raise InputError("`probe: {only: true}` runs no detector. Remove `only` or `detector`.")
    return Study(
        title=content.get("title"),
        home=home,
        organ=organ,
        cases=cases,
        output=output,
        split=content.get("split", "test"),
        seed=analysis.seed,
        arms=arms,
        detector=None if probe and probe.only else _detector(content, home, organ),
        probe=probe,
        scoring=content.get("scoring", {}),
        analysis=analysis,
        reader_arm=reader.get("arm") or next(iter(baselines or declared)),
        reader_cases=reader.get("cases", 15),
        processes=content.get("processes"),
    )


def _organ(cases: Path, output: Path) -> Organ:
    """By the case list. A study that is reopened without it goes by its saved tables."""
    if cases.exists():
        return next(organ for organ in ORGANS.values() if organ.kind == kind_of(cases))
    saved = Layout(output).tables / "provenance.json"
    return ORGANS[json.loads(saved.read_bytes()).get("organ", PROSTATE.name)] if saved.is_file() else PROSTATE


def _declared_arms(content: Section, organ: Organ) -> dict[str, Section]:
    """The paper's arms and the user's. Keys under the name of a paper's arm are added to its own."""
    declared = dict(organ.paper_arms) if content.get("paper_arms", True) else {}
    for name, keys in content.get("arms", {}).items():
        declared[name] = ({} if keys.keys() & {"folder", "command"} else organ.paper_arms.get(name, {})) | keys
        if "baseline" not in keys and declared[name].get("baseline") not in {*declared, *content["arms"]}:
            declared[name].pop("baseline", None)
    if not declared:
        raise InputError("there is no arm to compare with R1. Add one under `arms`.")
    folded = [name.casefold() for name in (REFERENCE, *declared)]  # Some file systems ignore letter case.
    if taken := [name for name in declared if folded.count(name.casefold()) > 1]:
        raise InputError(f'the name of the arm "{taken[-1]}" is taken. Choose another.')
    return declared


def _arm(name: str, keys: Section, home: Path, shared: list[Section], organ: Organ) -> Arm:
    baseline, who = keys.get("baseline"), f'the arm "{name}"'
    if "folder" in keys:
        _refuse_others(keys, {"folder", "baseline"}, f"{who} takes its images from a folder")
        return Arm(name, folder=_path(home, keys["folder"]), baseline=baseline)
    if not keys.keys() & {"command", "overlays", "acceleration"}:
        raise InputError(
            f"{who} needs a `folder`, a `command`, `overlays` or an `acceleration`, "
            f"unless it is one of the paper's. {instead(name, organ.paper_arms)}"
        )
    acceleration = {key: keys[key] for key in keys.keys() & {"acceleration"}}
    keys = keys | {"overrides": acceleration | keys.get("overrides", {})}
    if "command" in keys:
        _refuse_others(keys, {"command", "acceleration", "overlays", "overrides", "baseline"}, f"{who} is a command")
        if not (keys["overrides"].get("acceleration") or keys.get("overlays")):
            raise InputError(f"{who} is a command, and needs the `acceleration` of the k-space that it is given.")
        keys["overlays"] = [*keys.get("overlays", []), organ.zero_filling]
        command = _command(keys["command"], who, "{input}", "{output}")
        return Arm(name, _model(home, shared, keys), command=command, baseline=baseline)
    if keys.get("train") and "checkpoint" in keys:
        raise InputError(f"{who} has a `checkpoint`, which is never overwritten. Remove that or `train`.")
    return Arm(name, _model(home, shared, keys), baseline=baseline)


def _detector(content: Section, home: Path, organ: Organ) -> Detector | None:
    keys = content.get("detector", {} if organ.detector_bundle else False)
    if keys is False:
        return None
    if "command" in keys:
        _refuse_others(keys, {"command"}, "the detector is a command")
        return Detector(Model(), command=_command(keys["command"], "the detector", "{images}", "{heatmaps}"))
    if "heatmaps" in keys:
        _refuse_others(keys, {"heatmaps"}, "the detector's heatmaps come from folders")
        if "{arm}" not in keys["heatmaps"]:
            raise InputError('detector > heatmaps must hold "{arm}", which stands for each arm\'s name, R1 included.')
        return Detector(Model(), heatmaps=_path(home, keys["heatmaps"]))
    if "bundle" in keys:
        _refuse_others(keys, {"bundle", "overlays", "overrides"}, "the detector is another bundle")
        model = Model(overlays=tuple(keys.get("overlays", ())), overrides=keys.get("overrides", {}))
        return Detector(model, bundle=_path(home, keys["bundle"]))
    if not organ.detector_bundle:
        raise InputError(f"we have no detector for the {organ.name}. Give a `command`, `heatmaps` or a `bundle`.")
    folds = "{fold}" in keys["checkpoint"] if "checkpoint" in keys else keys.get("folds")
    if keys.get("folds", folds) != folds:
        raise InputError('detector > checkpoint must hold "{fold}" if there are folds, and only then.')
    return Detector(_model(home, [content], keys), folds=folds)


def _refuse_others(keys: Section, allowed: set[str], reason: str) -> None:
    if others := sorted(keys.keys() - allowed):
        raise InputError(f"{reason}, so `{others[0]}` would do nothing. Remove it.")


def _command(arguments: list[Any], who: str, *placeholders: str) -> tuple[str, ...]:
    command = tuple(map(str, arguments))
    if missing := [name for name in placeholders if not any(name in argument for argument in command)]:
        raise InputError(f'the command of {who} must hold "{missing[0]}", in quotes. The study puts a folder there.')
    return command


def _model(home: Path, shared: list[Section], own: Section) -> Model:
    """Later sections win. An overlay is a file where one exists, and else one of the bundle's own."""

    def overlays(*sections: Section) -> tuple[str, ...]:
        names = [name for section in sections for name in section.get("overlays", [])]
        return tuple(
            str(file) if (file := _path(home, name)).is_file() else name.removesuffix(".json") for name in names
        )

    overrides = {key: value for section in (*shared, own) for key, value in section.get("overrides", {}).items()}
    if reserved := [key for key in SET_BY_STUDY if key in overrides]:
        raise InputError(f"the study sets `{reserved[0]}` itself. Remove it from `overrides`.")
    overrides |= {key: str(_path(home, str(overrides[key]))) for key in ("cache_dir", "starter") if overrides.get(key)}
    checkpoint = _path(home, own["checkpoint"]) if "checkpoint" in own else None
    return Model(overlays(*shared), overlays(own), overrides, checkpoint, own.get("train"))


def _path(home: Path, text: str) -> Path:
    return home / Path(text.replace("\\", "/")).expanduser()
