"""The networks, losses and optimiser that the configs name."""

from mri_bundles.networks.attention_unet import AttentionUnet, Ensemble, one_logit
from mri_bundles.networks.losses import LogErrorLoss, SliceSsimLoss, WeightedBceLoss
from mri_bundles.networks.multinet import Multinet, RootSumOfSquares, RssUnet, ZeroFilled
from mri_bundles.networks.muon import Muon
from mri_bundles.networks.prostate_unet import ReconstructionUnet
from mri_bundles.networks.slice_wise import SliceWise
from mri_bundles.networks.unet import MultiImageUnet

__all__ = [
    "AttentionUnet",
    "Ensemble",
    "LogErrorLoss",
    "MultiImageUnet",
    "Multinet",
    "Muon",
    "ReconstructionUnet",
    "RootSumOfSquares",
    "RssUnet",
    "SliceSsimLoss",
    "SliceWise",
    "WeightedBceLoss",
    "ZeroFilled",
    "one_logit",
]
