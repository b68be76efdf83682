"""The brain starter's quality: `python benchmarks/brain_quality.py {real,simulated,sampling,estimate,picture} FOLDER`.

All need MRI_BUNDLES_DATA. "real" needs `bart` too, whose results are kept in FOLDER for the next run.
"""

import argparse
import hashlib
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from bart_recipe import bart_reconstructions
from brain_scans import (
    DATA,
    Trial,
    altered_slices,
    nmse,
    real_slices,
    rss,
    scanner_mask,
    simulated_trials,
    trials,
    varied_trials,
)
from PIL import Image, ImageDraw, ImageFont
from scipy.optimize import least_squares
from scipy.stats import gmean

from mri_bundles import reconstruct
from mri_bundles.kspace.error_estimate import ERROR_LIMIT, WEIGHTS
from mri_bundles.kspace.fourier import ifftc
from mri_bundles.metrics.image import image_quality
from mri_bundles.workflow.launch import load_model


def bart_error(trial: Trial, folder: Path) -> float:
    """With the better of BART's weights, chosen with the truth in hand."""
    kspace = trial.full * trial.mask
    kept = folder / f"{hashlib.sha256(kspace.tobytes()).hexdigest()[:16]}.npy"
    if not kept.exists():
        with tempfile.TemporaryDirectory() as scratch:
            np.save(kept, bart_reconstructions(kspace, trial.mask, Path(scratch)))
    return min(nmse(image, trial.full) for image in np.load(kept))


def scored(trial: Trial) -> dict[str, str | float]:
    """A scan that the model refuses counts with zero-filling's error."""
    image, estimate = reconstruct(trial.full * trial.mask, return_error=True, error_limit=None)
    zero_filled = rss(trial.full * trial.mask)
    result = zero_filled if estimate > ERROR_LIMIT else image
    return {
        "slice": trial.name,
        "mask": trial.kind,
        "zero-filled": nmse(zero_filled, trial.full),
        "ours": nmse(result, trial.full),
        "SSIM": image_quality(torch.tensor(result[None]), torch.tensor(rss(trial.full)[None]), "uniform")["ssim"],
        "estimate / true": estimate / nmse(image, trial.full),
    }


def show(table: pd.DataFrame) -> None:
    print(table.to_string(float_format="{:.3g}".format), end="\n\n", flush=True)


def show_estimates(ratios: pd.Series) -> None:
    within = ratios.between(0.5, 2).sum()
    print(f"estimate within a factor of two: {within} of {len(ratios)} ({ratios.min():.2f} to {ratios.max():.2f})\n")


def beside_bart(cases: Iterable[Trial], folder: Path) -> None:
    table = pd.DataFrame([scored(trial) | {"BART": bart_error(trial, folder)} for trial in cases])
    table["ratio"] = table["ours"] / table["BART"]
    by_slice = table.groupby(["mask", "slice"])[["zero-filled", "BART", "ours", "ratio"]].agg(gmean)
    show(by_slice)
    show(
        pd.DataFrame(
            {"ratio": by_slice["ratio"].groupby("mask").agg(gmean), "worst": table.groupby("mask")["ratio"].max()}
        )
    )
    show_estimates(table["estimate / true"])


def real(folder: Path) -> None:
    """NMSE beside BART's, as geometric means over the masks and then over the slices."""
    beside_bart(trials(real_slices()), folder)
    beside_bart(trials(altered_slices(), most=1), folder)


def simulated(_: Path) -> None:
    show(pd.DataFrame(map(scored, simulated_trials())).groupby("mask").mean(numeric_only=True))


def sampling(_: Path) -> None:
    """The real slices from full sampling to R12, under partial Fourier, and under a 2D mask."""
    rows = []
    for name, full in real_slices().items():
        height, width = full.shape[1:]
        masks = {f"R{step}": scanner_mask(width, step, 0) for step in (1, 2, 3, 4, 5, 6, 8, 12)}
        masks["6/8 partial Fourier"] = np.arange(width) >= width // 4
        masks["the same at R2"] = masks["6/8 partial Fourier"] & masks["R2"]
        centre = np.outer(scanner_mask(height, height, -1), scanner_mask(width, width, -1))
        masks["2D, an eighth"] = centre | (np.random.default_rng(0).random(centre.shape) < 1 / 8)
        with np.errstate(invalid="ignore", divide="ignore"):
            rows += [scored(Trial(name, kind, full, mask)) for kind, mask in masks.items()]
    table = pd.DataFrame(rows)
    show(table.set_index(["slice", "mask"]))
    show_estimates(table.query("mask != 'R1'")["estimate / true"])


def estimate(_: Path) -> None:
    """Fit the weights of kspace/error_estimate.py, on simulated scans of the validation patient."""
    network, signs, errors = load_model("multinet_brain", ["inference", "consistent"], device="cpu").network, [], []
    for trial in varied_trials("patient20", 120):
        with torch.no_grad():
            result = network(
                ifftc(torch.tensor(trial.full * trial.mask))[None], torch.tensor(trial.mask).view(1, 1, 1, -1)
            )
        signs.append([float(result[name]) for name in WEIGHTS])
        errors.append(nmse(result["pred"][0, 0].numpy(), trial.full))
    shares = np.array(signs) / np.array(errors)[:, None]
    fit = least_squares(lambda logs: np.log(shares @ np.exp(logs)), np.zeros(len(WEIGHTS)), loss="soft_l1", f_scale=0.3)
    for title, weights in (("in use", np.array([*WEIGHTS.values()])), ("fitted now", np.exp(fit.x))):
        print(title, dict(zip(WEIGHTS, weights.round(2).tolist(), strict=True)))
        show_estimates(pd.Series(shares @ weights))


def picture(folder: Path) -> None:
    """docs/pictures/brain.jpg: the real slice that was measured with 12% of its samples."""
    kspace = np.load(DATA / "kspace/undersampled_8coil.npy")
    panels = {
        "Measured: 12% of k-space": 1.0 * kspace.any(0),
        "Zero-filled": rss(kspace),
        "reconstruct(kspace)": reconstruct(kspace),
    }
    height, width = 2 * np.array(kspace.shape[1:])
    page = Image.new("L", (len(panels) * width, height + 36))
    for number, (title, image) in enumerate(panels.items()):
        grey = Image.fromarray((255 * (image / np.quantile(image, 0.995)).clip(0, 1)).astype(np.uint8))
        page.paste(grey.resize((width, height), Image.Resampling.BICUBIC), (number * width, 36))
        ImageDraw.Draw(page).text(((number + 0.5) * width, 18), title, 255, ImageFont.load_default(20), "mm")
    page.save(folder / "brain.jpg", quality=85)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (real, simulated, sampling, estimate, picture)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    jobs[options.job](options.folder)
