"""Sorting the readouts of an ISMRMRD measurement into images, calibration scans and noise."""

from dataclasses import dataclass

import h5py
import numpy as np

from mri_bundles.io.raw.header import Header

_MOST_READOUTS = 2**22
# ISMRMRD's numbers for its flags. Its library has them too, but is slow to import.
_NOISE, _CALIBRATION, _CALIBRATION_AND_IMAGING, _REVERSED = 19, 20, 21, 22
_HELPERS = (23, 24, 26, 27, 28, 29, 30, 31)  # navigators, phase correction, feedback, dummy scans and the like
_IMAGE_COUNTERS = ("repetition", "set", "phase", "contrast")


@dataclass(frozen=True)
class Readouts:
    """Positions in the file's list of readouts. `images`, `calibrations` and `heads` have one entry for each image.

    The images are `stacks` runs through the same slices, each from the lowest slice to the highest.
    """

    images: list[np.ndarray]
    calibrations: list[np.ndarray]
    heads: np.ndarray
    noise: np.ndarray
    stacks: int
    averages: float


def is_noise(heads: np.ndarray) -> np.ndarray:
    return _flagged(heads, _NOISE)


def samples_of(readout: np.void) -> np.ndarray:
    """A readout's samples (coil, sample), without those that its head marks for discarding."""
    head = readout["head"]
    samples = readout["data"].view(np.complex64).reshape(head["active_channels"], head["number_of_samples"])
    return samples[:, head["discard_pre"] : samples.shape[1] - int(head["discard_post"])]


def sort_readouts(readouts: h5py.Dataset, header: Header) -> Readouts:
    if not 0 < len(readouts) <= _MOST_READOUTS:
        raise ValueError(f"it claims {len(readouts):,} readouts, and the limits are 1 to {_MOST_READOUTS:,}")
    # In blocks, because HDF5 loads each readout's samples along with its head.
    every = np.concatenate([readouts[start : start + 256]["head"].copy() for start in range(0, len(readouts), 256)])
    signal = ~_flagged(every, _NOISE, *_HELPERS) & (every["encoding_space_ref"] == 0)
    calibration = signal & _flagged(every, _CALIBRATION, _CALIBRATION_AND_IMAGING)
    imaging = signal & (~calibration | _flagged(every, _CALIBRATION_AND_IMAGING))
    if not _is_separate(header, every[signal & ~imaging], every[imaging]):
        imaging, calibration = signal, np.zeros_like(signal)
    heads = every[imaging]
    if not len(heads):
        raise ValueError("it holds no imaging readouts")
    if heads["idx"]["kspace_encode_step_2"].any() or _flagged(heads, _REVERSED).any():
        raise ValueError("it is a 3D or echo-planar scan, and only 2D scans with one readout direction are read")

    # Slices are often counted in their interleaved order of acquisition, so their position sorts first.
    slices, first, slice_of = np.unique(heads["idx"]["slice"], return_index=True, return_inverse=True)
    height = (heads["position"][first] @ heads["slice_dir"][0])[slice_of]
    loops = heads["idx"]["user"][:, list(header.user_loops)]
    counters = np.column_stack([loops, *(heads["idx"][name] for name in _IMAGE_COUNTERS), height, slice_of])
    images, first, image_of = np.unique(counters, axis=0, return_index=True, return_inverse=True)
    stacks = len(np.unique(images[:, :-2], axis=0))

    usable = calibration & ~_flagged(every, _REVERSED) & (every["active_channels"] == heads["active_channels"][0])
    references = {number: _first_image(every, usable & (every["idx"]["slice"] == number)) for number in slices}
    _, repeats = np.unique(image_of * 2**16 + heads["idx"]["kspace_encode_step_1"], return_counts=True)
    return Readouts(
        images=[np.flatnonzero(imaging)[image_of == image] for image in range(len(images))],
        calibrations=[references[number] for number in heads["idx"]["slice"][first]],
        heads=heads[first],
        noise=np.flatnonzero(is_noise(every)),
        stacks=stacks if stacks * len(slices) == len(images) else 1,
        averages=float(np.median(repeats)),
    )


def _flagged(heads: np.ndarray, *flags: int) -> np.ndarray:
    return heads["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags)) != 0


def _counters(heads: np.ndarray, *names: str) -> np.ndarray:
    return np.column_stack([heads["idx"][name] for name in names])


def _is_separate(header: Header, calibration: np.ndarray, imaging: np.ndarray) -> bool:
    """A separate calibration scan has another contrast, so its lines would corrupt the image.

    Where the header does not say, such a scan shows by measuring lines that the image has too.
    """
    if header.calibration_mode not in ("", "other") or not len(calibration):
        return header.calibration_mode in ("separate", "external")
    names = ("kspace_encode_step_1", "slice", "average", *_IMAGE_COUNTERS)
    ours, theirs = (set(map(tuple, _counters(heads, *names).tolist())) for heads in (calibration, imaging))
    return bool(ours & theirs)


def _first_image(heads: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The positions of those `chosen` readouts that belong to the same echo and repetition as the first of them."""
    counters = _counters(heads[chosen], *_IMAGE_COUNTERS)
    return np.flatnonzero(chosen)[(counters == counters[:1]).all(1)]
