"""Endless training images from a handful of prostate scans."""

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import RandomizableTransform
from torch import Tensor
from torch.nn import functional

from mri_bundles.transforms.sample import Sample


class RandStripd(RandomizableTransform):
    """Cuts "image" and "reference" from `slices` of "scan": `rows` full-width rows in random pose, contrast and noise.

    Aliasing runs along x, so such a strip is a whole task. Each has its own slice and pose, or with `as_volume` they
    are neighbours under one. They are scaled as the paper's crop would be, to a peak of about one. A share
    `zero_filled` of the calls enlarges them, as a scanner does that acquires fewer lines than it shows.
    """

    UNTOUCHED = 0.3  # this share keeps the scan's own pixels, since interpolation alters the texture of its noise

    def __init__(
        self,
        *,
        rows: int,
        widths: tuple[int, int],
        degrees: float,
        gamma: float,
        noise: float,
        slices: int = 1,
        as_volume: bool = False,
        zero_filled: float = 0.0,
    ) -> None:
        super().__init__()
        self.rows, self.widths, self.degrees, self.gamma, self.noise = rows, widths, degrees, gamma, noise
        self.slices, self.as_volume, self.zero_filled = slices, as_volume, zero_filled

    def __call__(self, data: Sample) -> Sample:
        random, planes = self.R, self._planes(data["scan"].as_tensor())
        width = 16 * random.randint(self.widths[0] // 16, self.widths[1] // 16 + 1)
        zoom = random.uniform(0.5, 0.9) if random.uniform() < self.zero_filled else 1.0
        altered = random.uniform(size=(1 if self.as_volume else self.slices, 1, 1, 1)) > self.UNTOUCHED
        gamma = np.exp(random.uniform(-1, 1, altered.shape) * self.gamma)
        peak = planes.max() if self.as_volume else planes.amax((2, 3), keepdim=True)
        planes = (planes / peak.clamp_min(1e-30)).clamp_min(0) ** torch.tensor(gamma).to(planes)
        grid = self._grid(planes, width, zoom, altered.ravel()).expand(self.slices, -1, -1, -1)
        strips = functional.grid_sample(planes, grid, "bicubic", "reflection", align_corners=False)
        spread = torch.tensor(random.uniform(0, self.noise, altered.shape) * altered * (zoom == 1)).to(planes)
        generator = torch.Generator(planes.device).manual_seed(random.randint(2**31))
        noise = torch.randn((2, *strips.shape), device=planes.device, generator=generator) * spread
        strips = MetaTensor(torch.hypot(strips + noise[0], noise[1]).movedim(0, -1).contiguous())
        acquisition: Sample = {"acquired_lines": {0: round(width * zoom)}, "phase_axis": 0}
        return data | {"image": strips, "reference": strips} | acquisition

    def _planes(self, scan: Tensor) -> Tensor:
        depth = scan.shape[-1]
        if self.as_volume:
            run = self.R.randint(max(1, depth - self.slices + 1)) + np.arange(self.slices)
            picks = run.clip(max=depth - 1)[:: self.R.choice([-1, 1])]
        else:
            picks = self.R.randint(depth, size=self.slices)
        return scan.movedim(-1, 0)[picks.tolist()]

    def _grid(self, planes: Tensor, width: int, zoom: float, altered: np.ndarray) -> Tensor:
        """Where each strip's pixels lie in its plane, near one source pixel apart, as `grid_sample` wants them."""
        random, count, shape = self.R, len(altered), np.array(planes.shape[2:])
        angle = np.radians(random.uniform(-1, 1, count) * self.degrees) * altered
        step = zoom * np.exp(random.uniform(-0.1, 0.2, count) * altered)
        turn = (step * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])).transpose(2, 0, 1)
        reach = np.array([0.05, max(0.08, 0.4 - self.rows / shape[1] / 2)]) * shape
        shift = np.round(random.uniform(-1, 1, (count, 2)) * reach) + (shape - (width, self.rows)) % 2 / 2
        pose = np.concatenate([turn * random.choice([-1, 1], (count, 2, 1)), shift[:, None]], 1) * 2 / shape
        across, down, origin = torch.tensor(pose).flip(-1).to(planes)[:, :, None, None].unbind(1)
        x, y = (torch.arange(size, device=planes.device) - (size - 1) / 2 for size in (width, self.rows))
        return x[:, None, None] * across + (y[:, None] * down + origin)
