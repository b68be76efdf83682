"""Patients dealt into a test set and folds."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mri_bundles.errors import InputError
from mri_bundles.io.cases.case import Case
from mri_bundles.wording import counted

FOLDS = 5


def deal(strata: Mapping[str, str], seed: int, *, test: bool = True) -> dict[str, int | None]:
    """Each patient's fold, or None for the fifth that is tested. `strata` maps patients to their stratum.

    Patients are shuffled within their stratum and dealt like cards, so every part gets its share of
    each. The third card is the first test patient: three patients fill validation, training and test.
    """
    order = sorted(strata, key=lambda patient: (strata[patient], hashlib.sha256(f"{seed}:{patient}".encode()).digest()))
    tested = set(order[2::5] if test else [])
    trained = (patient for patient in order if patient not in tested)
    return dict.fromkeys(tested) | {patient: index % FOLDS for index, patient in enumerate(trained)}


def assign_splits(cases: Sequence[Case], seed: int, strata: dict[str, str] | None = None) -> list[Case]:
    """Fill in the splits and folds that are missing; `strata` maps patients to what is balanced across them."""
    unsplit = not any(case.split for case in cases)
    given = {case.patient: case.fold for case in cases if case.fold is not None}
    waiting = [case.patient for case in cases if unsplit or (case.split == "train" and case.patient not in given)]
    dealt = deal({patient: (strata or {}).get(patient, "") for patient in waiting}, seed, test=unsplit)
    folds = dealt | given
    cases = [replace(case, split=case.split or ("test" if dealt[case.patient] is None else "train")) for case in cases]
    return [replace(case, fold=folds[case.patient] if case.split == "train" else None) for case in cases]


def select(cases: Sequence[Case], split: str, fold: int) -> list[Case]:
    """The cases to train, validate or test on, or all. Rows marked "val" take the place of the fold."""
    explicit = any(case.split == "val" for case in cases)
    parts: dict[str, list[Case]] = {"train": [], "val": [], "test": [], "all": list(cases)}
    if split not in parts:
        raise InputError(f'split is "{split}". Use one of {", ".join(parts)}.')
    for case in cases:
        parts["val" if case.split == "train" and case.fold == fold and not explicit else case.split].append(case)
    if not parts[split]:
        patients = len({case.patient for case in cases})
        folds = sorted({case.fold for case in cases if case.fold is not None})
        raise InputError(
            f'No case is in the split "{split}" at fold {fold}: the list has {counted(patients, "patient")}, '
            f"in folds {folds}. "
            "Training needs three patients or more, with `patient`, `split` and `fold` set in cases.csv or left to "
            "the seed. To score every case, use `--split all`."
        )
    return parts[split]
