"""The study.yaml that `mri-bundles probe` writes and runs, and its list of cases."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from mri_bundles.errors import InputError
from mri_bundles.io.cases import kind_of
from mri_bundles.io.files import atomic
from mri_bundles.study.organs import ORGANS
from mri_bundles.wording import counted

HEADER = """\
# Written by `mri-bundles probe`. To build on it, edit it and run `mri-bundles study study.yaml`.
# Add your own network or command under `arms`. Remove `only: true` to get whole images and their SSIM too.
"""
_AS_WRITTEN = ".probe.yaml"  # a copy, by which an edited study.yaml is known
_MOST_PROBLEMS_SHOWN = 10


def write_probe_study(
    scans: Path, output: Path, accelerations: Sequence[int], settings: dict[str, Any], *, seed: int
) -> Path:
    """Write `output`/study.yaml with the probe's `settings`, unless that would replace a file that the user edited."""
    path, copy = output / "study.yaml", output / _AS_WRITTEN
    if output.is_file():
        raise InputError(f"{output} is a file. Give a folder as --output.")
    if path.exists() and not (copy.exists() and copy.read_bytes() == path.read_bytes()):
        raise InputError(
            f"{path} holds a study of your own, and the probe would replace it. Run it with "
            f"`mri-bundles study {path}`, or choose another --output."
        )
    cases = _listed(scans.expanduser(), output, settings.get("regions"))
    organ = next(organ for organ in ORGANS.values() if organ.kind == kind_of(cases))
    probe = {key: _named_from(output, value) if isinstance(value, Path) else value for key, value in settings.items()}
    content = {
        "cases": _named_from(output, cases),
        "output": ".",
        "split": "all",
        "detector": False,
        "paper_arms": False,
        "seed": seed,
        "probe": probe | {"only": True},
        "arms": {
            f"R{acceleration} {name}": {"overlays": [overlay], "acceleration": acceleration}
            for acceleration in sorted(set(accelerations))
            for name, overlay in (("zero-filled", organ.zero_filling), ("consistent", "consistent"))
        },
    }
    text = HEADER + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
    for file in (copy, path):
        with atomic(file) as partial:
            partial.write_text(text, encoding="utf-8")
    return path


def _listed(scans: Path, output: Path, regions: Path | None) -> Path:
    """What the study gets as `cases`. A folder of images may hold masks and other series, so it is searched first."""
    if kind_of(scans) == "raw" or not scans.is_dir() or (scans / "cases.csv").is_file():
        return scans
    if output.resolve() == scans.resolve():
        raise InputError(f"The results would lie among the scans in {scans}. Choose another --output.")
    from mri_bundles.prepare.case_list import prepare  # which is slow to import
    from mri_bundles.prepare.found import problems_among

    # No mask ties the probe to one of two series, and a repeat is usually the better scan.
    cases, skipped = prepare(scans, output, choices=["last"], ignored=[output, *filter(None, [regions])])
    print(f"Found {counted(len(cases), 'scan')}. They are listed in {output / 'cases.csv'}.")
    if skipped:
        print(f"{output / 'skipped.csv'} says why other files were left out.")
    for problem in problems_among(skipped)[:_MOST_PROBLEMS_SHOWN]:
        print(f"  {problem}")
    return output / "cases.csv"


def _named_from(output: Path, path: Path) -> str:
    """Relative if the two lie side by side, so that they can be moved together."""
    output, path = output.resolve(), path.expanduser().resolve()
    return Path(os.path.relpath(path, output) if path.is_relative_to(output.parent) else path).as_posix()
