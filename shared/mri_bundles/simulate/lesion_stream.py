"""Endless training crops for a lesion detector, from a few scans that need no lesion masks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import RandomizableTransform
from torch import Tensor
from torch.nn import functional

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case
from mri_bundles.io.geometry import LPS_TO_RAS, Volume
from mri_bundles.io.prostate import read_axial, without_padding
from mri_bundles.io.tables import read_table
from mri_bundles.networks.partial_labels import GLAND, LESION, UNKNOWN
from mri_bundles.simulate.lesions import Gland
from mri_bundles.simulate.regions import prostate_region, region_files
from mri_bundles.transforms.sample import Sample, as_volume

FINDING_MM = 10.0  # the radius around a finding that counts as neither lesion nor normal


class RandLesionCropd(RandomizableTransform):
    """Inserts new lesions into a case's scan, and cuts "image" and its target "lesion_crop" from it in a random pose.

    The image has one of the `shapes`, and is z-scored as the whole `crop` around it would be. `lesions`, `sizes` and
    `contrasts` are ranges. `regions` is a folder of gland masks. `findings` is a table of places where a scan is not
    normal (case, x_lps, y_lps, z_lps); the target is UNKNOWN around them. A case's own lesion mask is never read.
    """

    def __init__(
        self,
        *,
        regions: str | None,
        findings: str | None,
        spacing: Sequence[float],
        crop: Sequence[int],
        shapes: Sequence[Sequence[int]],
        lesions: tuple[int, int],
        sizes: tuple[float, float],
        contrasts: tuple[float, float],
    ) -> None:
        super().__init__()
        self.regions, self.findings = regions, findings
        self.spacing, self.crop, self.shapes = np.array(spacing), np.array(crop), np.array(shapes)
        self.lesions, self.sizes, self.contrasts = lesions, sizes, contrasts
        self.kept: dict[Case, tuple[Gland, np.ndarray]] = {}

    def __call__(self, data: Sample) -> Sample:
        if data["case"] not in self.kept:
            self.kept[data["case"]] = self._read(data["case"])
        gland, unknown = self.kept[data["case"]]
        random = np.random.default_rng(self.R.randint(2**31))
        count = int(random.integers(*self.lesions, endpoint=True))
        image, lesions = gland.with_lesions(count, random, sizes=self.sizes, contrasts=self.contrasts, occupied=unknown)
        target = np.where(unknown, np.float32(UNKNOWN), gland.region * np.float32(GLAND))
        for lesion in lesions:
            target[lesion.box][lesion.voxels] = LESION
        view, axes = _View(gland, self.spacing, random), self._axes(random)
        sparse = [torch.linspace(-side / 2, side / 2, 16) for side in self.crop]
        whole, part = view.intensities(image, sparse), _retextured(view.intensities(image, axes), random)
        scan = MetaTensor((part - whole.mean()) / whole.std(), affine=torch.tensor([*self.spacing, 1]).diag())
        labels = MetaTensor(view.labels(target, axes), affine=scan.affine)
        return data | {"image": scan, "scan": scan, "lesion_crop": labels, "lesions": as_volume(labels == LESION)}

    def _axes(self, random: np.random.Generator) -> list[Tensor]:
        """The voxels of a random part of the crop. Most parts hold the gland; the others show what lies around it."""
        shape = random.choice(self.shapes)
        slack = (self.crop - shape).clip(0) / 2
        middle = random.normal(0, (16, 16, 2)) if random.uniform() < 0.7 else random.uniform(-slack, slack)
        first = middle.clip(-slack, slack) - (shape - 1) / 2
        return [torch.arange(side) + float(start) for side, start in zip(shape, first, strict=True)]

    def _read(self, case: Case) -> tuple[Gland, np.ndarray]:
        scan = without_padding(read_axial(case.image)[0])
        mask = region_files(Path(self.regions), [case])[case.name] if self.regions else None
        unknown = np.zeros(scan.array.shape, bool)
        for place in _findings(Path(self.findings), case) if self.findings else []:
            unknown |= _near(scan, place)
        return Gland(scan.array, prostate_region(scan, mask), scan.spacing), unknown


def _findings(path: Path, case: Case) -> list[list[float]]:
    rows = [row for row in read_table(path, key="case") if row["case"] == case.name]
    try:
        return [[float(row[f"{axis}_lps"]) for axis in "xyz"] for row in rows]
    except (KeyError, ValueError):
        raise InputError(f'{path} lacks a place for "{case.name}". Give x_lps, y_lps and z_lps in mm.') from None


def _near(scan: Volume, place: Sequence[float]) -> np.ndarray:
    voxel = np.linalg.solve(LPS_TO_RAS @ scan.affine, [*place, 1])
    x, y, z = np.ix_(*((np.arange(scan.array.shape[axis]) - voxel[axis]) * scan.spacing[axis] for axis in range(3)))
    return x**2 + y**2 + z**2 < FINDING_MM**2


class _View:
    """One random way to see a scan: pose, deformation, contrast, coil shading and field of view.

    Its `axes` count voxels of `spacing` from the middle of the gland.
    """

    def __init__(self, gland: Gland, spacing: np.ndarray, random: np.random.Generator) -> None:
        self.gland = gland
        angle = np.radians(random.uniform(-20, 20))
        turn = np.array([[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
        steps = spacing * np.exp(random.uniform(-0.2, 0.2) + random.uniform(-0.1, 0.1, 3))
        self.to_millimetres = _tensor((steps * (random.choice([-1, 1]), 1, 1))[:, None] * turn)
        self.shift = _tensor(random.normal(0, (3, 5, 4)))
        # Six plane waves, each of which bends the slices by about a millimetre.
        self.waves, self.phases = _tensor(random.normal(0, 1 / 15, (3, 6))), _tensor(random.uniform(0, 2 * np.pi, 6))
        self.bends = _tensor(random.normal(0, 0.7, (6, 3)) * (1, 1, 0))
        self.shading = _tensor(random.normal(0, (0.002, 0.004, 0.002)))
        self.gamma = float(np.exp(random.uniform(-0.35, 0.35)))
        self.whole_slices = random.uniform() < 0.6  # as in a scan whose slices need no resampling
        self.field_of_view = torch.tensor(torch.inf)
        if random.uniform() < 0.2:  # a scan that is smaller than the crop is padded with zeros
            reach = np.ptp(gland.sites, axis=0) * gland.spacing / 2 + random.uniform(0, (15, 15, 8))
            self.field_of_view, self.shift = _tensor(reach / steps), self.shift / 3

    def intensities(self, image: np.ndarray, axes: Sequence[Tensor]) -> Tensor:
        values, places = self._sample(image, axes, "bilinear")
        return (values / self.gland.median).clamp_min(0) ** self.gamma * (places @ self.shading).exp()

    def labels(self, target: np.ndarray, axes: Sequence[Tensor]) -> Tensor:
        return self._sample(target, axes, "nearest")[0]

    def _sample(self, volume: np.ndarray, axes: Sequence[Tensor], mode: str) -> tuple[Tensor, Tensor]:
        """The values (1, x, y, z) of `volume`, and where they lie in it, in millimetres from the gland's middle."""
        points = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)
        places = points @ self.to_millimetres + self.shift
        places = places + (places @ self.waves + self.phases).sin() @ self.bends
        voxels = places / _tensor(self.gland.spacing) + _tensor(self.gland.centre)
        if self.whole_slices:
            voxels[..., 2].round_()
        grid = ((2 * voxels + 1) / torch.tensor(volume.shape) - 1).flip(-1)
        values = functional.grid_sample(torch.from_numpy(volume)[None, None], grid[None], mode, align_corners=False)[0]
        return values * (points.abs() <= self.field_of_view).all(-1), places


def _retextured(crop: Tensor, random: np.random.Generator) -> Tensor:
    """Another scanner's sharpness and noise, for a `crop` (1, x, y, z) whose gland is near one."""
    noise = torch.from_numpy(random.standard_normal(crop.shape, np.float32))
    noise = 2.5 * _blurred(noise) if random.uniform() < 0.5 else noise
    sharpened = crop + random.uniform(-1, 1) * (crop - _blurred(crop))
    return (sharpened + max(0, random.uniform(-0.05, 0.12)) * noise).abs() * (crop > 0)


def _blurred(crop: Tensor) -> Tensor:
    return functional.avg_pool2d(crop.movedim(-1, 0), 3, 1, 1, count_include_pad=False).movedim(0, -1)


def _tensor(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
