"""The arms in the order and the words of the report."""

from dataclasses import dataclass

from mri_bundles.study.analyse import Results
from mri_bundles.study.pages.charts import colour
from mri_bundles.study.tables import Row, Tables


@dataclass(frozen=True)
class ShownArm:
    """`index` is its place in the study, `made` its provenance, and `scores` its row of arms.csv.

    `heading` sets it apart from arms that met another acquisition, and is empty if all met the same.
    """

    index: int
    made: Row
    scores: Row
    heading: str
    lines: str

    @property
    def name(self) -> str:
        return self.made["name"]

    @property
    def colour(self) -> str:
        return colour(self.index)

    @property
    def method(self) -> str:
        """A phrase that can follow "made by"."""
        return describe(self.made)

    @property
    def acquisition(self) -> str:
        """Such as "4-fold acceleration (80 of 320 lines kept; random mask)". Empty if unknown."""
        if not self.scores["acceleration"] >= 1:
            return ""
        details = "; ".join(filter(None, [self.lines and f"{self.lines} lines kept", self.scores["group"]]))
        return f"{self.scores['acceleration']:g}-fold acceleration" + f" ({details})" * bool(details)


def shown_arms(tables: Tables, results: Results) -> list[ShownArm]:
    """R1, then the others, with those of one acquisition together."""
    rows = results.arms.to_dict("records")
    groups = list(dict.fromkeys(row["group"] for row in rows))
    apart = len({row["group"] for row in rows[1:]}) > 1
    arms = [
        ShownArm(index, made, row, f"Acquisition: {row['group']}" * (apart and index > 0), _lines(tables, row["arm"]))
        for index, (made, row) in enumerate(zip(tables.provenance["arms"], rows, strict=True))
    ]
    return sorted(arms, key=lambda arm: groups.index(arm.scores["group"]))


def describe(made: Row) -> str:
    """What an arm or a detector is, from its provenance."""
    if made["command"]:
        return f"the command “{' '.join(made['command'])}”"
    if made["kind"] in ("folder", "heatmaps"):
        return "a program outside this study"
    return made.get("about_model") or "a network that the study's files define"


def _lines(tables: Tables, arm: str) -> str:
    """Such as "80 of 320", or "64–96 of 256–384" if the scans differ. Empty if unknown."""
    noted = tables.probe if tables.quality.empty and not tables.probe.empty else tables.quality
    counts = noted[noted["arm"] == arm].reindex(columns=["lines_kept", "lines_acquired"]).dropna()
    spans = ("–".join(f"{count:.0f}" for count in sorted({min(column), max(column)})) for _, column in counts.items())
    return " of ".join(spans) if len(counts) else ""
