"""Multi-coil brain cohorts in fastMRI's format, from phantoms or from real magnitude images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from tqdm import tqdm

from mri_bundles.io.cases import Case, assign_splits, write_cases
from mri_bundles.io.fastmri import write_scan
from mri_bundles.io.files import file_stem
from mri_bundles.io.volumes import read_volume, to_axial
from mri_bundles.kspace.fourier import power
from mri_bundles.simulate.brain_images import NOISE, image_cases, plain_scan, varied_scan
from mri_bundles.simulate.coils import coil_arrays, measure, to_kspace

RAW_SCALE = 1e-4  # fastMRI's values, so that anything that depends on scale shows


def head_phantom(size: int, slices: int, random: np.random.Generator) -> Tensor:
    """Slices (slice, size, size) of a head: scalp, skull, folded cortex, white matter, ventricles and small lesions."""

    def smooth(width: float) -> np.ndarray:
        field = ndimage.gaussian_filter(random.normal(size=(slices, size, size)), (0.6, width * size, width * size))
        return field / field.std()

    line = np.linspace(-1, 1, size)
    y, x = line[:, None] - random.normal(0, 0.03), line - random.normal(0, 0.03)
    taper = np.linspace(1, random.uniform(0.8, 0.95), slices)[:, None, None]
    radius = np.hypot(y / random.uniform(0.78, 0.9), x / random.uniform(0.62, 0.76)) / taper + 0.012 * smooth(0.12)
    fluid, grey, white = [(0.12, 0.5, 0.7), (1.0, 0.55, 0.38), (0.08, 0.62, 0.48)][random.integers(3)]
    folds = np.abs(smooth(0.022)) + 4.5 * (0.8 - radius).clip(0)
    ventricles = np.hypot(y / 0.3, (np.abs(x) - 0.09 - 0.6 * y**2) / 0.06) + 0.2 * smooth(0.06) < taper**3
    regions = [radius > 1, radius > 0.93, radius > 0.87, (radius > 0.84) | ventricles | (folds < 0.4), folds < 1.2]
    image = np.select([*regions, smooth(0.015) > 2.7], [0, 0.85, 0.06, fluid, grey, 0.9], white)
    return torch.tensor(ndimage.gaussian_filter(image * (1 + 0.04 * smooth(0.01)), (0, 0.5, 0.5))).float()


def _write(folder: Path, case: str, patient: str, coil_images: Tensor, oversampling: int, source: str) -> Path:
    path, (slices, coils, rows, columns) = folder / f"{file_stem(case)}.h5", coil_images.shape
    kspace = coil_images.new_empty(slices, coils, oversampling * rows, columns)
    for index, images in enumerate(coil_images):  # a slice at a time, since a transform makes three copies
        kspace[index] = to_kspace(images * RAW_SCALE, oversampling)
    target = power(coil_images).sum(1).sqrt() * RAW_SCALE
    write_scan(path, kspace.numpy(), target.numpy(), patient=patient, acquisition=source)
    return path


def write_brain_cohort(
    folder: Path, *, patients: int, seed: int = 0, size: int = 64, coils: int = 16, slices: int = 4
) -> list[Case]:
    """Phantom heads, each under a coil array of its own, and their cases.csv."""
    cases = []
    for number in range(patients):
        name, random = f"brain{number:03d}", np.random.default_rng([seed, number])
        images = head_phantom(size, slices, random)
        coil_images = measure(images, coil_arrays(1, coils, images, random), size, np.array(NOISE), random)
        cases.append(Case(name, name, _write(folder, name, name, coil_images, 2, "phantom"), source="phantom"))
    write_cases(folder / "cases.csv", cases := assign_splits(cases, seed))
    return cases


def write_simulated_cohort(
    folder: Path,
    images: Path,
    *,
    seed: int = 0,
    sizes: Sequence[int] = (320,),
    coils: Sequence[int] = (16,),
    slices: int = 16,
    variants: int = 0,
    one_array: bool = False,
) -> list[Case]:
    """k-space of the central `slices` of real images, at the first of `sizes` and `coils`, and its cases.csv.

    With `variants`, each scan to train on gives that many files instead, each of random slices at one of the sizes
    and coil counts. Test scans, and those of fold 0, which validates, stay as they are.
    """
    cases = []
    for number, source in enumerate(tqdm(image_cases(images, seed), "simulating", leave=False)):
        volume = torch.tensor(to_axial(read_volume(source.image)).array.T.astype(np.float32))
        vary = variants and source.split == "train" and source.fold != 0
        for variant in range(variants if vary else 1):
            random = np.random.default_rng([seed, number, variant])
            size, count = (random.choice(sizes), random.choice(coils)) if vary else (sizes[0], coils[0])
            scan = varied_scan if vary else plain_scan
            coil_images = scan(volume, slices, int(size), int(count), random, one_array=one_array)
            name = f"{source.name}_{variant:03d}" if vary else source.name
            path = _write(folder, name, source.patient, coil_images, 1 if vary else 2, "simulated")
            cases.append(Case(name, source.patient, path, split=source.split, fold=source.fold, source="simulated"))
    write_cases(folder / "cases.csv", cases)
    return cases
