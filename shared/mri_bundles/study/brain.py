"""The Multinet paper's comparison in small: zero-filling, a U-net and Multinet, trained and scored alike."""

import json
from pathlib import Path

import h5py
import numpy as np

from mri_bundles.io.cases import read_cases, select
from mri_bundles.io.files import file_stem
from mri_bundles.study.jobs import Job, Jobs
from mri_bundles.study.ledger import Ledger
from mri_bundles.study.report.pages import write_page
from mri_bundles.study.settings import Model

MODELS = {"Zero-filled": ("naive",), "Unet": ("unet32",), "Multinet": ()}
SHOWN_CASES, ERROR_GAIN = 2, 4


def compare_brain_models(output: Path, dataset: Path, overrides: dict[str, object]) -> Path:
    """Write brain.html, and return Multinet's checkpoint."""
    jobs, cases = Jobs(Ledger(output)), read_cases(dataset, kind="raw")
    data, folders = jobs.cases_key(cases, labels=False), {name: output / "brain" / name for name in MODELS}
    for name, overlays in MODELS.items():
        job = Job(f"brain: {name}", "multinet_brain", Model((*overlays, "quick"), overrides), seed=0)
        weights = {} if "naive" in overlays else {"checkpoint": jobs.train(job, dataset, data)}
        inputs = (data, jobs.ledger.content(weights.values()))
        jobs.evaluate(
            job, ["train", "evaluate"], folders[name], inputs, dataset_dir=dataset, save_images=True, **weights
        )

    scores = {name: json.loads((folder / "summary.json").read_bytes()) for name, folder in folders.items()}
    pictures = {}
    for case in select(cases, "test", 0)[:SHOWN_CASES]:
        target = _middle_slice(case.image, "reconstruction_rss")
        images = {
            name: _middle_slice(folder / "images" / f"{file_stem(case.name)}.h5", "reconstruction")
            for name, folder in folders.items()
        }
        pictures[case.name] = {
            name: [_grey(image, target), _grey(ERROR_GAIN * abs(image - target), target)]
            for name, image in ({"Fully sampled": target} | images).items()
        }
    title = "Brain: does keeping the coils apart help?"
    write_page(output / "brain.html", "brain.html", title=title, scores=scores, pictures=pictures, gain=ERROR_GAIN)
    return weights["checkpoint"]


def _middle_slice(path: Path, name: str) -> np.ndarray:
    with h5py.File(path) as file:
        return file[name][len(file[name]) // 2]


def _grey(image: np.ndarray, target: np.ndarray) -> np.ndarray:
    return (255 * (image / target.max()).clip(0, 1)).astype(np.uint8)
