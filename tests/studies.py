"""Small studies whose right answer is known: scans with dark lesions, and detectors that flag whatever is dark."""

import contextlib
import io
import json
import re
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
import yaml
from scipy import ndimage

from mri_bundles.cli import main
from mri_bundles.io.cases import Case, write_cases
from mri_bundles.io.files import file_stem
from mri_bundles.io.tables import read_table
from mri_bundles.io.volumes import write_volume

OUR_DETECTOR = {"checkpoint": "threshold.pt", "overlays": ["threshold.json"]}
COMMAND_DETECTOR = {"command": ["python", "find.py", "{images}", "{heatmaps}"]}
FIND = """
import sys
from pathlib import Path
import nibabel

for file in sorted(Path(sys.argv[1]).iterdir()):
    scan = nibabel.load(file)
    heatmap = (170 - scan.get_fdata()).clip(0, 100) / 100 * (scan.get_fdata() > 20)
    nibabel.save(nibabel.Nifti1Image(heatmap.astype("f4"), scan.affine), Path(sys.argv[2], file.name))
"""


def write_inputs(folder, names=("a", "b"), *, slices=8, slice_mm=3.0, depth=3):
    """scans/ have three lesions each from slice `depth` on, and a dark spot that is none. painted/ lack the lesions."""
    cases, affine = [], np.diag([1.0, 1.0, slice_mm, 1.0])
    for number, name in enumerate(names):
        healthy = 200 + 50 * ndimage.gaussian_filter(np.random.default_rng(number).normal(size=(64, 64, slices)), 1.5)
        healthy[:2, :2] = 0  # air, so that the lesions do not set the intensity scale
        healthy[30:34, 50:54, depth : depth + 2] -= 60
        mask = np.zeros(healthy.shape, np.uint8)
        for x in (15, 30, 45):
            mask[x : x + 4, 25 + number : 29 + number, depth : depth + 2] = 1
        files = [folder / part / f"{file_stem(name)}.nii.gz" for part in ("scans", "labels", "painted")]
        for file, array in zip(files, (healthy - 80.0 * mask, mask, healthy), strict=True):
            write_volume(file, array.astype(np.float32), affine)
        cases.append(Case(name, f"P{number}", *files[:2], "test", acquired_lines=64))
    write_cases(folder / "cases.csv", cases)

    (folder / "find.py").write_text(FIND)
    network = {"_target_": "torch.nn.Conv3d", "in_channels": 1, "out_channels": 1, "kernel_size": 1}
    (folder / "threshold.json").write_text(
        json.dumps({"detector": network, "spacing": [1, 1, 3], "crop": [56, 56, min(round(slices * slice_mm / 3), 16)]})
    )
    torch.save({"weight": torch.full((1, 1, 1, 1, 1), -1.0), "bias": torch.tensor([-9.0])}, folder / "threshold.pt")
    return folder


def write_settings(folder, **keys):
    content = {"cases": "cases.csv", "replicates": 1000, "processes": 1, "paper_arms": False} | keys
    (folder / "study.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return folder / "study.yaml"


def study(folder, *options, report=False, **keys):
    """Run folder/study.yaml, written anew if there are `keys`. Most tests skip the `report`, which takes seconds."""
    settings = write_settings(folder, **keys) if keys else folder / "study.yaml"
    skipping = contextlib.nullcontext() if report else mock.patch("mri_bundles.study.report.write.write_report")
    with skipping, contextlib.redirect_stdout(printed := io.StringIO()):
        main(["study", str(settings), *options])
    output = folder / "study_results"
    results = json.loads((output / "tables/results.json").read_bytes())
    return SimpleNamespace(
        output=output,
        printed=printed.getvalue(),
        done=re.findall(r"^=== (.*)", printed.getvalue(), re.M),
        results=results,
        arms={row["arm"]: row for row in results["arms"]},
        table=lambda name: read_table(output / "tables" / f"{name}.csv"),
    )
