"""The brain's consistent model: parallel imaging on the scan's own calibration, with a learned prior."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mri_bundles.kspace.coils import COIL, TINY, SmoothFields, central_window, root_sum_of_squares, smooth_phase_of
from mri_bundles.kspace.error_estimate import expected_error, signs_of_error
from mri_bundles.kspace.fourier import keep_measured, measured_lines, power
from mri_bundles.kspace.posterior import LEAST_VARIANCE, Fit, Measurement, local_variance
from mri_bundles.kspace.virtual_coils import VirtualCoils, mixed_per_row, virtual_coils
from mri_bundles.networks.consistent import Corrector

LINEAR_STEPS, FUSION_STEPS = (3, 3), (6, 6)  # of conjugate gradients; the variance is renewed after each group
DISAGREEMENT, DOUBT = 0.3, 0.1  # how much of its distance from the linear fit, and of the detail, a prior may be off


class _Start(NamedTuple):
    """What is known without learning: the `blurred` image, the variance of the `detail` that it lacks, and a `fit`."""

    blurred: Tensor
    detail: Tensor
    fit: Fit


class CalibratedNet(nn.Module):
    """Reconstructs zero-filled complex coil images (batch, coil, readout, phase), for any coils and Cartesian mask.

    1. The scan's own noise and two sets of sensitivities are measured, and give a linear reconstruction.
    2. Each round corrects that image with a U-net, and pulls it toward the measured lines by conjugate gradients.
    3. The last correction is fused with the measured lines, by the noise and by its own local error. So the cleaner
       and the fuller a scan is, the less the U-nets matter. Training leaves this step out.

    Only unmeasured samples are filled in. Returns "pred", the magnitude in the input's units; "coils", the complex
    images; and outside training "error_estimate", the NMSE expected against a full scan, with its signs. Without a
    mask, the lines that are not empty count as measured. `virtual_coils` describes `noise` and `calibration`.
    """

    replayable = False  # its steps depend on the data, so a CUDA graph cannot record them

    def __init__(self, *, rounds: int, widths: tuple[int, ...], gradient_steps: int, leak: float) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(Corrector(4, 2, widths, leak) for _ in range(rounds))
        self.log_trust = nn.Parameter(torch.full((rounds + 1,), -3.0))  # the first is idle: ConsistentNet's layout
        self.gradient_steps = gradient_steps
        self.register_load_state_dict_pre_hook(_drop_image_unet)

    def forward(
        self, images: Tensor, mask: Tensor | None = None, noise: Tensor | None = None, calibration: Tensor | None = None
    ) -> dict[str, Tensor]:
        peak = torch.view_as_real(images).abs().amax((1, 2, 3, 4))[:, None, None, None]
        scaled = torch.view_as_complex(torch.view_as_real(images) / peak.clamp_min(1e-30)[..., None])
        mask = (measured_lines(scaled) if mask is None else mask).expand(len(images), -1, -1, -1)
        if mask.all() and not self.training:
            return {
                "pred": power(scaled).sum(COIL, True).sqrt() * peak,
                "coils": images,
                "error_estimate": 0 * peak.flatten(),
            }
        if (mask == mask[..., :1]).all() and not mask.all():  # whole rows are missing, so the axes are swapped
            result = self(
                images.mT.contiguous(), mask[..., :1].mT, noise, None if calibration is None else calibration.mT
            )
            return result | {key: result[key].mT for key in ("pred", "coils")}

        with torch.no_grad(), torch.autocast(images.device.type, enabled=False):
            scaled[peak.flatten() == 0] = 1  # an empty slice borrows a signal, and gets its zeros back from `peak`
            extras = ([None] * len(images) if extra is None else extra for extra in (noise, calibration))
            virtual = VirtualCoils(
                *map(torch.stack, zip(*map(virtual_coils, scaled, mask[:, 0], *extras), strict=True))
            )
            measurement = Measurement(virtual.images, mask, virtual.sensitivities)
            start = _linear_start(measurement, virtual.signal)
        fit, prior = self._learned_rounds(measurement, start)
        if not self.training:
            fit = _fused(measurement, start, fit, prior)

        filled = measurement.spread(fit.images) + fit.residual - measurement.images
        coils = scaled + mixed_per_row(virtual.to_coils, filled)
        # A full scan's magnitude holds the noise of every line. That of the missing lines is known only in its power.
        missing_noise = virtual.noise_power.view(-1, 1, 1, 1) * (1 - measurement.share)
        magnitude = (power(coils).sum(COIL, keepdim=True) + missing_noise + TINY**2).sqrt()
        result = {"pred": magnitude * peak, "coils": coils * peak}
        if not self.training:
            signs = signs_of_error(virtual, measurement, fit, _error_of(prior, fit, start), magnitude)
            result |= signs | {"error_estimate": expected_error(signs) * (peak.flatten() > 0)}
        return result

    def _learned_rounds(self, measurement: Measurement, start: _Start) -> tuple[Fit, Tensor]:
        """The last fit, and the prior mean behind it. The U-nets see the first set's image alone."""
        fields = SmoothFields(measurement.images)
        scale = root_sum_of_squares(measurement.images).mean((1, 2, 3), keepdim=True)
        support = start.detail / (start.detail + 1)
        fit, prior = start.fit, start.blurred
        memory: Tensor | float = 0.0
        for corrector, trust in zip(self.rounds, self.log_trust[1:].exp(), strict=True):
            image, folded = fit.images.split(1, 1)
            phase = smooth_phase_of(image.detach() / scale, fields)  # without it, the U-net sees a nearly real image
            seen, pull = (one * (phase.conj() / scale) for one in (image, image - prior[:, :1]))
            correction, memory = corrector(torch.cat([seen.real, seen.imag, pull.real, pull.imag], 1), memory)
            image = image + torch.complex(*correction.split(1, 1)) * (phase * scale)
            prior = torch.cat([image, start.blurred[:, 1:]], 1)
            fit = measurement.fit_of(torch.cat([image, folded], 1))
            fit = measurement.improve(fit, prior, support / trust, self.gradient_steps)
        return fit, prior


def _linear_start(measurement: Measurement, signal: Tensor) -> _Start:
    centre = keep_measured(measurement.images, central_window(measurement.mask).sqrt())
    blurred = measurement.gather(centre) * (signal / (signal + 1))
    fit = measurement.fit_of(blurred)
    # Both overstate the detail: the first holds the aliases too, and the second is smooth.
    aliased = local_variance(measurement.gather(fit.residual) / measurement.share)
    detail = 1 / (1 / aliased + 1 / (signal + LEAST_VARIANCE))
    for steps in LINEAR_STEPS:
        fit = measurement.improve(fit, blurred, detail, steps, uncertain_first=True)
        detail = local_variance(fit.images - blurred)
    return _Start(blurred, detail, fit)


def _fused(measurement: Measurement, start: _Start, fit: Fit, prior: Tensor) -> Fit:
    variance = DISAGREEMENT * local_variance((prior - start.fit.images)[:, :1]) + DOUBT * start.detail[:, :1]
    variance = torch.cat([variance, start.detail[:, 1:]], 1)
    for steps in FUSION_STEPS:
        fit = measurement.improve(fit, prior, variance, steps)
        variance = _error_of(prior, fit, start)
    return fit


def _error_of(prior: Tensor, fit: Fit, start: _Start) -> Tensor:
    """The variance of the prior's error: what the measured lines show of it, and a share of the detail for the rest."""
    return local_variance(fit.images - prior) + DOUBT / 2 * start.detail


def _drop_image_unet(_: nn.Module, weights: dict[str, Tensor], prefix: str, *__: Any) -> None:
    """Weights of a `ConsistentNet` fit, but for its last U-net, which would change even a fully sampled scan."""
    for name in [name for name in weights if name.startswith(f"{prefix}image_unet.")]:
        del weights[name]
