"""Reading a prostate case into MetaTensors (1, x, y, z), with x left to right whatever the file's axis order."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from mri_bundles.errors import InputError
from mri_bundles.io.files import file_stem
from mri_bundles.io.volumes import Volume, read_label, read_volume, resample, to_axial, volumes_by_name
from mri_bundles.transforms.sample import Sample


def _tensor(array: np.ndarray, affine: np.ndarray) -> MetaTensor:
    return MetaTensor(torch.from_numpy(np.array(array, np.float32, order="C"))[None], affine=torch.tensor(affine))


def read_axial(path: Path) -> tuple[Volume, np.ndarray]:
    """An axial scan in the standard axis order, and the affine that its file has."""
    stored = read_volume(path)
    scan = to_axial(stored)
    if max(scan.spacing[:2]) > 1.5 * scan.spacing[2]:
        raise InputError(f"{path} is a sagittal or coronal scan. The prostate bundles need the axial T2W series")
    if min(scan.array.shape[:2]) < 32 or scan.array.shape[2] < 2:
        raise InputError(f"{path} has only {scan.array.shape} voxels. Give the whole axial series")
    if max(scan.array.shape[axis] * scan.spacing[axis] for axis in range(3)) > 1000:
        raise InputError(f"{path} spans over a metre. Check the voxel spacing in its header")
    if scan.array.min() == scan.array.max():
        raise InputError(f"{path} is blank: all its voxels are equal. Export it again")
    return scan, stored.affine


class LoadScand(Transform):
    """Adds "scan" and "image", both the case's scan, and with `lesions` its mask where it has one.

    `reference` adds the scan as "reference" too. `reconstructions`, a folder of images named after the cases,
    supplies "image" instead; "scans" is the scans themselves.
    """

    def __init__(self, *, reference: bool = False, lesions: bool = False, reconstructions: str | None = None) -> None:
        self.reference, self.lesions, self.reconstructions = reference, lesions, reconstructions

    def __call__(self, data: Sample) -> Sample:
        case = data["case"]
        scan, file_affine = read_axial(case.image)
        tensor = _tensor(scan.array, scan.affine)
        acquired = scan.acquired_lines | ({0: case.acquired_lines} if case.acquired_lines else {})
        data = data | {"scan": tensor, "image": tensor, "file_affine": torch.tensor(file_affine)}
        data |= {"acquired_lines": acquired, "phase_axis": scan.phase_axis}
        if self.reference:
            data["reference"] = tensor
        if self.lesions and case.label:
            data["lesions"] = _tensor(read_label(case.label, scan), scan.affine)
            if not self.reference:
                data["lesion_crop"] = data["lesions"]
        if self.reconstructions not in (None, "scans"):
            data["image"] = self._stand_in(case.name, scan)
        return data

    def _stand_in(self, name: str, scan: Volume) -> MetaTensor:
        folder = Path(str(self.reconstructions))
        path = self._listing(folder).get(file_stem(name))
        if path is None:
            raise InputError(f'{folder} has no reconstruction of the case "{name}". Add it, named after the case')
        image, _ = read_axial(path)
        to_scan = np.linalg.solve(scan.affine, image.affine)
        centre = to_scan @ [*(np.array(image.array.shape) - 1) / 2, 1]
        if (np.abs(centre[:3] / scan.array.shape - 0.5) > 0.5).any():
            raise InputError(f"{path} misses its scan in world coordinates. Save it with the scan's geometry")
        skew = to_scan[:3, :3] - np.diag(to_scan.diagonal()[:3])
        if self.reference or np.abs(skew).max() > 1e-4:
            return _tensor(resample(image, scan.array.shape, scan.affine, nearest=False), scan.affine)
        return _tensor(image.array, image.affine)

    @cache  # noqa: B019 (a loader lives as long as its run)
    def _listing(self, folder: Path) -> dict[str, Path]:
        return volumes_by_name(folder)
