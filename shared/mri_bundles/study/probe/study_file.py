"""The study.yaml that `mri-bundles probe` writes and runs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from mri_bundles.errors import InputError
from mri_bundles.io.cases import kind_of
from mri_bundles.io.files import atomic

HEADER = """\
# Written by `mri-bundles probe`. To build on it, edit it and run `mri-bundles study study.yaml`.
# Add your own network or command under `arms`. Remove `only: true` to get whole images and their SSIM too.
"""
_FIXED = {"output": ".", "split": "all", "detector": False, "paper_arms": False}


def write_probe_study(
    scans: Path, output: Path, accelerations: Sequence[int], settings: dict[str, Any], *, seed: int
) -> Path:
    """Write `output`/study.yaml with the probe's `settings`, unless that would replace a file that the user edited."""

    def from_output(path: Path) -> str:
        return Path(os.path.relpath(path.expanduser().resolve(), output.resolve())).as_posix()

    path = output / "study.yaml"
    if output.is_file():
        raise InputError(f"{output} is a file. Give a folder as --output.")
    if path.exists() and not _untouched(path):
        raise InputError(
            f"{path} holds a study of your own, and the probe would replace it. Run it with "
            f"`mri-bundles study {path}`, or choose another --output."
        )
    settings = {key: from_output(value) if isinstance(value, Path) else value for key, value in settings.items()}
    # Prostate scans get a simulated phase in both arms, so that the two see the same k-space.
    zero_filled = "naive" if kind_of(scans) == "raw" else "naive_phase"
    text = _text(from_output(scans), seed, settings | {"only": True}, zero_filled, sorted(set(accelerations)))
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")
    return path


def _text(cases: str, seed: int, probe: dict[str, Any], zero_filled: str, accelerations: Sequence[int]) -> str:
    arms = {
        f"R{acceleration} {name}": {"overlays": [overlay], "acceleration": acceleration}
        for acceleration in accelerations
        for name, overlay in (("zero-filled", zero_filled), ("consistent", "consistent"))
    }
    content = {"cases": cases, **_FIXED, "seed": seed, "probe": probe, "arms": arms}
    return HEADER + yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _untouched(path: Path) -> bool:
    """Whether the command could have written this file."""
    try:
        old = yaml.safe_load(text := path.read_text(encoding="utf-8"))
        arms = list(old["arms"].values())
        accelerations = [arm["acceleration"] for arm in arms[::2]]
        probe = old["probe"] | {"only": True}
        return text == _text(old["cases"], old["seed"], probe, arms[0]["overlays"][0], accelerations)
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError):
        return False
