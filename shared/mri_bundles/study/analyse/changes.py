"""What became of each lesion and each false candidate between the reference and an arm.

A detector names candidates down to almost no confidence, so "flagged" means above one threshold: the one that
the reference would be read at. The arm is held to the same, as the detector is never tuned per arm.
"""

from collections import defaultdict
from collections.abc import Iterator
from math import dist

import numpy as np
import pandas as pd

from mri_bundles.metrics.matching import pair_up
from mri_bundles.study.layout import REFERENCE
from mri_bundles.study.tables import PLACE, Row, Tables, centre, radius, records

COLUMNS = ("arm", "case", "what", "lesion", "status", "reference_confidence", "confidence", *PLACE)
# By whether the reference shows it, and whether the arm does.
LESION_STATUS = {(True, True): "kept", (True, False): "lost", (False, True): "gained", (False, False): "missed"}
FALSE_STATUS = {(True, True): "kept", (True, False): "lost", (False, True): "invented"}
Pair = tuple[Row, float, float]  # a place, and its confidence in the reference and in the arm


def operating_threshold(tables: Tables, false_positives_per_patient: float) -> float:
    """The lowest confidence that candidates must exceed for the reference to stay within that many."""
    false = sorted(tables.readings(REFERENCE).query("kind == 'false_positive'")["confidence"], reverse=True)
    allowed = int(false_positives_per_patient * len(set(tables.patients.values())) + 1e-9)
    return false[allowed] if allowed < len(false) else 0.0


def changes(tables: Tables, arm: str, threshold: float) -> pd.DataFrame:
    """A row for every lesion, and for every false candidate above `threshold` on either side; largest change first."""
    before, after = _by_case(tables, REFERENCE), _by_case(tables, arm)
    rows: list[Row] = []
    for case in tables.patients:
        for what, statuses, pairs in (
            ("lesion", LESION_STATUS, _lesion_pairs(before[case], after[case])),
            ("false candidate", FALSE_STATUS, _false_pairs(before[case], after[case])),
        ):
            for place, old, new in pairs:
                shown = (old > threshold, new > threshold)
                if what == "lesion" and not any(shown) and not (old and new):
                    shown = (old > 0, new > 0)  # however faint, a hit that vanishes altogether is lost
                if status := statuses.get(shown):
                    change = {"what": what, "status": status, "reference_confidence": old, "confidence": new}
                    rows.append(place | {"arm": arm} | change)
    rows.sort(key=lambda row: -abs(row["confidence"] - row["reference_confidence"]))
    return pd.DataFrame(rows, columns=COLUMNS)


def counts(changed: pd.DataFrame) -> Row:
    """How many lesions and false candidates have each status."""
    found = changed.value_counts(["what", "status"])
    return {
        f"{prefix}_{status}": int(found.get((what, status), 0))
        for prefix, what, statuses in (("lesions", "lesion", LESION_STATUS), ("false", "false candidate", FALSE_STATUS))
        for status in statuses.values()
    }


def _by_case(tables: Tables, arm: str) -> dict[str, list[Row]]:
    cases = defaultdict(list)
    for row in records(tables.readings(arm)):
        cases[row["case"]].append(row)
    return cases


def _lesion_pairs(before: list[Row], after: list[Row]) -> Iterator[Pair]:
    now = {row["lesion"]: row["confidence"] for row in after if row["kind"] in ("hit", "miss")}
    for row in before:
        if row["kind"] in ("hit", "miss"):
            yield row, row["confidence"], now[row["lesion"]]


def _false_pairs(before: list[Row], after: list[Row]) -> Iterator[Pair]:
    """Every false positive of either side once. Its `partner` is the one in the reference that it overlaps."""
    unpaired = {row["candidate"]: row for row in before if row["kind"] == "false_positive"}
    now = [row for row in after if row["kind"] == "false_positive"]
    partners = [row["partner"] for row in now]
    if None in partners:
        partners = _nearest(now, list(unpaired.values()))
    for row, partner in zip(now, partners, strict=True):
        yield row, unpaired.pop(partner)["confidence"] if partner else 0.0, row["confidence"]
    for row in unpaired.values():
        yield row, row["confidence"], 0.0


def _nearest(rows: list[Row], others: list[Row]) -> list[int]:
    """Partners for tables that record none: spheres of the two volumes must touch, and the closest come first."""
    closeness = np.zeros((len(rows), len(others)))
    for (i, j), _ in np.ndenumerate(closeness):
        closeness[i, j] = 1 - dist(centre(rows[i]), centre(others[j])) / (radius(rows[i]) + radius(others[j]) + 1e-9)
    paired = pair_up(closeness)
    return [others[paired[index]]["candidate"] if index in paired else 0 for index in range(len(rows))]
