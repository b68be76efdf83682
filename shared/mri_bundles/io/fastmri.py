"""Moved to `mri_bundles.io.raw`."""

from mri_bundles.io.raw import write_scan

__all__ = ["write_scan"]
