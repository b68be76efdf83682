"""R1: the scans themselves, and their lesion masks on the same grid. Writing them checks every file."""

from typing import Any

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case
from mri_bundles.io.formats import is_raw
from mri_bundles.io.prostate import read_axial, without_padding
from mri_bundles.io.raw import open_raw
from mri_bundles.io.tables import write_json
from mri_bundles.io.volumes import Volume, fingerprint, from_axial, read_label, write_volume
from mri_bundles.metrics.matching import label_lesions
from mri_bundles.study.layout import REFERENCE, Layout
from mri_bundles.transforms.raw import LoadKspaced


def write_references(layout: Layout, cases: list[Case]) -> None:
    for case in cases:
        scan, facts = _raw_scan(case) if is_raw(case.image) else _volume(case)
        write_volume(layout.image(REFERENCE, case.name), scan.array, scan.affine)
        if case.label:
            mask = read_label(case.label, scan)
            write_volume(layout.mask(case.name), mask, scan.affine)
            facts["lesions"] = int(label_lesions(mask).max())
        write_json(layout.facts(REFERENCE, case.name), facts)


def _volume(case: Case) -> tuple[Volume, dict[str, Any]]:
    scan, affine = read_axial(case.image)
    array = without_padding(scan).array.astype(np.float32)
    return Volume(from_axial(array, affine), affine), {"fingerprint": fingerprint(scan)}


def _raw_scan(case: Case) -> tuple[Volume, dict[str, Any]]:
    scan, load = open_raw(case.image), LoadKspaced(target=True)
    if scan.undersampled:
        raise InputError(f"{scan.path} is already undersampled. A study needs fully sampled scans to compare with.")
    slices = [load({"raw": scan, "slice": index})["reference"][0].numpy() for index in range(scan.slices)]
    return Volume(np.stack(slices).T, scan.affine), {"fingerprint": scan.fingerprint(), "contrast": scan.acquisition}
