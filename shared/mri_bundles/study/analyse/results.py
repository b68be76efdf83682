"""Putting a study's statistics together, one table for each question."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import combinations
from math import nan
from pathlib import Path

import pandas as pd

from mri_bundles.io.tables import write_json
from mri_bundles.metrics.power import POWER
from mri_bundles.metrics.statistics import FEWEST_LESIONS, fewest_lesion_patients, too_few_for_a_verdict, unseen_loss
from mri_bundles.study.analyse.changes import changes, counts, operating_threshold
from mri_bundles.study.analyse.cohort import Cohort
from mri_bundles.study.analyse.detection import Detection
from mri_bundles.study.analyse.quality import Quality, by_contrast, contrast_kept
from mri_bundles.study.layout import REFERENCE
from mri_bundles.study.probe.summary import summarise
from mri_bundles.study.settings import Analysis
from mri_bundles.study.tables import Row, Tables, records, save_frame

_CURVE = ["arm", "false_positives_per_patient", "sensitivity", "low", "high"]


@dataclass(frozen=True)
class Results:
    """`summary` holds for the whole study, and each frame is one CSV file. docs/study-reference.md has the columns."""

    summary: Row
    arms: pd.DataFrame
    comparisons: pd.DataFrame
    by_contrast: pd.DataFrame
    contrast_kept: pd.DataFrame
    detectors: pd.DataFrame
    changes: pd.DataFrame
    froc: pd.DataFrame
    probe: pd.DataFrame

    def save(self, folder: Path) -> None:
        frames = {name: frame for name, frame in vars(self).items() if name != "summary"}
        for name, frame in frames.items():
            save_frame(folder / f"{name}.csv", frame)
        plain = {name: records(frame) for name, frame in frames.items()}
        write_json(folder / "results.json", {"summary": self.summary} | plain)


def analyse(tables: Tables, settings: Analysis) -> Results:
    cohort = Cohort(tables.patients, replicates=settings.replicates, seed=settings.seed)
    quality = {arm: Quality(tables.quality[tables.quality["arm"] == arm], cohort) for arm in tables.arms}
    detection = {arm: Detection(tables, arm, cohort, settings.fp_range) for arm in tables.arms}
    reference, others = detection[REFERENCE], tables.arms[1:]
    tail = settings.alpha / len(others)  # Bonferroni
    threshold = operating_threshold(tables, settings.operating_point)
    changed = {arm: changes(tables, arm, threshold) for arm in tables.arms}

    arms = []
    for made in tables.provenance["arms"]:
        arm, acceleration = made["name"], (made["acquisition"] or {}).get("acceleration")
        row = {"arm": arm, "group": made["group"], "acceleration": acceleration or nan}
        row |= {key: nan if made[key] is None else made[key] for key in ("parameters", "seen_cases")}
        row |= quality[arm].describe() | detection[arm].describe() | counts(changed[arm]) | _lines_probed(tables, arm)
        if arm != REFERENCE:
            row |= detection[arm].judge(reference, settings, tail, is_copy=quality[arm].is_copy)
        arms.append(row)
    comparisons = [
        pair
        | quality[pair["arm"]].against(quality[pair["baseline"]])
        | detection[pair["arm"]].against(detection[pair["baseline"]])
        for pair in _pairs(tables, settings.baselines)
        if not tables.quality.empty
    ]
    summary = {
        "organ": tables.provenance["organ"],
        "cases": len(tables.patients),
        "patients": cohort.size,
        "lesions": reference.lesions,
        "fewest_lesions": FEWEST_LESIONS,
        "no_verdict": _cause(tables, reference) if arms[1]["verdict"] == "no verdict" else None,
        "lesion_patients": reference.lesion_patients,
        "unseen_loss": unseen_loss(reference.lesion_patients, tail),
        "lesion_patients_needed": fewest_lesion_patients(settings.margin, tail),
    }
    curves = [detection[arm].curve().assign(arm=arm)[_CURVE] for arm in tables.arms if reference.lesions]
    return Results(
        summary=summary
        | asdict(settings)
        | {"tail": tail, "level": 1 - 2 * tail, "power": POWER, "threshold": threshold},
        arms=pd.DataFrame(arms),
        comparisons=pd.DataFrame(comparisons, columns=None if comparisons else ["arm", "baseline"]),
        by_contrast=by_contrast(tables, cohort),
        contrast_kept=contrast_kept(tables, cohort),
        detectors=pd.DataFrame(
            {"arm": arm, "detector": name} | row
            for arm in tables.arms
            for name, row in detection[arm].detectors.items()
        ),
        changes=pd.concat([changed[arm] for arm in others], ignore_index=True),
        froc=pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=_CURVE),
        probe=_probe(tables, settings),
    )


def _probe(tables: Tables, settings: Analysis) -> pd.DataFrame:
    if tables.probe.empty:
        return pd.DataFrame()
    return summarise(tables.probe, tables.patients, replicates=settings.replicates, seed=settings.seed)


def _lines_probed(tables: Tables, arm: str) -> Row:
    """A study of the probe alone has no other record of the lines that the masks kept."""
    if not tables.quality.empty or tables.probe.empty:
        return {}
    return tables.probe[tables.probe["arm"] == arm].filter(["lines_kept", "lines_acquired"]).mean().to_dict()


def _cause(tables: Tables, reference: Detection) -> str:
    if not tables.provenance["detectors"]:
        return "no detector"
    return "few lesions" if too_few_for_a_verdict(reference.lesions, reference.lesion_patients) else "blind detector"


def _pairs(tables: Tables, baselines: dict[str, str]) -> Iterator[Row]:
    """Each arm with its baseline, then every other two arms that met the same acquisition."""
    met = {arm["name"]: arm["acquisition"] for arm in tables.provenance["arms"]}
    for arm, baseline in baselines.items():
        same = met[arm] == met[baseline] if met[arm] and met[baseline] else None  # unknown for outside images
        yield {"arm": arm, "baseline": baseline, "declared": True, "same_acquisition": same}
    for baseline, arm in combinations(tables.arms[1:], 2):
        declared = baselines.get(arm) == baseline or baselines.get(baseline) == arm
        if met[arm] and met[arm] == met[baseline] and not declared:
            yield {"arm": arm, "baseline": baseline, "declared": False, "same_acquisition": True}
