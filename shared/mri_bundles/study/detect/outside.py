"""Heatmaps from a detector that is not ours."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case
from mri_bundles.io.files import file_stem
from mri_bundles.io.formats import VOLUME_SUFFIXES
from mri_bundles.io.heatmaps import read_heatmap
from mri_bundles.io.volumes import read_volume, write_volume
from mri_bundles.study.layout import Layout, volume_file
from mri_bundles.study.settings import Model
from mri_bundles.study.steps.commands import Command, keep_results, scratch
from mri_bundles.workflow.config.files import merged, read_config

_ZOO_IMAGES = "imagesTs"  # where the model zoo's segmentation bundles look, inside their `dataset_dir`


@dataclass(frozen=True)
class Program:
    """A detector's `command`. It looks for the scans in the `subfolder` of {images}."""

    command: Command
    subfolder: str = ""


def bundle_program(bundle: Path, model: Model, home: Path, layout: Layout) -> Program:
    """Another MONAI bundle's inference, run from its own folder, where its scripts and relative paths are found."""
    base = next(iter(sorted((bundle / "configs").glob("inference.[jy]*"))), None)
    if base is None:
        raise InputError(f"{bundle} is not a MONAI bundle: it has no configs/inference.json or inference.yaml.")
    files = [base]
    for name in model.overlays:
        places = (home / name, bundle / "configs" / name, bundle / "configs" / f"{name}.json")
        if not (file := next(filter(Path.is_file, places), None)):
            raise InputError(f'The detector\'s overlay "{name}" is neither a file nor in {bundle / "configs"}.')
        files.append(file)
    config = merged([*map(read_config, files), model.overrides])
    settings: dict[str, object] = {"config_file": list(map(str, files)), "bundle_root": bundle}
    for key, folder in (("dataset_dir", "{images}"), ("output_dir", "{heatmaps}")):
        if folder not in str(model.overrides):
            if key not in config:
                raise InputError(f'{base} has no `{key}`. Name its own key in `overrides`, as in {{key: "{folder}"}}.')
            settings[key] = folder
    options = [f"--{key}={value}" for key, value in (settings | model.overrides).items()]
    arguments = (sys.executable, "-m", "monai.bundle", "run", *options)
    command = Command(arguments, bundle, layout, "the detector", also_reads=tuple(files))
    return Program(command, _ZOO_IMAGES if _ZOO_IMAGES in str(config) else "")


def heatmap_file(folder: Path, case: str) -> Path | None:
    """<case>.nii.gz or another format, or the one volume in the folder <case>, as MONAI's `SaveImage` leaves it."""
    stem = file_stem(case)
    named = [folder / f"{stem}{suffix}" for suffix in VOLUME_SUFFIXES]
    inside = [file for suffix in VOLUME_SUFFIXES for file in (folder / stem).glob(f"*{suffix}")]
    return next(filter(Path.is_file, named + inside * (len(inside) == 1)), None)


def from_command(layout: Layout, program: Program, arm: str, cases: list[Case]) -> None:
    with scratch(layout.arm(arm, "work")) as work:
        images, heatmaps = work / "images", work / "heatmaps"
        (images / program.subfolder).mkdir(parents=True)
        for case in cases:  # copies, which the command may change
            shutil.copyfile(layout.image(arm, case.name), volume_file(images / program.subfolder, case.name))
        takers: dict[str, Callable[[], None]] = {
            case.name: partial(from_folder, layout, heatmaps, arm, [case]) for case in cases
        }
        result = partial(heatmap_file, heatmaps)
        run = partial(program.command.run, {"images": images, "heatmaps": heatmaps}, [*takers], result)
        keep_results(run, takers, result)


def from_folder(layout: Layout, folder: Path, arm: str, cases: list[Case]) -> None:
    for case in cases:
        file = heatmap_file(folder, case.name) or volume_file(folder, case.name)
        heatmap = read_heatmap(file, read_volume(layout.mask(case.name)))
        write_volume(layout.heatmap(arm, case.name), heatmap.array, heatmap.affine)
