"""FROC of any model's heatmaps against lesion masks, paired by file name."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mri_bundles.errors import InputError
from mri_bundles.io.heatmaps import read_heatmap
from mri_bundles.io.patients import read_patients
from mri_bundles.io.tables import write_json, write_table
from mri_bundles.io.volumes import Volume, read_volume, resample, volumes_by_name
from mri_bundles.metrics.candidates import CandidateRule, Candidates, extract_candidates, finished_candidates
from mri_bundles.metrics.froc import FP_RANGE, Froc, case_row, summarise
from mri_bundles.metrics.matching import Finding, HitRule, label_lesions, match
from mri_bundles.metrics.regions import bounding_box
from mri_bundles.wording import some

MOST_THREADS = 8


def score_folders(
    predictions: Path,
    labels: Path,
    output: Path,
    *,
    candidate_rule: CandidateRule | None,
    hit_rule: HitRule,
    patient_list: Path | None = None,
    fp_range: tuple[float, float] = FP_RANGE,
) -> dict[str, float]:
    """Write and return the summary, with a table each of cases, findings and the curve.

    Without `candidate_rule`, the predictions are finished detection maps.
    """
    pairs = _pair(predictions, labels)
    patients = read_patients(patient_list, list(pairs)) if patient_list else None
    # Threads suffice: inflating the files is most of the work, and it runs outside the interpreter lock.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        scored = pool.map(lambda pair: _score_case(pair[0], pair[1], candidate_rule, hit_rule), pairs.values())
        findings = dict(zip(pairs, tqdm(scored, total=len(pairs), unit="case", disable=None), strict=True))

    summary = summarise(findings, patients, fp_range=fp_range)
    write_table(output / "metrics.csv", ({"case": case} | case_row(found) for case, found in findings.items()))
    rows = ({"case": case} | asdict(one) for case, found in findings.items() for one in found)
    write_table(output / "findings.csv", rows, ["case", *Finding.__annotations__])
    corners = zip(*Froc(findings, patients).curve(), strict=True)
    write_table(output / "froc.csv", ({"false_positives_per_patient": x, "sensitivity": y} for x, y in corners))
    rules = {"candidates": candidate_rule and asdict(candidate_rule), "hit": asdict(hit_rule), "fp_range": fp_range}
    write_json(output / "summary.json", summary | {"settings": rules})
    return summary


def _pair(predictions: Path, labels: Path) -> dict[str, tuple[Path, Path]]:
    predicted, labelled = volumes_by_name(predictions), volumes_by_name(labels)
    for folder, here, there in ((predictions, predicted, labelled), (labels, labelled, predicted)):
        if not here:
            raise InputError(f"{folder} holds no NIfTI, MetaImage or NRRD files.")
        if missing := sorted(there.keys() - here.keys()):
            raise InputError(
                f"{folder} has no file for {some(missing)}. Predictions and labels are paired by file name, "
                "and a case without lesions or candidates needs an empty volume."
            )
    return {case: (predicted[case], labelled[case]) for case in labelled}


def _score_case(prediction: Path, label: Path, rule: CandidateRule | None, hit_rule: HitRule) -> list[Finding]:
    """Match on the label's grid, so that a lesion outside a cropped prediction still counts, as a miss."""
    truth = read_volume(label)
    mask = truth.array[bounding_box(truth.array)] if truth.array.dtype.kind == "f" else np.zeros(0)
    if (mask != mask.round()).any():
        raise InputError(f"{label} holds fractions, so it is not a mask. Are predictions and labels swapped?")
    return match(candidates_on(prediction, truth, rule, str(label)), label_lesions(truth.array), hit_rule)


def candidates_on(
    prediction: Path, mask: Volume, rule: CandidateRule | None, mask_name: str = "its scan"
) -> Candidates:
    """The candidates of a heatmap file, found on its own grid and then moved onto that of `mask`."""
    heatmap = read_heatmap(prediction, mask, mask_name)
    candidates = _candidates(prediction, heatmap.array, rule)
    moved = resample(Volume(candidates.labels, heatmap.affine), mask.array.shape, mask.affine, nearest=True)
    return Candidates(moved, candidates.confidences)


def _candidates(path: Path, heatmap: np.ndarray, rule: CandidateRule | None) -> Candidates:
    if rule:
        return extract_candidates(heatmap, rule)
    if heatmap.dtype.kind != "u" and heatmap.min() < 0:
        raise InputError(f"{path} holds negative values. Save probabilities, not logits.")
    candidates = finished_candidates(heatmap)
    filled = heatmap[bounding_box(candidates.labels)]
    if len(np.unique(filled[filled > 0])) > len(candidates.confidences):
        raise InputError(f"{path} is a heatmap, not one value for each candidate. Leave out `--candidates none`.")
    return candidates
