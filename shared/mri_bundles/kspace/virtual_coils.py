"""From a scanner's coils to a few virtual ones with white noise and known sensitivities."""

from typing import NamedTuple

import torch
from torch import Tensor

from mri_bundles.errors import InputError
from mri_bundles.kspace.calibration import calibrate, central_block
from mri_bundles.kspace.fourier import fftc, power, zero_filled
from mri_bundles.kspace.noise import noise_covariance, whitening, without_spikes

MOST_COILS = 12
COILS_PER_ROW = 6


class VirtualCoils(NamedTuple):
    """One slice, or with a first axis more, a batch. The noise of `images` has variance one where all is measured."""

    images: Tensor  # (virtual coil, readout, phase), zero-filled and without spikes
    sensitivities: Tensor  # (set, virtual coil, readout, phase)
    signal: Tensor  # (set, readout, phase): the power that the calibration saw
    to_coils: Tensor  # (1 or readout, coil, virtual coil)
    noise_power: Tensor  # of all the scanner's coils together, in a pixel of a full scan
    calibration_lines: Tensor


def virtual_coils(
    images: Tensor, mask: Tensor, noise: Tensor | None = None, calibration: Tensor | None = None
) -> VirtualCoils:
    """Of zero-filled `images` (coil, readout, phase) scaled to about one, and their `mask` (1 or readout, phase).

    `noise` is a noise scan (coil, sample). `calibration` is the centre of k-space (coil, row, line) from a separate
    scan with the same field of view. Both may have any scale.
    """
    _, height, width = images.shape
    whole_lines = len(mask) == 1
    kspace, mask = fftc(images), mask.expand(height, width)
    energy = power(kspace).sum(0)
    sampled = mask & (energy > 1e-13 * energy.max())  # zero padding is known, but it holds no noise
    kspace = without_spikes(kspace, sampled)
    block = kspace[:, *central_block(mask & sampled.any(0))]
    covariance = noise_covariance(kspace, sampled, block, noise)
    if calibration is not None and (separate := _filled_block(calibration)).shape[-1] > block.shape[-1]:
        block = separate * energy.max().sqrt()  # its own noise is unknown, so it is taken to be as clean as the scan
    if not block.any():
        raise InputError(
            "The centre of k-space is not measured, and there is no calibration scan, so the coils' sensitivities "
            "are unknown. Export the scan with its calibration lines, or zero-fill it with naive.json"
        )
    white = whitening(covariance)
    samples = white @ block.flatten(1)
    strongest = torch.linalg.eigh(samples @ samples.mH).eigenvectors[:, -MOST_COILS:]
    to_virtual = strongest.mH @ white
    columns = mask.any(0).nonzero()[:, 0]
    lines = torch.tensordot(to_virtual, kspace[..., columns], 1)
    virtual = VirtualCoils(
        zero_filled(lines, columns, width, range(height)),
        *calibrate(torch.tensordot(to_virtual, block, 1), (height, width)),
        torch.linalg.solve(white, strongest)[None],
        covariance.trace().real,
        torch.tensor(min(block.shape[1:]), device=block.device),
    )
    return _fewer_per_row(virtual) if whole_lines and len(lines) > COILS_PER_ROW else virtual


def _filled_block(calibration: Tensor) -> Tensor:
    """`calibration` with a peak of one, and without the zeros around it."""
    scaled = calibration / calibration.abs().max().clamp_min(1e-30)
    filled = power(scaled).sum(0) > 1e-13
    return scaled[:, filled.any(1)][..., filled.any(0)]


def mixed_per_row(matrices: Tensor, images: Tensor) -> Tensor:
    """Coil `images` (..., coil, readout, phase) through `matrices` (..., 1 or readout, new coil, coil)."""
    return (matrices @ images.transpose(-3, -2)).transpose(-3, -2).contiguous()


def _fewer_per_row(virtual: VirtualCoils) -> VirtualCoils:
    """Under a mask of whole lines each row is a problem of its own, and a few mixtures of coils describe one row."""
    every = (..., slice(None, None, 4))  # sensitivities are smooth
    seen = virtual.sensitivities[every] * (virtual.signal[every][:, None] + 0.01).sqrt()
    rows = seen.permute(2, 1, 0, 3).flatten(2)
    strongest = torch.linalg.eigh(rows @ rows.mH).eigenvectors[..., -COILS_PER_ROW:]
    return virtual._replace(
        images=mixed_per_row(strongest.mH, virtual.images),
        sensitivities=mixed_per_row(strongest.mH, virtual.sensitivities),
        to_coils=virtual.to_coils @ strongest,
    )
