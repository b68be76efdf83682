"""Undersampling and reconstructing a scan with discs in it, for each kind of arm."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.study.probe.readings import Reconstruct
from mri_bundles.study.probe.scans import ProstateScan, Scan
from mri_bundles.study.probe.strips import Strips, by_slices, works_on_strips
from mri_bundles.study.reconstruct.command import Reconstructor, read_output, write_input
from mri_bundles.study.reconstruct.scans import Acquired, acquire_samples, line_counts
from mri_bundles.study.steps.commands import scratch
from mri_bundles.workflow.model import Model

Arm = Callable[[Scan], Reconstruct]


def fully_sampled(scan: Scan) -> Reconstruct:
    return lambda factor, wanted: (scan.images * factor)[wanted]


def network_arm(model: Model) -> Arm:
    def on(scan: Scan) -> Reconstruct:
        whole = partial(_reconstruct, model, lambda acquired: acquired.reconstruct(), scan)
        if not isinstance(scan, ProstateScan):
            return whole
        if works_on_strips(model.network) and model.contract.takes != "magnitudes":  # which are scaled as a volume
            return Strips(model, scan)
        return by_slices(model, scan, whole) if model.contract.slice_wise else whole

    return on


def command_arm(model: Model, command: Reconstructor, work: Path) -> Arm:
    """`model` only undersamples. The command runs once for each set of discs, on one case under its own name."""

    def run(case: str, acquired: Acquired) -> np.ndarray:
        kspace, mask = acquired.kspace()
        with scratch(work):
            write_input(work / "input", case, kspace, mask, acquired.placement.size)
            command.reconstruct(work / "input", work / "output", [case])
            images = read_output(work / "output", case, acquired.placement.size)
        if len(images) != len(kspace):
            raise InputError(
                f'The command was given {len(kspace)} slices of "{case}", and saved {len(images)}. '
                "Save one image for each slice in the input file."
            )
        return images

    return lambda scan: partial(_reconstruct, model, partial(run, scan.case.name), scan)


def lines_kept(model: Model, scan: Scan) -> dict[str, int]:
    """The "lines_kept" by the model's mask for this scan, and the "lines_acquired" by the scanner."""
    (sample,) = map(model.acquire, scan.with_discs(np.ones_like(scan.images), np.arange(1)))
    return line_counts(sample)


def _reconstruct(
    model: Model, run: Callable[[Acquired], np.ndarray], scan: Scan, factor: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    return scan.probed_part(run(acquire_samples(model, scan.with_discs(factor, wanted))), wanted)
