"""The dictionary transforms that the configs name, beside MONAI's own."""

from mri_bundles.transforms.brain import BrainAdapter, RandRowsd
from mri_bundles.transforms.detection import Candidatesd, DetectorAdapter
from mri_bundles.transforms.geometry import Resampled
from mri_bundles.transforms.loading import LoadScand
from mri_bundles.transforms.prostate import prostate_adapter
from mri_bundles.transforms.raw import LoadKspaced, MaskKspaced
from mri_bundles.transforms.strips import RandStripd
from mri_bundles.transforms.undersampling import Undersampled

__all__ = [
    "BrainAdapter",
    "Candidatesd",
    "DetectorAdapter",
    "LoadKspaced",
    "LoadScand",
    "MaskKspaced",
    "RandRowsd",
    "RandStripd",
    "Resampled",
    "Undersampled",
    "prostate_adapter",
]
