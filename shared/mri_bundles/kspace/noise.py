"""What disturbs a scan: the noise of its coils, and spikes."""

import torch
from torch import Tensor
from torch.nn import functional

from mri_bundles.kspace.calibration import hann
from mri_bundles.kspace.fourier import ifftc, power

LOW_FREQUENCIES = 1 / 8  # in cycles a pixel
BEST_SIGNAL_TO_NOISE = 2000  # in a cleaner scan, the error of the sensitivities acts as the noise
FEW_LINES = 6
SPIKE_RATIO = 20  # in power, over the samples around it
MOST_SPIKES = 16


def frequencies(size: int, device: torch.device) -> Tensor:
    """The distance of each sample of a centred axis from the centre, in cycles a pixel."""
    return (torch.arange(size, device=device) - size // 2).abs() / size


def noise_covariance(kspace: Tensor, sampled: Tensor, block: Tensor, noise_scan: Tensor | None = None) -> Tensor:
    """The covariance (coil, coil) of the noise in one sample of `kspace` (coil, readout, phase).

    It is measured in the outermost `sampled` places, and in the air of the image of the central `block`. Signal can
    only add to either, so the lower one counts. A `noise_scan` (coil, sample) at any scale gives the coils' shares.
    """
    down, across = (frequencies(size, kspace.device) for size in sampled.shape)
    distance = torch.hypot(down.clamp(max=LOW_FREQUENCIES)[:, None], across) * sampled
    estimates = [_covariance(kspace[:, distance >= distance[sampled].quantile(0.85)])]
    if block.shape[2] < FEW_LINES:  # these blur the head into the air, while any lines show the rows above and below it
        block = kspace[..., sampled.float().mean(0) > 0.5]
    if 2 * block.shape[1] > len(sampled) and block.shape[2]:
        estimates.append(_covariance(_air(block)))
    covariance = min(estimates, key=lambda estimate: float(estimate.trace().real))
    if noise_scan is not None and noise_scan.any():
        shares = _covariance(noise_scan / noise_scan.abs().max())
        shares.diagonal().add_(1e-4 * shares.diagonal().real.mean())
        white = whitening(shares)
        covariance = shares * torch.linalg.eigvalsh(white @ covariance @ white.mH).median()
    least = power(kspace).mean() / BEST_SIGNAL_TO_NOISE**2 + 1e-4 * covariance.diagonal().real.mean()
    covariance.diagonal().add_(least)
    return covariance


def whitening(covariance: Tensor) -> Tensor:
    """The mixtures of coils whose noise is independent and has variance one."""
    variances, directions = torch.linalg.eigh(covariance)
    return directions.mH * variances.rsqrt()[:, None]


def _covariance(samples: Tensor) -> Tensor:
    """Of (coil, sample). Few samples show correlations that are not there, so those are damped."""
    covariance = samples @ samples.mH / samples.shape[1]
    return covariance.lerp(covariance.diag().diag(), min(1.0, 2 * len(samples) / samples.shape[1]))


def _air(block: Tensor) -> Tensor:
    """The high frequencies (coil, sample) of the darkest fifth of the block's image.

    The low frequencies choose the pixels, so the choice does not favour small noise.
    """
    lines = hann(block.shape[2], block.device)
    high = (frequencies(block.shape[1], block.device)[:, None] / LOW_FREQUENCIES - 1).clamp(0, 1) * lines
    brightness = power(ifftc(block * lines * (high == 0))).sum(0, keepdim=True)
    brightness = functional.max_pool2d(brightness, (5, 1), 1, (2, 0))[0]
    return ifftc(block * high)[:, brightness <= brightness.quantile(0.2)] / high.square().mean().sqrt()


def without_spikes(kspace: Tensor, sampled: Tensor) -> Tensor:
    """`kspace` (coil, readout, phase) less its spikes: samples far above their neighbours along both axes."""
    columns = sampled.any(0).nonzero()[:, 0]
    down, across = ((torch.arange(size, device=kspace.device) - size // 2).abs() for size in sampled.shape)
    allowed = (torch.maximum(down[:, None], across[columns]) > 6) & sampled[:, columns]  # the echo is no spike
    energy = power(kspace).sum(0)[:, columns]
    for _ in range(MOST_SPIKES):
        excess = (energy - SPIKE_RATIO * _surroundings(energy, sampled[:, columns])) * allowed
        if excess.max() <= 0:
            break
        row, line = divmod(int(excess.argmax()), len(columns))
        column = columns[line]
        kspace = kspace.clone()
        kspace[..., column] -= _spike_near(kspace[..., column], row) * sampled[:, column]
        energy[:, line], allowed[row, line] = power(kspace[..., column]).sum(0), False
    return kspace


def _surroundings(energy: Tensor, sampled: Tensor) -> Tensor:
    """The greater of two mean energies: on the lines nearby, and a little further along the same line."""
    beside, along = energy.new_zeros(2, 13, 5)
    beside[4:9], beside[:, 2] = 1, 0
    along[:3, 2] = along[-3:, 2] = 1
    kernels = torch.stack([beside, along])[:, None]
    sums, counts = functional.conv2d(torch.stack([energy, sampled.float()])[:, None], kernels, padding="same")
    return torch.where(counts.sum(0) > 3.5, (sums / counts.clamp_min(1)).amax(0), energy)


def _spike_near(line: Tensor, row: int) -> Tensor:
    """The one wave that best explains a `line` (coil, readout) at `row`. In a cropped image it lies between rows."""
    size = line.shape[-1]
    centred = torch.arange(size, device=line.device) - size // 2
    offsets = row - size // 2 + torch.linspace(-0.5, 0.5, 25, device=line.device)
    waves = torch.exp(2j * torch.pi / size * offsets[:, None] * centred) / size**0.5
    shapes = ifftc(waves.conj(), (-1,)).conj()
    amplitudes = line @ shapes.mH
    best = power(amplitudes).sum(0).argmax()
    return amplitudes[:, best, None] * shapes[best]
