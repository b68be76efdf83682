"""Do the study's intervals and verdicts keep their stated levels? Simulated cohorts with a known truth.

    python benchmarks/calibration.py

Scores are binormal, so the true pAUC is an integral that owes nothing to the code under test. An arm exactly at the
margin shows the errors that the level limits, and one that loses nothing shows the power.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy import integrate, optimize, stats

from mri_bundles.metrics.froc import FP_RANGE, Froc
from mri_bundles.metrics.matching import Finding
from mri_bundles.metrics.statistics import Bootstrap, verdict, verdict_bounds

MARGIN, TAIL = 0.05, 0.025
PREVALENCE, FURTHER_LESIONS = 0.2, 0.2  # 73 lesions in 306 patients, as in the PI-CAI sample.
FALSE_POSITIVES, SEPARATION, WITHIN_PATIENT = 3.0, 1.5, 0.3


@dataclass(frozen=True)
class Scenario:
    """How an arm differs from the reference: scores correlate so much, and pAUC is lost as lesions fade or vanish."""

    correlation: float
    faded: float = 0
    vanished: float = 0
    studies: int = 1


SCENARIOS = {
    "lesions fade, scores correlate 0.5": Scenario(0.5, faded=MARGIN),
    "lesions fade, scores correlate 0.95": Scenario(0.95, faded=MARGIN),
    "lesions fade, scores correlate 0.8, two like studies a patient": Scenario(0.8, faded=MARGIN, studies=2),
    "lesions fade and vanish, scores correlate 0.95": Scenario(0.95, faded=MARGIN / 2, vanished=MARGIN / 2),
    "lesions vanish, scores correlate 0.8": Scenario(0.8, vanished=MARGIN),
    "lesions vanish, nothing else changes": Scenario(1.0, vanished=MARGIN),
    "no loss, scores correlate 0.8": Scenario(0.8),
    "no loss, scores correlate 0.95": Scenario(0.95),
}


def true_pauc(separation: float) -> float:
    """Normalised pAUC of lesion scores N(separation, 1) among false positives N(0, 1)."""
    area = integrate.quad(lambda rate: stats.norm.sf(stats.norm.isf(rate / FALSE_POSITIVES) - separation), *FP_RANGE)
    return area[0] / (FP_RANGE[1] - FP_RANGE[0])


def draw_cohort(
    random: np.random.Generator, scenario: Scenario, patients: int, fade: float, erased: float
) -> list[Froc]:
    """The reference's curve and the arm's. A patient's scores share a term, and further studies repeat the first."""
    lesions = (random.random(patients) < PREVALENCE) * (1 + random.poisson(FURTHER_LESIONS, patients))
    false = random.poisson(random.gamma(4, FALSE_POSITIVES / scenario.studies / 4, patients))
    owner = np.repeat(np.tile(np.arange(patients), 2), np.r_[lesions, false])
    is_lesion = np.arange(len(owner)) < lesions.sum()
    first, second = (
        WITHIN_PATIENT**0.5 * random.normal(size=patients)[owner]
        + (1 - WITHIN_PATIENT) ** 0.5 * random.normal(size=len(owner))
        for _ in range(2)
    )
    noise = scenario.correlation * first + (1 - scenario.correlation**2) ** 0.5 * second
    gone = is_lesion & (random.random(len(owner)) < erased)
    reference = stats.norm.cdf(first + SEPARATION * is_lesion)
    arm = stats.norm.cdf(noise + (SEPARATION - fade) * is_lesion) * ~gone
    patient_of = {f"{p}/{study}": str(p) for p in range(patients) for study in range(scenario.studies)}
    curves = []
    for confidences in (reference, arm):
        found: dict[str, list[Finding]] = {str(p): [] for p in range(patients)}
        for patient, lesion, confidence in zip(owner.tolist(), is_lesion.tolist(), confidences.tolist(), strict=True):
            found[str(patient)].append(
                Finding("false_positive" if not lesion else "hit" if confidence else "miss", lesion, 1, confidence, 0)
            )
        curves.append(Froc({case: found[patient] for case, patient in patient_of.items()}, patient_of))
    return curves


def calibrate(scenario: Scenario, *, patients: int, cohorts: int, replicates: int, seed: int = 0) -> dict[str, float]:
    """The shares of cohorts that are given each verdict, and whose 95% interval covers the truth."""
    left = true_pauc(SEPARATION) - scenario.faded
    fade = optimize.brentq(lambda by: true_pauc(SEPARATION - by) - left, 0, 3)
    random, outcomes = np.random.default_rng(seed), []
    for cohort in range(cohorts):
        reference, arm = draw_cohort(random, scenario, patients, fade, scenario.vanished / left)
        bootstrap = Bootstrap(patients, replicates, cohort)
        before = bootstrap(reference.normalised_pauc)
        difference = bootstrap(arm.normalised_pauc) - before
        low, high = difference.interval()
        bounds = verdict_bounds(difference, TAIL, lesion_patients=int(np.count_nonzero(reference.lesions)))
        word = verdict(*bounds, margin=MARGIN, lesions=reference.lesions.sum(), reference_low=before.interval()[0])
        covered = low <= -scenario.faded - scenario.vanished <= high
        outcomes.append((word == "non-inferior", word == "inferior", covered))
    return dict(zip(("non-inferior", "inferior", "covered"), np.mean(outcomes, axis=0).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--patients", type=int, nargs="+", default=[100, 306, 500])
    parser.add_argument("--cohorts", type=int, default=1000)
    parser.add_argument("--replicates", type=int, default=1000)
    options = vars(parser.parse_args())
    sizes = options.pop("patients")
    print("Per cent of cohorts: called non-inferior / called inferior / covered by the 95% interval\n")
    print("| Arm |", *(f"{size} patients |" for size in sizes), "\n|---|" + "---|" * len(sizes))
    for name, scenario in SCENARIOS.items():
        cells = (calibrate(scenario, patients=size, **options).values() for size in sizes)
        print(f"| {name} |", *(" / ".join(f"{100 * share:.1f}" for share in cell) + " |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
