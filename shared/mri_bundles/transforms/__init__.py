"""The dictionary transforms that the configs name, beside MONAI's own."""

from mri_bundles.transforms.brain import (
    FinishSliced,
    RandRowsd,
    ScaleByInputd,
    ZeroFilld,
)
from mri_bundles.transforms.geometry import Resampled, ToScanGridd
from mri_bundles.transforms.loading import LoadScand
from mri_bundles.transforms.prostate import Candidatesd, Heatmapd, RestoreUnitsd
from mri_bundles.transforms.raw import CompressCoilsd, LoadKspaced, MaskKspaced
from mri_bundles.transforms.strips import RandStripd
from mri_bundles.transforms.undersampling import Undersampled

__all__ = [
    "Candidatesd",
    "CompressCoilsd",
    "FinishSliced",
    "Heatmapd",
    "LoadKspaced",
    "LoadScand",
    "MaskKspaced",
    "RandRowsd",
    "RandStripd",
    "Resampled",
    "RestoreUnitsd",
    "ScaleByInputd",
    "ToScanGridd",
    "Undersampled",
    "ZeroFilld",
]
