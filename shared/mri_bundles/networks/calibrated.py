"""The brain's consistent model: parallel imaging on the scan's own calibration, with a learned prior."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mri_bundles.kspace.coils import COIL, TINY, SmoothFields, central_window, smooth_phase_of
from mri_bundles.kspace.error_estimate import expected_error, signs_of_error
from mri_bundles.kspace.fourier import keep_measured, measured_lines, power
from mri_bundles.kspace.posterior import LEAST_VARIANCE, Fit, Measurement, local_variance
from mri_bundles.kspace.virtual_coils import VirtualCoils, mixed_per_row, virtual_coils, white_lines
from mri_bundles.networks.corrector import Corrector

LINEAR_STEPS, FUSION_STEPS = (4, 4), 8  # of conjugate gradients; the linear fit renews its variance after each group
DISAGREEMENT, DOUBT = 0.3, 0.1  # how much of its distance from the linear fit, and of the detail, a prior may be off
INPUTS, OUTPUTS = 10, 4  # channels of a U-net; see `_Advice`


class _Start(NamedTuple):
    """What is known without learning: the `blurred` image, the variance of the `detail` that it lacks, and a `fit`.

    `signal` is the power that the calibration saw.
    """

    signal: Tensor
    blurred: Tensor
    detail: Tensor
    fit: Fit


class CalibratedNet(nn.Module):
    """Reconstructs zero-filled complex coil images (batch, coil, readout, phase), for any coils and Cartesian mask.

    1. The scan's own noise and two sets of sensitivities are measured, and give a linear reconstruction.
    2. Each round corrects that image with a U-net, and pulls it toward the measured lines by conjugate gradients.
    3. The last correction is fused with the measured lines, by the noise and by its own local error. So the cleaner
       and the fuller a scan is, the less the U-nets matter. One more U-net reviews the result, and it is fused again.

    Only unmeasured samples are filled in. Returns "pred", the magnitude in the input's units; "coils", the complex
    images; and outside training "error_estimate", the NMSE expected against a full scan, with its signs.
    `white_lines` describes `noise` and `calibration`. MONAI's tools give no mask: then the lines that are not empty
    count as measured, and the magnitude alone is returned.
    """

    replayable = False  # its steps depend on the data, so a CUDA graph cannot record them

    def __init__(self, *, rounds: int, widths: tuple[int, ...], gradient_steps: int, leak: float) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(Corrector(INPUTS, OUTPUTS, widths, leak) for _ in range(rounds))
        self.review = Corrector(INPUTS, OUTPUTS, widths, leak)
        self.log_trust = nn.Parameter(torch.full((rounds - 1,), -3.0))  # the last round is fused by the noise
        self.gradient_steps = gradient_steps
        self.register_load_state_dict_pre_hook(_upgrade)

    def forward(
        self, images: Tensor, mask: Tensor | None = None, noise: Tensor | None = None, calibration: Tensor | None = None
    ) -> Tensor | dict[str, Tensor]:
        outputs = self._outputs(images, mask, noise, calibration)
        return outputs["pred"] if mask is None else outputs

    def _outputs(
        self, images: Tensor, mask: Tensor | None, noise: Tensor | None, calibration: Tensor | None
    ) -> dict[str, Tensor]:
        numbers = torch.view_as_real(images).flatten(1)
        peak = torch.maximum(numbers.amax(1), -numbers.amin(1)).view(-1, 1, 1, 1)
        scaled = images * peak.clamp_min(1e-30).reciprocal()
        mask = (measured_lines(scaled) if mask is None else mask).expand(len(images), -1, -1, -1)
        if mask.all() and not self.training:
            magnitude = power(scaled).sum(COIL, keepdim=True).sqrt()
            return {"pred": magnitude * peak, "coils": images, "error_estimate": 0 * peak.flatten()}
        if mask.shape[-2] > 1 and (mask == mask[..., :1]).all() and not mask.all():  # whole rows are missing
            swapped = None if calibration is None else calibration.mT
            result = self._outputs(images.mT.contiguous(), mask[..., :1].mT, noise, swapped)
            return result | {key: result[key].mT for key in ("pred", "coils")}

        with torch.no_grad(), torch.autocast(images.device.type, enabled=False):
            scaled[peak.flatten() == 0] = 1  # an empty slice borrows a signal, and gets its zeros back from `peak`
            virtual, rows, noise_power = _calibrated(scaled, mask, noise, calibration)
            measurement = Measurement(virtual.images, mask, virtual.sensitivities)
            start = _linear_start(measurement, virtual.signal)
        fit, prior = self._learned_fit(measurement, start)

        scaled[..., rows, :] += mixed_per_row(virtual.to_coils, measurement.completed(fit.images))
        # A full scan's magnitude holds the noise of every line. That of the missing lines is known only in its power.
        missing_noise = noise_power * (1 - measurement.share)
        energy = power(scaled).sum(COIL, keepdim=True) + missing_noise + TINY**2
        result = {"pred": energy.sqrt() * peak, "coils": scaled * peak}
        if not self.training:
            noise_share = missing_noise.mean((1, 2, 3)) / images.shape[COIL] / energy.mean((1, 2, 3))
            variance = _error_of(prior, fit, start)
            signs = signs_of_error(measurement, fit.images, variance, virtual.calibration_lines, noise_share)
            result |= signs | {"error_estimate": expected_error(signs) * (peak.flatten() > 0)}
        return result

    def _learned_fit(self, measurement: Measurement, start: _Start) -> tuple[Fit, Tensor]:
        """The last fit, and the prior mean behind it."""
        advice, support = _Advice(measurement, start), start.detail / (start.detail + 1)
        fit, prior = start.fit, start.blurred
        for number, corrector in enumerate(self.rounds):
            correction, doubt = advice(corrector, fit, prior)
            fit = measurement.fit_of(fit.images + correction)
            prior = torch.cat([fit.images[:, :1], start.blurred[:, 1:]], 1)
            if number < len(self.log_trust):
                variance, steps = support / self.log_trust[number].exp(), self.gradient_steps
            else:
                variance, steps = _error_by_disagreement(prior, start), FUSION_STEPS
            fit = measurement.improve(fit, prior, variance * doubt, steps)
        variance = _error_of(prior, fit, start)
        correction, doubt = advice(self.review, fit, prior)
        fit, prior = measurement.fit_of(fit.images + correction), prior + correction
        return measurement.improve(fit, prior, variance * doubt, FUSION_STEPS), prior


class _Advice:
    """Asks one U-net after another for a correction of the first set's image, and a factor on both sets' variance.

    A U-net sees that image, its distance from the prior and from the linear fit, the second set's image, the noise
    level, and where the calibration saw signal.
    """

    def __init__(self, measurement: Measurement, start: _Start) -> None:
        self.fields, self.linear = SmoothFields(measurement.images), start.fit.images[:, :1]
        energy = power(self.linear) + 1
        self.scale = energy.sum((1, 2, 3), keepdim=True) / energy.sqrt().sum((1, 2, 3), keepdim=True)  # of tissue
        self.noise = self.scale.pow(-0.25).expand_as(energy)
        self.signal = torch.complex(*(start.signal.sqrt() / self.scale).clamp(max=3).split(1, 1))
        self.memory: Tensor | float = 0.0

    def __call__(self, corrector: nn.Module, fit: Fit, prior: Tensor) -> tuple[Tensor, Tensor]:
        image, folded = fit.images.split(1, 1)
        phase = smooth_phase_of(image.detach(), self.fields)  # without it, the U-net sees a nearly real image
        turn = phase.conj() * self.scale.reciprocal()
        others = torch.complex(power(folded.detach()).sqrt() / self.scale, self.noise)
        turned = [one * turn for one in (image, image - prior[:, :1], self.linear - image)]
        seen = torch.stack([*turned, others, self.signal], -1)
        outputs, self.memory = corrector(torch.view_as_real(seen[:, 0]).flatten(-2).movedim(-1, 1), self.memory)
        correction = torch.complex(outputs[:, :1], outputs[:, 1:2]) * (phase * self.scale)
        return functional.pad(correction, [0, 0, 0, 0, 0, 1]), (4 * (5 * outputs[:, 2:]).tanh()).exp()


def _calibrated(
    images: Tensor, mask: Tensor, noise: Tensor | None, calibration: Tensor | None
) -> tuple[VirtualCoils, slice, Tensor]:
    """The virtual coils of the rows that hold signal in any slice; those rows; and the power of the noise."""
    extras = ([None] * len(images) if extra is None else extra for extra in (noise, calibration))
    slices = list(map(white_lines, images, mask[:, 0], *extras))
    rows = range(min(one.rows.start for one in slices), max(one.rows.stop for one in slices))
    each = [virtual_coils(one, rows, own) for one, own in zip(slices, mask[:, 0], strict=True)]
    virtual = VirtualCoils(*map(torch.stack, zip(*each, strict=True)))
    return virtual, slice(rows.start, rows.stop), torch.stack([one.noise_power for one in slices])


def _linear_start(measurement: Measurement, signal: Tensor) -> _Start:
    centre = measurement.gather(keep_measured(measurement.images, central_window(measurement.mask).sqrt()))
    blurred = centre * (signal / (signal + 1))
    fit = measurement.fit_of(blurred)
    # Both overstate the detail: the first holds the aliases too, and the second is smooth.
    aliased = local_variance(fit.pull / measurement.share)
    detail = 1 / (1 / aliased + 1 / (signal + LEAST_VARIANCE))
    for steps in LINEAR_STEPS:
        fit = measurement.improve(fit, blurred, detail, steps, uncertain_first=True)
        detail = local_variance(fit.images - blurred)
    return _Start(signal, blurred, detail, fit)


def _error_by_disagreement(prior: Tensor, start: _Start) -> Tensor:
    """The variance of the prior's error, before the measured lines have shown any of it."""
    first = DISAGREEMENT * local_variance((prior - start.fit.images)[:, :1]) + DOUBT * start.detail[:, :1]
    return torch.cat([first, start.detail[:, 1:]], 1)


def _error_of(prior: Tensor, fit: Fit, start: _Start) -> Tensor:
    """The variance of the prior's error: what the measured lines show of it, and a share of the detail for the rest."""
    return local_variance(fit.images - prior) + DOUBT / 2 * start.detail


def _upgrade(network: CalibratedNet, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Make weights of release 0.2.0 fit. What they lack starts at zero, so it changes nothing until it is trained.

    Their last U-net is dropped: it would change even a fully sampled scan.
    """
    dropped = [weights.pop(name) for name in list(weights) if name.startswith(f"{prefix}image_unet.")]
    if not dropped or f"{prefix}log_trust" not in weights:
        return
    weights[f"{prefix}log_trust"] = weights[f"{prefix}log_trust"][1:-1]
    last = f"{prefix}rounds.{len(network.rounds) - 1}."
    for name in [name for name in weights if name.startswith(f"{prefix}rounds.")]:
        weight = weights[name]
        if name.endswith("enter.weight"):
            weights[name] = functional.pad(weight, [0, 0, 0, 0, 0, INPUTS - weight.shape[1]])
        if name.endswith("leave.weight"):
            weights[name] = functional.pad(weight, [0, 0, 0, 0, 0, 0, 0, 4 * OUTPUTS - len(weight)])
        if name.startswith(last):
            weights[f"{prefix}review.{name.removeprefix(last)}"] = weights[name] * (not name.endswith("leave.weight"))
