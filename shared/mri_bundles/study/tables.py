"""The saved tables that every statistic is computed from, so that analysing again needs no scan and no network."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import pi
from pathlib import Path
from typing import Any

import pandas as pd

from mri_bundles.errors import InputError
from mri_bundles.io.tables import read_table, write_json, write_table
from mri_bundles.metrics.matching import Finding
from mri_bundles.study.layout import PRIMARY, Layout, volume_file
from mri_bundles.study.provenance.earlier import upgraded

Row = dict[str, Any]

FORMAT = 2  # release 0.2.0 wrote format 1
COPY_NMSE = 1e-10  # rounding in single precision
QUALITY = ("ssim", "lesion_ssim", "psnr", "nmse", "error_measured", "error_unmeasured", "lines_kept", "lines_acquired")
PLACE = ("volume_ml", "x", "y", "z")
COLUMNS = {
    "cases": ("case", "patient", "contrast", "source"),
    "quality": ("arm", "case", *QUALITY, "copy_of_r1"),
    "findings": ("arm", "detector", "case", *Finding.__annotations__, *PLACE, "partner"),
    "lesions": ("arm", "case", "lesion", "size_mm", "x", "y", "z", "contrast", "contrast_kept"),
}
FILES = {
    "cases": "cases.csv",
    "quality": "image_quality.csv",
    "findings": "findings.csv",
    "lesions": "lesions.csv",
    "probe": "probe_sites.csv",
}
_NAMES = ("arm", "case", "detector", "patient", "kind", "source")  # text, even where it looks like a number


def table(name: str, rows: Iterable[Row]) -> pd.DataFrame:
    """One of the saved tables with all its columns, also where there are no rows."""
    return pd.DataFrame(list(rows), columns=COLUMNS.get(name))


@dataclass(frozen=True)
class Tables:
    """Of the study in `output`. `provenance` lists the `arms` and `detectors` in order."""

    output: Path
    provenance: dict[str, Any]
    cases: pd.DataFrame
    quality: pd.DataFrame
    findings: pd.DataFrame
    lesions: pd.DataFrame = field(default_factory=lambda: table("lesions", []))
    probe: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def arms(self) -> list[str]:
        return [arm["name"] for arm in self.provenance["arms"]]

    @property
    def arms_in_other_units(self) -> list[str]:
        """Outside images of a prostate may have any units, and release 0.2.0 scaled every image to 0–1."""
        if self.provenance["format"] == 1:
            return self.arms
        outside = [arm["name"] for arm in self.provenance["arms"] if arm["kind"] == "folder"]
        return outside if self.provenance["organ"] == "prostate" else []

    @property
    def folds(self) -> list[str]:
        return [name for name in self.provenance["detectors"] if name != PRIMARY]

    @cached_property
    def patients(self) -> dict[str, str]:
        """Each case's patient, as a number that only this study uses."""
        return dict(zip(self.cases["case"], self.cases["patient"], strict=True))

    def image(self, arm: str, case: str) -> Path:
        layout = Layout(self.output)
        if self.provenance["format"] == 1:  # which kept only the crop that it scored
            return volume_file(layout.arm(arm, "reconstruction") / "images", case)
        return layout.image(arm, case)

    def readings(self, arm: str, detector: str = PRIMARY) -> pd.DataFrame:
        """The findings of one detector in one arm."""
        return self.findings[(self.findings["arm"] == arm) & (self.findings["detector"] == detector)]

    def findings_by_case(self, arm: str, detector: str = PRIMARY) -> dict[str, list[Finding]]:
        cases: dict[str, list[Finding]] = {case: [] for case in self.patients}
        for case, *values in self.readings(arm, detector)[["case", *Finding.__annotations__]].itertuples(index=False):
            cases[case].append(Finding(*values))
        return cases

    def save(self) -> None:
        folder = Layout(self.output).tables
        for name, file in FILES.items():
            save_frame(folder / file, getattr(self, name))
        write_json(folder / "provenance.json", self.provenance)


def load_tables(output: Path) -> Tables:
    """Also those of release 0.2.0: what it did not record is None or NaN."""
    folder = Layout(output).tables
    needed = (FILES["cases"], FILES["quality"], FILES["findings"], "provenance.json")
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise InputError(f"{folder} has no {missing[0]}. Run the study once without --from-tables.")
    provenance = json.loads((folder / "provenance.json").read_bytes())
    if provenance.get("format", 1) > FORMAT:
        raise InputError(f"{folder} was written by a later release. Upgrade mri-bundles.")
    provenance = provenance if "format" in provenance else upgraded(provenance)
    return Tables(output, provenance, **{name: read_frame(folder / file, name) for name, file in FILES.items()})


def read_frame(path: Path, name: str) -> pd.DataFrame:
    """The saved table `name`, with its numbers as numbers. A table that is not there is empty."""
    frame = table(name, read_table(path) if path.is_file() else []).astype(object).fillna("")
    for column in [] if name == "cases" else frame.columns.difference(_NAMES):
        frame[column] = pd.to_numeric(frame[column].replace("nan", ""))
    return frame


def records(frame: pd.DataFrame) -> list[Row]:
    """The rows as plain values, with None for what is missing."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def save_frame(path: Path, frame: pd.DataFrame) -> None:
    """As a CSV file in which no name can act as a formula. A table without columns has no file."""
    if frame.columns.empty:
        path.unlink(missing_ok=True)
    else:
        write_table(path, records(frame), list(frame.columns))


def centre(row: Mapping[str, Any]) -> tuple[float, float, float]:
    """In RAS millimetres."""
    return row["x"], row["y"], row["z"]


def radius(row: Mapping[str, Any]) -> float:
    """In millimetres, of a sphere with the finding's volume."""
    return (3000 * row["volume_ml"] / (4 * pi)) ** (1 / 3)
