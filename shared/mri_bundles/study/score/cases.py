"""Scoring an arm case by case. Each case leaves one small file, so memory does not grow with the cohort."""

import json
from math import nan

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case
from mri_bundles.io.tables import write_json
from mri_bundles.io.volumes import Volume, read_volume, to_axial
from mri_bundles.metrics.matching import label_lesions
from mri_bundles.score import candidates_on
from mri_bundles.study.layout import PRIMARY, REFERENCE, Layout
from mri_bundles.study.score.findings import finding_rows, lesions_not_searched
from mri_bundles.study.score.lesions import lesion_contrasts
from mri_bundles.study.score.quality import fastmri_quality, paper_quality, split_error
from mri_bundles.study.score.rules import Scoring
from mri_bundles.study.tables import COPY_NMSE, Row


def score_cases(layout: Layout, arm: str, scoring: Scoring, folds: int | None, cases: list[Case]) -> None:
    """`folds` is None without a detector."""
    for case in cases:
        scan = read_volume(layout.image(REFERENCE, case.name))
        image = scan if arm == REFERENCE else read_volume(layout.image(arm, case.name))
        mask = read_volume(layout.mask(case.name)) if case.label else None
        quality = _quality(image, scan, mask, scoring, json.loads(layout.facts(arm, case.name).read_bytes()))
        if np.isnan(quality["ssim"]):
            raise InputError(f"{case.image} is blank where its quality is scored. Export it again, or leave it out.")
        scores: Row = {"quality": [quality]}
        if mask:
            lesions = Volume(label_lesions(mask.array), mask.affine)
            scores["lesions"] = lesion_contrasts(image, scan, lesions)
            if folds is not None:
                scores |= _detection(layout, arm, case.name, lesions, scoring, folds)
        write_json(layout.scores(arm, case.name), scores)


def _quality(image: Volume, scan: Volume, mask: Volume | None, scoring: Scoring, facts: Row) -> Row:
    if scoring.crop:
        image, scan = to_axial(image), to_axial(scan)
        row = paper_quality(image, scan, mask and to_axial(mask), scoring)
    else:
        row = fastmri_quality(image, scan, scoring)
    if "lines" in facts:
        row |= split_error(image, scan, facts)
    error, energy = (np.linalg.norm(array.ravel("K")) ** 2 for array in (image.array - scan.array, scan.array))
    lines = {key: facts.get(key, nan) for key in ("lines_kept", "lines_acquired")}
    return row | lines | {"copy_of_r1": int(error < COPY_NMSE * energy)}


def _detection(layout: Layout, arm: str, case: str, lesions: Volume, scoring: Scoring, folds: int) -> Row:
    in_r1 = layout.heatmap(REFERENCE, case)
    reference, rows = candidates_on(in_r1, lesions, scoring.candidates), []
    for detector, file in layout.heatmaps(arm, case, folds).items():
        candidates = reference if file == in_r1 else candidates_on(file, lesions, scoring.candidates)
        found = finding_rows(candidates, lesions, scoring.hit, reference if detector == PRIMARY else None)
        rows += [{"detector": detector} | row for row in found]
    if arm == REFERENCE and (heatmap := read_volume(in_r1).array).shape == lesions.array.shape:
        return {"findings": rows, "not_searched": lesions_not_searched(heatmap, lesions.array, scoring.hit)}
    return {"findings": rows}
