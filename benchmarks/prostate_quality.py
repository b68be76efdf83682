"""The prostate results of docs/results.md: `python benchmarks/prostate_quality.py PREPARED FOLDER`.

Trains the paper's 3D U-Net into FOLDER, which needs a GPU, and scores every model on the test patient of the case
list in PREPARED. It can be stopped and run again.
"""

import contextlib
import json
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

from mri_bundles.workflow.launch import run_bundle

FEW_SCANS = Path(__file__).with_name("unet_on_few_scans.json")
MASK_SEEDS = range(6)


def main(data: Path, folder: Path) -> None:
    def run(*configs: str | Path, **options: Any) -> None:
        with contextlib.redirect_stdout(sys.stderr):
            run_bundle(
                "prostate_dlrecon",
                ["train", *configs],
                dataset_dir=data,
                output_dir=folder,
                cache_dir=folder / "cache",
                **options,
            )

    def score(*overlays: str, **options: Any) -> float:
        run("evaluate", *overlays, **options)
        return json.loads((folder / "summary.json").read_text())["ssim"]

    for acceleration in ("r4", "r8"):
        checkpoint = folder / f"unet_{acceleration}.pt"
        run(acceleration, FEW_SCANS, checkpoint=checkpoint, resume=True)
        print(f"{acceleration} unet: {score(acceleration, checkpoint=checkpoint):.3f}")
        for model in ("naive", "naive_phase", "consistent"):  # the U-Net has learnt one mask, and these take any
            scores = [score(acceleration, model, mask_seed=seed) for seed in MASK_SEEDS]
            print(f"{acceleration} {model}: {scores[0]:.3f}; over {len(scores)} masks {fmean(scores):.3f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
