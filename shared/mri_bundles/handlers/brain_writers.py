"""Writing a reconstructed brain scan. In a case, "pred" is (1, row, column, slice)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mri_bundles.errors import InputError
from mri_bundles.handlers.writers import Writer
from mri_bundles.io.cases import Case
from mri_bundles.io.raw.fastmri import write_reconstruction
from mri_bundles.io.raw.scan import RawScan, is_other_than_ismrmrd
from mri_bundles.io.volumes import write_volume
from mri_bundles.transforms.sample import Sample


class SaveBrain(Writer):
    """<case>.h5 with `reconstruction` (slice, row, column), which fastMRI's evaluator reads.

    Beside it are the `mask` of the samples that were used and, if the model gives one, each slice's `error_estimate`.
    """

    suffix = ".h5"

    def write(self, case: Sample, path: Path) -> None:
        others = {"mask": _used_samples(case["raw"], case["mask"][0].movedim(-1, 0).numpy())}
        if "error_estimate" in case:
            others["error_estimate"] = case["error_estimate"].flatten().numpy()
        write_reconstruction(path, case["pred"][0].movedim(-1, 0).numpy(), **others)


def _used_samples(scan: RawScan, known: np.ndarray) -> np.ndarray:
    """The masks `known` (slice, 1 or readout, phase) without the zero padding, laid out as the file's k-space is.

    Slices that share one mask give it once, as fastMRI does: (phase,) for whole lines, or else (readout, phase).
    """
    covered = scan.layout.covered
    masks = np.roll(known & (covered if known.shape[1] > 1 else covered.any(0)), np.negative(scan.layout.shift), (1, 2))
    return masks[0].squeeze() if (masks == masks[0]).all() else masks


class SaveBrainNifti(Writer):
    """<case>.nii.gz, at the scan's place in the patient if its file gives that. Echoes or repeats are a fourth axis."""

    def write(self, case: Sample, path: Path) -> None:
        scan, images = case["raw"], _columns_first(case)
        write_volume(
            path, np.stack(np.split(images, scan.file.stacks, -1), -1) if scan.file.stacks > 1 else images, scan.affine
        )


class SaveBrainDicom(Writer):
    """The folder <case>, with a DICOM series for the patient and study in the scan's ISMRMRD header."""

    suffix = ""
    in_background = False  # as for `SaveDicom`

    def __init__(self, *, output_dir: str, cases: Sequence[Case], description: str) -> None:
        if other := next((case.image for case in cases if is_other_than_ismrmrd(case.image)), None):
            raise InputError(
                f"{other} is not an ISMRMRD file, so it does not say where its images lie in the patient. Run it "
                "without --write_dicom: most viewers open the .nii.gz result too."
            )
        super().__init__(output_dir=output_dir, cases=cases)
        self.description = description

    def write(self, case: Sample, path: Path) -> None:
        from mri_bundles.io.raw.ismrmrd.dicom import write_dicom  # slow to import

        scan = case["raw"]
        description = f"{self.description}, {case['lines_kept']} of {case['lines_acquired']} lines"
        write_dicom(path, scan, _columns_first(case), description)


def _columns_first(case: Sample) -> np.ndarray:
    return case["pred"][0].numpy().transpose(1, 0, 2)
