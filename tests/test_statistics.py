import runpy
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from mri_bundles.metrics.froc import Froc, summarise
from mri_bundles.metrics.matching import Finding
from mri_bundles.metrics.power import Design, Spread
from mri_bundles.metrics.statistics import Bootstrap, cohens_kappa, mean_bounds, permutation_p, verdict, wilcoxon_p

calibration = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/calibration.py"))


def test_a_replicate_equals_the_cohort_rebuilt_with_all_studies_of_each_drawn_patient():
    random = np.random.default_rng(0)
    kinds = ["hit", "false_positive", "false_positive", "false_positive"]
    findings = {f"c{n}": [Finding(k, 1, 1, random.integers(1, 9) / 9, 0) for k in kinds[n % 3 :]] for n in range(14)}
    patients = {case: f"p{number % 9}" for number, case in enumerate(findings)}
    froc, bootstrap = Froc(findings, patients), Bootstrap(9, 20, seed=0)
    for counts, value in zip(
        bootstrap.replicates(lambda w: w).T, bootstrap(froc.normalised_pauc).replicates, strict=True
    ):
        copies = dict(zip(froc.patients, counts, strict=True))
        drawn = {f"{case}/{n}": (case, f"{p}/{n}") for case, p in patients.items() for n in range(int(copies[p]))}
        rebuilt = summarise(
            {k: findings[case] for k, (case, _) in drawn.items()}, {k: p for k, (_, p) in drawn.items()}
        )
        assert counts.sum() == 9
        assert value == pytest.approx(rebuilt["pauc_normalised"], nan_ok=True)


def test_the_interval_of_a_skewed_mean_is_scipys_bca_interval():
    values = np.random.default_rng(0).gamma(3, size=1000)
    ours = Bootstrap(1000, 5000, seed=0).mean(values, np.ones(1000))
    theirs = stats.bootstrap([values], np.mean, n_resamples=5000, rng=1).confidence_interval
    assert ours.estimate == pytest.approx(values.mean())
    assert ours.interval() == pytest.approx(tuple(theirs), abs=0.01)


def test_a_statistic_minus_itself_has_no_uncertainty():
    mean = Bootstrap(30, 1000, seed=0).mean(np.arange(30.0), np.ones(30))
    assert (mean - mean).interval() == (0, 0)


def simulated(patients, cohorts, **scenario):
    scenario = calibration["Scenario"](**scenario)
    return calibration["calibrate"](scenario, patients=patients, cohorts=cohorts, replicates=400)


def test_intervals_and_verdicts_keep_their_levels():
    shares = simulated(306, 150, correlation=0.5, faded=0.05)  # the limits are three standard errors wide
    assert all(0.9 <= shares[interval] < 1 for interval in ("change, 95%", "pAUC, 95%", "FROC band, 95%"))
    assert shares["non-inferior"] <= 0.063


def test_five_patients_with_many_lesions_get_intervals_that_hold():
    shares = calibration["calibrate"](calibration["MANY_LESIONS"], patients=5, cohorts=150, replicates=400)
    assert shares["change, 98.75%"] > 0.96
    assert shares["inferior"] <= 0.063


def test_the_interval_of_a_few_patients_mean_is_students():
    values = np.array([0.5, 0.6, 0.7, 0.8])
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_bounds(Bootstrap(4, 1000, seed=0).mean(values, np.ones(4))) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("patients", "studies"), [(100, 1), (180, 2)])
def test_an_arm_that_erases_lesions_does_not_pass_in_a_small_cohort_by_sparing_them(patients, studies):
    shares = simulated(patients, 80, correlation=1, vanished=0.05, studies=studies)
    assert shares["non-inferior"] <= 0.025
    assert shares["change, 95%"] >= 0.93


@pytest.mark.parametrize("loss", [0, 0.15])
def test_a_cohort_that_pilots_planned_has_about_the_planned_power(loss):
    scenario = calibration["Scenario"](0.8, faded=loss)
    patients = int(np.median(calibration["planned_patients"](scenario, pilots=15)))
    assert 0.65 < calibration["simulated_power"](scenario, patients=patients, cohorts=60, replicates=400) < 0.95


def test_a_plan_has_enough_lesions_for_a_verdict_however_large_the_loss():
    assert Design(0.05, 0.025, prevalence=0.1).patients_needed(Spread(0.01, 1), -0.9) > 200


@pytest.mark.parametrize(
    ("low", "high", "lesions", "expected"),
    [
        (-0.049, 0.1, 20, "non-inferior"),
        (-0.05, 0.1, 20, "inconclusive"),
        (-0.2, -0.01, 20, "inconclusive"),
        (-0.2, -0.051, 20, "inferior"),
        (0, 0, 19, "no verdict"),
        (np.nan, np.nan, 40, "no verdict"),
    ],
)
def test_the_verdict_follows_the_bounds_and_the_margin(low, high, lesions, expected):
    assert verdict(low, high, margin=0.05, lesions=lesions, reference_low=0.5) == expected


@given(st.lists(st.integers(0, 12), min_size=10, max_size=10))
def test_five_against_five_is_the_exact_share_of_252_splits(tenths):
    as_high = sum(sum(half) >= sum(tenths[:5]) for half in combinations(tenths, 5))
    values = [value / 10 for value in tenths]
    assert permutation_p(values[:5], values[5:]) == as_high / 252


def test_the_signed_rank_test_of_six_gains_and_of_none():
    assert (wilcoxon_p(np.arange(1.0, 7)), wilcoxon_p(np.zeros(6))) == (2 / 2**6, 1)


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(1, 3)), max_size=12))
def test_kappa_equals_scikit_learns(rows):
    first, second, weights = map(np.array, zip((True, True, 1), (False, False, 1), *rows, strict=True))
    expected = cohen_kappa_score(first, second, sample_weight=weights)
    assert cohens_kappa(first, second, weights[:, None]) == pytest.approx([expected])
