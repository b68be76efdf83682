"""Whether the lesions are found: FROC and pAUC in an evaluator, and the list of candidates in an inference."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from scipy import ndimage

from mri_bundles.handlers.receipts import Receipts
from mri_bundles.handlers.scores import CaseMetric, Row, Tables
from mri_bundles.io.tables import write_table
from mri_bundles.metrics.froc import case_row, summarise
from mri_bundles.metrics.matching import Finding, HitRule, label_lesions, match
from mri_bundles.metrics.regions import bounding_box
from mri_bundles.transforms.sample import Sample
from mri_bundles.workflow.distributed import gather, is_main, say
from mri_bundles.workflow.engines import CaseEvents

PLACE = ["volume_ml", "x", "y", "z"]


def places(labels: np.ndarray, affine: np.ndarray) -> list[Row]:
    """The volume and the centre, in RAS millimetres, of each numbered region."""
    box = bounding_box(labels)
    if not labels[box].size:
        return []
    corner, voxel_ml = [side.start for side in box], abs(np.linalg.det(affine)) / 1000
    rows = []
    for voxels in ndimage.value_indices(labels[box], ignore_value=0).values():
        centre = affine @ [*(np.mean(voxels, axis=1) + corner), 1]
        rows.append(dict(zip(PLACE, [round(len(voxels[0]) * voxel_ml, 4), *centre[:3].round(2).tolist()], strict=True)))
    return rows


@dataclass
class _Scored:
    patient: str
    findings: list[Finding]
    outside: int
    rows: list[Row]


class FrocMetric(CaseMetric):
    """Matches "candidates" with the lesions of the whole scan, so that one outside the crop is a miss.

    The first of the `detectors` gives the summary; findings.csv lists them all.
    """

    tables = ("metrics", "findings")

    def __init__(self, *, hit_rule: HitRule, fp_range: Sequence[float], detectors: Sequence[str]) -> None:
        self.hit_rule, self.fp_range, self.detectors = hit_rule, fp_range, detectors

    def measure(self, case: Sample) -> _Scored:
        lesions, affine = label_lesions(case["lesions"][0].numpy()), case["scan"].affine.numpy()
        lesion_places = places(lesions, affine)
        findings = [match(candidates, lesions, self.hit_rule) for candidates in case["candidates"]]
        rows = []
        for detector, candidates, found in zip(self.detectors, case["candidates"], findings, strict=True):
            candidate_places = places(candidates.labels, affine)
            for one in found:
                place = lesion_places[one.lesion - 1] if one.lesion else candidate_places[one.candidate - 1]
                rows.append({"detector": detector, "case": case["case"].name} | asdict(one) | place)
        box = bounding_box(lesions)
        searched = np.bincount(lesions[box].ravel(), case["searched"][0].numpy()[box].ravel())[1:]
        outside = searched < self.hit_rule.min_overlap * np.bincount(lesions[box].ravel())[1:]
        return _Scored(case["case"].patient, findings[0], int(outside.sum()), rows)

    def conclude(self, measures: dict[str, _Scored]) -> tuple[Row, Tables]:
        findings = {name: scored.findings for name, scored in measures.items()}
        patients = {name: scored.patient for name, scored in measures.items()}
        outside = sum(scored.outside for scored in measures.values())
        columns = ["detector", "case", "kind", "lesion", "candidate", "confidence", "overlap", *PLACE]
        return summarise(findings, patients, fp_range=self.fp_range) | {"lesions_outside_crop": outside}, {
            "metrics": (None, [{"case": name} | case_row(found) for name, found in findings.items()]),
            "findings": (columns, [row for scored in measures.values() for row in scored.rows]),
        }


class SaveLesionList:
    """Writes lesions.csv, a row for each candidate, and searched.csv, where in each scan the detector looked."""

    def __init__(self, *, output_dir: str) -> None:
        self.tables = [Path(output_dir) / "lesions.csv", Path(output_dir) / "searched.csv"]
        self.receipts = Receipts("lesion lists")
        self.lesions: list[Row] = []
        self.searched: list[Row] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, lambda: self.receipts.check(self.tables))
        engine.add_event_handler(CaseEvents.READY, self._add)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _add(self, engine: Any) -> None:
        case = engine.state.case
        name, candidates, affine = {"case": case["case"].name}, case["candidates"][0], case["scan"].affine.numpy()
        for number, place in enumerate(places(candidates.labels, affine)):
            self.lesions.append(name | {"lesion": number + 1, "confidence": candidates.confidences[number]} | place)
        box = bounding_box(case["searched"][0].numpy())
        centre = affine @ [*((side.start + side.stop - 1) / 2 for side in box), 1]
        sizes = [side.stop - side.start for side in box] * np.linalg.norm(affine[:3, :3], axis=0)
        columns = ("x", "y", "z", "width_mm", "depth_mm", "height_mm")
        self.searched.append(name | dict(zip(columns, np.round([*centre[:3], *sizes], 1).tolist(), strict=True)))

    def _save(self) -> None:
        lesions, searched = (
            sorted((row for part in gather(rows) for row in part), key=lambda row: row["case"])
            for rows in (self.lesions, self.searched)
        )
        if is_main():
            self.receipts.remove(self.tables)
        if is_main() and searched:
            with self.receipts.writing(self.tables[0]) as path:
                write_table(path, lesions, ["case", "lesion", "confidence", *PLACE])
            with self.receipts.writing(self.tables[1]) as path:
                write_table(path, searched)
            size = " × ".join(
                f"{max(row[side] for row in searched):g}" for side in ("width_mm", "depth_mm", "height_mm")
            )
            say(f"searched the central {size} mm of each scan, and nothing outside it; see searched.csv")
