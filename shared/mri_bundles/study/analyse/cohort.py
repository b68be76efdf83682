"""The scored patients, and the resampling of them that all statistics share."""

from math import nan

import numpy as np
import pandas as pd

from mri_bundles.metrics.statistics import Bootstrap, Resampled
from mri_bundles.study.tables import Row


class Cohort:
    """Patients are drawn with all their scans. Every arm meets the same draws, so differences are paired."""

    def __init__(self, patients: dict[str, str], *, replicates: int, seed: int) -> None:
        names, owners = np.unique(list(patients.values()), return_inverse=True)  # in the order that `Froc` uses
        self.size, self.owner = len(names), dict(zip(patients, owners, strict=True))
        self.bootstrap = Bootstrap(self.size, replicates, seed)

    def totals(self, values: pd.Series) -> np.ndarray:
        """Each patient's sum of `values`, whose index is the case."""
        return np.bincount([self.owner[case] for case in values.index], values.to_numpy(float), self.size)

    def mean(self, values: pd.Series) -> Resampled:
        """The mean over cases of the values that are defined."""
        values = values[np.isfinite(values)]
        return self.bootstrap.mean(self.totals(values), self.totals(values.notna()))

    def patient_means(self, values: pd.Series) -> np.ndarray:
        values = values[np.isfinite(values)]
        return values.groupby(self.owner).mean().to_numpy()


def with_bounds(name: str, estimate: float = nan, bounds: tuple[float, float] = (nan, nan)) -> Row:
    return {name: estimate, f"{name}_low": bounds[0], f"{name}_high": bounds[1]}
