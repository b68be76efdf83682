"""Probing one arm: discs of the lesion's contrast first, then discs near the limit, until they confirm it."""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil
from pathlib import Path

import numpy as np
import pandas as pd

from mri_bundles.io.cases import Case
from mri_bundles.io.formats import is_raw
from mri_bundles.memory import keep_freed_memory
from mri_bundles.simulate.regions import region_files
from mri_bundles.study.probe.arms import Arm, command_arm, fully_sampled, network_arm
from mri_bundles.study.probe.limit import next_trial
from mri_bundles.study.probe.readings import Reader, Trials
from mri_bundles.study.probe.scans import Scan, brain_scan, prostate_scan
from mri_bundles.study.probe.settings import Probe
from mri_bundles.study.probe.snapshots import Snapshots
from mri_bundles.study.reconstruct.maker import Maker

EMPTY_SITES = 3000  # of each size, in all scans together
SLICES = 48  # in all scans together
MOST_TRIALS = 10
SCANS_IN_MEMORY = 12


def measure_arm(probe: Probe, cases: Sequence[Case], maker: Maker | None, folder: Path, *, seed: int) -> pd.DataFrame:
    """A row for each site; `limit` explains the columns. R1 has no `maker`. The report's pictures go into `folder`."""
    arm: Arm = fully_sampled
    direction = "left_right"
    if maker:
        model, direction = maker.load(), maker.acquisition.get("direction", direction)
        arm = command_arm(model, maker.command, folder / "work") if maker.command else network_arm(model)
    snapshots = Snapshots(probe.size)
    with keep_freed_memory():
        sites = measure(probe, cases, arm, direction=direction, seed=seed, snapshots=snapshots)
    snapshots.save(folder)
    return sites


def measure(
    probe: Probe,
    cases: Sequence[Case],
    arm: Arm,
    *,
    direction: str = "left_right",
    seed: int = 0,
    snapshots: Snapshots | None = None,
) -> pd.DataFrame:
    contrast = probe.contrast_in("brain" if is_raw(cases[0].image) else "prostate")

    @lru_cache(SCANS_IN_MEMORY)
    def reader_of(number: int) -> Reader:
        scan = open_scan(probe, cases[number], ceil(SLICES / len(cases)), direction)
        return Reader(scan, arm(scan), probe.sizes, np.sign(contrast))

    trials: Trials = dict.fromkeys(probe.sizes, (abs(contrast), max(probe.sites, len(cases))))
    parts = []
    for trial in range(1, MOST_TRIALS + 1):
        # Every arm draws the same numbers, so all of them meet the same empty sites and the same first discs.
        random = np.random.default_rng([seed, trial])
        for number, share in _shares(trials, len(cases), random).items():
            reader = reader_of(number)
            if trial == 1:
                parts += [rows.assign(trial=0) for rows in reader.empty_sites(ceil(EMPTY_SITES / len(cases)), random)]
            for rows, images in reader.disc_sites(share, random):
                parts.append(rows.assign(trial=trial))
                if snapshots and trial == 1:
                    snapshots.add(reader.scan, rows, images)
        sites = pd.concat(parts, ignore_index=True)
        trials = {size: more for size in trials if (more := next_trial(sites[sites["size_mm"] == size], probe.sites))}
        if not trials:
            break
    return sites


def open_scan(probe: Probe, case: Case, slices: int, direction: str = "left_right") -> Scan:
    mask = region_files(probe.regions, [case])[case.name] if probe.regions else None
    if is_raw(case.image):
        return brain_scan(case, mask, slices, probe.pixel_mm)
    return prostate_scan(case, mask, slices, direction)


def _shares(trials: Trials, cases: int, random: np.random.Generator) -> dict[int, Trials]:
    """The discs of a trial, dealt evenly to the cases. A case that gets none is left out."""
    shares: dict[int, dict[float, tuple[float, int]]] = {}
    for place, number in enumerate(random.permutation(cases)):
        for size, (contrast, count) in trials.items():
            if share := len(range(place, count, cases)):
                shares.setdefault(int(number), {})[size] = contrast, share
    return dict(sorted(shares.items()))
