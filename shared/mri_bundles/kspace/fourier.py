"""Centred, orthonormal Fourier transforms."""

from collections.abc import Sequence

import torch
from torch import Tensor

PLANE = (-2, -1)


def fftc(image: Tensor, dim: tuple[int, ...] = PLANE) -> Tensor:
    return torch.fft.fftshift(torch.fft.fftn(torch.fft.ifftshift(image, dim), dim=dim, norm="ortho"), dim)


def ifftc(kspace: Tensor, dim: tuple[int, ...] = PLANE) -> Tensor:
    return torch.fft.fftshift(torch.fft.ifftn(torch.fft.ifftshift(kspace, dim), dim=dim, norm="ortho"), dim)


def centre_crop(images: Tensor, size: tuple[int, int]) -> Tensor:
    top, left = (images.shape[-2] - size[0]) // 2, (images.shape[-1] - size[1]) // 2
    return images[..., top : top + size[0], left : left + size[1]]


def zero_filled(lines: Tensor, columns: Tensor, width: int, rows: Sequence[int]) -> Tensor:
    """Complex images (coil, rows, width) from the `lines` (coil, readout, column) measured at `columns`.

    Equal to `ifftc` of the zero-filled k-space cropped to consecutive `rows`, but only measured lines go through
    the first transform and only kept rows through the second. The centring shifts become index orders and
    phase ramps on the few lines.
    """
    readout = lines.shape[-2]
    kept_rows = (torch.arange(rows[0], rows[-1] + 1, device=lines.device) - readout // 2) % readout
    frequencies = columns - width // 2
    hybrid = torch.fft.ifft(lines.mT, norm="ortho")
    kept = hybrid.gather(-1, kept_rows.expand(*hybrid.shape[:-1], -1))  # several times faster than indexing
    kept = kept.mul_(_half_shift(frequencies, width)[:, None] * _half_shift(kept_rows, readout)).mT
    filled = lines.new_zeros(*kept.shape[:-1], width).scatter_(-1, (frequencies % width).expand_as(kept), kept)
    return torch.fft.ifft(filled, norm="ortho")


def lines_of(images: Tensor, columns: Tensor) -> Tensor:
    """`fftc(images)[..., columns]`, without transforming or shifting the other columns. It undoes `zero_filled`."""
    width = images.shape[-1]
    frequencies = columns - width // 2
    hybrid = torch.fft.fft(images).gather(-1, (frequencies % width).expand(*images.shape[:-1], -1))
    return fftc(hybrid * (_half_shift(frequencies, width).conj() / width**0.5), (-2,))


def _half_shift(indices: Tensor, size: int) -> Tensor:
    """The phases at `indices` that stand for a shift by half of `size` on the other side of an inverse transform."""
    return torch.exp(-2j * torch.pi / size * (indices * (size // 2) % size))


def keep_measured(images: Tensor, mask: Tensor) -> Tensor:
    """The part of `images` that a centred `mask` (..., 1 or readout, phase) measures: the projection FᴴMF.

    A circular convolution, so the images need no centring shift, and a mask of whole lines only one transform.
    """
    dim = PLANE if mask.shape[-2] > 1 else (-1,)
    return torch.fft.ifftn(torch.fft.fftn(images, dim=dim) * torch.fft.ifftshift(mask, dim), dim=dim)


def power(values: Tensor) -> Tensor:
    """Squared magnitude, several times faster than through the complex `abs`."""
    return (values.real * values.real).addcmul_(values.imag, values.imag)


def measured_lines(images: Tensor) -> Tensor:
    """The mask (batch, 1, 1, phase) that zero-filled `images` were made with: the lines above rounding error."""
    energy = power(fftc(images, (-1,))).sum((-3, -2), keepdim=True)
    return energy > 1e-11 * energy.amax(-1, keepdim=True)
