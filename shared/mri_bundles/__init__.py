"""MONAI bundles for accelerated MRI, and the study that joins them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mri_bundles.arrays import reconstruct

__all__ = ["reconstruct"]


def __getattr__(name: str) -> Any:
    """`reconstruct` needs PyTorch, which the light commands must not wait for."""
    if name == "reconstruct":
        from mri_bundles.arrays import reconstruct

        return reconstruct
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
