"""Cartesian 2D scans in ISMRMRD's HDF5 layout: a list of readouts, each with counters that say where it belongs."""

import re
from pathlib import Path

import h5py
import numpy as np

from mri_bundles.io.raw.echo import find_echo, shift_to_middle
from mri_bundles.io.raw.file import RawFile, check_size
from mri_bundles.io.raw.header import parse_header
from mri_bundles.io.raw.ismrmrd.grid import image_grid
from mri_bundles.io.raw.ismrmrd.placement import placed_affine
from mri_bundles.io.raw.ismrmrd.readouts import Readouts, is_noise, samples_of, sort_readouts

_CENTRE_LINE = 5  # the user counter in which siemens_to_ismrmrd notes the line of the echo
_NOISE_READOUTS = 32


def measurements(file: h5py.File) -> list[h5py.Group]:
    """The file's ISMRMRD groups: first the scan, and then the adjustments that may hold its noise samples."""
    groups = {name: one for name, one in file.items() if isinstance(one, h5py.Group) and {"xml", "data"} <= one.keys()}
    if not groups:
        raise ValueError("it holds neither fastMRI's `kspace` nor an ISMRMRD dataset")
    scans = [name for name, group in groups.items() if not _holds_only_noise(group)] or list(groups)
    if "dataset" in scans:
        scans = ["dataset"]
    elif all(re.fullmatch(r"dataset_\d+", name) for name in scans):  # a Siemens file ends with its scan
        scans = [max(scans, key=lambda name: int(name.removeprefix("dataset_")))]
    if len(scans) > 1:
        raise ValueError(f'it holds {len(scans)} measurements, and none is named "dataset". Save one in each file')
    return [groups.pop(scans[0]), *groups.values()]


def _holds_only_noise(group: h5py.Group) -> bool:
    readouts = group["data"]
    return not len(readouts) or bool(is_noise(readouts[:1]["head"])[0] and is_noise(readouts[-1:]["head"])[0])


class IsmrmrdFile(RawFile):
    """Each slice of each contrast, phase, set, repetition and user loop is a slice; repeated samples are averaged."""

    def __init__(self, path: Path, file: h5py.File) -> None:
        scan, *adjustments = measurements(file)
        self.path, self.dataset = path, scan["data"].name
        self.header = header = parse_header(scan["xml"][0])
        self.readouts: Readouts = sort_readouts(scan["data"], header)
        grid, heads = image_grid(header), self.readouts.heads
        self.shape = (len(heads), int(heads["active_channels"].max()), *grid.matrix)
        check_size(*self.shape)
        self.size, self.pixel_mm, self.acquisition = grid.size, grid.pixel_mm, header.contrast
        self.slice_mm = header.thickness_mm

        (readout, width), samples, head = grid.matrix, header.encoded.matrix[0], heads[len(heads) // 2]
        self.stored_rows = slice(readout // 2 - samples // 2, readout // 2 - samples // 2 + samples)
        self.limits, self.first_column = header.columns(width), width // 2 - header.centre_step
        sample, step = int(head["center_sample"]), int(head["idx"]["user"][_CENTRE_LINE])  # 0 where they are not set
        self.echo = (
            (self._first_row(head) + sample) % readout if sample else None,
            (self.first_column + step) % width if step else None,
        )

        self.stacks = self.readouts.stacks
        if self.pixel_mm:
            row, column = (whole // 2 - (whole - kept) // 2 for whole, kept in zip(grid.matrix, self.size, strict=True))
            stack = heads[: len(heads) // self.stacks]
            self.affine = placed_affine(stack, self.pixel_mm, self.slice_mm or 1.0, (row, column))
        self.noise_datasets = [group["data"].name for group in (scan, *adjustments)]

    def kspace(self, index: int) -> np.ndarray:
        return self._gathered(self.readouts.images[index])

    def calibration(self, index: int) -> np.ndarray | None:
        if not len(chosen := self.readouts.calibrations[index]):
            return None
        kspace = self._gathered(chosen)
        if echo := find_echo(amplitude := np.abs(kspace).sum(0)):
            kspace = np.roll(kspace, shift_to_middle(amplitude, echo), (1, 2))
        filled = np.flatnonzero(kspace.any((0, 1)))
        return kspace[..., filled[0] : filled[-1] + 1] if len(filled) else None

    def noise(self) -> np.ndarray | None:
        with h5py.File(self.path) as file:
            for dataset in self.noise_datasets:
                own = dataset == self.dataset
                readouts = file[dataset][self.readouts.noise[:_NOISE_READOUTS] if own else slice(_NOISE_READOUTS)]
                heads = readouts["head"]
                if len(readouts := readouts[is_noise(heads) & (heads["active_channels"] == self.shape[1])]):
                    return np.concatenate([samples_of(one) * self._noise_scale(one["head"]) for one in readouts], 1)
        return None

    def _noise_scale(self, head: np.void) -> float:
        """The noise's variance falls with the time for each sample, and with the number of averages."""
        noise_us, imaging_us = float(head["sample_time_us"]), float(self.readouts.heads["sample_time_us"][0])
        return ((noise_us / imaging_us if noise_us > 0 and imaging_us > 0 else 1) / self.readouts.averages) ** 0.5

    def _gathered(self, chosen: np.ndarray) -> np.ndarray:
        """K-space wraps around, so a header that misplaces the echo loses no sample. The layout rolls it back."""
        _, coils, readout, width = self.shape
        lines, repeats = np.zeros((width, coils, readout), np.complex64), np.zeros((width, 1, readout), np.float32)
        with h5py.File(self.path) as file:
            readouts = file[self.dataset][chosen]
        steps = readouts["head"]["idx"]["kspace_encode_step_1"].astype(int)
        for one, step in zip(readouts, steps, strict=True):
            samples = samples_of(one)
            if step - steps.min() >= width or samples.shape[1] > readout:
                raise ValueError(f"a readout lies outside the encoded matrix of {readout} × {width}")
            if len(samples) != coils:
                raise ValueError(f"some readouts have {len(samples)} coils, and others {coils}")
            column = (self.first_column + step) % width
            top = (self._first_row(one["head"]) + int(one["head"]["discard_pre"])) % readout
            for row, part in ((top, samples[:, : readout - top]), (0, samples[:, readout - top :])):
                lines[column, :, row : row + part.shape[1]] += part
                repeats[column, :, row : row + part.shape[1]] += 1
        return (lines / repeats.clip(1)).transpose(1, 2, 0)

    def _first_row(self, head: np.void) -> int:
        """The row of a readout's sample 0. A whole readout lies in the middle, and a partial one about its echo."""
        whole, samples, first = self.header.encoded.matrix[0], int(head["number_of_samples"]), int(head["discard_pre"])
        if samples == whole:
            middle = whole // 2
        elif samples - first - int(head["discard_post"]) == whole:
            middle = first + whole // 2
        else:
            middle = int(head["center_sample"])
        return self.shape[2] // 2 - middle
