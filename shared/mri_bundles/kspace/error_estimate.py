"""The NMSE that a reconstruction is expected to have against a full scan, found without one."""

import torch
from torch import Tensor

from mri_bundles.errors import InputError
from mri_bundles.kspace.fourier import keep_measured, power
from mri_bundles.kspace.posterior import Fit, Measurement

ERROR_LIMIT = 0.2
# The weight of each sign, fitted on simulated scans by `benchmarks/brain_quality.py estimate`.
WEIGHTS = {"noise": 0.5, "unresolved": 0.79, "calibration": 1.0, "misfit": 0.8}
_TRIAL_ROWS, _TRIAL_STEPS = 48, 10
_PIXELS = (1, 2, 3)


def signs_of_error(
    measurement: Measurement, images: Tensor, variance: Tensor, calibration_lines: Tensor, noise: Tensor
) -> dict[str, Tensor]:
    """Four causes of error in each slice, as shares of its energy. `variance` is that of the prior's error.

    They are the `noise` of the missing lines; the part of the prior's error that the measured lines leave unresolved;
    the same again where few lines calibrate the coils; and what the `images` cannot explain of the measured lines.
    """
    share, coils = measurement.share.flatten(), measurement.images.shape[1]
    energy = power(images).sum(1).mean((1, 2)) + coils
    unresolved = _left_in_a_trial(measurement, variance) / energy
    residual = measurement.residual(images)
    return {
        "noise": noise,
        "unresolved": unresolved,
        "calibration": unresolved / (calibration_lines - 1).clamp_min(0.25) ** 2,  # one line shows no change across
        "misfit": (power(residual).mean(_PIXELS) / share - 1).clamp_min(0) * coils * (1 - share) / energy,
    }


def expected_error(signs: dict[str, Tensor]) -> Tensor:
    return torch.stack([WEIGHTS[name] * sign for name, sign in signs.items()]).sum(0).clamp(max=1)


def _left_in_a_trial(measurement: Measurement, variance: Tensor) -> Tensor:
    """Measure a random error of this `variance` with noise, solve for it, and return the power that is left."""
    step = max(1, variance.shape[-2] // _TRIAL_ROWS) if measurement.mask.shape[-2] == 1 else 1
    variance, sensitivities = variance[..., ::step, :], measurement.sensitivities[..., ::step, :].contiguous()
    sets, coils, *shape = sensitivities.shape[1:]
    draws = torch.randn(sets + coils, *shape, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    error, noise = draws.to(variance.device).split([sets, coils])
    error = error * variance.sqrt()
    trial = Measurement(keep_measured(noise, measurement.mask), measurement.mask, sensitivities)
    nothing = torch.zeros_like(error)
    found = trial.improve(Fit(nothing, trial.gathered + trial.normal(error)), nothing, variance, _TRIAL_STEPS).images
    return power(trial.completed(found - error)).sum(1).mean((1, 2))


def error_of_scan(estimates: Tensor, slices: Tensor) -> float:
    """One estimate from those of the `slices` (slice, ...). As in the NMSE, a slice counts by its energy."""
    energies = slices.flatten(1).double().square().sum(1)
    return float((estimates * energies).sum() / energies.sum().clamp_min(1e-300))


def refuse_unreliable(error: float, limit: float | None, scan: object) -> None:
    if limit is not None and error > limit:
        raise InputError(
            f"{scan} cannot be reconstructed reliably: the estimated error (NMSE) is {error:.2g}, and the limit is "
            f"{limit}. It has too few lines, or too few at the centre of k-space, or its lines disagree, as after "
            "motion. To see the image anyway, set error_limit to None"
        )
