"""Whether the lesions are still found: each arm's FROC, its verdict, and the patients that would settle it."""

from functools import partial
from math import nan

import numpy as np
import pandas as pd

from mri_bundles.metrics.froc import Froc, summarise
from mri_bundles.metrics.power import Design, Spread
from mri_bundles.metrics.statistics import pauc_bounds, permutation_p, sensitivity_band, verdict
from mri_bundles.study.analyse.cohort import Cohort, with_bounds
from mri_bundles.study.layout import PRIMARY
from mri_bundles.study.settings import Analysis
from mri_bundles.study.tables import Row, Tables

CURVE_POINTS = 151
FEWEST_TO_PLAN_FROM = 5  # patients with lesions


class Detection:
    """One arm as the primary detector reads it."""

    def __init__(self, tables: Tables, arm: str, cohort: Cohort, fp_range: tuple[float, float]) -> None:
        self.cohort, self.fp_range = cohort, fp_range
        self.detectors = {
            detector: summarise(tables.findings_by_case(arm, detector), tables.patients, fp_range=fp_range)
            for detector in (*tables.folds, PRIMARY)
        }
        self.folds = [self.detectors[fold]["pauc"] for fold in tables.folds]
        self.froc = Froc(tables.findings_by_case(arm), tables.patients)
        self.lesions, self.lesion_patients = int(self.froc.lesions.sum()), int(np.count_nonzero(self.froc.lesions))
        self.pauc = cohort.bootstrap(partial(self.froc.normalised_pauc, fp_range=fp_range))

    def describe(self) -> Row:
        bounds = pauc_bounds(self.pauc, 0.025, lesion_patients=self.lesion_patients, least=0)
        folds = pd.Series(self.folds, dtype=float)
        return (
            with_bounds("pauc_normalised", self.pauc.estimate, bounds)
            | {key: self.detectors[PRIMARY][key] for key in ("pauc", "ap", "auroc", "hits", "false_positives")}
            | {"fold_pauc_mean": folds.mean(), "fold_pauc_sd": folds.std()}
        )

    def against(self, baseline: "Detection") -> Row:
        gain = self.pauc - baseline.pauc
        bounds = pauc_bounds(gain, 0.025, lesion_patients=self.lesion_patients)
        return with_bounds("pauc_gain", gain.estimate, bounds) | {
            "permutation_p": permutation_p(self.folds, baseline.folds)
        }

    def judge(self, reference: "Detection", settings: Analysis, tail: float, *, is_copy: bool) -> Row:
        """The verdict, with the one interval that it rests on."""
        difference = self.pauc - reference.pauc
        # Equal findings may be luck. Images equal in every voxel are R1 itself, which can hide no loss.
        bounds = pauc_bounds(difference, tail, lesion_patients=self.lesion_patients)
        low, high = difference.interval(tail) if is_copy else bounds
        reference_low, _ = reference.pauc.interval()
        word = verdict(low, high, margin=settings.margin, lesions=self.lesions, reference_low=reference_low)
        row = with_bounds("difference", difference.estimate, (low, high))
        row |= {"bound_low": low, "bound_high": high, "verdict": word, "copy_of_r1": is_copy}
        row |= {"permutation_p": permutation_p(reference.folds, self.folds)}
        row |= {"patients_needed": nan, "expected_verdict": None, "patients_needed_if_equal": nan}
        if self.lesion_patients >= FEWEST_TO_PLAN_FROM and reference_low > settings.margin:
            design = self.design(settings.margin, tail)
            spread = Spread.of(difference, self.lesion_patients)
            row["patients_needed_if_equal"] = design.patients_needed(spread, 0)
            if word in ("inconclusive", "no verdict"):
                row["patients_needed"] = np.maximum(
                    design.patients_needed(spread, difference.estimate), self.cohort.size + 1
                )
                row["expected_verdict"] = "non-inferior" if difference.estimate > -settings.margin else "inferior"
        return row

    def design(self, margin: float, tail: float) -> Design:
        """Of a new study whose patients are like these."""
        return Design(margin, tail, self.lesion_patients / self.cohort.size, self.lesions / self.lesion_patients)

    def curve(self) -> pd.DataFrame:
        """The FROC with its pointwise 95% band, to a little beyond the range of the pAUC."""
        rates = np.linspace(0, 1.2 * self.fp_range[1], CURVE_POINTS).round(10)
        sensitivity = self.froc.sensitivity(rates)[:, 0]
        replicates = self.cohort.bootstrap.replicates(partial(self.froc.sensitivity, rates))
        low, high = sensitivity_band(sensitivity, replicates, lesion_patients=self.lesion_patients)
        columns = {"false_positives_per_patient": rates, "sensitivity": sensitivity, "low": low, "high": high}
        return pd.DataFrame(columns)
