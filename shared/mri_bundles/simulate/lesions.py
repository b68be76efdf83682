"""Lifelike prostate lesions, inserted into real T2W scans.

A tumour replaces the gland's bright, structured tissue with dark and nearly even tissue. So a lesion here is not a
shadow over the anatomy: it erases most of the structure under it, and keeps the scan's own noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mri_bundles.metrics.regions import bounding_box

Box = tuple[slice, ...]

PERIPHERAL_SHARE = 0.7  # most prostate cancers arise in the peripheral zone, at the back and the sides
_LAYERS = 3  # samples across each slice, so that a thick slice shows partial volume
_NOISE_MM = 0.6  # detail finer than this counts as noise
_GAP_MM = 2.0  # between two lesions
_ATTEMPTS = 20


@dataclass(frozen=True)
class Lesion:
    """`voxels` marks the lesion within `box`. On average it is `contrast` darker than the tissue that it replaced."""

    box: Box
    voxels: np.ndarray
    contrast: float


class Gland:
    """The `region` of an axial `scan` (x, y, z) that may get lesions, with `spacing` in millimetres."""

    def __init__(self, scan: np.ndarray, region: np.ndarray, spacing: np.ndarray) -> None:
        self.scan, self.region, self.spacing = scan.astype(np.float32), region.astype(bool), spacing
        self.median = float(np.median(self.scan[self.region]))
        box = bounding_box(self.region)
        inside = np.pad(self.region[box], [(1, 1), (1, 1), (0, 0)])
        in_plane = (*spacing[:2], 1e3)
        depth = ndimage.distance_transform_edt(inside, in_plane)[1:-1, 1:-1][self.region[box]]
        tissue = self._blurred(self.scan[box], 2)[self.region[box]]
        self.sites = np.argwhere(self.region)
        self.centre = self.sites.mean(0)
        # A dark lesion needs bright tissue around it, which also keeps it out of muscle and gas.
        self.anywhere = np.clip(tissue / max(self.median, 1e-30) - 0.6, 1e-6, 0.6) * np.minimum(depth / 3, 1) ** 2
        peripheral = (depth < 7) & (self.sites[:, 1] >= self.centre[1])
        self.peripheral = self.anywhere * peripheral

    def with_lesions(
        self,
        count: int,
        random: np.random.Generator,
        *,
        sizes: tuple[float, float],
        contrasts: tuple[float, float],
        occupied: np.ndarray | None = None,
    ) -> tuple[np.ndarray, list[Lesion]]:
        """A copy of the scan with `count` lesions, or as many as fit. None touches another, or `occupied`.

        `sizes` bounds their longest diameter in millimetres, and `contrasts` how much darker than the gland they are.
        """
        image = self.scan.copy()
        taken = np.zeros(image.shape, bool) if occupied is None else occupied.astype(bool)
        reach = (2 * np.ceil(_GAP_MM / self.spacing) + 1).astype(int)
        lesions: list[Lesion] = []
        for _ in range(count * _ATTEMPTS):
            if len(lesions) == count:
                break
            box, whole = self._shape(np.exp(random.uniform(*np.log(sizes))), random)
            share = whole * self._blurred(self.region[box], 0.6)  # it ends at the gland's border
            voxels = _largest_part((share >= 0.5) & self.region[box])
            if voxels.sum() <= whole.sum() / 3 or (ndimage.maximum_filter(voxels, reach) & taken[box]).any():
                continue
            before = image[box][voxels].mean()
            image[box] = self._darkened(image[box], share * ~taken[box], voxels, random.uniform(*contrasts), random)
            taken[box] |= voxels
            lesions.append(Lesion(box, voxels, float(1 - image[box][voxels].mean() / max(before, 1e-30))))
        return image, lesions

    def _shape(self, size: float, random: np.random.Generator) -> tuple[Box, np.ndarray]:
        """A box around a random site, and how much of each of its voxels a lesion of `size` millimetres fills."""
        peripheral = random.uniform() < PERIPHERAL_SHARE
        odds = np.cumsum(self.peripheral if peripheral else self.anywhere, dtype=float)
        site = self.sites[np.searchsorted(odds, random.uniform(0, odds[-1]))]
        reach = np.ceil((0.7 * size + _GAP_MM + 1) / self.spacing).astype(int)
        box = tuple(map(slice, np.maximum(site - reach, 0), np.minimum(site + reach + 1, self.scan.shape)))
        x, y, z = (np.arange(side.start - at, side.stop - at) for side, at in zip(box, site, strict=True))
        layers = (z[:, None] + (np.arange(_LAYERS) - _LAYERS // 2) / _LAYERS).ravel()
        outward_x, outward_y, _ = (site - self.centre) * self.spacing
        # A peripheral lesion spreads along the capsule.
        angle = np.arctan2(outward_y, outward_x) + np.pi / 2 + random.normal(0, 0.3 if peripheral else 1.0)
        axes = [axis * step for axis, step in zip((x, y, layers), self.spacing, strict=True)]
        share = _lumpy_ellipsoid(axes, size, angle, random)
        return box, share.reshape(len(x), len(y), len(z), _LAYERS).mean(-1)

    def _blurred(self, values: np.ndarray, millimetres: float) -> np.ndarray:
        return ndimage.gaussian_filter(values.astype(np.float32), (*(millimetres / self.spacing[:2]), 0))

    def _darkened(
        self, tissue: np.ndarray, share: np.ndarray, voxels: np.ndarray, contrast: float, random: np.random.Generator
    ) -> np.ndarray:
        """The `tissue` with its `share` of tumour, `contrast` darker than both the gland and what it replaces."""
        structure = self._blurred(tissue, _NOISE_MM)
        own = max(float(structure[voxels].mean()), 1e-30)
        texture = random.uniform(0.03, 0.1) * _field(tissue.shape, random.uniform(1.5, 4) / self.spacing, random)
        remnant = (structure.clip(0) / own) ** random.uniform(0.1, 0.45)
        tumour = np.minimum((1 - contrast) * min(self.median, own) * remnant * np.exp(texture), structure)
        # The finest detail is noise, which stays, and fine anatomy, which fades with the signal.
        fading = (tumour / np.maximum(structure, 1e-30)).clip(0, 1) ** random.uniform(0.3, 0.8)
        inserted = np.maximum(tumour + (tissue - structure) * fading, np.minimum(tissue, 0))
        return tissue + share * (inserted - tissue)


def _lumpy_ellipsoid(axes: list[np.ndarray], size: float, angle: float, random: np.random.Generator) -> np.ndarray:
    """One inside and zero outside, on a grid of millimetres. Its longest diameter is about `size`, at `angle` to x."""
    x, y, z = np.ix_(*axes)
    lean = random.normal(0, 0.25, 2)
    x, y = x + lean[0] * z, y + lean[1] * z
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    radii = size / 2 * np.array([1, random.uniform(0.45, 0.9), random.uniform(0.5, 1)])
    distance = np.sqrt((along / radii[0]) ** 2 + (across / radii[1]) ** 2 + (z / radii[2]) ** 2)
    voxels = size / np.array([axis[1] - axis[0] for axis in axes])
    lumps = _field(distance.shape, voxels / 4, random) + _field(distance.shape, voxels / 9, random) / 2
    beyond = (distance * np.exp(-random.uniform(0.08, 0.2) * lumps.clip(-1.5, 1.5)) - 1) * radii[1]
    margin = random.uniform(1, 3)  # millimetres
    return np.clip(0.5 - beyond / margin, 0, 1)


def _field(shape: tuple[int, ...], voxels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Smooth noise of unit spread, whose bumps are about `voxels` apart along each axis."""
    widths = np.maximum(voxels, 1)
    field = random.standard_normal(np.ceil(shape / widths).astype(int) + 2)
    for size, width in zip(shape, widths, strict=True):
        bumps = np.exp(-1.5 * (np.arange(len(field))[:, None] - 0.5 - np.arange(size) / width) ** 2)
        field = np.tensordot(field, bumps / np.linalg.norm(bumps, axis=0), (0, 0))
    return field


def _largest_part(voxels: np.ndarray) -> np.ndarray:
    parts, _ = ndimage.label(voxels, np.ones((3, 3, 3)))
    return voxels & (parts == np.bincount(parts[voxels], minlength=1).argmax())
