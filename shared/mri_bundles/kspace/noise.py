"""What disturbs a scan: the noise of its coils, and spikes."""

import torch
from torch import Tensor
from torch.nn import functional

from mri_bundles.kspace.calibration import KERNEL, hann
from mri_bundles.kspace.fourier import ifftc, power

LOW_FREQUENCIES = 1 / 8  # in cycles a pixel
BEST_SIGNAL_TO_NOISE = 2000  # in a cleaner scan, the error of the sensitivities acts as the noise
FEW_LINES = 6
PATCH_SIZE = 144  # in samples of all coils
SPIKE_RATIO = 20  # in power, over the samples around it
MOST_SPIKES = 16


def frequencies(size: int, device: torch.device) -> Tensor:
    """The distance of each sample of a centred axis from the centre, in cycles a pixel."""
    return (torch.arange(size, device=device) - size // 2).abs() / size


def noise_covariance(
    lines: Tensor, sampled: Tensor, block: Tensor, filled: Tensor, noise_scan: Tensor | None = None
) -> Tensor:
    """The covariance (coil, coil) of the noise in a pixel of a full scan, in the `filled` rows of its image.

    `lines` (coil, readout, column) are the columns of k-space in which `sampled` (readout, phase) marks anything.

    The noise is measured in the outermost `sampled` places, in the air of the image of the central `block`, and as
    what its neighbours cannot predict of a sample. Signal can only add to these, so the lowest one counts.
    A `noise_scan` (coil, sample) at any scale gives the coils' shares.
    """
    signal = power(lines).sum() / (len(lines) * sampled.numel())
    down, across = (frequencies(size, lines.device) for size in sampled.shape)
    across, sampled = across[sampled.any(0)], sampled[:, sampled.any(0)]
    distance = torch.hypot(down.clamp(max=LOW_FREQUENCIES)[:, None], across) * sampled
    estimates = [_covariance(lines[:, distance >= distance[sampled].quantile(0.85)]) / filled.float().mean()]
    if filled.all() and (unpredictable := _unpredictable(block)) is not None:
        estimates.append(unpredictable)
    if block.shape[2] < FEW_LINES:  # these blur the head into the air, while any lines show the rows above and below it
        block = lines[..., sampled.float().mean(0) > 0.5]
    if 2 * block.shape[1] > len(sampled) and block.shape[2]:
        estimates.append(_covariance(_air(block, filled)))
    covariance = min(estimates, key=lambda estimate: float(estimate.trace().real))
    if noise_scan is not None and noise_scan.any():
        shares = _covariance(noise_scan / noise_scan.abs().max())
        shares.diagonal().add_(1e-4 * shares.diagonal().real.mean())
        white = whitening(shares)
        covariance = shares * torch.linalg.eigvalsh(white @ covariance @ white.mH).median()
    least = signal / BEST_SIGNAL_TO_NOISE**2 + 1e-4 * covariance.diagonal().real.mean()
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


def _unpredictable(block: Tensor) -> Tensor | None:
    """The covariance of what is left of a sample once the patch around it has predicted it; None for a small block.

    Coils see the same object, so their signal can be predicted and their noise cannot. This needs no air.
    """
    side = max(2, min(KERNEL, int((min(PATCH_SIZE, block[0].numel() / 3) / len(block)) ** 0.5)))
    lines = min(side, (block.shape[2] + 1) // 2)
    if not lines or block.shape[1] < 2 * side:
        return None
    patches = block.unfold(1, side, 1).unfold(2, lines, 1).permute(1, 2, 0, 3, 4).flatten(0, 1).flatten(1)
    size, energy = patches.shape[1], power(patches)
    usable = (energy.amin(1) > 1e-15 * energy.max()).nonzero()[:, 0]  # not zero padding
    if len(usable) < 1.5 * size:
        return None
    distance = (usable / (block.shape[2] - lines + 1) - (block.shape[1] - side) / 2).abs()
    outermost = patches[usable[distance.argsort(descending=True)[: 6 * size]]].to(torch.complex128)
    products = outermost.T @ outermost.conj()
    products.diagonal().add_(1e-12 * products.trace().real)
    precision = torch.linalg.inv(products).view(len(block), side * lines, len(block), side * lines)
    mean_precision = precision.diagonal(dim1=1, dim2=3).mean(-1) * (len(outermost) - size)
    return torch.linalg.inv(mean_precision).to(block.dtype)


def _air(block: Tensor, filled: Tensor) -> Tensor:
    """The high frequencies (coil, sample) of the darkest fifth of the block's image, in its `filled` rows.

    The low frequencies choose the pixels, so the choice does not favour small noise.
    """
    lines = hann(block.shape[2], block.device)
    high = (frequencies(block.shape[1], block.device)[:, None] / LOW_FREQUENCIES - 1).clamp(0, 1) * lines
    brightness = power(ifftc(block * lines * (high == 0))).sum(0, keepdim=True)
    brightness = functional.max_pool2d(brightness, (5, 1), 1, (2, 0))[0]
    usable = (filled if len(filled) == len(brightness) else torch.ones_like(brightness[:, 0], dtype=torch.bool))[
        :, None
    ]
    dark = usable & (brightness <= brightness[usable[:, 0]].quantile(0.2))
    return ifftc(block * high)[:, dark] / high.square().mean().sqrt()


def without_spikes(lines: Tensor, sampled: Tensor) -> Tensor:
    """`lines`, as for `noise_covariance`, less their spikes: samples far above their neighbours along both axes."""
    down, across = ((torch.arange(size, device=lines.device) - size // 2).abs() for size in sampled.shape)
    across, sampled = across[sampled.any(0)], sampled[:, sampled.any(0)]
    allowed = (torch.maximum(down[:, None], across) > 6) & sampled  # the echo is no spike
    energy = power(lines).sum(0)
    for _ in range(MOST_SPIKES):
        excess = (energy - SPIKE_RATIO * _surroundings(energy, sampled)) * allowed
        if excess.max() <= 0:
            break
        row, line = divmod(int(excess.argmax()), len(across))
        lines = lines.clone()
        lines[..., line] -= _spike_near(lines[..., line], row) * sampled[:, line]
        energy[:, line], allowed[row, line] = power(lines[..., line]).sum(0), False
    return lines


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
