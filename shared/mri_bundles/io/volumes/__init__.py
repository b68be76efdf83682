"""Scans and labels as volumes in world coordinates: reading and writing them, and moving them between grids."""

from mri_bundles.io.geometry import Volume, fingerprint, from_axial, resample, to_axial
from mri_bundles.io.volumes.any_format import by_name, read_label, read_volume, volumes_by_name, write_volume

__all__ = [
    "Volume",
    "by_name",
    "fingerprint",
    "from_axial",
    "read_label",
    "read_volume",
    "resample",
    "to_axial",
    "volumes_by_name",
    "write_volume",
]
