"""MONAI's trainer and evaluator, for batches that are lists of samples and cases that span several of them."""

from mri_bundles.workflow.engines.evaluator import CaseEvents, Evaluator
from mri_bundles.workflow.engines.inferer import PrecisionInferer
from mri_bundles.workflow.engines.trainer import Trainer, TrainerEvents

__all__ = ["CaseEvents", "Evaluator", "PrecisionInferer", "Trainer", "TrainerEvents"]
