"""Choosing a run's cases and checking them before any work. An item is a dictionary that transforms start from."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tqdm import tqdm

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, Kind, read_cases, select
from mri_bundles.io.prostate import read_axial
from mri_bundles.io.raw import RawScan, open_raw
from mri_bundles.io.volumes import fingerprint, read_label
from mri_bundles.workflow.contract import Contract
from mri_bundles.workflow.distributed import gather, is_main, rank, say, world_size

Item = dict[str, Any]
Axes = str | Sequence[str] | None


@dataclass
class Cohort:
    """The `items` of some cases: one per volume, or one per slice. One with an "error" could not be opened."""

    items: list[Item]
    check: Callable[[Item], str] = field(repr=False)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """A hash of each case's image content. Finding them reads every case, so a bad file stops the run here."""
        firsts = [item for item in self.items if not item.get("slice")][rank() :: world_size()]
        with ThreadPoolExecutor(4) as pool:
            hashes = tqdm(
                pool.map(self.check, firsts), "checking scans", len(firsts), False, disable=not is_main(), delay=2
            )
            mine = {item["case"].name: found for item, found in zip(firsts, hashes, strict=True)}
        return {name: found for part in gather(mine) for name, found in part.items()}


def find_cases(*, dataset_dir: str | None, kind: Kind, seed: int, keep_names: bool = False) -> list[Case]:
    """Empty without a `dataset_dir`, so that MONAI's checks can build the engines. Those refuse to run."""
    return read_cases(dataset_dir, kind=kind, seed=seed, keep_names=keep_names) if dataset_dir else []


def prostate_cohort(*, cases: Sequence[Case], split: str, fold: int, labelled: bool = False) -> Cohort:
    """The volumes of a split; with `labelled`, those that have a lesion mask, since no mask means unknown."""
    chosen = select(cases, split, fold) if cases else []
    if labelled and (unknown := sum(case.label is None for case in chosen)):
        if unknown == len(chosen):
            raise InputError(
                f'No case in the split "{split}" at fold {fold} has a lesion mask. Fill in the `label` column of '
                "cases.csv (`mri-bundles prepare --labels` does), or choose another --fold or --split."
            )
        say(f"{split}: left out {unknown} of {len(chosen)} cases, which have no lesion mask")
        chosen = [case for case in chosen if case.label]

    def check(item: Item) -> str:
        scan, _ = read_axial(item["case"].image)
        if labelled:
            read_label(item["case"].label, scan)
        return fingerprint(scan)

    return Cohort([{"case": case} for case in chosen], check)


def brain_cohort(
    *,
    cases: Sequence[Case],
    split: str,
    fold: int,
    coils: int,
    compress: bool,
    contract: Contract,
    axes: Axes = None,
    undersampled: bool = False,
) -> Cohort:
    """The slices of a split's scans with `coils` coils, or with `compress` at least as many.

    A model for any count takes all scans. If it works on magnitudes, it is a baseline of those that need that count,
    and takes the same scans unless there are none. `undersampled` allows scans that have no reference.
    """
    scans = {case: open_raw(case.image, axes) for case in (select(cases, split, fold) if cases else [])}
    for scan in scans.values():
        if scan.undersampled and not undersampled:
            raise InputError(
                f"{scan.path} is already undersampled, so it has no reference to train or score on. "
                "Use inference.json, or self_supervised.json."
            )
    fitting = {case: scan for case, scan in scans.items() if _fits(scan, coils, compress)}
    if contract.any_coils and (contract.has_phase or not fitting):
        fitting = scans
    counts = Counter(scan.coils for case, scan in scans.items() if case not in fitting)
    skipped = ", ".join(f"{number} with {count} coils" for count, number in sorted(counts.items()))
    if skipped and not fitting:
        raise InputError(f'No scan in the split "{split}" has {coils} coils: there are {skipped}. {_COIL_ADVICE}')
    if skipped:
        say(f"{split}: kept {len(fitting)} scans with {coils} coils; skipped {skipped}")
    return _slices_of(fitting)


def brain_inference_cohort(
    *, cases: Sequence[Case], coils: int, compress: bool, contract: Contract, axes: Axes = None
) -> Cohort:
    """The slices of every scan. One that cannot be used becomes an item with its error, so that the others go on."""
    scans, failures = {}, []
    for case in cases:
        try:
            scan = open_raw(case.image, axes)
            if not contract.any_coils and not _fits(scan, coils, compress):
                raise InputError(f"{scan.path} has {scan.coils} coils, and the model takes {coils}. {_COIL_ADVICE}")
            scans[case] = scan
        except InputError as error:
            failures.append({"case": case, "error": str(error)})
    cohort = _slices_of(scans)
    cohort.items += failures
    return cohort


_COIL_ADVICE = "Use --compress_coils true for more, --coils to train for another count, or consistent.json for any."


def _fits(scan: RawScan, coils: int, compress: bool) -> bool:
    return scan.coils == coils or (compress and scan.coils > coils)


def _slices_of(scans: dict[Case, RawScan]) -> Cohort:
    items = [
        {"case": case, "raw": scan, "slice": index, "slices": scan.slices}
        for case, scan in scans.items()
        for index in range(scan.slices)
    ]
    return Cohort(items, lambda item: item["raw"].fingerprint())
