"""From a scanner's coils to a few virtual ones with white noise and known sensitivities."""

from typing import NamedTuple

import torch
from torch import Tensor

from mri_bundles.errors import InputError
from mri_bundles.kspace.calibration import calibrate, central_block, enlarged
from mri_bundles.kspace.coils import root_sum_of_squares
from mri_bundles.kspace.fourier import fftc, ifftc, lines_of, power, zero_filled
from mri_bundles.kspace.noise import noise_covariance, whitening, without_spikes

MOST_COILS = 12
COILS_PER_ROW = 6
FAULTY = 4  # noise above this many times that of the median coil is a fault, which no result should imitate
AIR = 1.5  # a row with less than this many times the power of its noise is air
MARGIN = 1 / 32  # of the rows; the air that is kept above and below the head


class WhiteLines(NamedTuple):
    """The measured lines of one slice in its strongest virtual coils, without spikes. Their noise has variance one."""

    lines: Tensor  # (virtual coil, readout, column)
    columns: Tensor
    block: Tensor  # (virtual coil, row, line): the fully sampled centre of k-space
    to_coils: Tensor  # (coil, virtual coil)
    noise_power: Tensor  # (1, readout, 1): of all the scanner's coils together, in a pixel of a full scan
    rows: range  # of the image; the others hold nothing but noise


class VirtualCoils(NamedTuple):
    """Some rows of one slice, or with a first axis more, of a batch."""

    images: Tensor  # (virtual coil, row, phase), zero-filled
    sensitivities: Tensor  # (set, virtual coil, row, phase)
    signal: Tensor  # (set, row, phase): the power that the calibration saw, over that of the noise
    to_coils: Tensor  # (1 or row, coil, virtual coil)
    calibration_lines: Tensor


def white_lines(
    images: Tensor, mask: Tensor, noise: Tensor | None = None, calibration: Tensor | None = None
) -> WhiteLines:
    """Of zero-filled `images` (coil, readout, phase) scaled to about one, and their `mask` (1 or readout, phase).

    `noise` is a noise scan (coil, sample). `calibration` is the centre of k-space (coil, row, line) from a separate
    scan with the same field of view. Both may have any scale.
    """
    _, height, width = images.shape
    columns = mask.any(0).nonzero()[:, 0]
    lines = lines_of(images, columns)
    energy = power(lines).sum(0)
    sampled = torch.zeros(height, width, dtype=torch.bool, device=mask.device)
    sampled[:, columns] = mask[:, columns] & (energy > 1e-13 * energy.max())  # zero padding holds no noise
    holds_any = sampled.any(0)[columns]
    lines, columns = without_spikes(lines[..., holds_any], sampled), columns[holds_any]
    block_rows, block_columns = central_block(mask.expand(height, width) & sampled.any(0))
    block = lines[:, block_rows, (block_columns.start <= columns) & (columns < block_columns.stop)]

    # Simulations often pad the image with rows of zeros, which hold no noise either.
    row_energy = torch.view_as_real(images).flatten(-2).norm(dim=-1).square().sum(0)
    filled = (row_energy > 1e-11 * row_energy.max()) | (len(mask) > 1)
    covariance = noise_covariance(lines, sampled, block, filled, noise)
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
    lines, block = (torch.tensordot(strongest.mH @ white, one, 1) for one in (lines, block))
    variances = covariance.diagonal().real
    noise_power = variances.clamp(max=FAULTY * variances.quantile(0.5)).sum() * filled.view(1, -1, 1)
    rows = _rows_with_signal(lines) if len(mask) == 1 else range(height)
    return WhiteLines(lines, columns, block, torch.linalg.solve(white, strongest), noise_power, rows)


def virtual_coils(white: WhiteLines, rows: range, mask: Tensor) -> VirtualCoils:
    """The calibrated `rows` of a slice. Under a 2D `mask`, these must be all."""
    width, block = mask.shape[-1], white.block
    images = zero_filled(white.lines, white.columns, width, rows)
    sensitivities, signal = calibrate(_of_rows(block, white.lines.shape[1], rows), (len(rows), width))
    sensitivities = enlarged(sensitivities, (len(rows), sensitivities.shape[-1]))
    signal_knots = signal[..., torch.linspace(0, width - 1, sensitivities.shape[-1]).long()]
    sensitivities, to_coils = sensitivities / root_sum_of_squares(sensitivities), white.to_coils[None]
    if len(mask) == 1 and len(images) > COILS_PER_ROW:
        # Under a mask of whole lines each row is a problem of its own, and a few mixtures of coils describe one row.
        seen = (sensitivities * (signal_knots[:, None] + 0.01).sqrt()).permute(2, 1, 0, 3).flatten(2)
        strongest = torch.linalg.eigh(seen @ seen.mH).eigenvectors[..., -COILS_PER_ROW:]
        images, sensitivities = mixed_per_row(strongest.mH, images), mixed_per_row(strongest.mH, sensitivities)
        to_coils = to_coils @ strongest
    lines = torch.tensor(min(block.shape[1:]), device=block.device)
    return VirtualCoils(images, enlarged(sensitivities, (len(rows), width)), signal, to_coils, lines)


def mixed_per_row(matrices: Tensor, images: Tensor) -> Tensor:
    """Coil `images` (..., coil, row, phase) through `matrices` (..., 1 or row, new coil, coil)."""
    return (matrices @ images.transpose(-3, -2)).transpose(-3, -2).contiguous()


def _filled_block(calibration: Tensor) -> Tensor:
    """`calibration` with a peak of one, and without the zeros around it."""
    scaled = calibration / calibration.abs().max().clamp_min(1e-30)
    filled = power(scaled).sum(0) > 1e-13
    return scaled[:, filled.any(1)][..., filled.any(0)]


def _rows_with_signal(lines: Tensor) -> range:
    """Scanners oversample the readout, so half of the rows or more are often air."""
    height = lines.shape[1]
    bright = (power(ifftc(lines, (-2,))).mean((0, 2)) > AIR).nonzero()[:, 0].tolist() or [0, height - 1]
    margin = max(8, round(MARGIN * height))
    return range(max(0, bright[0] - margin), min(height, bright[-1] + 1 + margin))


def _of_rows(block: Tensor, height: int, rows: range) -> Tensor:
    """The `block` of k-space that the `rows` of an image of `height` rows would give alone."""
    if len(rows) == height:
        return block
    extra = height - block.shape[1]
    whole = torch.nn.functional.pad(block, [0, 0, extra // 2, extra - extra // 2])
    part = fftc(ifftc(whole, (-2,))[:, rows.start : rows.stop], (-2,))
    cut = int(extra * len(rows) / height / 2)
    return part[:, cut : len(rows) - cut]
