"""Cartesian 2D scans in ISMRMRD's HDF5 layout: a list of readouts, each with counters that say where it belongs."""

from pathlib import Path

import h5py
import ismrmrd
import numpy as np

from mri_bundles.io.raw.header import check_size, parse_header

_NOT_IMAGING = (
    ismrmrd.ACQ_IS_NOISE_MEASUREMENT,
    ismrmrd.ACQ_IS_NAVIGATION_DATA,
    ismrmrd.ACQ_IS_PHASECORR_DATA,
    ismrmrd.ACQ_IS_HPFEEDBACK_DATA,
    ismrmrd.ACQ_IS_DUMMYSCAN_DATA,
    ismrmrd.ACQ_IS_RTFEEDBACK_DATA,
    ismrmrd.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA,
    ismrmrd.ACQ_IS_PHASE_STABILIZATION_REFERENCE,
    ismrmrd.ACQ_IS_PHASE_STABILIZATION,
)
_IMAGE_COUNTERS = ("repetition", "set", "phase", "contrast")


def _flagged(heads: np.ndarray, *flags: int) -> np.ndarray:
    return heads["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags)) != 0


class IsmrmrdFile:
    """Each slice of each contrast, phase, set, repetition and user loop is a slice; repeated samples are averaged."""

    def __init__(self, path: Path, group: h5py.Group) -> None:
        self.path, self.dataset = path, group["data"].name
        self.header = parse_header(group["xml"][0], pad=True)
        readouts = group["data"]
        if len(readouts) > 2**22:
            raise ValueError(f"it claims {len(readouts):,} readouts; the limit is {2**22:,}")
        # In blocks, because HDF5 loads each readout's samples along with its head.
        heads = np.concatenate([readouts[start : start + 256]["head"].copy() for start in range(0, len(readouts), 256)])
        imaging = ~_flagged(heads, *_NOT_IMAGING) & (heads["encoding_space_ref"] == 0)
        if self.header.separate_calibration:  # another contrast: mixing it in would corrupt the image
            shared = _flagged(heads, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING)
            imaging &= shared | ~_flagged(heads, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION)
        heads = heads[imaging]
        if not len(heads):
            raise ValueError("it holds no imaging readouts")
        if heads["idx"]["kspace_encode_step_2"].any() or _flagged(heads, ismrmrd.ACQ_IS_REVERSE).any():
            raise ValueError("it is a 3D or echo-planar scan, and only 2D scans with one readout direction are read")
        # Slices are often counted in their interleaved order of acquisition, so their position sorts first.
        _, first, slice_of = np.unique(heads["idx"]["slice"], return_index=True, return_inverse=True)
        height = (heads["position"][first] @ heads["slice_dir"][0])[slice_of]
        loops = heads["idx"]["user"][:, list(self.header.user_loops)]
        counters = np.column_stack([loops, *(heads["idx"][name] for name in _IMAGE_COUNTERS), height, slice_of])
        images, image_of = np.unique(counters, axis=0, return_inverse=True)
        self.shape = (len(images), int(heads["active_channels"].max()), *self.header.encoded)
        check_size(*self.shape)
        (rows, columns), (readout, width) = self.header.reconstructed, self.header.encoded
        self.size = min(rows, readout), min(columns, width)
        self.heads = heads[np.unique(image_of, return_index=True)[1]]  # one for each image
        self.acquisition = ""
        self.readouts = [np.flatnonzero(imaging)[image_of == image] for image in range(len(images))]

    def kspace(self, index: int) -> np.ndarray:
        _, coils, readout, width = self.shape
        lines, repeats = np.zeros((width, coils, readout), np.complex64), np.zeros((width, 1, readout), np.float32)
        with h5py.File(self.path) as file:
            readouts = file[self.dataset][self.readouts[index]]
        for head, values in zip(readouts["head"], readouts["data"], strict=True):
            samples = values.view(np.complex64).reshape(coils, head["number_of_samples"])
            first, last = int(head["discard_pre"]), samples.shape[1] - int(head["discard_post"])
            shift = readout // 2 - self._centre(head, first, last)
            column = self.header.first_line + int(head["idx"]["kspace_encode_step_1"])
            if not (0 <= column < width and shift + first >= 0 and shift + last <= readout):
                raise ValueError(f"a readout lies outside the encoded matrix of {readout} × {width}")
            lines[column, :, shift + first : shift + last] += samples[:, first:last]
            repeats[column, :, shift + first : shift + last] += 1
        return (lines / repeats.clip(1)).transpose(1, 2, 0)

    def _centre(self, head: np.void, first: int, last: int) -> int:
        """The sample that belongs in the middle of k-space. Only a partial echo needs its head to say which."""
        whole = self.header.samples
        if head["number_of_samples"] == whole:
            return whole // 2
        return first + whole // 2 if last - first == whole else int(head["center_sample"])

    def target(self, index: int) -> None:
        return None
