"""The dictionary transforms that the configs name, beside MONAI's own."""

from mri_bundles.transforms.brain import (
    CompressCoilsd,
    FinishSliced,
    LoadKspaced,
    MaskKspaced,
    RandRowsd,
    ScaleByInputd,
    ZeroFilld,
)
from mri_bundles.transforms.geometry import Resampled, ToScanGridd
from mri_bundles.transforms.loading import LoadScand
from mri_bundles.transforms.prostate import Candidatesd, Heatmapd, RestoreUnitsd, Undersampled
from mri_bundles.transforms.strips import RandStripd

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
