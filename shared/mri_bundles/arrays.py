"""The brain's consistent model as one function, for k-space that is already in memory."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mri_bundles.errors import InputError
from mri_bundles.hardware import at_precision, choose_device
from mri_bundles.io.files import stamp
from mri_bundles.io.raw.axes import SMALLEST_MATRIX, kspace_axes
from mri_bundles.io.raw.layout import Layout, find_layout, typical_slice
from mri_bundles.kspace.coils import scaled_zero_filled
from mri_bundles.kspace.error_estimate import ERROR_LIMIT, error_of_scan, refuse_unreliable
from mri_bundles.locations import bundle_folder
from mri_bundles.memory import keep_freed_memory
from mri_bundles.networks.calibrated import CalibratedNet
from mri_bundles.networks.checkpoint import read_weights

Array = np.ndarray | Tensor
_AXES = "(coil, readout, phase) or (slice, coil, readout, phase)"


def reconstruct(
    kspace: Array,
    *,
    noise: Array | None = None,
    calibration: Array | None = None,
    checkpoint: str | Path | None = None,
    device: str = "auto",
    precision: str = "auto",
    error_limit: float | None = ERROR_LIMIT,
    return_error: bool = False,
) -> Any:
    """The magnitude image (readout, phase) of complex `kspace` (coil, readout, phase) that is zero where unmeasured.

    Slices may come first. The result is a NumPy array or a tensor like `kspace`, in the units of an orthonormal FFT.
    `noise` (coil, sample) is a noise scan, and `calibration` a separate scan of the centre with the axes of `kspace`.
    `checkpoint` replaces the starter weights. With `return_error`, the result is the image and its estimated NMSE.
    An estimate above `error_limit`, or k-space that cannot be used, raises `InputError`.
    """
    stack = _slices(kspace, "kspace")
    extras = _extras(stack, noise, calibration)
    for name, array in ({"kspace": stack} | extras).items():
        if not all(np.isfinite(one).all() for one in array):
            raise InputError(f"{name} holds NaN or infinite samples. Export it again")
    on = kspace.device if isinstance(kspace, Tensor) and kspace.is_cuda and device == "auto" else choose_device(device)
    weights = Path(checkpoint or bundle_folder("multinet_brain") / "models/starter.pt")
    network = _network(weights, on, tuple(stamp(weights)) if weights.is_file() else None)
    layout, results = _layout(stack), []
    with keep_freed_memory(), torch.no_grad(), at_precision(precision, on):
        for index, one in enumerate(stack):
            own = {name: _tensor(extra[index], on)[None] for name, extra in extras.items()}
            images, mask, scale = _zero_filled(layout, one, on)
            result = network(images, mask, **own)
            results.append(((result["pred"][0, 0] * scale).cpu(), result["error_estimate"][0].cpu()))
    slices, estimates = map(torch.stack, zip(*results, strict=True))
    error = error_of_scan(estimates, slices)
    refuse_unreliable(error, error_limit, "This k-space")
    image = slices[0] if np.ndim(kspace) == 3 else slices
    like_input = image.to(kspace.device) if isinstance(kspace, Tensor) else image.numpy()
    return (like_input, error) if return_error else like_input


def _numpy(array: Array) -> np.ndarray:
    return array.numpy(force=True) if isinstance(array, Tensor) else np.asarray(array)


def _tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(np.array(array, np.complex64, order="C")).to(device)


def _slices(given: Array, name: str) -> np.ndarray:
    array = _numpy(given)
    if not np.iscomplexobj(array):
        raise InputError(
            f"{name} holds {array.dtype} numbers, but k-space is complex. "
            f"If its last axis holds the real and imaginary parts, give {name}[..., 0] + 1j * {name}[..., 1]"
        )
    if array.ndim not in (3, 4) or not array.size:
        raise InputError(f"{name} has the shape {array.shape}. Give {_AXES}; for one coil, give {name}[None]")
    return array if array.ndim == 4 else array[None]


def _extras(stack: np.ndarray, noise: Array | None, calibration: Array | None) -> dict[str, np.ndarray]:
    """The scans that come with `stack`, with an entry for each of its slices."""
    extras = {}
    if noise is not None:
        samples = _numpy(noise)
        if samples.ndim != 2 or len(samples) != stack.shape[1] or not samples.size:
            raise InputError(f"noise has the shape {samples.shape}. Give ({stack.shape[1]} coils, samples)")
        extras["noise"] = np.broadcast_to(samples, (len(stack), *samples.shape))
    if calibration is not None:
        extras["calibration"] = _slices(calibration, "calibration")
        if extras["calibration"].shape[:2] != stack.shape[:2]:
            raise InputError(
                f"calibration has the shape {np.shape(calibration)}. Give it the slices and coils of kspace"
            )
    return extras


def _layout(stack: np.ndarray) -> Layout:
    try:
        typical = typical_slice(stack.__getitem__, len(stack))
        if min(typical.shape[1:]) < SMALLEST_MATRIX or kspace_axes(typical) not in (None, (1, 2)):
            raise ValueError(
                f"a slice has the shape {typical.shape}. The axes must be {_AXES}, and the last two need "
                f"{SMALLEST_MATRIX} samples or more. If the coils come last, give np.moveaxis(kspace, -1, -3)"
            )
        return find_layout(typical)
    except ValueError as error:
        raise InputError(f"kspace cannot be used: {error}") from None


def _zero_filled(layout: Layout, kspace: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """A batch of one slice's scaled coil images, its mask, and the scale, just as the bundle makes them."""
    centred = layout.centred(kspace)
    measured = layout.measured(centred)
    columns, (rows, width) = np.flatnonzero(measured.any(0)), layout.shape
    lines = _tensor(centred.take(columns, -1), device)
    images, _, scale = scaled_zero_filled(lines, torch.tensor(columns, device=device), width, range(rows), layout.shape)
    return images[None], torch.tensor(layout.known(measured), device=device)[None, None], scale


@lru_cache(maxsize=2)
def _network(weights: Path, device: torch.device, file_version: object) -> CalibratedNet:
    """Kept between calls, until its file changes."""
    state, record = read_weights(weights)
    config = json.loads((bundle_folder("multinet_brain") / "configs/consistent.json").read_text())["network_def"]
    definition = {key: value for key, value in (record.network or config).items() if key != "_target_"}
    try:
        with torch.random.fork_rng(devices=[]):  # the caller's random numbers stay as they were
            network = CalibratedNet(**definition)
        network.load_state_dict(state)
        fits = record.trained_for.get("bundle", "multinet_brain") == "multinet_brain"
    except (RuntimeError, TypeError):
        fits = False
    if not fits:
        raise InputError(f"{weights} is not of the brain's consistent model. Give weights trained with consistent.json")
    return network.to(device).eval()
