"""The consistent model for one coil and a mask of whole lines, as the prostate bundle simulates them."""

import torch
from torch import Tensor, nn

from mri_bundles.kspace.coils import SmoothFields, estimate_sensitivities, root_sum_of_squares, smooth_phase_of
from mri_bundles.kspace.fourier import keep_measured, measured_lines
from mri_bundles.networks.corrector import Corrector


def missing_share(mask: Tensor) -> Tensor:
    """The share of lines that each `mask` (..., phase) leaves out between its first line and its last.

    The lines beyond those do not count: a scanner that interpolates its images never acquires them.
    """
    between = (mask.cumsum(-1) > 0) & (mask.flip(-1).cumsum(-1) > 0).flip(-1)
    return 1 - mask.sum(-1, keepdim=True) / between.sum(-1, keepdim=True)


class SingleCoilNet(nn.Module):
    """A zero-filled complex image (batch, 1, readout, phase) and its mask to a magnitude in the same units.

    With one coil, the sensitivity is the image's smooth phase, and the step toward the measured lines has a closed
    form. The U-nets learn corrections whose size suits sparse masks; under a denser mask these overshoot and grow
    into stripes. So they shrink in proportion once less than `full_step_from` of the lines is missing, and a fully
    sampled image comes back unchanged.
    """

    def __init__(self, *, rounds: int, widths: tuple[int, ...], leak: float, full_step_from: float) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(Corrector(4, 2, widths, leak) for _ in range(rounds))
        self.log_trust = nn.Parameter(torch.full((rounds + 1,), -3.0))  # the first is idle; checkpoints hold it
        self.image_unet = Corrector(2, 1, widths, leak)
        self.full_step_from = full_step_from

    def forward(self, images: Tensor, mask: Tensor | None = None) -> Tensor:
        peak = torch.view_as_real(images).abs().amax((1, 2, 3, 4)).clamp_min(1e-30)[:, None, None, None]
        scale = peak * root_sum_of_squares(images / peak).mean((1, 2, 3), keepdim=True)
        measured, fields = images * scale.reciprocal(), SmoothFields(images)
        mask = measured_lines(measured) if mask is None else mask
        step = (missing_share(mask) / self.full_step_from).clamp_max(1)
        phase = estimate_sensitivities(measured, mask, fields)
        image, pull = measured * phase.conj(), torch.zeros_like(measured)
        memory: Tensor | float = 0.0
        for corrector, trust in zip(self.rounds, self.log_trust[1:].exp(), strict=True):
            # The image's smooth phase moves into `phase`, so that the U-net sees a nearly real image.
            turn = smooth_phase_of(image.detach(), fields)
            phase, back = phase * turn, turn.conj_physical()
            image, pull = image * back, pull * back
            correction, memory = corrector(_as_channels(image, pull), memory)
            prior = torch.addcmul(image, torch.complex(correction[:, :1], correction[:, 1:]), step)
            error = (measured - keep_measured(phase * prior, mask)) * phase.conj()
            pull = error * (1 + trust).reciprocal()
            image = prior + pull
        consistent = root_sum_of_squares(prior + error)
        correction, _ = self.image_unet(torch.cat([consistent, root_sum_of_squares(image)], 1), memory)
        # No measured line checks this last correction, so it fades sooner than the others.
        result = (consistent + step**3 * correction) * scale
        return result if self.training else result.clamp_min(0)


def _as_channels(*images: Tensor) -> Tensor:
    """The real and imaginary parts of `images` (batch, 1, height, width), channels last as the U-nets want them."""
    return torch.view_as_real(torch.stack([image[:, 0] for image in images], -1)).flatten(-2).movedim(-1, 1)
