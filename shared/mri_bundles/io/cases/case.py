"""One scan of one patient, and what it is used for."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Case:
    name: str
    patient: str
    image: Path
    label: Path | None = None  # None is unknown, not negative
    split: str = ""  # "train", "val" or "test"; empty until it is assigned
    fold: int | None = None
    acquired_lines: int | None = None  # left to right
    source: str = ""  # "phantom" or "simulated" where the data is not real
