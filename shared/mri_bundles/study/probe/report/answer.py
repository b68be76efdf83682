"""The probe's answer in words, for the terminal and the report."""

from dataclasses import dataclass
from math import isinf, isnan
from textwrap import fill

import pandas as pd

from mri_bundles.study.analyse import Results
from mri_bundles.study.layout import REFERENCE
from mri_bundles.study.pages.render import listed
from mri_bundles.study.probe.settings import Probe
from mri_bundles.study.probe.summary import ENOUGH_KEPT, FEWEST_PATIENTS
from mri_bundles.study.tables import Row, Tables, records
from mri_bundles.wording import counted

MEANINGS = {
    "Contrast kept": "how much of a lesion's contrast the arm shows",
    "Detection limit": "the faintest lesion that stands out from the arm's errors",
}
CAUTION = "The lesions are inserted discs, compared with the fully sampled scan. This is no clinical verdict."
NO_ARM = "The probe needs an arm that it can run again. A folder of images cannot be given new lesions."
_TERMINAL_WIDTH = 100


def percent(value: float) -> str:
    return "∞" if isinf(value) else ">999%" if value > 9.99 else f"{value:.0%}"


def interval(row: Row, name: str) -> str:
    return f"{percent(row[f'{name}_low'])} to {percent(row[f'{name}_high'])}"


@dataclass(frozen=True)
class Answer:
    """`rows` is probe.csv without R1, with each arm's `acceleration`, `group` and `seen_cases`.

    The lesion that matters has `size` and `contrast`, which is negative if it is dark.
    """

    rows: pd.DataFrame
    size: float
    contrast: float

    @classmethod
    def of(cls, tables: Tables, results: Results) -> "Answer":
        settings = tables.provenance["probe"]
        rows = results.probe.merge(results.arms[["arm", "acceleration", "group", "seen_cases"]], on="arm")
        contrast = Probe(contrast=settings["contrast"]).contrast_in(tables.provenance["organ"])
        return cls(rows[rows["arm"] != REFERENCE], settings["size"], contrast)

    @property
    def shade(self) -> str:
        return "darker" if self.contrast < 0 else "brighter"

    @property
    def strength(self) -> str:
        """Such as "30% darker"."""
        return f"{percent(abs(self.contrast))} {self.shade}"

    @property
    def lesion(self) -> str:
        return f"a lesion of {self.size:g} mm that is {self.strength} than the tissue"

    @property
    def at_size(self) -> pd.DataFrame:
        """Each arm's row for the lesion that matters."""
        return self.rows[self.rows["size_mm"] == self.size]

    @property
    def fastest(self) -> pd.DataFrame:
        """The rows of the most accelerated arms that keep the lesion: those that surely do, if there are any."""
        rows = _most_accelerated(self.at_size[self.at_size["verdict"].isin(["kept", "probably kept"])])
        sure = rows[rows["verdict"] == "kept"]
        return rows if sure.empty else sure

    @property
    def best(self) -> Row:
        """The row of the arm that the answer is about."""
        return records((self.at_size if self.fastest.empty else self.fastest).sort_values("detection_limit"))[0]

    @property
    def headline(self) -> str:
        if self.fastest.empty:
            sure = (self.at_size["verdict"] == "lost").all()
            return f"{'No' if sure else 'Probably no'} arm keeps {self.lesion}."
        probably = "" if self.best["verdict"] == "kept" else "probably "
        acceleration, names = self.fastest["acceleration"].iloc[0], listed(self.fastest["arm"])
        if isnan(acceleration):
            return f"With {names}, {self.lesion} is {probably}kept."
        return f"R{acceleration:g} is {probably}the highest acceleration that keeps {self.lesion}, with {names}."

    @property
    def evidence(self) -> str:
        """The numbers behind the headline, and what is still in doubt."""
        row = self.best
        subject = "That arm" if len(self.fastest) == 1 else f"{row['arm']} does best. It"
        kept, limit = percent(row["contrast_kept"]), percent(row["detection_limit"])
        text = f"{subject} shows {kept} of the lesion's contrast, and its detection limit is {limit}"
        text += f" ({interval(row, 'detection_limit')})."
        if row["contrast_kept"] < ENOUGH_KEPT and row["detection_limit"] <= abs(self.contrast):
            text += " A lesion that loses over half of its contrast counts as lost."
        if not self.fastest.empty and row["largest_false_contrast"] > abs(self.contrast) * row["contrast_kept"]:
            text += f" But it also makes rare false spots, up to {percent(row['largest_false_contrast'])} {self.shade}."
        sure = _most_accelerated(self.at_size[self.at_size["verdict"] == "kept"])
        if row["verdict"] == "probably kept" and not sure.empty:
            text += f" It is surely kept with {listed(sure['arm'])}."
        open_arms = self.at_size[self.at_size["verdict"] == "probably lost"]
        faster = open_arms[open_arms["acceleration"] > (row["acceleration"] or 0)]
        if not (self.fastest.empty or faster.empty):
            text += f" {listed(faster['arm'])} might keep it too."
        if row["verdict"].startswith("probably"):
            text += " More patients would narrow the interval."
        elif row["verdict"] == "kept" and row["acceleration"] == self.rows["acceleration"].max():
            text += " No higher acceleration was tried."
        return text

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
            f"Give {FEWEST_PATIENTS} or more patients to learn about others."
        )


def _most_accelerated(rows: pd.DataFrame) -> pd.DataFrame:
    accelerations = rows["acceleration"].fillna(0)
    return rows[accelerations == accelerations.max()]


def not_probed(tables: Tables, results: Results) -> list[str]:
    return [arm for arm in tables.arms if arm not in set(results.probe["arm"])]


def terminal_text(tables: Tables, results: Results) -> str:
    answer = Answer.of(tables, results)
    if answer.rows.empty:
        return NO_ARM
    notes = [f"{name}: {meaning}." for name, meaning in MEANINGS.items()] + [answer.intervals, CAUTION]
    if flattered := list(answer.at_size.query("seen_cases > 0")["arm"]):
        notes.append(f"Some of these scans were used for training, so {listed(flattered)} will look too good.")
    if answer.rows["group"].nunique() > 1:
        notes.append("The arms were given different kinds of k-space. The report says which can be compared.")
    if others := not_probed(tables, results):
        notes.append(f"Not probed: {listed(others)}. A folder of images cannot be given new lesions.")
    paragraphs = [*notes, "", answer.headline, answer.evidence]
    return "\n".join([*_terminal_table(answer), "", *(fill(text, _TERMINAL_WIDTH) for text in paragraphs)])


def _terminal_table(answer: Answer) -> list[str]:
    lines = [["", " size", "contrast kept", "detection limit", f"if {answer.strength}"]]
    for arm, rows in answer.rows.groupby("arm", sort=False):
        for index, row in enumerate(records(rows)):
            values = [f"{percent(row[key]):>4} ({interval(row, key)})" for key in ("contrast_kept", "detection_limit")]
            lines.append(["" if index else str(arm), f"{row['size_mm']:2g} mm", *values, row["verdict"]])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["   ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
