"""Moving prostate volumes, MetaTensors of shape (channel, x, y, z), between grids that share their axes."""

from collections.abc import Sequence

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform
from torch import Tensor

from mri_bundles.transforms.sample import Sample, as_volume, tensors_of, with_tensors


def regrid(volume: MetaTensor, shape: Sequence[int], affine: Tensor, mode: str) -> MetaTensor:
    """Sample `volume` on a parallel grid, one axis at a time; beyond its edge voxels there are zeros."""
    values, to_source = volume.as_tensor(), torch.linalg.solve(volume.affine, affine)
    for axis, size in sorted(enumerate(shape), key=lambda side: side[1] / volume.shape[side[0] + 1]):  # shrink first
        dim, last = axis + 1, values.shape[axis + 1] - 1
        # Rounded, so that ties fall the same way whatever precision a file format gave the affine.
        positions = (to_source[axis, axis] * torch.arange(size) + to_source[axis, 3]).round(decimals=3)
        if size == last + 1 and (positions - torch.arange(size)).abs().max() < 0.01:
            continue
        along = [size if other == dim else 1 for other in range(4)]
        inside = ((positions >= -0.5) & (positions <= last + 0.5)).view(along)
        positions = positions.clamp(0, last)
        if mode == "nearest":
            values = values.index_select(dim, (positions + 0.5).long())
        else:
            below, above = (values.index_select(dim, index.long()) for index in (positions.floor(), positions.ceil()))
            values = below.lerp_(above, positions.frac().to(values.dtype).view(along))
        values = values if inside.all() else values * inside
    return MetaTensor(values, affine=affine)


class Resampled(MapTransform):
    """Resamples to `spacing` in mm, where null keeps an axis, about the volume's centre.

    Voxel centres are aligned, so "nearest" repeats voxels evenly. `modes` has "nearest" or "linear" for each key.
    """

    def __init__(self, *, keys: list[str], spacing: Sequence[float | None], modes: list[str]) -> None:
        super().__init__(keys, allow_missing_keys=True)
        self.spacing, self.modes = spacing, modes

    def __call__(self, data: Sample) -> Sample:
        volumes = tensors_of(data)
        for key, mode in self.key_iterator(volumes, self.modes):  # type: ignore[arg-type]
            volume = as_volume(volumes[str(key)])
            sizes, own = np.array(volume.shape[1:]), volume.affine[:3, :3].norm(dim=0).numpy()
            steps = np.array([new / old if new else 1.0 for new, old in zip(self.spacing, own, strict=True)])
            steps[abs(steps - 1) * sizes < 0.25] = 1  # the same spacing, but for a header's rounding
            shape = np.floor(sizes / steps + 0.501).astype(int)
            to_source = np.diag([*steps, 1.0])
            to_source[:3, 3] = ((sizes - 1) - steps * (shape - 1)) / 2
            volumes[str(key)] = regrid(volume, shape.tolist(), volume.affine @ torch.from_numpy(to_source), mode)
        return with_tensors(data, volumes)
