"""From the saved tables to every number in the report."""

from collections import Counter
from dataclasses import asdict, dataclass
from functools import partial
from math import ceil, log, nan
from pathlib import Path

import numpy as np

from mri_bundles.io.tables import write_json, write_table
from mri_bundles.metrics.froc import Froc, summarise
from mri_bundles.metrics.statistics import (
    FEWEST_LESIONS,
    Bootstrap,
    Resampled,
    permutation_p,
    unseen_loss,
    verdict,
    verdict_bounds,
    wilcoxon_p,
)
from mri_bundles.study.changes import COLUMNS, changes, operating_threshold
from mri_bundles.study.settings import REFERENCE, Analysis
from mri_bundles.study.tables import PRIMARY, QUALITY, Row, Tables

CURVE_POINTS = 151
COPY_NMSE = 1e-10  # rounding in single precision


@dataclass(frozen=True)
class Results:
    """`summary` holds for the whole study; each list is one CSV file. docs/study.md explains the columns."""

    summary: Row
    arms: list[Row]
    comparisons: list[Row]
    detectors: list[Row]
    changes: list[Row]
    froc: list[Row]

    def save(self, folder: Path) -> None:
        write_json(folder / "results.json", vars(self))
        for name in ("arms", "detectors", "froc"):
            write_table(folder / f"{name}.csv", getattr(self, name))
        write_table(folder / "comparisons.csv", self.comparisons, None if self.comparisons else ["arm", "baseline"])
        write_table(folder / "changes.csv", self.changes, COLUMNS)


class _Scores:
    """One arm's statistics, with the ensemble as the detector, under the draws that all arms share."""

    def __init__(self, tables: Tables, arm: str, bootstrap: Bootstrap, fp_range: tuple[float, float]) -> None:
        self.detectors = {
            detector: summarise(tables.findings_by_case(arm, detector), tables.patients, fp_range=fp_range)
            for detector in (*tables.folds, PRIMARY)
        }
        self.folds = [self.detectors[fold]["pauc"] for fold in tables.folds]
        self.froc = Froc(tables.findings_by_case(arm), tables.patients)
        self.pauc = bootstrap(partial(self.froc.normalised_pauc, fp_range=fp_range))
        self.quality = [row for row in tables.quality if row["arm"] == arm]
        owners = np.searchsorted(self.froc.patients, [tables.patients[row["case"]] for row in self.quality])
        totals, counts = np.bincount(owners, [row["ssim"] for row in self.quality]), np.bincount(owners)
        self.patient_ssim = totals / counts
        self.ssim = bootstrap.mean(totals, counts)


def analyse(tables: Tables, settings: Analysis) -> Results:
    patients = len(set(tables.patients.values()))
    bootstrap = Bootstrap(patients, settings.replicates, settings.seed)
    scores = {arm: _Scores(tables, arm, bootstrap, settings.fp_range) for arm in tables.arms}
    reference, others = scores[REFERENCE], tables.arms[1:]
    lesions, lesion_patients = int(reference.froc.lesions.sum()), int(np.count_nonzero(reference.froc.lesions))
    tail = settings.alpha / len(others)  # Bonferroni
    threshold = operating_threshold(tables, settings.operating_point)
    changed = {arm: changes(tables, arm, threshold) for arm in others}

    arms = {arm: {"arm": arm} | _describe(score) for arm, score in scores.items()}
    reference_low, _ = reference.pauc.interval()
    for arm in others:
        difference = scores[arm].pauc - reference.pauc
        # Equal findings may be luck. Images equal in every voxel are R1 itself, which can hide no loss.
        copy = all(row["nmse"] < COPY_NMSE for row in scores[arm].quality)
        low, high = (
            difference.interval(tail) if copy else verdict_bounds(difference, tail, lesion_patients=lesion_patients)
        )
        counts = Counter((row["what"], row["status"]) for row in changed[arm])
        arms[arm] |= _with_interval("difference", difference) | {
            "bound_low": low,
            "bound_high": high,
            "verdict": verdict(low, high, margin=settings.margin, lesions=lesions, reference_low=reference_low),
            "copy_of_r1": copy,
            "permutation_p": permutation_p(reference.folds, scores[arm].folds),
            **{f"lesions_{status}": counts["lesion", status] for status in ("kept", "lost", "gained", "missed")},
            **{f"false_{status}": counts["false candidate", status] for status in ("kept", "lost", "invented")},
        }
    cause = (
        "no detector"
        if not tables.provenance["detectors"]
        else "few lesions"
        if lesions < FEWEST_LESIONS
        else "blind detector"
    )
    summary = {
        "cases": len(tables.patients),
        "patients": patients,
        "lesions": lesions,
        "fewest_lesions": FEWEST_LESIONS,
        "no_verdict": cause if arms[others[0]]["verdict"] == "no verdict" else None,
        "lesion_patients": lesion_patients,
        "unseen_loss": unseen_loss(lesion_patients, tail),
        "lesion_patients_needed": ceil(log(tail) / log(1 - settings.margin)),  # for an unseen loss within the margin
    }
    return Results(
        summary=summary | asdict(settings) | {"tail": tail, "threshold": threshold},
        arms=list(arms.values()),
        comparisons=[
            {"arm": arm, "baseline": baseline} | _compare(scores[arm], scores[baseline])
            for arm, baseline in settings.baselines.items()
        ],
        detectors=[
            {"arm": arm, "detector": name} | row for arm in scores for name, row in scores[arm].detectors.items()
        ],
        changes=[row for rows in changed.values() for row in rows],
        froc=[{"arm": arm} | row for arm in scores for row in _band(scores[arm].froc, bootstrap, settings.fp_range)],
    )


def _with_interval(name: str, statistic: Resampled) -> Row:
    return dict(zip((name, f"{name}_low", f"{name}_high"), (statistic.estimate, *statistic.interval()), strict=True))


def _mean_and_sd(values: list[float]) -> tuple[float, float]:
    """Of the defined values: a case without a lesion has no lesion SSIM, and R1 no PSNR."""
    finite = [value for value in values if np.isfinite(value)]
    return float(np.mean(finite)) if finite else nan, float(np.std(finite, ddof=1)) if len(finite) > 1 else nan


def _describe(scores: _Scores) -> Row:
    quality = {key: _mean_and_sd([row[key] for row in scores.quality]) for key in QUALITY}
    return (
        _with_interval("ssim", scores.ssim)
        | {"ssim_sd": quality.pop("ssim")[1]}
        | {key: mean for key, (mean, _) in quality.items()}
        | _with_interval("pauc_normalised", scores.pauc)
        | {key: scores.detectors[PRIMARY][key] for key in ("pauc", "ap", "auroc", "hits", "false_positives")}
        | dict(zip(("fold_pauc_mean", "fold_pauc_sd"), _mean_and_sd(scores.folds), strict=True))
    )


def _compare(arm: _Scores, baseline: _Scores) -> Row:
    """Does the arm look better than its baseline, and does it detect better? The unit is the patient."""
    return (
        _with_interval("ssim_gain", arm.ssim - baseline.ssim)
        | {"wilcoxon_p": wilcoxon_p(arm.patient_ssim - baseline.patient_ssim)}
        | _with_interval("pauc_gain", arm.pauc - baseline.pauc)
        | {"permutation_p": permutation_p(arm.folds, baseline.folds)}
    )


def _band(froc: Froc, bootstrap: Bootstrap, fp_range: tuple[float, float]) -> list[Row]:
    """The curve with its pointwise 95% percentile band, to a little beyond the range of the pAUC."""
    if not froc.lesions.any():
        return []
    rates = np.linspace(0, 1.2 * fp_range[1], CURVE_POINTS).round(10)
    band = np.nanquantile(bootstrap.replicates(partial(froc.sensitivity, rates)), [0.025, 0.975], axis=1)
    points = np.array([rates, froc.sensitivity(rates)[:, 0], *band]).T.tolist()
    return [dict(zip(("false_positives_per_patient", "sensitivity", "low", "high"), p, strict=True)) for p in points]
