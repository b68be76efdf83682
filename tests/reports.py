"""Reports of made-up tables and images, so that what they must show is known."""

from functools import cache
from types import SimpleNamespace

import numpy as np

from mri_bundles.io.volumes import write_volume
from mri_bundles.study.analyse import analyse
from mri_bundles.study.report.write import write_report
from mri_bundles.study.settings import Analysis
from mri_bundles.study.tables import Tables, table

CASES = ["</script><b>x</b>", "=1+1", *(f"case{number:02d}" for number in range(2, 30))]
MILD, LOSSY = "R4 naive with phase and a long name", "=<i>$lossy_1$ & 50%</i>"
SHAPE, SPOT = (60, 60, 7), (10, 40, 2)  # 2 mm voxels in RAS: the spot is to the patient's left, and anterior


def model(name, acceleration=None, group="", **facts):
    unknown = dict.fromkeys(("model", "hash", "parameters", "command", "training", "about_weights"))
    made = {"name": name, "kind": "bundle", "about_model": "a test network", "weights": "given", "seen_cases": 0}
    acquisition = acceleration and {"acceleration": acceleration, "group": group}
    return unknown | made | {"group": group, "acquisition": acquisition, "overlays": [], "overrides": {}} | facts


def made_up(folder, arms, ssim, confidences=None, *, cases=CASES, contrasts=("",), lesions=(), **facts):
    """`ssim(arm, n)` is that of case number n, and `confidences(arm, n)` are of its lesion and its false candidate."""
    arms, quality, findings = [model("R1"), *arms], [], []
    for arm in (arm["name"] for arm in arms):
        for n, case in enumerate(cases):
            score = 1 if arm == "R1" else ssim(arm, n)
            numbers = {"ssim": score, "psnr": 30 * score, "nmse": 1 - score, "lines_kept": 15, "lines_acquired": 60}
            quality.append({"arm": arm, "case": case} | numbers)
            lesion, false = confidences(arm, n) if confidences else (None, None)
            row = {"arm": arm, "detector": "ensemble", "case": case, "overlap": 0.5, "volume_ml": 0.1, "partner": 0}
            row |= dict(zip("xyz", 2.0 * np.array(SPOT), strict=True))
            if lesion is not None:
                findings.append(
                    row | {"kind": "hit" if lesion else "miss", "lesion": 1, "candidate": 1, "confidence": lesion}
                )
            if false:
                findings.append(
                    row
                    | {
                        "kind": "false_positive",
                        "lesion": 0,
                        "candidate": 2,
                        "confidence": false,
                        "x": 90.0,
                        "partner": 2,
                    }
                )
    provenance = {"format": 2, "organ": "prostate", "split": "test", "listed": 40, "unlabelled": 0, "skipped": 0}
    provenance |= {"sources": {"phantom": len(cases)}, "data": "0", "versions": {}, "lesions_outside_crop": 0}
    provenance |= {"scoring": None, "probe": None, "arms": arms, "detectors": ["ensemble"] * bool(confidences)}
    provenance |= {"detector": confidences and model("detector")} | facts
    listed = [
        {"case": case, "patient": str(n), "contrast": contrasts[n % len(contrasts)], "source": "phantom"}
        for n, case in enumerate(cases)
    ]
    frames = {"cases": listed, "quality": quality, "findings": findings, "lesions": lesions}
    return Tables(folder, provenance, **{name: table(name, rows) for name, rows in frames.items()})


def add_images(tables):
    """R1 has a bright spot and much noise. The other arms have neither, and other units."""
    random = np.random.default_rng(0)
    for case in tables.patients:
        clean = np.indices(SHAPE).sum(axis=0).astype(np.float32)
        scan = clean + random.gamma(1, 8, SHAPE).astype(np.float32)
        scan[SPOT] = 1000
        for arm in tables.arms:
            write_volume(tables.image(arm, case), scan if arm == "R1" else clean / 50, np.diag([2.0, 2, 2, 1]))
    return tables


def report(tables, title=None):
    study = SimpleNamespace(output=tables.output, title=title, seed=0, reader_arm=tables.arms[-1], reader_cases=3)
    results = analyse(tables, Analysis(replicates=1000, operating_point=0.5))
    write_report(study, tables, results)
    return SimpleNamespace(tables=tables, results=results, file=tables.output / "report.html")


def confidences(arm, n):
    """R1 flags all lesions but the last. `LOSSY` loses that one and the first 15, and invents one finding."""
    lesion, false = 0.2 if n == 29 else 0.9 - n / 100, 0.3 + n / 1000
    if arm == LOSSY:
        return 0.0 if n < 14 or n == 29 else 0.25 if n == 14 else lesion, 0.95 if n == 3 else false
    return 0.25 if (arm, n) == (MILD, 5) else lesion, false


@cache
def detector_report(base):
    arms = [model(MILD, 4, "simulated phase", seen_cases=2), model(LOSSY, 8, "magnitude images")]
    tables = made_up(base / "detector_report", arms, lambda _, n: 0.9 + n / 1000, confidences)
    return report(add_images(tables), title="<u>Title</u>")
