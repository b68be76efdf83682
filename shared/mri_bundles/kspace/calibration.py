"""Coil sensitivities from the fully sampled block at the centre of k-space.

This is ESPIRiT (Uecker et al., 2014) without its thresholds: the inverse covariance of the block's patches says, for
each place in the image, how far each mixture of coils stands above the noise.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from mri_bundles.kspace.coils import COIL
from mri_bundles.kspace.fourier import power

SETS = 2  # where the head folds over, two places with different sensitivities share a pixel
KERNEL = 6
LARGEST_BLOCK = (48, 32)
GRID = 32  # sensitivities are smooth, so they are computed on a coarse grid and enlarged


def central_block(mask: Tensor) -> tuple[slice, slice]:
    """The rows and columns of the fully sampled rectangle at the centre of `mask` (readout, phase); may be empty."""
    known = mask.cpu().numpy()
    row, column = (size // 2 for size in known.shape)
    top, bottom, left, right = row, row + 1, column, column + int(known[row, column])
    size = 0
    while size < (size := (bottom - top) * (right - left)):
        left -= int(left > 0 and known[top:bottom, left - 1].all())
        right += int(right < known.shape[1] and known[top:bottom, right].all())
        top -= int(top > 0 and known[top - 1, left:right].all())
        bottom += int(bottom < known.shape[0] and known[bottom, left:right].all())
    return slice(top, bottom), slice(left, right)


def hann(size: int, device: torch.device) -> Tensor:
    """A Hann window without its two zeros."""
    return torch.hann_window(size + 2, periodic=False, device=device)[1:-1]


def enlarged(fields: Tensor, shape: Sequence[int]) -> Tensor:
    """Bicubic interpolation of `fields`, real or complex, as a matrix product along each axis."""

    def matrix(knots: int, size: int) -> Tensor:
        identity = torch.eye(knots, device=fields.device)[None, None]
        return functional.interpolate(identity, (size, knots), mode="bicubic", align_corners=True)[0, 0].to(
            fields.dtype
        )

    rows, columns = fields.shape[-2:]
    wide = fields if columns == shape[1] else fields @ matrix(columns, shape[1]).T
    return wide if rows == shape[0] else matrix(rows, shape[0]) @ wide


def calibrate(block: Tensor, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Sensitivities (set, coil, GRID, GRID) from a `block` (coil, row, line) of k-space whose noise has variance one.

    The grid spans an image of `shape`. Also returns the power (set, *shape) of the signal that each set sees, over
    that of the noise.
    """
    block = _around_peak(block)
    places = [(torch.linspace(0, size - 1, GRID, device=block.device) - size // 2) / size for size in shape]
    precisions, directions = torch.linalg.eigh(_local_precision(block, places))
    precisions = functional.pad(precisions.clamp_min(1e-6), (0, SETS), value=1.0)
    directions = functional.pad(directions, (0, SETS))[..., :SETS]

    # Where both sets see signal, their order is arbitrary. The first is turned toward what is brightest there.
    shares = (directions.mH @ _blurred_images(block, places)[..., None])[..., 0] / precisions[..., :SETS]
    first, second = functional.normalize(shares, dim=-1, eps=1e-30).unbind(-1)
    turn = torch.stack([first, -second.conj(), second, first.conj()], -1).unflatten(-1, (SETS, SETS))
    sensitivities = _in_phase((directions @ turn).permute(3, 2, 0, 1), _glow(block, places))

    coarse = precisions[..., : SETS + 1].permute(2, 0, 1)[None]
    powers = functional.interpolate(coarse, shape, mode="bilinear", align_corners=True)[0].reciprocal()
    return sensitivities, (powers[:SETS] - powers[SETS]).clamp_min(0)


def _around_peak(block: Tensor) -> Tensor:
    energy = block.abs().square().sum(0)
    for axis, most in enumerate(LARGEST_BLOCK):
        size = min(most, energy.shape[axis])
        start = int(energy.sum(1 - axis).argmax()) - size // 2
        block = block.narrow(1 + axis, max(0, min(start, energy.shape[axis] - size)), size)
    return block


def _waves(places: Tensor, count: int) -> Tensor:
    """The inverse Fourier transform (place, sample) from `count` consecutive samples."""
    return torch.exp(2j * torch.pi * places[:, None] * torch.arange(count, device=places.device))


def _blurred_images(block: Tensor, places: list[Tensor]) -> Tensor:
    down, across = (_waves(at, n) * hann(n, at.device) for at, n in zip(places, block.shape[1:], strict=True))
    return (down @ block @ across.T).permute(1, 2, 0)


def _local_precision(block: Tensor, places: list[Tensor]) -> Tensor:
    """The inverse covariance (row, column, coil, coil) of the coils at `places`, after Capon."""
    rows, lines = (min(KERNEL, (size + 1) // 2) for size in block.shape[1:])
    patches = block.unfold(1, rows, 1).unfold(2, lines, 1).permute(0, 3, 4, 1, 2).flatten(0, 2).flatten(1)
    weights = (patches.abs().square().mean(0) + 1).reciprocal()  # or the few bright patches would decide alone
    covariance = (patches * (weights / weights.sum())) @ patches.mH
    loading = 1 + 1e-6 * covariance.trace().real  # the noise, and what single precision cannot resolve
    covariance.diagonal().add_(loading)
    precision = (torch.linalg.inv(covariance) * loading).reshape(2 * (len(block), rows, lines))
    down, across = (
        waves[:, :, None] * waves[:, None].conj() / waves.shape[1] for waves in map(_waves, places, (rows, lines))
    )
    return torch.einsum("cadey,xae->xycd", torch.einsum("cabdef,ybf->cadey", precision, across), down)


def _glow(block: Tensor, places: list[Tensor]) -> Tensor:
    """Coil images (coil, row, column) from the few samples around the echo: so blurred that they fill the air too."""
    energy, factors = power(block).sum(0), []
    for axis, at in enumerate(places):
        profile, samples = energy.sum(1 - axis), torch.arange(energy.shape[axis], device=at.device)
        offsets = samples - (profile * samples).sum() / profile.sum()
        factors.append((2j * torch.pi * at[:, None] * offsets - offsets.square() / 8).exp())
    return factors[0] @ block @ factors[1].T


def _in_phase(fields: Tensor, glow: Tensor) -> Tensor:
    """Eigenvectors (set, coil, row, column), each with the phase of its neighbours, so that they interpolate well.

    The first set starts from the phase of the head's own `glow`. Any fixed mixture of coils has nulls, and around
    each the phase would turn a full circle.
    """
    others = fields[1:].flatten(2)
    mixtures = torch.linalg.eigh(others @ others.mH).eigenvectors[..., -1, None, None]
    guide = torch.cat([glow[None], mixtures.expand_as(fields[1:])])
    for _ in range(4):
        fields = fields * (fields.conj() * guide).sum(COIL, keepdim=True).sgn()
        padded = functional.pad(fields, [1, 1, 1, 1])
        guide = fields + padded[..., 2:, 1:-1] + padded[..., :-2, 1:-1] + padded[..., 1:-1, 2:] + padded[..., 1:-1, :-2]
    return fields
