"""One scan as an accelerated acquisition measures it, for a network or for a command."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from mri_bundles.io.cases import Case
from mri_bundles.io.formats import is_raw
from mri_bundles.io.raw import open_raw
from mri_bundles.io.volumes import Volume, from_axial
from mri_bundles.kspace.fourier import fftc
from mri_bundles.transforms.sample import Sample
from mri_bundles.workflow.model import Model


@dataclass(frozen=True)
class Placement:
    """How slices (slice, readout, phase) of `size` lie on a scan's own grid. `facts` tell which lines were kept."""

    size: tuple[int, int]
    place: Callable[[np.ndarray], Volume]
    facts: dict[str, Any]


class Acquired(ABC):
    placement: Placement

    @abstractmethod
    def kspace(self) -> tuple[np.ndarray, np.ndarray]:
        """The zero-filled k-space (slice, coil, readout, phase), and the mask (phase,)."""

    @abstractmethod
    def reconstruct(self) -> np.ndarray:
        """The model's magnitudes (slice, readout, phase)."""


def acquire(model: Model, case: Case) -> Acquired:
    items: list[Sample] = [{"case": case}]
    if is_raw(case.image):
        scan = open_raw(case.image)
        items = [{"case": case, "raw": scan, "slices": scan.slices, "slice": index} for index in range(scan.slices)]
    return acquire_samples(model, map(model.load, items))


def acquire_samples(model: Model, loaded: Iterable[Sample]) -> Acquired:
    """From fully sampled samples in memory: one volume, or any slices of one raw scan."""
    samples = [model.acquire(sample) for sample in loaded]
    return _RawScan(model, samples) if is_raw(samples[0]["case"].image) else _Volume(model, *samples)


def line_counts(sample: Sample) -> dict[str, Any]:
    return {"lines_kept": sample["lines_kept"], "lines_acquired": sample["lines_acquired"]}


class _Volume(Acquired):
    def __init__(self, model: Model, sample: Sample) -> None:
        self.model, self.sample = model, sample
        self.mask, affine = self.sample["mask"].flatten().numpy(), self.sample["file_affine"].numpy()
        phase_axis = 0 if self.sample["mask"].shape[1] > 1 else 1
        self.order = order = (2, 1 - phase_axis, phase_axis)
        shape = self.sample["scan"].shape[1:]
        self.placement = Placement(
            size=(shape[order[1]], shape[order[2]]),
            place=lambda slices: Volume(from_axial(slices.transpose(np.argsort(order)), affine), affine),
            facts=line_counts(self.sample) | {"phase_axis": phase_axis, "lines": np.flatnonzero(self.mask)},
        )

    def kspace(self) -> tuple[np.ndarray, np.ndarray]:
        return fftc(self.sample["measured"][0].permute(self.order))[:, None].numpy() * self.mask, self.mask

    def reconstruct(self) -> np.ndarray:
        return self.model.reconstruct(self.sample)["pred"].numpy()[0].transpose(self.order)


class _RawScan(Acquired):
    def __init__(self, model: Model, samples: list[Sample]) -> None:
        self.model, self.samples, self.scan = model, samples, samples[0]["raw"]
        affine = self.scan.affine
        self.placement = Placement(
            self.scan.size, lambda slices: Volume(slices.T, affine), line_counts(self.samples[0])
        )

    def kspace(self) -> tuple[np.ndarray, np.ndarray]:
        scan = self.scan
        kspace = np.zeros((len(self.samples), scan.coils, scan.readout, scan.width), np.complex64)
        for filled, sample in zip(kspace, self.samples, strict=True):
            filled[..., sample["columns"].numpy()] = sample["lines"].numpy()
        return kspace, np.asarray(kspace.any((0, 1, 2)))

    def reconstruct(self) -> np.ndarray:
        return torch.cat([result["pred"] for result in self.model.reconstruct_all(self.samples)]).numpy()
