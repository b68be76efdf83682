"""Running a network at a precision, and on volumes of any size."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from monai.inferers import Inferer, sliding_window_inference
from torch import Tensor

from mri_bundles.hardware import at_precision


class PrecisionInferer(Inferer):
    """Runs a network at `precision`, on the CPU too; losses and metrics stay in fp32.

    To bound memory, a volume beyond `largest_tile` goes through in overlapping tiles.
    """

    def __init__(self, *, precision: str, largest_tile: Sequence[int] | None = None) -> None:
        self.precision, self.largest_tile = precision, largest_tile

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Any:
        with at_precision(self.precision, inputs.device):
            if self.largest_tile and inputs.shape[2:].numel() > math.prod(self.largest_tile):
                tile = list(map(min, self.largest_tile, inputs.shape[2:]))
                return sliding_window_inference(inputs, tile, 1, network, mode="gaussian")
            return network(inputs, *args, **kwargs)
