"""The saved tables that every statistic is computed from, so that analysing again needs no scan and no network."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mri_bundles.io.files import file_stem
from mri_bundles.io.tables import read_table, write_json, write_table
from mri_bundles.metrics.matching import Finding

Row = dict[str, Any]

PRIMARY = "ensemble"
QUALITY = ("ssim", "lesion_ssim", "psnr", "nmse", "error_measured", "error_unmeasured")
MEASURES = ("confidence", "overlap", "volume_ml", "x", "y", "z")
FILES = ("cases.csv", "findings.csv", "image_quality.csv", "provenance.json")
RESULT_FILES = ("results.json", "arms.csv", "comparisons.csv", "detectors.csv", "changes.csv", "froc.csv")


@dataclass(frozen=True)
class Tables:
    """`patients` maps each case to its patient's number. `provenance` lists the `arms` and `detectors` in order."""

    patients: dict[str, str]
    findings: list[Row]
    quality: list[Row]
    provenance: dict[str, Any]

    @property
    def arms(self) -> list[str]:
        return [arm["name"] for arm in self.provenance["arms"]]

    @property
    def folds(self) -> list[str]:
        return [name for name in self.provenance["detectors"] if name != PRIMARY]

    @cached_property
    def _readings(self) -> dict[tuple[str, str], list[Row]]:
        readings = defaultdict(list)
        for row in self.findings:
            readings[row["arm"], row["detector"]].append(row)
        return readings

    def rows_by_case(self, arm: str, detector: str = PRIMARY) -> dict[str, list[Row]]:
        cases: dict[str, list[Row]] = {case: [] for case in self.patients}
        for row in self._readings[arm, detector]:
            cases[row["case"]].append(row)
        return cases

    def findings_by_case(self, arm: str, detector: str = PRIMARY) -> dict[str, list[Finding]]:
        return {
            case: [Finding(*(row[key] for key in Finding.__annotations__)) for row in rows]
            for case, rows in self.rows_by_case(arm, detector).items()
        }

    def save(self, folder: Path) -> None:
        write_table(folder / "cases.csv", ({"case": case, "patient": number} for case, number in self.patients.items()))
        columns = ["arm", "detector", "case", "kind", "lesion", "candidate", *MEASURES]
        write_table(folder / "findings.csv", self.findings, columns)
        write_table(folder / "image_quality.csv", self.quality, ["arm", "case", *QUALITY])
        write_json(folder / "provenance.json", self.provenance)


def parsed(row: dict[str, str]) -> Row:
    """A row of findings or image quality, with its numbers as numbers; an empty cell is NaN."""
    numbers = {key: float(row[key] or "nan") for key in row.keys() & {*MEASURES, *QUALITY}}
    return row | numbers | {key: int(row[key]) for key in row.keys() & {"lesion", "candidate"}}


def load_tables(folder: Path) -> Tables:
    return Tables(
        patients={row["case"]: row["patient"] for row in read_table(folder / "cases.csv")},
        findings=[parsed(row) for row in read_table(folder / "findings.csv")],
        quality=[parsed(row) for row in read_table(folder / "image_quality.csv")],
        provenance=json.loads((folder / "provenance.json").read_bytes()),
    )


def arm_folder(output: Path, arm: str) -> Path:
    return output / "arms" / file_stem(arm)


def image_file(output: Path, arm: str, case: str) -> Path:
    """The crop that was scored, which is also what the detector saw."""
    return arm_folder(output, arm) / "reconstruction" / "images" / f"{file_stem(case)}.nii.gz"
