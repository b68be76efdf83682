"""Writing each case's result under its own name."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ignite.engine import Events

from mri_bundles.errors import InputError
from mri_bundles.handlers.receipts import Receipts
from mri_bundles.io.cases import Case
from mri_bundles.io.files import file_stem
from mri_bundles.io.formats import is_dicom, scan_name
from mri_bundles.io.volumes import from_axial, write_volume
from mri_bundles.transforms.sample import Sample, as_volume
from mri_bundles.workflow.engines import CaseEvents, Evaluator


class Writer(ABC):
    """Writes a file for each case. It replaces only its own earlier results, and leaves none of them among new ones."""

    suffix = ".nii.gz"
    in_background = True  # while the next case is computed

    def __init__(self, *, output_dir: str, cases: Sequence[Case], reconstructions: str | None = None) -> None:
        self.folder = Path(output_dir)
        folder = self.folder.resolve()
        if reconstructions and Path(reconstructions).resolve() == folder:
            raise InputError(f"Results would overwrite the images in {reconstructions}. Give another --output_dir.")
        sources = [source for case in cases for source in (case.image, case.label) if source]
        beside = {scan_name(source): source for source in sources if source.parent.resolve() == folder}
        if clash := next((beside[stem] for case in cases if (stem := file_stem(case.name)) in beside), None):
            raise InputError(
                f"A result would overwrite the input {clash}, or take its name. Give another --output_dir."
            )

    def path(self, case: Case) -> Path:
        return self.folder / f"{file_stem(case.name)}{self.suffix}"

    def attach(self, engine: Evaluator) -> None:
        self.receipts = Receipts(f"{engine.adapter.makes} by {type(self).__name__}")
        paths = [self.path(case) for case in engine.data_loader.cases]
        engine.add_event_handler(Events.STARTED, lambda: self.receipts.check(paths))
        engine.add_event_handler(Events.EPOCH_STARTED, lambda: self.receipts.remove(paths))
        engine.add_event_handler(CaseEvents.READY, self._write_case)
        engine.add_event_handler(
            CaseEvents.FAILED, lambda: self.receipts.remove([self.path(engine.state.case["case"])])
        )

    def _write_case(self, engine: Evaluator) -> None:
        case = engine.state.case

        def work() -> None:
            with self.receipts.writing(self.path(case["case"])) as path:
                self.write(case, path)

        if self.in_background:
            engine.meanwhile(work)
        else:
            work()

    @abstractmethod
    def write(self, case: Sample, path: Path) -> None: ...


class SaveCrop(Writer):
    """<case>.nii.gz: the prediction as it was scored, at its true place in the world."""

    def write(self, case: Sample, path: Path) -> None:
        write_volume(path, case["pred"].numpy()[0], as_volume(case["pred"]).affine.numpy())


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

    in_background = False  # silencing pydicom's warnings, which can quote a patient's details, is not safe in threads

    def __init__(self, *, output_dir: str, cases: Sequence[Case], description: str | None = None) -> None:
        self.description, self.suffix = description, "" if description else ".dcm"
        super().__init__(output_dir=output_dir, cases=cases)
        if other := next((case.image for case in cases if not is_dicom(case.image)), None):
            raise InputError(f"{other} is not DICOM, and a DICOM result needs its header. Leave out --write_dicom.")

    def write(self, case: Sample, path: Path) -> None:
        from mri_bundles.io.dicom.write import write_derived_series, write_lesion_segmentation  # slow to import

        if self.description:
            array, _ = _as_stored(case["pred"].numpy()[0], case)
            write_derived_series(path, array, case["case"].image, self.description)
        else:
            candidates = case["candidates"][0]
            labels, _ = _as_stored(candidates.labels, case)
            write_lesion_segmentation(path, labels, candidates.confidences, case["case"].image)
