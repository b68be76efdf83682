"""Multi-coil brain cohorts in fastMRI's format, from phantoms or from real magnitude images."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from tqdm import tqdm

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case, assign_splits, write_cases
from mri_bundles.io.files import file_stem
from mri_bundles.io.raw import open_raw, write_scan
from mri_bundles.io.volumes import read_label, read_volume, to_axial, write_volume
from mri_bundles.kspace.fourier import power
from mri_bundles.metrics.matching import label_lesions
from mri_bundles.simulate.brain_images import NOISE, image_cases, plain_scan, varied_scan
from mri_bundles.simulate.coils import coil_arrays, measure, to_kspace
from mri_bundles.simulate.regions import region_files
from mri_bundles.wording import counted

RAW_SCALE = 1e-4  # fastMRI's values, so that anything that depends on scale shows
PHANTOM_FIELD_MM, PHANTOM_SLICE_MM = 220, 5
SLICES = 16
# The brightness of fluid, grey and white matter, by fastMRI's name for the contrast.
CONTRASTS = {"AXT1": (0.12, 0.5, 0.7), "AXT2": (1.0, 0.55, 0.38), "AXFLAIR": (0.08, 0.62, 0.48)}


def head_phantom(size: int, slices: int, random: np.random.Generator, contrast: str | None = None) -> Tensor:
    """Slices (slice, size, size) of a head: scalp, skull, folded cortex, white matter, ventricles and small lesions."""

    def smooth(width: float) -> np.ndarray:
        field = ndimage.gaussian_filter(random.normal(size=(slices, size, size)), (0.6, width * size, width * size))
        return field / field.std()

    line = np.linspace(-1, 1, size)
    y, x = line[:, None] - random.normal(0, 0.03), line - random.normal(0, 0.03)
    taper = np.linspace(1, random.uniform(0.8, 0.95), slices)[:, None, None]
    radius = np.hypot(y / random.uniform(0.78, 0.9), x / random.uniform(0.62, 0.76)) / taper + 0.012 * smooth(0.12)
    fluid, grey, white = CONTRASTS[contrast or list(CONTRASTS)[random.integers(3)]]
    folds = np.abs(smooth(0.022)) + 4.5 * (0.8 - radius).clip(0)
    ventricles = np.hypot(y / 0.3, (np.abs(x) - 0.09 - 0.6 * y**2) / 0.06) + 0.2 * smooth(0.06) < taper**3
    regions = [radius > 1, radius > 0.93, radius > 0.87, (radius > 0.84) | ventricles | (folds < 0.4), folds < 1.2]
    image = np.select([*regions, smooth(0.015) > 2.7], [0, 0.85, 0.06, fluid, grey, 0.9], white)
    image = ndimage.gaussian_filter(image * (1 + 0.04 * smooth(0.01)), (0, 0.5, 0.5))
    return torch.tensor(image).float()


def _write(case: Case, coil_images: Tensor, oversampling: int, contrast: str, spacing: Sequence[float]) -> None:
    """`spacing` is that of the images' (column, row, slice), in mm."""
    slices, coils, rows, columns = coil_images.shape
    kspace = coil_images.new_empty(slices, coils, oversampling * rows, columns)
    for index, images in enumerate(coil_images):  # a slice at a time, since a transform makes three copies
        kspace[index] = to_kspace(images * RAW_SCALE, oversampling)
    target = power(coil_images).sum(1).sqrt() * RAW_SCALE
    write_scan(
        case.image,
        kspace.numpy(),
        target.numpy(),
        patient=case.patient,
        acquisition=contrast,
        pixel_mm=(spacing[1], spacing[0]),
        slice_mm=spacing[2],
    )


def write_brain_cohort(
    folder: Path, *, patients: int, seed: int = 0, size: int = 64, coils: int = 16, slices: int = 4
) -> list[Case]:
    """Phantom heads, each under a coil array of its own, and their cases.csv."""
    cases, pixel_mm = [], PHANTOM_FIELD_MM / size
    for number in range(patients):
        name, random = f"brain{number:03d}", np.random.default_rng([seed, number])
        contrast = list(CONTRASTS)[number % len(CONTRASTS)]
        images = head_phantom(size, slices, random, contrast)
        coil_images = measure(images, coil_arrays(1, coils, images, random), size, np.array(NOISE), random)
        cases.append(Case(name, name, folder / f"{name}.h5", source="phantom"))
        _write(cases[-1], coil_images, 2, contrast, (pixel_mm, pixel_mm, PHANTOM_SLICE_MM))
    write_cases(folder / "cases.csv", cases := assign_splits(cases, seed))
    return cases


def write_simulated_cohort(
    folder: Path,
    images: Path,
    *,
    labels: Path | None = None,
    seed: int = 0,
    sizes: Sequence[int] = (320,),
    coils: Sequence[int] = (16,),
    slices: int | None = None,
    variants: int = 0,
    one_array: bool = False,
) -> list[Case]:
    """k-space of the central `slices` of real images, at the first of `sizes` and `coils`, and its cases.csv.

    Lesion masks, from the list or from the folder `labels`, go with their images. Unless `slices` is given, a scan
    with lesions keeps every slice from its first lesion to its last.

    With `variants`, each scan to train on gives that many files instead, each of random slices at one of the sizes
    and coil counts, and without a mask. Test scans, and those of fold 0, which validates, stay as they are.
    """
    sources, cases = image_cases(images, seed), []
    if labels:
        masks = region_files(labels, sources)
        sources = [replace(source, label=masks[source.name]) for source in sources]
    elif not any(source.label for source in sources):
        _refuse_masks_as_images(images)
    for number, source in enumerate(tqdm(sources, "simulating", leave=False)):
        scan = to_axial(read_volume(source.image))
        volume = torch.tensor(scan.array.T.astype(np.float32))
        side = 2 * -(-max(volume.shape[1:]) // 2)  # of the square that each slice is padded to
        vary = variants and source.split == "train" and source.fold != 0
        mask = read_label(source.label, scan).T if source.label and not vary else None
        chosen = _chosen_slices(len(volume), slices, mask)
        for variant in range(variants if vary else 1):
            random = np.random.default_rng([seed, number, variant])
            if vary:
                name, size, count = f"{source.name}_{variant:03d}", int(random.choice(sizes)), int(random.choice(coils))
                coil_images = varied_scan(volume, slices or SLICES, size, count, random, one_array=one_array)
            else:
                name, size, part = source.name, sizes[0], volume[chosen]
                coil_images = plain_scan(part, len(part), size, coils[0], random, one_array=one_array)
            file = folder / f"{file_stem(name)}.h5"
            case = Case(name, source.patient, file, split=source.split, fold=source.fold, source="simulated")
            spacing = (scan.spacing * [side / size, side / size, 1]).tolist()
            _write(case, coil_images, 1 if vary else 2, _contrast_in(source.name), spacing)
            if mask is not None:
                label, carried = folder / "labels" / f"{file_stem(name)}.nii.gz", _resized(mask[chosen], side, size)
                write_volume(label, carried.T, open_raw(file).affine)
                case = replace(case, label=label)
                _note_changed_lesions(name, mask, carried)
            cases.append(case)
    write_cases(folder / "cases.csv", cases)
    return cases


def _note_changed_lesions(name: str, mask: np.ndarray, carried: np.ndarray) -> None:
    before, after = (int(label_lesions(one).max()) for one in (mask, carried))
    if after != before:
        tqdm.write(
            f"note: {name} had {counted(before, 'lesion')}, and now has {after}. "
            "To keep them as they are, leave out --slices and give a --size no smaller than the images."
        )


def _refuse_masks_as_images(images: Path) -> None:
    """Each subfolder would be taken for a patient."""
    masks = [images / name for name in ("labels", "lesions", "masks") if (images / name).is_dir()]
    if masks and (images / "images").is_dir() and not (images / "cases.csv").exists():
        raise InputError(f"{images} holds images and masks. Give --images {images / 'images'} --labels {masks[0]}.")


def _chosen_slices(count: int, wanted: int | None, mask: np.ndarray | None) -> slice:
    if wanted is None and mask is not None and mask.any():
        with_lesions = np.flatnonzero(mask.any((1, 2)))
        return slice(with_lesions[0], with_lesions[-1] + 1)
    start = max(0, (count - (wanted or SLICES)) // 2)
    return slice(start, start + (wanted or SLICES))


def _resized(mask: np.ndarray, side: int, size: int) -> np.ndarray:
    """`mask` (slice, y, x) padded to `side` and brought to `size`, about the centre that a Fourier transform keeps."""
    before = (side - np.array(mask.shape[1:])) // 2
    padded = np.zeros((len(mask), side, side), mask.dtype)
    padded[:, before[0] : before[0] + mask.shape[1], before[1] : before[1] + mask.shape[2]] = mask
    nearest = np.floor((np.arange(size) - size // 2) * side / size + side // 2 + 0.5).astype(int).clip(0, side - 1)
    return padded[:, nearest][:, :, nearest]


def _contrast_in(name: str) -> str:
    """fastMRI's name for the contrast that a case's name shows, or ""."""
    found = re.findall(r"(?<![A-Z0-9])(FLAIR|T1|T2)(?![0-9])", name.upper())
    return "AXFLAIR" if "FLAIR" in found else f"AX{found[0]}" if found else ""
