"""What a walk through a folder turns up."""

from dataclasses import dataclass
from pathlib import Path

from mri_bundles.io.identity import ANONYMOUS, Identity


@dataclass(frozen=True)
class Scan:
    """A candidate for a case. Scans of one `study` compete for it, and `choice` tells them apart."""

    image: Path
    case: str
    study: str
    choice: str
    patient_key: str = ""  # from a header: for grouping, never written out
    centre: str = ""
    aliases: tuple[str, ...] = ()  # other names that its label may have
    description: str = ""
    identity: Identity = ANONYMOUS


@dataclass(frozen=True)
class Skipped:
    """A row of skipped.csv. One that names a case is a problem: that case is not in the list."""

    path: Path
    reason: str
    case: str = ""
    identity: Identity = ANONYMOUS


def problems_among(skipped: list[Skipped]) -> list[str]:
    """A line for each case that was left out. Files that belong to no case, such as localisers, are no problem."""
    return list(dict.fromkeys(f"{row.case}: {row.reason}" for row in skipped if row.case))
