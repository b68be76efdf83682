"""A bundle and its weights as a self-contained model-zoo folder, with no trace of patients or of this machine."""

from mri_bundles.pack.package import pack

__all__ = ["pack"]
