"""Writes the benchmark's real-sized phantoms, and weights from one training step, which run as fast as any."""

import sys
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import h5py
import numpy as np

from mri_bundles.io.cases import Case, write_cases
from mri_bundles.kspace.masks import brain_mask
from mri_bundles.simulate.brain import write_brain_cohort
from mri_bundles.simulate.prostate import write_prostate_cohort
from mri_bundles.workflow.launch import run_bundle


def _repeated(cases: list[Case], count: int, folder: Path) -> list[Case]:
    folder.mkdir()
    copies = []
    for number, case in enumerate(islice(cycle(cases), count)):
        (link := folder / f"{number}{case.image.name}").hardlink_to(case.image)
        copies.append(Case(str(number), str(number), link))
    return copies


def _write_masked(brains: list[Case], folder: Path) -> Case:
    """A file of 16 slices as in fastMRI's test set, and one of its slices as an array without oversampling."""
    mask = brain_mask(320, 4, 0.08, "equispaced_fraction", np.random.RandomState(0))
    with h5py.File(folder / "masked.h5", "w") as masked:
        stacks = []
        for case in brains[:4]:
            with h5py.File(case.image) as file:
                stacks.append(file["kspace"][()] * mask)
                header = file["ismrmrd_header"][()]
        masked.update(kspace=np.concatenate(stacks), mask=mask.astype(np.float32), ismrmrd_header=header)
    hybrid = np.fft.ifft(np.fft.ifftshift(stacks[0][1], 1), axis=1)
    cropped = np.fft.fftshift(np.fft.fft(np.delete(hybrid, np.s_[160:480], 1), axis=1), 1)
    np.save(folder / "slice.npy", cropped.astype(np.complex64))
    return Case("masked", "masked", folder / "masked.h5")


def write_inputs(folder: Path) -> None:
    """Lists named <kind><n>.csv hold n slices or scans. Those for training validate on something small."""
    brains = write_brain_cohort(folder / "brain", patients=5, size=320, slices=4)
    small_brain = write_brain_cohort(folder / "small_brain", patients=1, seed=1, size=32, slices=1)[0]
    prostates = write_prostate_cohort(folder / "prostate", patients=4, size=384, slices=19)
    for count in (4, 8, 12, 20, 400):
        write_cases(folder / f"brain{count}.csv", _repeated(brains, count // 4, folder / f"brain{count}"))
    masked = _write_masked(brains, folder)
    for count in (16, 48, 400):
        write_cases(folder / f"masked{count}.csv", _repeated([masked], count // 16, folder / f"masked{count}"))
    for count in (1, 2, 4, 20):
        write_cases(folder / f"prostate{count}.csv", _repeated(prostates, count, folder / f"prostate{count}"))
    for kind, (*train, val) in (("brain", [*brains[1:3], small_brain]), ("prostate", prostates[:2])):
        cases = [*(replace(case, split="train", fold=1) for case in train), replace(val, split="val", fold=None)]
        write_cases(folder / f"{kind}_training.csv", cases)
    for bundle in ("multinet_brain", "prostate_dlrecon", "prostate_dldetect"):
        data = folder / ("brain_training.csv" if "brain" in bundle else "prostate_training.csv")
        paths = {"bundle_root": folder, "dataset_dir": data, "checkpoint": folder / f"{bundle}.pt"}
        run_bundle(bundle, ["train"], epochs=1, steps_per_epoch=1, batch_size=1, **paths)


if __name__ == "__main__":
    write_inputs(Path(sys.argv[1]))
