"""A study's saved tables, made up so that the right report is known."""

import numpy as np
import yaml

from mri_bundles.io.volumes import write_volume
from mri_bundles.study.tables import QUALITY, Tables, image_file

CASES = ["<b>x</b>", "=1+1", *(f"case{number:02d}" for number in range(2, 30))]
DETECTORS = ["ensemble", *(f"fold{fold}" for fold in range(5))]
ARMS = ["R1", "same", "<i>$lossy$</i>"]
LOST, INVENTED = CASES[:15], CASES[-1]


def finding(arm, case, kind, confidence, *, x=8.0, detector="ensemble"):
    numbers = {"lesion": int(kind != "false_positive"), "candidate": int(kind != "miss"), "confidence": confidence}
    place = {"overlap": 0.5, "volume_ml": 0.1, "x": x, "y": 8.0, "z": 2.0}
    return {"arm": arm, "detector": detector, "case": case, "kind": kind} | numbers | place


def write_study(folder, **settings):
    """Each case has a lesion and a faint false positive. The last arm loses half the lesions, and invents one."""
    findings, quality = [], []
    for arm in ARMS:
        lossy = arm == ARMS[-1]
        for number, case in enumerate(CASES):
            ssim, nmse = (0.9 + number / 1000, 0.01) if lossy else (1.0, 0.0)
            quality.append({"arm": arm, "case": case} | dict.fromkeys(QUALITY, 0.01) | {"ssim": ssim, "nmse": nmse})
            ramp = np.indices((16, 16, 4)).sum(axis=0, dtype=np.float32)
            write_volume(image_file(folder, arm, case), ramp[::-1] if lossy else ramp, np.eye(4))
            for detector in DETECTORS:
                found = [("miss", 0.0, 8.0) if lossy and case in LOST else ("hit", 0.9 - number / 100, 8.0)]
                found += [("false_positive", 0.1, -20.0)] + [("false_positive", 0.5, 40.0)] * (
                    lossy and case == INVENTED
                )
                findings += [finding(arm, case, kind, value, x=x, detector=detector) for kind, value, x in found]
    recipe = {"description": "Made up.", "overlays": [], "overrides": {}}
    provenance = {"split": "test", "listed": 30, "unlabelled": 0, "sources": {"phantom": 30}, "data": "0"}
    provenance |= {"detectors": DETECTORS, "detector": recipe, "arms": [{"name": arm} | recipe for arm in ARMS]}
    provenance |= {"lesions_outside_crop": 0, "versions": {}}
    Tables({case: str(n) for n, case in enumerate(CASES)}, findings, quality, provenance).save(folder / "tables")
    arms = {"same": {"folder": "a"}, ARMS[-1]: {"folder": "b", "baseline": "same"}}
    content = {"cases": "cases.csv", "output": ".", "replicates": 1000, "paper_arms": False, "arms": arms}
    (folder / "study.yaml").write_text(yaml.safe_dump(content | settings, sort_keys=False))
    return folder / "study.yaml"
