"""The Ignite handlers that the configs name."""

from mri_bundles.handlers.brain_writers import SaveBrain, SaveBrainDicom, SaveBrainNifti
from mri_bundles.handlers.checkpoints import Checkpoints
from mri_bundles.handlers.image_quality import ImageQuality
from mri_bundles.handlers.lesions import FrocMetric, SaveLesionList
from mri_bundles.handlers.loader import CheckpointLoader
from mri_bundles.handlers.pictures import SavePicture
from mri_bundles.handlers.progress import Outcome, ProgressBar, TensorBoard
from mri_bundles.handlers.scores import SaveScores
from mri_bundles.handlers.writers import SaveCandidates, SaveCrop, SaveDicom, SaveVolume

__all__ = [
    "CheckpointLoader",
    "Checkpoints",
    "FrocMetric",
    "ImageQuality",
    "Outcome",
    "ProgressBar",
    "SaveBrain",
    "SaveBrainDicom",
    "SaveBrainNifti",
    "SaveCandidates",
    "SaveCrop",
    "SaveDicom",
    "SaveLesionList",
    "SavePicture",
    "SaveScores",
    "SaveVolume",
    "TensorBoard",
]
