"""Simulated receiver arrays, and the k-space that they would measure of a magnitude image, on the image's device."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mri_bundles.kspace.calibration import enlarged
from mri_bundles.kspace.coils import root_sum_of_squares
from mri_bundles.kspace.fourier import centre_crop, fftc, ifftc, power

_GRID = 32  # the fields are smooth, so they are computed coarsely and enlarged


def beside(like: Tensor, values: np.ndarray) -> Tensor:
    """`values` in single precision, on the device of `like`."""
    single = values.astype(np.complex64 if np.iscomplexobj(values) else np.float32)
    return torch.from_numpy(single).to(like.device, non_blocking=True)


def _loops(count: int, coils: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Points on the wires (array, coil, point, xyz) of loops on up to three rings, and the current's direction."""

    def draw(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, (count, 1))

    rings = random.integers(1, min(3, 1 + coils // 6) + 1, (count, 1))
    angles = 2 * np.pi * (np.arange(coils) + random.normal(0, 0.15, (count, coils))) / coils + draw(0, 2 * np.pi)
    heights = (np.arange(coils) % rings - (rings - 1) / 2) * draw(0.4, 1.0) + draw(-0.4, 0.4)
    reach = draw(1.05, 1.5)
    centres = np.stack([reach * draw(0.9, 1.1) * np.cos(angles), reach * draw(0.9, 1.1) * np.sin(angles), heights], -1)
    radius = np.minimum(0.9, np.pi * rings / coils * draw(1.0, 2.0))[..., None, None]
    around = np.linspace(0, 2 * np.pi, 12, endpoint=False)[:, None]
    tangents, axis = np.stack([-np.sin(angles), np.cos(angles), 0 * angles], -1)[:, :, None], np.array([0, 0, 1.0])
    wires = centres[:, :, None] + radius * (np.cos(around) * tangents + np.sin(around) * axis)
    return wires, np.cos(around) * axis - np.sin(around) * tangents


def coil_arrays(count: int, coils: int, like: Tensor, random: np.random.Generator) -> Tensor:
    """Sensitivities (count, coil, size, size) over square images `like`, by Biot–Savart, with a mean RSS of one.

    Each array draws its rings and loops, gains, a travelling-wave phase, ripples, and the coupling between its coils.
    """

    def draw(low: float, high: float, each: int = 1) -> Tensor:
        return beside(like, random.uniform(low, high, (count, each, 1, 1)))

    def complex_normal(*shape: int) -> Tensor:
        return beside(like, random.normal(0, 0.7, (count, coils, *shape, 2)) @ np.array([1, 1j]))

    line = torch.linspace(-1, 1, _GRID, device=like.device)
    wires, currents = (beside(like, part).movedim(-1, 0)[..., None, None] for part in _loops(count, coils, random))
    x, y, z = line[:, None] - wires[0], line - wires[1], -wires[2]
    squared = x * x + (y * y + z * z + 0.02)  # the wire has a thickness
    falloff = squared**-1.5
    along_x, along_y = currents[1] * z - currents[2] * y, currents[2] * x - currents[0] * z
    received = torch.complex((along_x * falloff).sum(2), -(along_y * falloff).sum(2))
    travelled = squared.mean(2).sqrt() * draw(0, 3) + draw(0, 2 * np.pi, coils)
    ripples = enlarged(complex_normal(4, 4), (_GRID, _GRID)) * draw(0, 0.3)
    received = received * (ripples + 1j * travelled).exp() * draw(0.7, 1.3, coils)
    coupling = complex_normal(coils) * draw(0, 0.4)[:, 0] / coils**0.5
    received = received + (coupling @ received.flatten(2)).view_as(received)
    # Magnitude images already carry some shading, so only a part of the array's own is added.
    received = received * power(received).sum(1, keepdim=True) ** (draw(0.4, 1.0) / -2)
    return enlarged(received / root_sum_of_squares(received).mean((2, 3), keepdim=True), like.shape[-2:])


def measure(
    images: Tensor, arrays: Tensor, size: int, noise: np.ndarray, random: np.random.Generator, width: int | None = None
) -> Tensor:
    """Complex coil images (slice, coil, size, size) of square `images`, real or complex, each given a smooth phase.

    Of finer `images` only the centre of k-space is acquired, so edges ring and cancel as in a scanner. `noise`, one
    value or one per slice, is each coil's spread as a share of the signal in tissue; it is correlated between coils.
    A `width` narrows the field of view to that many columns, so that the head folds over.
    """
    count, coils = len(images), arrays.shape[1]
    phase = images.abs() * beside(images, random.normal(0, random.uniform(0, 0.4), (count, 1, 1)))  # tissues differ
    for knots, most in ((random.integers(2, 6), 1.5), (16, 0.25)):
        coarse = random.normal(0, random.uniform(0, most, (count, 1, 1)), (count, knots, knots))
        phase = phase + enlarged(beside(images, coarse), images.shape[-2:])
    clean = (images * torch.polar(torch.ones_like(phase), phase))[:, None] * arrays
    if size < images.shape[-1]:
        clean = ifftc(centre_crop(fftc(clean), (size, size))) * (size / images.shape[-1])
    if width:
        clean = _folded(clean, width)
    energy = power(clean).sum(1)
    signal = energy.sum() / energy.sqrt().sum().clamp_min(1e-30)
    mixing = (np.eye(coils) + random.normal(0, 0.3 / np.sqrt(coils), (coils, coils))) * noise.reshape(-1, 1, 1)
    generator = torch.Generator(images.device).manual_seed(int(random.integers(2**31)))
    white = torch.randn(clean.shape, dtype=clean.dtype, device=images.device, generator=generator)
    return clean + (beside(images, mixing + 0j) * signal @ white.flatten(2)).view_as(clean)


def to_kspace(coil_images: Tensor, oversampling: int) -> Tensor:
    """k-space with the readout's field of view `oversampling` times the image's, as scanners record it."""
    extra = coil_images.shape[-2] * (oversampling - 1)
    return fftc(functional.pad(coil_images, [0, 0, extra // 2, extra - extra // 2]))


def _folded(coil_images: Tensor, width: int) -> Tensor:
    """The images in a field of view of `width` columns: what lies outside it wraps around."""
    size = coil_images.shape[-1]
    columns = (torch.arange(size, device=coil_images.device) - (size - width) // 2) % width
    return coil_images.new_zeros(*coil_images.shape[:-1], width).index_add_(-1, columns, coil_images)
