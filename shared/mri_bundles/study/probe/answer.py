"""The probe's answer in words, for the terminal and the report."""

from dataclasses import dataclass
from math import isinf, isnan

import pandas as pd

from mri_bundles.study.analyse import Results
from mri_bundles.study.probe.settings import Probe
from mri_bundles.study.probe.summary import FEWEST_PATIENTS

from mri_bundles.study.tables import Tables
from mri_bundles.wording import counted
from mri_bundles.study.layout import REFERENCE
from mri_bundles.study.pages.render import listed

DEFINITIONS = (
    "Contrast kept is the share of a lesion's contrast that the arm shows. The detection limit is the faintest lesion "
    "that stands out from the arm's own errors at 19 of 20 sites; lower is better."
)
CAUTION = (
    "The lesions are inserted discs, and the limit is relative to the fully sampled scan. This is no clinical verdict."
)


def percent(value: float) -> str:
    return "∞" if isinf(value) else f"{value:.0%}"


@dataclass(frozen=True)
class Answer:
    """`rows` is probe.csv without R1, with each arm's `acceleration` and `group`. The lesion that matters has `size`
    and `contrast`, which is negative if it is dark."""

    rows: pd.DataFrame
    size: float
    contrast: float

    @classmethod
    def of(cls, tables: Tables, results: Results) -> "Answer":
        settings = tables.provenance["probe"]
        rows = results.probe.merge(results.arms[["arm", "acceleration", "group"]], on="arm")
        contrast = Probe(contrast=settings["contrast"]).contrast_in(tables.provenance["organ"])
        return cls(rows[rows["arm"] != REFERENCE], settings["size"], contrast)

    @property
    def shade(self) -> str:
        return "darker" if self.contrast < 0 else "brighter"

    @property
    def lesion(self) -> str:
        return f"a lesion of {self.size:g} mm that is {percent(abs(self.contrast))} {self.shade} than the tissue"

    @property
    def at_size(self) -> pd.DataFrame:
        """Each arm's row for the lesion that matters."""
        return self.rows[self.rows["size_mm"] == self.size]

    @property
    def fastest(self) -> pd.DataFrame:
        """The rows of the most accelerated arms that keep the lesion."""
        keeping = self.at_size[self.at_size["verdict"] == "kept"]
        return keeping[keeping["acceleration"].fillna(0) == keeping["acceleration"].fillna(0).max()]

    @property
    def headline(self) -> str:
        if self.fastest.empty:
            return f"No arm is shown to keep {self.lesion}."
        acceleration, names = float(self.fastest["acceleration"].iloc[0]), listed(self.fastest["arm"])
        if isnan(acceleration):
            return f"With {names}, {self.lesion} is kept."
        return f"R{acceleration:g} is the highest acceleration that keeps {self.lesion}, with {names}."

    @property
    def doubts(self) -> str:
        """Names the arms that might keep the lesion at a higher acceleration, if there are any."""
        rows = self.at_size[self.at_size["verdict"] == "uncertain"]
        if not self.fastest.empty:
            rows = rows[rows["acceleration"] > self.fastest["acceleration"].max()]
        limits = [f"{row.arm} (limit {percent(row.detection_limit)})" for row in rows.itertuples()]
        return f"It is uncertain with {listed(limits)}; more patients would narrow the intervals." if limits else ""

    @property
    def over_patients(self) -> bool:
        return bool(self.rows["patients"].iloc[0] >= FEWEST_PATIENTS)

    @property
    def intervals(self) -> str:
        patients = int(self.rows["patients"].iloc[0])
        if self.over_patients:
            return f"Brackets are 95% intervals over {patients} patients."
        return (
            f"With {counted(patients, 'patient')}, the 95% intervals in brackets hold for these scans only. "
            f"Give {FEWEST_PATIENTS} or more to learn about other patients."
        )


def terminal_text(tables: Tables, results: Results) -> str:
    answer = Answer.of(tables, results)
    if answer.rows.empty:
        return "The probe needs an arm that it can run again, and a folder of images is not one."
    lines = [["", "size", "contrast kept", "detection limit", f"{percent(abs(answer.contrast))} {answer.shade}"]]
    for arm, rows in answer.rows.groupby("arm", sort=False):
        for index, row in enumerate(rows.to_dict("records")):
            kept, limit = (
                f"{percent(row[name]):>4} ({percent(row[f'{name}_low'])} to {percent(row[f'{name}_high'])})"
                for name in ("contrast_kept", "detection_limit")
            )
            lines.append(["" if index else str(arm), f"{row['size_mm']:2g} mm", kept, limit, row["verdict"]])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["   ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    notes = [DEFINITIONS, answer.intervals, CAUTION]
    return "\n".join([*table, "", *notes, "", f"{answer.headline} {answer.doubts}".strip()])
