"""Reading a prostate case into MetaTensors (1, x, y, z), with x left to right whatever the file's axis order."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from mri_bundles.errors import InputError
from mri_bundles.io.files import file_stem
from mri_bundles.io.prostate import read_axial, read_onto_scan, without_padding
from mri_bundles.io.volumes import Volume, read_label, volumes_by_name
from mri_bundles.transforms.sample import Sample


def _tensor(array: np.ndarray, affine: np.ndarray) -> MetaTensor:
    return MetaTensor(torch.from_numpy(np.array(array, np.float32, order="C"))[None], affine=torch.tensor(affine))


class LoadScand(Transform):
    """Adds "scan" and "image", both the case's scan, and with `lesions` its mask where it has one.

    `reference` adds the scan as "reference" too. `reconstructions`, a folder of images named after the cases,
    supplies "image" instead.
    """

    def __init__(self, *, reference: bool = False, lesions: bool = False, reconstructions: str | None = None) -> None:
        self.reference, self.lesions, self.reconstructions = reference, lesions, reconstructions

    def __call__(self, data: Sample) -> Sample:
        case = data["case"]
        scan, file_affine = read_axial(case.image)
        scan = without_padding(scan)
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
        if self.reconstructions:
            data["image"] = self._stand_in(case.name, scan)
        return data

    def _stand_in(self, name: str, scan: Volume) -> MetaTensor:
        folder = Path(str(self.reconstructions))
        path = self._listing(folder).get(file_stem(name))
        if path is None:
            raise InputError(f'{folder} has no reconstruction of the case "{name}". Add it, named after the case')
        return _tensor(read_onto_scan(path, scan), scan.affine)

    @cache  # noqa: B019 (a loader lives as long as its run)
    def _listing(self, folder: Path) -> dict[str, Path]:
        return volumes_by_name(folder)
