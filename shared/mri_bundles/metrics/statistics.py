"""Paired comparisons over patients: the bootstrap, the non-inferiority verdict and the paper's own tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, isnan, log, nan

import numpy as np
from scipy import stats

FEWEST_LESIONS = 20
WEIGHTS_AT_ONCE = 2**18

Statistic = Callable[[np.ndarray], np.ndarray]
"""From patient weights, (patient, replicate), to one value per replicate."""


@dataclass(frozen=True)
class Resampled:
    """A statistic of the cohort, of its bootstrap replicates, and of the cohort without each patient in turn."""

    estimate: float
    replicates: np.ndarray
    jackknife: np.ndarray

    def __sub__(self, other: "Resampled") -> "Resampled":
        """The paired difference of two statistics from one `Bootstrap`."""
        return Resampled(
            self.estimate - other.estimate, self.replicates - other.replicates, self.jackknife - other.jackknife
        )

    def interval(self, tail: float = 0.025) -> tuple[float, float]:
        """The BCa bounds (Efron 1987) that each leave out `tail`, with Student's quantile in place of the normal one.

        Few patients move a paired pAUC, however large the cohort, so the plain bounds are too narrow. The degrees of
        freedom are the effective number of those patients; benchmarks/calibration.py measures the result.
        """
        replicates, jackknife = (values[np.isfinite(values)] for values in (self.replicates, self.jackknife))
        if not (replicates.size and jackknife.size):
            return nan, nan
        tails = np.array([tail, 1 - tail])
        influence = jackknife.mean() - jackknife
        if length := np.linalg.norm(influence):
            influence /= length
            tied = np.isclose(replicates, self.estimate, rtol=0, atol=1e-12)
            bias = stats.norm.ppf(np.clip(np.where(tied, 0.5, replicates < self.estimate).mean(), *tails))
            shifted = bias + stats.t.ppf(tails, df=max(1 / (influence**4).sum(), 2))
            tails = stats.norm.cdf(bias + shifted / np.maximum(1 - shifted * (influence**3).sum() / 6, 1e-9))
        low, high = np.quantile(replicates, tails)
        return float(low), float(high)


class Bootstrap:
    """Patients drawn with replacement, held as counts. Every statistic meets the same draws, so they are paired."""

    def __init__(self, patients: int, replicates: int, seed: int) -> None:
        random, width = np.random.default_rng(seed), max(WEIGHTS_AT_ONCE // patients, 1)
        self.patients, self.width, self.blocks = patients, width, []
        for start in range(0, replicates, width):
            count = min(width, replicates - start)
            cells = random.integers(patients, size=(patients, count)) * count + np.arange(count)
            self.blocks.append(np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(np.int8))

    def replicates(self, statistic: Statistic) -> np.ndarray:
        """The statistic of every draw, along its last axis."""
        return np.concatenate([statistic(block.astype(float)) for block in self.blocks], axis=-1)

    def __call__(self, statistic: Statistic) -> Resampled:
        everyone = np.arange(self.patients)
        # The last column leaves nobody out: it is the estimate.
        left_out = np.array_split(np.arange(self.patients + 1), self.patients // self.width + 1)
        with np.errstate(invalid="ignore"):  # A cohort of one has nobody left.
            values = np.concatenate([statistic((everyone[:, None] != part).astype(float)) for part in left_out])
        return Resampled(float(values[-1]), self.replicates(statistic), values[:-1])

    def mean(self, totals: np.ndarray, counts: np.ndarray) -> Resampled:
        """The mean over cases, from each patient's total and number of cases."""
        return self(lambda weights: totals @ weights / np.where((cases := counts @ weights) > 0, cases, nan))


def mean_bounds(mean: Resampled) -> tuple[float, float]:
    """The 95% bounds of a mean over patients: the wider of BCa's and Student's on each side.

    A bootstrap never leaves the range of its patients, which is too narrow when they are few.
    """
    influence = mean.estimate - mean.jackknife
    if not np.isfinite(influence).all():  # one patient holds all the data
        return nan, nan
    patients = max(int(np.count_nonzero(~np.isclose(influence, 0, atol=1e-14))), 2)
    reach = stats.t.ppf(0.975, patients - 1) * np.linalg.norm(influence) * ((patients - 1) / patients) ** 0.5
    low, high = mean.interval()
    return min(low, mean.estimate - reach), max(high, mean.estimate + reach)


def too_few_for_a_verdict(lesions: int, lesion_patients: int) -> bool:
    return lesions < FEWEST_LESIONS or lesion_patients < 2


def unseen_loss(lesion_patients: int, tail: float) -> float:
    """The exact binomial bound for no event: an arm could fail this share of patients, yet none of these."""
    return 1 - tail ** (1 / lesion_patients) if lesion_patients else nan


def fewest_lesion_patients(margin: float, tail: float) -> int:
    """The least number of patients with lesions whose `unseen_loss` is within the margin."""
    return ceil(log(tail) / log(1 - margin))


def pauc_bounds(pauc: Resampled, tail: float, *, lesion_patients: int, least: float = -1) -> tuple[float, float]:
    """The bounds of a normalised pAUC (`least` is 0), or of a difference of two, that each leave out at most `tail`.

    The bootstrap interval is too narrow in two cases. With few patients, it never leaves their range: each bound is
    therefore at least as far out as Student's. And no lesion may happen to be lost or gained in these patients: each
    bound therefore leaves room for what the cohort could have missed, unless a loss is already shown.
    """
    if lesion_patients < 2:
        return nan, nan
    low, high = pauc.interval(tail)
    error = np.nanstd(pauc.replicates) * (lesion_patients / (lesion_patients - 1)) ** 0.5
    reach = stats.t.isf(tail, lesion_patients - 1) * error
    low, high = min(low, pauc.estimate - reach), max(high, pauc.estimate + reach)
    unseen = unseen_loss(lesion_patients, tail)
    low, high = min(low, pauc.estimate - unseen), high if high < 0 else max(high, pauc.estimate + unseen)
    return float(np.maximum(low, least)), float(np.minimum(high, 1))


def sensitivity_band(
    estimate: np.ndarray, replicates: np.ndarray, *, lesion_patients: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pointwise 95% bounds of a FROC curve, from its `replicates` (point, replicate).

    They are the bootstrap's percentiles, or Wilson's bounds for that many patients where those are wider.
    """
    low, high = np.nanquantile(replicates, [0.025, 0.975], axis=1)
    weight = stats.norm.ppf(0.975) ** 2 / lesion_patients
    reach = np.sqrt(weight * (estimate * (1 - estimate)).clip(0) + weight**2 / 4)
    wilson_low, wilson_high = ((estimate + weight / 2 + side * reach) / (1 + weight) for side in (-1, 1))
    return np.minimum(low, wilson_low).clip(0, 1), np.maximum(high, wilson_high).clip(0, 1)


def verdict(low: float, high: float, *, margin: float, lesions: int, reference_low: float) -> str:
    """Judge the bounds of (arm − reference) against the declared margin.

    Unless the reference's own lower bound exceeds the margin, even blank images would be non-inferior.
    """
    if lesions < FEWEST_LESIONS or isnan(low) or not reference_low > margin:
        return "no verdict"
    return "non-inferior" if low > -margin else "inferior" if high < -margin else "inconclusive"


def permutation_p(higher: Sequence[float], lower: Sequence[float]) -> float:
    """The exact, unpaired, one-sided test that the mean of `higher` exceeds that of `lower`."""
    if min(len(higher), len(lower)) < 2 or np.isnan([*higher, *lower]).any():
        return nan
    # Whole numbers keep equal sums equal, in whatever order they are added.
    samples = [np.round(np.multiply(sample, 1e10)) for sample in (higher, lower)]
    test = stats.permutation_test(samples, lambda a, _, axis: a.sum(axis), n_resamples=np.inf, alternative="greater")
    return float(test.pvalue)


def wilcoxon_p(differences: np.ndarray) -> float:
    """The two-sided signed-rank test of paired differences; 1 when nothing differs."""
    return float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0


def cohens_kappa(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of two yes-or-no ratings, for each column of `weights`; NaN where chance alone would agree on everything."""
    agreed, yes_first, yes_second = np.array([first == second, first, second]) @ weights / weights.sum(axis=0)
    chance = yes_first * yes_second + (1 - yes_first) * (1 - yes_second)
    return (agreed - chance) / np.where(chance < 1, 1 - chance, nan)
