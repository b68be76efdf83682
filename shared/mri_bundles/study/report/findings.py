"""What became of each lesion and false candidate, in the order of importance and in words."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mri_bundles.study.analyse import Results
from mri_bundles.study.layout import REFERENCE
from mri_bundles.study.pages.pictures import Comparison
from mri_bundles.study.pages.tables import number
from mri_bundles.study.report.pictures import CasePictures
from mri_bundles.study.tables import Row, centre, radius, records

WORST_LESIONS, WORST_INVENTED = 4, 4


@dataclass(frozen=True)
class Change:
    """A `row` of changes.csv. A place is flagged if its confidence is above `threshold`."""

    row: Row
    threshold: float

    @property
    def step(self) -> float:
        return self.row["confidence"] - self.row["reference_confidence"]

    @property
    def kind(self) -> str:
        """The list that it belongs in. A lesion that R1 did not flag either is a loss that matters less."""
        if (self.row["what"], self.row["status"]) == ("lesion", "lost"):
            return "lost" if self.row["reference_confidence"] > self.threshold else "faint"
        return "invented" if self.row["status"] == "invented" else "other"

    @property
    def name(self) -> str:
        return f"lesion {self.row['lesion']}" if self.row["what"] == "lesion" else "false candidate"

    @property
    def outcome(self) -> str:
        if self.kind == "faint":
            return "faint in R1, now gone"
        return "gone" if self.row["status"] == "lost" and self.kind == "other" else self.row["status"]

    def reading(self, column: str) -> str:
        if not (confidence := self.row[column]):
            return "not detected"
        return f"{number(confidence)}, {'flagged' if confidence > self.threshold else 'too low to flag'}"


def position(row: Row) -> str:
    return ", ".join(number(value, "z.0f") for value in centre(row))


class Findings:
    """`lists` holds every change by its kind, the largest first."""

    def __init__(self, results: Results, pictures: Mapping[str, CasePictures]) -> None:
        self.pictures = pictures
        self.changes = [Change(row, results.summary["threshold"]) for row in records(results.changes)]
        self.lists: dict[str, list[Change]] = {"lost": [], "invented": [], "faint": [], "other": []}
        for change in sorted(self.changes, key=lambda change: -abs(change.step)):
            self.lists[change.kind].append(change)

    def count(self, kind: str, arm: str) -> int:
        return sum(change.row["arm"] == arm for change in self.lists[kind])

    def view(self, changes: Sequence[Change]) -> Comparison | None:
        """R1 beside the arms of `changes`, which are all about one place. None if the case has no pictures."""
        first, row = changes[0], changes[0].row
        if row["case"] not in self.pictures:
            return None
        notes = {REFERENCE: first.reading("reference_confidence")}
        notes |= {change.row["arm"]: f"{change.outcome}: {change.reading('confidence')}" for change in changes}
        caption = f"{number(row['volume_ml'], '.2f')} ml at {position(row)} mm (RAS)"
        return self.pictures[row["case"]].close_up(
            f"{row['case']}, {first.name}", caption, notes, centre(row), radius(row)
        )

    def worst_lesions(self, arms: Sequence[str]) -> list[Comparison]:
        """The lesions that R1 flags and whose losses, over all arms, are the largest. The tiles follow `arms`."""
        lesions = defaultdict(list)
        for change in sorted(self.changes, key=lambda change: arms.index(change.row["arm"])):
            if change.row["what"] == "lesion":
                lesions[change.row["case"], change.row["lesion"]].append(change)
        loss = {
            key: sum(change.step for change in changes if change.kind == "lost") for key, changes in lesions.items()
        }
        worst = sorted(filter(loss.get, loss), key=loss.__getitem__)[:WORST_LESIONS]
        return [view for key in worst if (view := self.view(lesions[key]))]

    def worst_invented(self) -> list[Comparison]:
        """At most one for each case, since several arms often invent the same finding."""
        largest: dict[str, Change] = {}
        for change in self.lists["invented"]:
            largest.setdefault(change.row["case"], change)
        return [view for change in list(largest.values())[:WORST_INVENTED] if (view := self.view([change]))]
