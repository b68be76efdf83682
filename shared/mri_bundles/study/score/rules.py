"""The grid and the rules that a study scores by. No arm's configs can change them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from mri_bundles.errors import InputError
from mri_bundles.metrics.candidates import CandidateRule
from mri_bundles.metrics.matching import HitRule
from mri_bundles.study.settings import Study
from mri_bundles.study.steps.jobs import Job

Rule = TypeVar("Rule", CandidateRule, HitRule)


@dataclass(frozen=True)
class Scoring:
    """Image quality is measured with an SSIM `window` in the central `crop` at `spacing`, or else on the whole image.

    Without `candidates`, the heatmaps are finished detection maps.
    """

    window: str
    spacing: Sequence[float | None] | None
    crop: Sequence[int] | None
    candidates: CandidateRule | None
    hit: HitRule


def scoring_of(study: Study, detector: Job | None) -> Scoring:
    """What `scoring` says. Rules that it leaves open are those in our `detector`'s config, or else the defaults."""
    given, grid = study.scoring, study.organ.scoring
    if keys := [key for key in ("spacing", "crop") if key in given and not grid[key]]:
        raise InputError(f"The {study.organ.name} is scored on its whole images. Remove `{keys[0]}` from `scoring`.")

    def rule(kind: type[Rule], key: str, config_key: str) -> Rule:
        configured: dict[str, Any] = detector.value(config_key, "train") if detector else {}
        return kind(**{name: value for name, value in configured.items() if name[0] != "_"} | given.get(key, {}))

    return Scoring(
        **{key: given.get(key, value) for key, value in grid.items()},
        candidates=None if given.get("candidates") == "none" else rule(CandidateRule, "candidates", "candidate_rule"),
        hit=rule(HitRule, "hit", "hit_rule"),
    )
