"""Planning a study from a pilot, with the calculation that the report uses."""

import json
from dataclasses import replace
from math import isnan
from pathlib import Path

import pandas as pd

from mri_bundles.errors import InputError
from mri_bundles.metrics.power import MOST_PATIENTS, Spread
from mri_bundles.metrics.statistics import FEWEST_LESIONS
from mri_bundles.study.analyse.cohort import Cohort
from mri_bundles.study.analyse.detection import FEWEST_TO_PLAN_FROM, Detection
from mri_bundles.study.layout import Layout
from mri_bundles.study.tables import load_tables
from mri_bundles.wording import counted


def plan_from_pilot(
    pilot: Path, *, margin: float | None, prevalence: float | None, arms: int | None, power: float, loss: float
) -> str:
    """The patients that each of the pilot's arms would need, as text. What is None stays as in the pilot."""
    results = Layout(pilot).tables / "results.json"
    if not results.is_file():
        raise InputError(f"{pilot} has no tables/results.json. Give the output folder of a finished study.")
    tables, summary = load_tables(pilot), json.loads(results.read_bytes())["summary"]
    cohort = Cohort(tables.patients, replicates=summary["replicates"], seed=summary["seed"])
    reference, *others = (Detection(tables, arm, cohort, summary["fp_range"]) for arm in tables.arms)
    if reference.lesion_patients < FEWEST_TO_PLAN_FROM:
        raise InputError(f"The pilot in {pilot} needs a detector, and {FEWEST_TO_PLAN_FROM} patients with lesions.")
    arms = arms or len(others)
    design = reference.design(margin or summary["margin"], summary["alpha"] / arms)
    design = replace(design, prevalence=prevalence or design.prevalence)
    if not reference.pauc.interval()[0] > design.margin:
        raise InputError(f"In {pilot} the detector finds too little on R1 to plan from. Use a better detector.")

    def needed(spread: Spread, difference: float) -> str:
        patients = design.patients_needed(spread, difference, power)
        word = "non-inferior" if difference > -design.margin else "inferior"
        return f"over {MOST_PATIENTS:,}" if isnan(patients) else f"{patients:,} ({word})"

    rows = {}
    for name, arm in zip(tables.arms[1:], others, strict=True):
        difference = arm.pauc - reference.pauc
        spread = Spread.of(difference, reference.lesion_patients)
        rows[name] = {
            "change in the pilot": f"{difference.estimate:+z.3f}",
            f"if it truly loses {loss:g}": needed(spread, -loss),
            "if it is as in the pilot": needed(spread, difference.estimate),
        }
    lines = [
        f"Patients needed for a verdict with {power:.0%} power: margin {design.margin:g}, {counted(arms, 'arm')}, "
        f"and lesions in {design.prevalence:.0%} of patients.\n",
        pd.DataFrame.from_dict(rows, orient="index").to_string(),
    ]
    if reference.lesion_patients < FEWEST_LESIONS:
        lines.append(f"\nThe pilot has only {reference.lesion_patients} patients with lesions, so these are rough.")
    return "\n".join(lines)
