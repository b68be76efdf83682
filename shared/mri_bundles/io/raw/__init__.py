"""Multi-coil raw data: reading it from files of each format, and finding how its k-space is laid out."""

from mri_bundles.io.raw.fastmri import write_scan
from mri_bundles.io.raw.scan import RawScan, header_fields, holds_kspace, open_raw, patient_in_raw

__all__ = ["RawScan", "header_fields", "holds_kspace", "open_raw", "patient_in_raw", "write_scan"]
