"""A study as study.yaml declares it, with the defaults filled in and paths made absolute."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mri_bundles.errors import InputError
from mri_bundles.metrics.froc import FP_RANGE
from mri_bundles.study.schema import read_study_file
from mri_bundles.wording import instead

REFERENCE = "R1"
PAPER_ARMS: dict[str, dict[str, Any]] = {
    "R4 naive": {"overlays": ["r4", "naive"]},
    "R4 U-Net": {"overlays": ["r4"], "baseline": "R4 naive"},
    "R8 naive": {"overlays": ["r8", "naive"]},
    "R8 U-Net": {"overlays": ["r8"], "baseline": "R8 naive"},
}
WEIGHTLESS = {"naive", "naive_phase"}
SET_BY_STUDY = (
    *("dataset_dir", "output_dir", "checkpoint", "split", "seed", "fold"),
    *("resume", "overwrite", "reconstructions", "save_images"),
)


@dataclass(frozen=True)
class Model:
    """A bundle's overlays (its own by name, others by path) and overrides. Weights are given, trained or built in."""

    overlays: tuple[str, ...]
    overrides: dict[str, Any]
    checkpoint: Path | None = None
    train: bool = False


@dataclass(frozen=True)
class Arm:
    """Images made by `model`, or taken from `folder`. Its looks are compared with those of the arm `baseline`."""

    name: str
    model: Model
    folder: Path | None = None
    baseline: str | None = None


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
    """`arms` starts with the reference. Without a `detector`, image quality alone is compared."""

    title: str
    cases: Path
    output: Path
    split: str
    seed: int
    detector: Model | None
    arms: list[Arm]
    analysis: Analysis
    reader_arm: str
    reader_cases: int


def read_study(path: Path) -> Study:
    """Read and check study.yaml. Its paths are relative to it."""
    content = read_study_file(path)
    try:
        return _study(content, path.resolve())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _study(content: dict[str, Any], path: Path) -> Study:
    home, shared = path.parent, [content, content.get("reconstruction", {})]
    declared = dict(PAPER_ARMS) if content.get("paper_arms", True) else {}
    for name, keys in content.get("arms", {}).items():
        declared[name] = ({} if "folder" in keys else PAPER_ARMS.get(name, {})) | keys
        if "baseline" not in keys and declared[name].get("baseline") not in {*declared, *content["arms"]}:
            declared[name].pop("baseline", None)
    if not declared:
        raise InputError("there is no arm to compare with R1. Add one under `arms`.")
    folded = [name.casefold() for name in (REFERENCE, *declared)]  # Some file systems ignore letter case.
    if taken := [name for name in declared if folded.count(name.casefold()) > 1]:
        raise InputError(f'the name of the arm "{taken[-1]}" is taken. Choose another.')
    arms = [Arm(REFERENCE, _model(home, [*shared, {"overlays": ["naive"]}]))]
    arms += [_arm(name, keys, home, shared) for name, keys in declared.items()]

    reader = content.get("reader", {})
    baselines = {arm.name: arm.baseline for arm in arms if arm.baseline}
    for name in (*baselines.values(), reader.get("arm")):
        if name and name not in declared:
            raise InputError(f'there is no arm "{name}". {instead(name, declared)}')
    keys = {key: value for key, value in content.items() if key in Analysis.__annotations__}
    analysis = Analysis(**keys, baselines=baselines)
    if analysis.fp_range[0] >= analysis.fp_range[1]:
        raise InputError("fp_range must rise, as [0.1, 2.5] does.")

    detector = content.get("detector", {})
    if detector and "{fold}" not in detector.get("checkpoint", "{fold}"):
        raise InputError('detector > checkpoint must hold "{fold}", which stands for each fold\'s number from 0.')
    study = Study(
        title=content.get(
            "title", "How good do the images look?" if detector is False else "Are the lesions still found?"
        ),
        cases=_path(home, content["cases"]),
        output=_path(home, content.get("output", f"{path.stem}_results")),
        split=content.get("split", "test"),
        seed=analysis.seed,
        detector=None if detector is False else _model(home, [content, detector], train="checkpoint" not in detector),
        arms=arms,
        analysis=analysis,
        reader_arm=reader.get("arm") or next(iter(baselines or declared)),
        reader_cases=reader.get("cases", 15),
    )
    if study.split == "all" and any(model and model.train for model in (study.detector, *(arm.model for arm in arms))):
        raise InputError("`split: all` would score the cases that are trained on. Give every model a `checkpoint`.")
    return study


def _arm(name: str, keys: dict[str, Any], home: Path, shared: list[dict[str, Any]]) -> Arm:
    if not keys.keys() & {"folder", "overlays", "acceleration"}:
        raise InputError(
            f'the arm "{name}" needs a `folder`, `overlays` or an `acceleration`, '
            f"unless it is one of the paper's. {instead(name, PAPER_ARMS)}"
        )
    if "folder" in keys:
        if others := sorted(keys.keys() - {"folder", "baseline"}):
            raise InputError(f'the arm "{name}" takes its images from a folder, so `{others[0]}` would do nothing.')
        model = _model(home, [*shared, {"overlays": ["naive"]}])
        return Arm(name, model, _path(home, keys["folder"]), keys.get("baseline"))
    overlays = set(_model(home, [*shared, keys]).overlays)
    train = keys.get("train", not ("checkpoint" in keys or overlays & {*WEIGHTLESS, "consistent"}))
    if overlays & WEIGHTLESS and (train or "checkpoint" in keys):
        raise InputError(f'the arm "{name}" is zero-filled and has no weights. Remove its `checkpoint` and `train`.')
    if train and "checkpoint" in keys:
        raise InputError(f'the arm "{name}" has a `checkpoint`, which is never overwritten. Remove that or `train`.')
    if not (train or "checkpoint" in keys or overlays & {*WEIGHTLESS, "consistent"}):
        raise InputError(f'the arm "{name}" needs weights. Give it a `checkpoint`, or remove `train: false`.')
    acceleration = {"overrides": {key: keys[key] for key in keys.keys() & {"acceleration"}}}
    return Arm(name, _model(home, [*shared, acceleration, keys], train=train), baseline=keys.get("baseline"))


def _model(home: Path, sections: list[dict[str, Any]], *, train: bool = False) -> Model:
    """Later sections win. An overlay that ends in .json is a file where one exists, else the bundle's own."""
    names = [name for section in sections for name in section.get("overlays", [])]
    overlays = [str(file) if (file := _path(home, name)).is_file() else name.removesuffix(".json") for name in names]
    overrides = {key: value for section in sections for key, value in section.get("overrides", {}).items()}
    if reserved := [key for key in SET_BY_STUDY if key in overrides]:
        raise InputError(f"the study sets `{reserved[0]}` itself. Remove it from `overrides`.")
    overrides |= {key: str(_path(home, str(overrides[key]))) for key in ("cache_dir", "starter") if overrides.get(key)}
    checkpoint = sections[-1].get("checkpoint")
    return Model(tuple(dict.fromkeys(overlays)), overrides, checkpoint and _path(home, checkpoint), train)


def _path(home: Path, text: str) -> Path:
    return home / Path(text.replace("\\", "/")).expanduser()
