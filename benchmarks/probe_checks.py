"""The probe's results in docs/results.md: `python benchmarks/probe_checks.py TABLE FOLDER`.

All tables need MRI_BUNDLES_DATA, and write into FOLDER. Each function's first line says what it measures.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from math import pi
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from probe_trials import CHANGES, arm_of, blur, kept_by_mask, on_fresh_sites, table_of
from scipy import ndimage
from skimage.metrics import structural_similarity

from mri_bundles.cli import main
from mri_bundles.io.cases import Case, read_cases, select, write_cases
from mri_bundles.io.prostate import read_axial
from mri_bundles.io.volumes import read_volume, to_axial, volumes_by_name, write_volume
from mri_bundles.memory import keep_freed_memory
from mri_bundles.metrics.contrast import brightness_ratio, contrast_of, ring_around
from mri_bundles.simulate.brain import write_simulated_cohort
from mri_bundles.simulate.regions import read_region
from mri_bundles.study.layout import REFERENCE, Layout
from mri_bundles.study.probe import strips
from mri_bundles.study.probe.arms import Arm, network_arm
from mri_bundles.study.probe.measure import measure
from mri_bundles.study.probe.readings import Reader
from mri_bundles.study.probe.scans import ProstateScan, opener
from mri_bundles.study.probe.settings import Probe
from mri_bundles.workflow.launch import load_model
from mri_bundles.workflow.model import Model

DATA = Path(os.environ["MRI_BUNDLES_DATA"])
PROSTATES = read_cases(DATA / "prostate15", kind="volume")
TESTS = select(PROSTATES, "test", 0)
PROBE, WITH_PHASE = Probe(), {"phase": True, "mask_seed": 0}
FRESH_DISCS = 20  # of each size in each scan
MS_SLICES, MS_SIZES = 10, {3: (2, 4), 5: (4, 6.5), 8: (6.5, 10), 12: (10, 15)}  # each disc stands for these diameters


def prostate_model(overlay: str, acceleration: int) -> Model:
    with contextlib.redirect_stdout(sys.stderr):
        return load_model("prostate_dlrecon", ["inference", overlay], acceleration=acceleration)


def show(rows: pd.DataFrame) -> None:
    print(rows.to_string(index=False, float_format="{:.3f}".format), flush=True)


def _calibrate(name: str, arm: Arm) -> None:
    halves, results = (PROSTATES[::2], PROSTATES[1::2]), []
    for probed, others in (halves, halves[::-1]):
        table = table_of(measure(PROBE, probed, arm, open_scan=opener(PROBE, probed, WITH_PHASE)))
        scans = map(opener(PROBE, others, WITH_PHASE), others)
        results.append(on_fresh_sites(table, [Reader(scan, arm(scan), PROBE.sizes, -1) for scan in scans], FRESH_DISCS))
    columns = ["size_mm", "detection_limit", "found", "false"]
    both = results[0][columns].merge(results[1][columns], on="size_mm", suffixes=("_a", "_b")).assign(arm=name)
    show(both.assign(**{key: both.filter(like=f"{key}_").mean(axis=1) for key in ("found", "false")}))


def calibration(folder: Path) -> None:
    """Half of 15 patients give the limit, and fresh sites in the other half test it. Then the halves swap."""
    for acceleration in (4, 8):
        _calibrate(f"R{acceleration} consistent", network_arm(prostate_model("consistent", acceleration)))


def calibration_without_network(folder: Path) -> None:
    """The same for zero-filling and for a blur."""
    for acceleration in (2, 4, 8):
        _calibrate(f"R{acceleration} zero-filled", network_arm(prostate_model("naive_phase", acceleration)))
    _calibrate("blur", arm_of(blur))


def intervals(folder: Path) -> None:
    """How often the intervals of a few patients hold the value of all 15, from which they are drawn at random."""
    probe, random = Probe(sizes=(5,), sites=250), np.random.default_rng(0)
    names = ["contrast_kept", "false_contrast", "detection_limit"]
    for name, arm in (("R2 zero-filled", network_arm(prostate_model("naive_phase", 2))), ("blur", arm_of(blur))):
        sites = measure(probe, PROSTATES, arm, open_scan=opener(probe, PROSTATES, WITH_PHASE))
        truth, scans = table_of(sites).iloc[0], [rows for _, rows in sites.groupby("case")]
        for count in (3, 6):
            draws = [enumerate(random.integers(len(scans), size=count)) for _ in range(200)]
            rows = pd.concat(table_of(pd.concat(scans[one].assign(case=n) for n, one in draw)) for draw in draws)
            held = {key: (rows[f"{key}_low"].le(truth[key]) & rows[f"{key}_high"].ge(truth[key])) for key in names}
            show(pd.DataFrame(held).mean().to_frame().T.assign(arm=name, patients=count))


def mask(folder: Path) -> None:
    """The contrast that zero-filling keeps, beside the value that is computed from the mask alone."""
    brain = read_cases(DATA / "brain/kspace/mprage_4coil.npy", kind="raw")
    for acceleration in (2, 4, 8):
        for cases, bundle, overlay in ((TESTS, "prostate_dlrecon", "naive_phase"), (brain, "multinet_brain", "naive")):
            probe = Probe(pixel_mm=(1, 1))
            model = load_model(bundle, ["inference", overlay], acceleration=acceleration)
            open_scan, expected = opener(probe, cases, WITH_PHASE), []
            for scan in map(open_scan, cases):
                (sample,) = map(model.acquire, scan.with_discs(np.ones_like(scan.images), np.arange(1)))
                lines = sample["mask"].flatten().numpy()
                expected.append([kept_by_mask(lines, size, scan.pixel_mm) for size in probe.sizes])
            table = table_of(measure(probe, cases, network_arm(model), open_scan=open_scan))
            table = table.assign(arm=f"{bundle} R{acceleration}", from_mask=np.mean(expected, 0))
            show(table[["arm", "size_mm", "contrast_kept", "from_mask"]])


def fooling(folder: Path) -> None:
    """Arms that change the fully sampled test prostates in one way each. The SSIM is of the probed slices."""
    scans = list(map(opener(PROBE, TESTS, {}), TESTS))
    columns = ["contrast_kept", "false_contrast", "largest_false_contrast", "detection_limit"]
    for name, change in CHANGES.items():
        ssims = []
        for scan in scans:
            pair = scan.images, change(scan.images, scan.pixel_mm[0])
            ssims.append(structural_similarity(*pair, data_range=pair[0].max(), channel_axis=0, gaussian_weights=True))
        table = table_of(measure(PROBE, TESTS, arm_of(change))).assign(arm=name, ssim=np.mean(ssims))
        show(table[["arm", "ssim", "size_mm", *columns, "verdict"]])


def region(folder: Path) -> None:
    """The share of the default region that lies inside the gland, by the model-labelled masks of 15 patients."""
    shares = {}
    for scan in map(opener(PROBE, PROSTATES[:6], {}), PROSTATES):  # the slices of a probe of six scans
        gland = read_region(DATA / f"prostate15/glands/{scan.case.name}.nii.gz", read_axial(scan.case.image)[0])
        shares[scan.case.name] = gland.T[scan.slices][scan.region].mean()
    print(pd.Series(shares).sort_values().round(2).to_string())


def shortcut(folder: Path) -> None:
    """How far the readings from strips lie from those of whole slices."""
    for acceleration in (4, 8):
        model, differences = prostate_model("consistent", acceleration), []
        for scan in map(opener(PROBE, TESTS, WITH_PHASE), TESTS):
            assert isinstance(scan, ProstateScan)
            arm, readings = strips.Strips(model, scan), []
            reader = Reader(scan, arm, PROBE.sizes, -1)
            for arm.rows in (arm.rows, strips.ALL_ROWS):  # noqa: B020
                sites = reader.disc_sites(dict.fromkeys(PROBE.sizes, (0.3, 5)), np.random.default_rng(0))
                readings.append(pd.concat([rows for rows, _ in sites])["reading"].to_numpy())
            differences += list(readings[0] - readings[1])
        print(f"R{acceleration}:", pd.Series(differences).describe().round(4).to_dict())


def accelerations(folder: Path) -> None:
    """`mri-bundles probe` on the three test prostates, from R2 to R8."""
    write_cases(folder / "tests.csv", TESTS)
    main(["probe", str(folder / "tests.csv"), "--output", str(folder / "probe"), "--accelerations", *"23468"])


def _cross_sections(lesions: np.ndarray, pixel_mm: float) -> Iterator[tuple[int, np.ndarray]]:
    """The disc's size that stands for each lesion in one slice, and the lesion's pixels."""
    numbered, count = ndimage.label(lesions, np.ones((3, 3)))
    for region in (numbered == number for number in range(1, count + 1)):
        diameter = 2 * pixel_mm * (region.sum() / pi) ** 0.5
        yield from ((size, region) for size, (least, most) in MS_SIZES.items() if least <= diameter < most)


def _simulate_ms(folder: Path) -> list[Case]:
    """8-coil k-space of each patient's slices with the most lesions, at least 2 mm apart."""
    for name, path in volumes_by_name(DATA / "brain/ms/images").items():
        image, lesions = (to_axial(read_volume(file)) for file in (path, DATA / "brain/ms/lesions" / path.name))
        counts = [len(list(_cross_sections(one, 1))) for one in np.moveaxis(lesions.array, 2, 0)[::2]]
        chosen = 2 * np.sort(np.argsort(counts, kind="stable")[-MS_SLICES:])
        for part, volume in (("images", image), ("lesions", lesions)):
            write_volume(folder / part / f"{name}.nii.gz", volume.array[..., chosen], volume.affine)
    return write_simulated_cohort(
        folder / "kspace", folder / "images", labels=folder / "lesions", sizes=[224], coils=[8], slices=MS_SLICES
    )


def _real_contrasts(layout: Layout, arm: str, case: Case) -> Iterator[dict[str, object]]:
    files = (layout.image(arm, case.name), layout.image(REFERENCE, case.name), layout.mask(case.name))
    volumes = [read_volume(file) for file in files]
    pixel_mm = float(volumes[1].spacing[0])
    for image, scan, lesions in np.moveaxis(np.stack([volume.array for volume in volumes]), 3, 0):
        both = np.stack([image / brightness_ratio(image, scan, scan > scan.mean()), scan])
        for size, region in _cross_sections(lesions, pixel_mm):
            ring = ring_around(region, (pixel_mm, pixel_mm)) & (lesions == 0)
            shown, full = contrast_of(both, scan, region, ring)
            yield {"arm": arm, "size_mm": size, "shown": shown, "full": full}


def real_lesions(folder: Path) -> None:
    """The contrast that real MS lesions keep, beside the probe's discs in the same scans."""
    cases = _simulate_ms(folder)
    arms = {
        f"R{acceleration} {overlay}": {"overlays": [overlay], "acceleration": acceleration}
        for overlay in ("consistent", "naive")
        for acceleration in (4, 8)
    }
    study = {"cases": "kspace", "output": "study", "split": "all", "probe": True, "paper_arms": False, "arms": arms}
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    main(["study", str(folder / "study.yaml")])
    layout = Layout(folder / "study")
    sections = pd.DataFrame(row for arm in arms for case in cases for row in _real_contrasts(layout, arm, case))
    real = sections.assign(count=1).groupby(["arm", "size_mm"]).sum()
    table = pd.read_csv(layout.tables / "probe.csv").join(real, on=["arm", "size_mm"], how="inner")
    table["real"] = table["shown"] / table["full"]
    table["difference"] = table["contrast_kept"] - table["real"]
    show(table[["arm", "size_mm", "count", "real", "contrast_kept", "difference"]])


if __name__ == "__main__":
    tables = [accelerations, calibration, calibration_without_network, fooling, intervals, mask, real_lesions]
    tables += [region, shortcut]
    with keep_freed_memory():
        {table.__name__: table for table in tables}[sys.argv[1]](Path(sys.argv[2]))
