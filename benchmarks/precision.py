"""What bf16 changes in the scores of the shipped weights, on real scans. It needs MRI_BUNDLES_DATA."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from mri_bundles.workflow.launch import run_bundle

DATA = Path(os.environ["MRI_BUNDLES_DATA"])
BRAIN = {"dataset_dir": DATA / "brain/kspace/mprage_4coil.npy", "split": "all", "mask_pattern": "scanner"}
PROSTATES = {"dataset_dir": DATA / "prostate15"}
MODELS: list[tuple[str, str, dict[str, Any], str]] = [
    ("multinet_brain", "consistent", BRAIN, "nmse"),
    ("prostate_dlrecon", "pretrained", PROSTATES, "ssim"),
    ("prostate_dlrecon", "consistent", PROSTATES, "ssim"),
]


def main() -> None:
    for bundle, model, data, metric in MODELS:
        scores = {}
        for precision in ("fp32", "bf16"):
            with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
                summary = run_bundle(
                    bundle, ["train", "evaluate", model], output_dir=folder, precision=precision, **data
                )
            scores[precision] = summary[metric]
        print(bundle, model, metric, *(f"{precision} {score:.5f}" for precision, score in scores.items()), flush=True)


if __name__ == "__main__":
    main()
