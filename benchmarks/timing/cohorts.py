"""Inputs that both sides of a lesion benchmark share. Each function imports only what it needs."""

import os
from pathlib import Path

import numpy as np


def picai() -> Path:
    return Path(os.environ["MRI_BUNDLES_DATA"]) / "picai"


def heatmaps() -> list[tuple[np.ndarray, np.ndarray]]:
    """The real probability maps with their masks, (z, y, x)."""
    import SimpleITK

    def read(path: Path) -> np.ndarray:
        return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))

    files = sorted((picai() / "heatmaps").iterdir())
    return [(read(file), read(picai() / "heatmap_labels" / file.name)) for file in files]


def mask_pairs(folder: Path, count: int) -> tuple[Path, Path]:
    """Folders that link the first `count` predicted and expert masks."""
    for kind in ("ai_lesions", "expert"):
        if not (links := folder / f"{kind}{count}").exists():
            links.mkdir()
            for file in sorted((picai() / kind).iterdir())[:count]:
                (links / file.name).symlink_to(file)
    return folder / f"ai_lesions{count}", folder / f"expert{count}"


def detections(seed: int) -> dict[str, list[tuple[int, float, float]]]:
    """306 simulated patients with five candidates each, as (is a lesion, confidence, overlap); half have a lesion."""
    random = np.random.default_rng(seed)
    return {
        f"{patient:03d}": [
            (int(rank == 0 and patient % 2), random.beta(1 + 2 * (rank == 0), 3), 0.5) for rank in range(5)
        ]
        for patient in range(306)
    }
