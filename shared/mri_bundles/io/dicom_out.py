"""Moved to `io.dicom.write`."""

from mri_bundles.io.dicom.write import write_derived_series, write_lesion_segmentation, write_series

__all__ = ["write_derived_series", "write_lesion_segmentation", "write_series"]
