"""Where a study keeps what. Each stage turns one folder of whole scans into another."""

from dataclasses import dataclass
from pathlib import Path

from mri_bundles.io.files import file_stem

REFERENCE = "R1"
PRIMARY = "ensemble"  # the detector that verdicts rest on, also where it has no folds
ARM_PARTS = ("images", "masks", "heatmaps", "folds", "facts", "scores", "work")


@dataclass(frozen=True)
class Layout:
    output: Path

    @property
    def tables(self) -> Path:
        return self.output / "tables"

    def arm(self, arm: str, part: str) -> Path:
        """The folder of one of `ARM_PARTS`."""
        return self.output / "arms" / file_stem(arm) / part

    def mask(self, case: str) -> Path:
        return volume_file(self.arm(REFERENCE, "masks"), case)

    def image(self, arm: str, case: str) -> Path:
        return volume_file(self.arm(arm, "images"), case)

    def heatmap(self, arm: str, case: str) -> Path:
        return volume_file(self.arm(arm, "heatmaps"), case)

    def heatmaps(self, arm: str, case: str, folds: int) -> dict[str, Path]:
        """By detector: the primary heatmap, then each fold's."""
        of_folds = {name: volume_file(self.arm(arm, "folds") / name, case) for name in detector_names(folds)[1:]}
        return {PRIMARY: self.heatmap(arm, case)} | of_folds

    def facts(self, arm: str, case: str) -> Path:
        """What was noted while the image was made, such as the lines that the mask kept."""
        return self.arm(arm, "facts") / f"{file_stem(case)}.json"

    def scores(self, arm: str, case: str) -> Path:
        return self.arm(arm, "scores") / f"{file_stem(case)}.json"

    def probe(self, arm: str) -> Path:
        return self.output / "probe" / file_stem(arm)

    def log(self, step: str) -> Path:
        return self.output / "logs" / f"{file_stem(step)}.log"


def volume_file(folder: Path, case: str) -> Path:
    return folder / f"{file_stem(case)}.nii.gz"


def detector_names(folds: int) -> list[str]:
    return [PRIMARY, *(f"fold{fold}" for fold in range(folds))]
