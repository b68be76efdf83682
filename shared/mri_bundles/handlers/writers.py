"""Writing each case's result under its own name."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case
from mri_bundles.io.files import file_stem
from mri_bundles.io.formats import is_dicom
from mri_bundles.io.volumes import from_axial, write_volume
from mri_bundles.transforms.sample import Sample
from mri_bundles.workflow.engines import CaseEvents


class Writer(ABC):
    suffix = ".nii.gz"

    def __init__(self, *, output_dir: str, cases: Sequence[Case], reconstructions: str | None = None) -> None:
        self.folder = Path(output_dir)
        if reconstructions and Path(reconstructions).resolve() == self.folder.resolve():
            raise InputError(f"Results would overwrite the images in {reconstructions}. Give another --output_dir.")
        inputs = {source.resolve() for case in cases for source in (case.image, case.label) if source}
        if clash := next((path for case in cases if (path := self.path(case)).resolve() in inputs), None):
            raise InputError(f"The result would overwrite {clash}, which is an input. Give another --output_dir.")

    def path(self, case: Case) -> Path:
        return self.folder / f"{file_stem(case.name)}{self.suffix}"

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(CaseEvents.READY, self._write_case)

    def _write_case(self, engine: Any) -> None:
        self.write(engine.state.case, self.path(engine.state.case["case"]))

    @abstractmethod
    def write(self, case: Sample, path: Path) -> None: ...


class SaveCrop(Writer):
    """<case>.nii.gz: the prediction as it was scored, at its true place in the world."""

    def write(self, case: Sample, path: Path) -> None:
        write_volume(path, case["pred"].numpy()[0], case["pred"].affine.numpy())


def _as_stored(array: np.ndarray, case: Sample) -> tuple[np.ndarray, np.ndarray]:
    affine = case["file_affine"].numpy()
    return from_axial(array, affine), affine


class SaveVolume(Writer):
    """<case>.nii.gz: the prediction in the input file's own grid and axis order."""

    def write(self, case: Sample, path: Path) -> None:
        write_volume(path, *_as_stored(case["pred"].numpy()[0], case))


class SaveCandidates(Writer):
    """<case>.nii.gz: the candidates, numbered as in the tables."""

    def write(self, case: Sample, path: Path) -> None:
        write_volume(path, *_as_stored(case["candidates"][0].labels, case))


class SaveDicom(Writer):
    """A detector's candidates as the segmentation <case>.dcm, or a reconstruction as a series in the folder <case>."""

    def __init__(self, *, output_dir: str, cases: Sequence[Case], description: str | None = None) -> None:
        self.description, self.suffix = description, "" if description else ".dcm"
        super().__init__(output_dir=output_dir, cases=cases)
        if other := next((case.image for case in cases if not is_dicom(case.image)), None):
            raise InputError(f"{other} is not DICOM, so a result has no study to join. Drop --write_dicom for it.")

    def write(self, case: Sample, path: Path) -> None:
        from mri_bundles.io.dicom_out import write_derived_series, write_lesion_segmentation  # slow to import

        if self.description:
            array, _ = _as_stored(case["pred"].numpy()[0], case)
            write_derived_series(path, array, case["case"].image, self.description)
        else:
            candidates = case["candidates"][0]
            labels, _ = _as_stored(candidates.labels, case)
            write_lesion_segmentation(path, labels, candidates.confidences, case["case"].image)
