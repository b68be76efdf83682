"""Writing an arm's images. Each function takes the cases that are due as its last argument."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case
from mri_bundles.io.formats import is_raw
from mri_bundles.io.prostate import read_onto_scan
from mri_bundles.io.tables import write_json
from mri_bundles.io.volumes import Volume, from_axial, read_volume, to_axial, write_volume
from mri_bundles.study.layout import REFERENCE, Layout
from mri_bundles.study.reconstruct.command import RESULT_SUFFIXES, read_output, result_file, write_input
from mri_bundles.study.reconstruct.maker import Maker
from mri_bundles.study.reconstruct.scans import Placement, acquire
from mri_bundles.study.steps.commands import keep_results, scratch

CASES_A_CALL = 25  # bounds the disk space that a command's k-space takes
OTHER_UNITS = 3  # no reconstruction is this many times brighter or darker than its scan


def from_bundle(layout: Layout, maker: Maker, cases: list[Case]) -> None:
    model = maker.load()
    for case in cases:
        scan = acquire(model, case)
        _write(layout, maker.name, case, scan.placement.place(scan.reconstruct()), scan.placement.facts)


def from_command(layout: Layout, maker: Maker, cases: list[Case]) -> None:
    assert maker.command
    model = maker.load()
    for start in range(0, len(cases), CASES_A_CALL):
        with scratch(layout.arm(maker.name, "work")) as work:
            inputs, outputs, takers = work / "input", work / "output", dict[str, Callable[[], None]]()
            for case in cases[start : start + CASES_A_CALL]:
                scan = acquire(model, case)
                write_input(inputs, case.name, *scan.kspace(), scan.placement.size)
                takers[case.name] = partial(_take, layout, maker.name, case, outputs, scan.placement)
            keep_results(
                partial(maker.command.reconstruct, inputs, outputs, [*takers]), takers, partial(result_file, outputs)
            )


def from_folder(layout: Layout, arm: str, files: dict[str, Path], cases: list[Case]) -> None:
    for case in cases:
        file, reference = files[case.name], read_volume(layout.image(REFERENCE, case.name))
        if file.suffix in RESULT_SUFFIXES:
            array = read_output(file.parent, case.name, reference.array.shape[1::-1]).T
        else:
            array = from_axial(read_onto_scan(file, to_axial(reference)), reference.affine)
        if is_raw(case.image):  # a prostate image may have any units, since it is scored between 0 and 1
            _check(file, array, reference.array)
        _write(layout, arm, case, Volume(array, reference.affine), {})


def _take(layout: Layout, arm: str, case: Case, folder: Path, placement: Placement) -> None:
    image = placement.place(read_output(folder, case.name, placement.size))
    _check(f'The result for "{case.name}"', image.array, read_volume(layout.image(REFERENCE, case.name)).array)
    _write(layout, arm, case, image, placement.facts)


def _check(what: Path | str, image: np.ndarray, reference: np.ndarray) -> None:
    if image.shape != reference.shape:
        raise InputError(f"{what} has {image.shape} voxels, but its scan has {reference.shape}. Save every slice.")
    if empty := np.count_nonzero(reference.any((0, 1)) & ~image.any((0, 1))):
        raise InputError(f"{what} has {empty} empty slices, and lesions there would count as lost. Save every slice.")
    gain = np.linalg.norm(image.astype(float)) / np.linalg.norm(reference.astype(float))
    if not 1 / OTHER_UNITS < gain < OTHER_UNITS:
        raise InputError(
            f"{what} is {gain:.3g} times as bright as its scan, so it has other units. "
            'Keep the units of the k-space: use an orthonormal Fourier transform (norm="ortho"), and do not normalise.'
        )


def _write(layout: Layout, arm: str, case: Case, image: Volume, facts: dict[str, object]) -> None:
    write_json(layout.facts(arm, case.name), facts)
    write_volume(layout.image(arm, case.name), image.array.astype(np.float32, copy=False), image.affine)
