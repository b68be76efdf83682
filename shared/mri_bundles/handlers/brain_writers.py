"""Writing a reconstructed brain scan."""

from pathlib import Path

from mri_bundles.handlers.writers import Writer
from mri_bundles.io.raw.fastmri import write_reconstruction
from mri_bundles.transforms.sample import Sample


class SaveBrain(Writer):
    """<case>.h5 with `reconstruction` (slices, height, width), which fastMRI's evaluator reads."""

    suffix = ".h5"

    def write(self, case: Sample, path: Path) -> None:
        write_reconstruction(path, case["pred"][0].movedim(-1, 0).numpy())
