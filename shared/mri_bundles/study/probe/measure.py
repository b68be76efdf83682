"""Probing one arm: discs of the lesion's contrast first, then discs near the limit, until they confirm it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import ceil
from pathlib import Path

import numpy as np
import pandas as pd

from mri_bundles.io.cases import Case
from mri_bundles.io.formats import is_raw
from mri_bundles.study.probe.arms import Arm, command_arm, fully_sampled, lines_kept, network_arm
from mri_bundles.study.probe.limit import next_trial
from mri_bundles.study.probe.readings import Reader, Reconstruct, Trials
from mri_bundles.study.probe.scans import Scan, opener
from mri_bundles.study.probe.settings import Probe
from mri_bundles.study.probe.snapshots import Snapshots
from mri_bundles.study.reconstruct.maker import Maker
from mri_bundles.study.tables import save_frame

EMPTY_SITES = 1500  # of each size, in all scans together
MOST_TRIALS = 10
SCANS_IN_MEMORY = 16


def probe_arm(probe: Probe, cases: Sequence[Case], maker: Maker | None, file: Path, seed: int) -> None:
    """A study's step: save the table of sites as `file`, and the report's pictures beside it. R1 has no `maker`."""
    snapshots = Snapshots(probe.size)
    if maker:
        sites = _measure_maker(probe, cases, maker, file.parent / "work", seed, snapshots)
    else:
        sites = measure(probe, cases, fully_sampled, seed=seed, snapshots=snapshots)
    snapshots.save(file.parent)
    save_frame(file, sites)


def _measure_maker(
    probe: Probe, cases: Sequence[Case], maker: Maker, work: Path, seed: int, snapshots: Snapshots
) -> pd.DataFrame:
    """The sites, each with the number of k-space lines that its scan's mask kept."""
    model, lines = maker.load(), {}
    arm = command_arm(model, maker.command, work) if maker.command else network_arm(model)

    def counting(scan: Scan) -> Reconstruct:
        lines[scan.case.name] = lines_kept(model, scan)
        return arm(scan)

    scans = opener(probe, cases, maker.acquisition)
    sites = measure(probe, cases, counting, open_scan=scans, seed=seed, snapshots=snapshots)
    return sites.join(pd.DataFrame.from_dict(lines, orient="index"), on="case")


def measure(
    probe: Probe,
    cases: Sequence[Case],
    arm: Arm,
    *,
    open_scan: Callable[[Case], Scan] | None = None,
    seed: int = 0,
    snapshots: Snapshots | None = None,
) -> pd.DataFrame:
    """A row for each site, whose columns `limit` explains. Its `trial` is 0 if it is empty."""
    contrast = probe.contrast_in("brain" if is_raw(cases[0].image) else "prostate")
    scan_of = open_scan or opener(probe, cases, {})
    exact = arm is fully_sampled  # it has no errors to sample, and no limit to confirm
    empty_sites = 1 if exact else ceil(EMPTY_SITES / len(cases))

    @lru_cache(SCANS_IN_MEMORY)
    def reader_of(number: int) -> Reader:
        scan = scan_of(cases[number])
        return Reader(scan, arm(scan), probe.sizes, np.sign(contrast))

    trials: Trials = dict.fromkeys(probe.sizes, (abs(contrast), max(probe.sites, len(cases))))
    # Every arm draws the same numbers, so all of them meet the same empty sites and the same first discs.
    for_empty, for_discs = np.random.default_rng(seed).spawn(2)
    parts = []
    for trial in range(1, MOST_TRIALS + 1):
        for number, share in _shares(trials, len(cases), for_discs).items():
            reader = reader_of(number)
            if trial == 1:
                parts += [rows.assign(trial=0) for rows in reader.empty_sites(empty_sites, for_empty)]
            for rows, images in reader.disc_sites(share, for_discs):
                parts.append(rows.assign(trial=trial))
                if snapshots and trial == 1:
                    snapshots.add(reader.scan, rows, images)
        sites = pd.concat(parts, ignore_index=True)
        wanted = {size: next_trial(sites[sites["size_mm"] == size], ceil(probe.sites / 2)) for size in trials}
        trials = {size: discs for size, discs in wanted.items() if discs}
        if exact or not trials:
            break
    return sites


def _shares(trials: Trials, cases: int, random: np.random.Generator) -> dict[int, Trials]:
    """The discs of a trial, dealt evenly to the cases. A case that gets none is left out."""
    shares: dict[int, dict[float, tuple[float, int]]] = {}
    for place, number in enumerate(random.permutation(cases)):
        for size, (contrast, count) in trials.items():
            if share := len(range(place, count, cases)):
                shares.setdefault(int(number), {})[size] = contrast, share
    return dict(sorted(shares.items()))
