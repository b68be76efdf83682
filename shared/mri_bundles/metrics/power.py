"""How many patients a verdict needs, from the spread that a study or a pilot has measured."""

from dataclasses import dataclass
from math import ceil, floor, log10, nan

import numpy as np
from scipy import stats

from mri_bundles.metrics.statistics import FEWEST_LESIONS, Resampled, unseen_loss

POWER = 0.8
FEWEST_PATIENTS, MOST_PATIENTS = 20, 100_000


@dataclass(frozen=True)
class Spread:
    """The standard `deviation` of a difference in pAUC, and its degrees of `freedom`, per patient with lesions."""

    deviation: float
    freedom: float

    @classmethod
    def of(cls, difference: Resampled, lesion_patients: int) -> "Spread":
        influence = np.nan_to_num(np.nanmean(difference.jackknife) - difference.jackknife)
        freedom = (influence**2).sum() ** 2 / (influence**4).sum() if influence.any() else lesion_patients
        return cls(float(np.nanstd(difference.replicates)) * lesion_patients**0.5, freedom / lesion_patients)


@dataclass(frozen=True)
class Design:
    """A study in which a share `prevalence` of patients has `lesions_each`, and each bound leaves out `tail`."""

    margin: float
    tail: float
    prevalence: float
    lesions_each: float = 1

    def power(self, patients: int, spread: Spread, difference: float) -> float:
        """The chance of the right verdict if the true difference from R1 is `difference`.

        The bound lies as far from the estimate as `pauc_bounds` puts it. The result is averaged over how many
        patients turn out to have lesions.
        """
        with_lesions = stats.binom.ppf(np.linspace(0.01, 0.99, 50), patients, self.prevalence).clip(1)
        error = max(spread.deviation, 1e-9) / np.sqrt(with_lesions)
        quantile = stats.t.isf(self.tail, np.maximum(spread.freedom * with_lesions, 2))
        unseen = [unseen_loss(count, self.tail) for count in with_lesions] if difference > -self.margin else 0
        reach = np.maximum(quantile * error, unseen)
        enough_lesions = with_lesions * self.lesions_each >= FEWEST_LESIONS
        return float((stats.norm.cdf((abs(difference + self.margin) - reach) / error) * enough_lesions).mean())

    def patients_needed(self, spread: Spread, difference: float, power: float = POWER) -> float:
        """Patients in all, rounded up to two digits. NaN if `difference` is too near the margin for any cohort."""
        too_few, enough = FEWEST_PATIENTS - 1, MOST_PATIENTS
        if not self.power(enough, spread, difference) >= power:
            return nan
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            too_few, enough = (too_few, middle) if self.power(middle, spread, difference) >= power else (middle, enough)
        unit = 10 ** (floor(log10(enough)) - 1)
        return ceil(enough / unit) * unit
