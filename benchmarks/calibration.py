"""Do a study's intervals, verdicts and plans hold? Simulated cohorts with a known truth.

    python benchmarks/calibration.py [detection] [means] [planning]

Scores are binormal, so the true pAUC is an integral that owes nothing to the code under test. An arm exactly at the
margin shows the errors that the level limits, and one that loses nothing shows the power.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import integrate, optimize, stats

from mri_bundles.metrics.froc import FP_RANGE, Froc
from mri_bundles.metrics.matching import Finding
from mri_bundles.metrics.power import POWER, Design, Spread
from mri_bundles.metrics.statistics import Bootstrap, Resampled, mean_bounds, pauc_bounds, sensitivity_band, verdict
from mri_bundles.study.reader.agreement import cohen

MARGIN, TAIL, MANY_ARMS = 0.05, 0.025, 4
FALSE_POSITIVES, SEPARATION, WITHIN_PATIENT = 3.0, 1.5, 0.3
BAND_RATES = np.array([0.1, 1.0, 2.5])
REPLICATES, PILOT_PATIENTS = 1000, 150


def true_sensitivity(rate: float | np.ndarray, separation: float) -> np.ndarray:
    """Of lesion scores N(separation, 1) among false positives N(0, 1)."""
    return stats.norm.sf(stats.norm.isf(rate / FALSE_POSITIVES) - separation)


def true_pauc(separation: float) -> float:
    return integrate.quad(true_sensitivity, *FP_RANGE, args=(separation,))[0] / (FP_RANGE[1] - FP_RANGE[0])


@dataclass(frozen=True)
class Scenario:
    """How an arm differs from the reference: scores correlate so much, and pAUC is lost as lesions fade or vanish.

    The default lesions are those of the PI-CAI sample: 73 in 306 patients.
    """

    correlation: float
    faded: float = 0
    vanished: float = 0
    studies: int = 1
    prevalence: float = 0.2
    further_lesions: float = 0.2

    @property
    def change(self) -> float:
        return -self.faded - self.vanished

    @cached_property
    def separation(self) -> float:
        """Of the arm's lesion scores."""
        wanted = true_pauc(SEPARATION) - self.faded
        return optimize.brentq(lambda separation: true_pauc(separation) - wanted, -2, SEPARATION + 1)

    @cached_property
    def erased(self) -> float:
        """The share of lesions that vanish."""
        return self.vanished / true_pauc(self.separation)


AT_THE_MARGIN = {
    "lesions fade, scores correlate 0.5": Scenario(0.5, faded=MARGIN),
    "lesions fade, scores correlate 0.95": Scenario(0.95, faded=MARGIN),
    "lesions fade, two like scans a patient": Scenario(0.8, faded=MARGIN, studies=2),
    "lesions fade and vanish": Scenario(0.95, faded=MARGIN / 2, vanished=MARGIN / 2),
    "lesions vanish, scores correlate 0.8": Scenario(0.8, vanished=MARGIN),
    "lesions vanish, nothing else changes": Scenario(1.0, vanished=MARGIN),
}
MANY_LESIONS = Scenario(0.8, faded=MARGIN, prevalence=1, further_lesions=34)  # as in multiple sclerosis
PLANNED = {
    "no loss, scores correlate 0.8": Scenario(0.8),
    "no loss, scores correlate 0.95": Scenario(0.95),
    "lesions fade by 0.015": Scenario(0.95, faded=0.015),
    "lesions fade by 0.12": Scenario(0.8, faded=0.12),
    "lesions vanish by 0.15": Scenario(0.95, vanished=0.15),
}


def draw_cohort(random: np.random.Generator, scenario: Scenario, patients: int) -> list[Froc]:
    """The reference's curve and the arm's. A patient's scores share a term, and further studies repeat the first."""
    lesions = (random.random(patients) < scenario.prevalence) * (1 + random.poisson(scenario.further_lesions, patients))
    false = random.poisson(random.gamma(4, FALSE_POSITIVES / scenario.studies / 4, patients))
    owner = np.repeat(np.tile(np.arange(patients), 2), np.r_[lesions, false])
    is_lesion = np.arange(len(owner)) < lesions.sum()
    first, second = (
        WITHIN_PATIENT**0.5 * random.normal(size=patients)[owner]
        + (1 - WITHIN_PATIENT) ** 0.5 * random.normal(size=len(owner))
        for _ in range(2)
    )
    noise = scenario.correlation * first + (1 - scenario.correlation**2) ** 0.5 * second
    gone = is_lesion & (random.random(len(owner)) < scenario.erased)
    reference = stats.norm.cdf(first + SEPARATION * is_lesion)
    arm = stats.norm.cdf(noise + scenario.separation * is_lesion) * ~gone
    patient_of = {f"{p}/{study}": str(p) for p in range(patients) for study in range(scenario.studies)}
    curves = []
    for confidences in (reference, arm):
        found: dict[str, list[Finding]] = {str(p): [] for p in range(patients)}
        for patient, lesion, confidence in zip(owner.tolist(), is_lesion.tolist(), confidences.tolist(), strict=True):
            one = Finding("false_positive" if not lesion else "hit" if confidence else "miss", lesion, 1, confidence, 0)
            found[str(patient)].append(one)
        curves.append(Froc({case: found[patient] for case, patient in patient_of.items()}, patient_of))
    return curves


class Trial:
    """One simulated study, analysed as `mri-bundles study` does."""

    def __init__(self, scenario: Scenario, patients: int, seed: int, replicates: int = REPLICATES) -> None:
        reference, self.froc = draw_cohort(np.random.default_rng([seed, patients]), scenario, patients)
        self.bootstrap = Bootstrap(patients, replicates, seed)
        self.reference, self.arm = (self.bootstrap(curve.normalised_pauc) for curve in (reference, self.froc))
        self.difference = self.arm - self.reference
        self.lesions, self.lesion_patients = int(reference.lesions.sum()), int(np.count_nonzero(reference.lesions))

    def bounds(self, pauc: Resampled, tail: float = TAIL, least: float = -1) -> tuple[float, float]:
        return pauc_bounds(pauc, tail, lesion_patients=self.lesion_patients, least=least)

    def verdict(self) -> str:
        low, high = self.bounds(self.difference)
        return verdict(low, high, margin=MARGIN, lesions=self.lesions, reference_low=self.reference.interval()[0])

    def band(self) -> tuple[np.ndarray, np.ndarray]:
        replicates = self.bootstrap.replicates(partial(self.froc.sensitivity, BAND_RATES))
        estimate = self.froc.sensitivity(BAND_RATES)[:, 0]
        return sensitivity_band(estimate, replicates, lesion_patients=self.lesion_patients)


def covers(bounds: Sequence | np.ndarray, truth: float | np.ndarray) -> np.ndarray:
    return np.logical_and(bounds[0] <= truth, truth <= bounds[1])


def calibrate(scenario: Scenario, *, patients: int, cohorts: int, replicates: int = REPLICATES) -> dict[str, float]:
    """The shares of cohorts that get each verdict, and in which each interval covers the truth."""
    pauc = true_pauc(SEPARATION) + scenario.change
    curve = true_sensitivity(BAND_RATES, scenario.separation) * (1 - scenario.erased)
    outcomes, bands = [], []
    for seed in range(cohorts):
        trial = Trial(scenario, patients, seed, replicates)
        word = trial.verdict()
        outcomes.append(
            {
                "non-inferior": word == "non-inferior",
                "inferior": word == "inferior",
                "change, 95%": covers(trial.bounds(trial.difference), scenario.change),
                "change, 98.75%": covers(trial.bounds(trial.difference, TAIL / MANY_ARMS), scenario.change),
                "pAUC, 95%": covers(trial.bounds(trial.arm, least=0), pauc),
            }
        )
        bands.append(covers(trial.band(), curve))
    return pd.DataFrame(outcomes).mean().to_dict() | {"FROC band, 95%": np.mean(bands, axis=0).min()}


def detection_rows(sizes: Sequence[int], cohorts: int) -> Iterator[dict[str, object]]:
    """Per cent of cohorts with each wrong verdict, and covered by each interval. The band's is its worst point's."""
    cells = [(name, scenario, size) for name, scenario in AT_THE_MARGIN.items() for size in sizes]
    cells += [("lesions fade, 35 in every patient", MANY_LESIONS, size) for size in (5, 20)]
    for name, scenario, size in cells:
        shares = calibrate(scenario, patients=size, cohorts=cohorts)
        yield {"Arm": name, "Patients": size} | {key: f"{100 * share:.1f}" for key, share in shares.items()}


def _skewed(random: np.random.Generator, patients: int, spread: float) -> tuple[np.ndarray, np.ndarray]:
    """Each patient's total and number of scans, of a log-normal value with a mean of 1. Some have two like scans."""
    scans = 1 + (random.random(patients) < 0.2)
    return scans * random.lognormal(-(spread**2) / 2, spread, patients), scans


def _contrasts(random: np.random.Generator, patients: int, prevalence: float) -> tuple[np.ndarray, np.ndarray]:
    """Each patient's lesion contrast in an arm that keeps all of it on average, and in R1."""
    before = (random.random(patients) < prevalence) * random.gamma(4, 0.075, patients)
    return before * random.normal(1, 0.15, patients), before


MEANS: dict[str, Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]] = {
    "SSIM, PSNR and their changes (mildly skewed)": partial(_skewed, spread=0.3),
    "NMSE (strongly skewed)": partial(_skewed, spread=0.8),
    "contrast kept, lesions in 20% of patients": partial(_contrasts, prevalence=0.2),
    "contrast kept of one size, in 7% of patients": partial(_contrasts, prevalence=0.07),
}


def mean_coverage(draw: Callable, *, patients: int, cohorts: int) -> float:
    """Among the cohorts that get an interval."""
    random, bootstrap = np.random.default_rng(patients), Bootstrap(patients, REPLICATES, seed=0)
    bounds = np.array([mean_bounds(bootstrap.mean(*draw(random, patients))) for _ in range(cohorts)])
    return float(covers(bounds[np.isfinite(bounds).all(axis=1)].T, 1).mean())


def kappa_coverage(kappa: float, *, pairs: int, cohorts: int) -> float:
    """The detector calls half of the pairs consistent, and the reader agrees on each with the same chance."""
    random, detector = np.random.default_rng(0), {str(pair): pair % 2 == 0 for pair in range(pairs)}
    readers = (
        {pair: grade == (random.random() < (1 + kappa) / 2) for pair, grade in detector.items()} for _ in range(cohorts)
    )
    return float(np.mean([covers(cohen(reader, detector)["interval"], kappa) for reader in readers]))


def mean_rows(sizes: Sequence[int], cohorts: int) -> Iterator[dict[str, object]]:
    """Per cent of cohorts covered by the 95% interval. Kappa rests on 30 pairs, however many patients there are."""
    for name, draw in MEANS.items():
        shares = {size: mean_coverage(draw, patients=size, cohorts=cohorts) for size in sizes}
        yield {"Figure": name} | {f"{size} patients": f"{100 * share:.1f}" for size, share in shares.items()}
    for kappa in (0.4, 0.8):
        share = kappa_coverage(kappa, pairs=30, cohorts=cohorts)
        yield {"Figure": f"kappa of {kappa}"} | {f"{size} patients": f"{100 * share:.1f}" for size in sizes}


def planned_patients(scenario: Scenario, pilots: int) -> list[float]:
    """What each pilot plans for the scenario's true change."""
    design = Design(MARGIN, TAIL, scenario.prevalence)
    trials = (Trial(scenario, PILOT_PATIENTS, seed) for seed in range(pilots))
    return [design.patients_needed(Spread.of(one.difference, one.lesion_patients), scenario.change) for one in trials]


def simulated_power(scenario: Scenario, *, patients: int, cohorts: int, replicates: int = REPLICATES) -> float:
    right = "non-inferior" if scenario.change > -MARGIN else "inferior"
    return float(np.mean([Trial(scenario, patients, seed, replicates).verdict() == right for seed in range(cohorts)]))


def planning_rows(_: Sequence[int], cohorts: int) -> Iterator[dict[str, object]]:
    """Pilots of 150 patients plan a study with 80% power. Studies of their median size are then simulated."""
    for name, scenario in PLANNED.items():
        low, median, high = np.percentile(planned_patients(scenario, cohorts // 10), [25, 50, 75]).astype(int)
        power = simulated_power(scenario, patients=median, cohorts=cohorts * 3 // 10)
        planned = {"Patients planned (middle half of pilots)": f"{median} ({low} to {high})"}
        yield {"Arm": name} | planned | {"Planned power": f"{POWER:.0%}", "Simulated power": f"{power:.0%}"}


def print_table(rows: Iterable[dict[str, object]]) -> None:
    for number, row in enumerate(rows):
        if not number:
            print("|", " | ".join(row), "|\n|" + "---|" * len(row))
        print("|", " | ".join(map(str, row.values())), "|", flush=True)


def main() -> None:
    parts = {"detection": detection_rows, "means": mean_rows, "planning": planning_rows}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of: {', '.join(parts)}")
    parser.add_argument("--patients", type=int, nargs="+", default=[100, 306, 500])
    parser.add_argument("--cohorts", type=int, default=1000)
    options = parser.parse_args()
    for name in options.parts:
        print(f"\n{parts[name].__doc__}\n")
        print_table(parts[name](options.patients, options.cohorts))


if __name__ == "__main__":
    main()
