"""Reading one arm's reconstructions of one scan, at empty sites and at discs."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import ndimage

from mri_bundles.errors import InputError
from mri_bundles.metrics.contrast import brightness_ratio
from mri_bundles.study.probe.discs import Disc
from mri_bundles.study.probe.scans import Scan
from mri_bundles.study.probe.sites import layouts, possible_centres

# From a factor that multiplies the scan, and the numbers of the probed slices that are wanted, to those slices.
Reconstruct = Callable[[np.ndarray, np.ndarray], np.ndarray]
Trials = Mapping[float, tuple[float, int]]  # for each size, the contrast and the number of discs

GAIN_MARGIN_MM = 12


class Reader:
    """Reconstructs the scan without discs once, and with discs whenever asked. `sign` is -1 for dark lesions."""

    def __init__(self, scan: Scan, reconstruct: Reconstruct, sizes: Sequence[float], sign: float) -> None:
        self.scan, self.reconstruct, self.sign = scan, reconstruct, sign
        self.discs = {size: Disc(size, scan.pixel_mm) for size in sizes}
        self.centres = possible_centres(scan, list(self.discs.values()))
        if homeless := [size for size, centres in self.centres.items() if not len(centres)]:
            raise InputError(
                f"A lesion of {homeless[0]:g} mm does not fit into the region of {scan.case.image}. "
                "Choose smaller `sizes`, or give larger masks of the organ as `regions`."
            )
        self.near = ndimage.distance_transform_edt(~scan.region.any(0), scan.pixel_mm) <= GAIN_MARGIN_MM
        self.errors = self._images(np.ones_like(scan.images), np.arange(len(scan.slices))) - scan.images

    def empty_sites(self, count: int, random: np.random.Generator) -> Iterator[pd.DataFrame]:
        for size, disc in self.discs.items():
            centres = self.centres[size]
            sites = random.choice(centres, count, replace=count > len(centres))
            yield self._rows(disc, sites, contrast=0.0)

    def disc_sites(self, trials: Trials, random: np.random.Generator) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        """The readings at fresh sites, with the reconstruction that they were read in."""
        wanted = {self.discs[size]: count for size, (_, count) in trials.items()}
        for layout in layouts(self.scan, self.centres, wanted, random):
            yield self.read(layout, {size: contrast for size, (contrast, _) in trials.items()})

    def read(self, layout: dict[Disc, np.ndarray], contrasts: Mapping[float, float]) -> tuple[pd.DataFrame, np.ndarray]:
        """Insert one set of discs, each with the contrast of its size, and reconstruct."""
        scan, factor = self.scan.images, np.ones_like(self.scan.images)
        for disc, sites in layout.items():
            disc.draw(factor, sites, self.sign * contrasts[disc.size_mm])
        images = self._images(factor, np.unique(np.concatenate(list(layout.values()))[:, 0]))
        differences = {"reading": images - scan, "full": scan * factor - scan}
        rows = [self._rows(disc, sites, contrasts[disc.size_mm], **differences) for disc, sites in layout.items()]
        return pd.concat(rows), images

    def _images(self, factor: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The arm's `wanted` slices, each brought to the scan's brightness: a gain changes no contrast."""
        images = self.scan.images * factor
        for index, image in zip(wanted, self.reconstruct(factor, wanted), strict=True):
            if not np.isfinite(image).all():
                raise InputError(f"The reconstruction of {self.scan.case.image} holds NaN or infinite values.")
            images[index] = image / brightness_ratio(image, images[index], self.near)
        return images

    def _rows(self, disc: Disc, sites: np.ndarray, contrast: float, **differences: np.ndarray) -> pd.DataFrame:
        readings = {
            name: (self.sign * disc.read(difference, self.scan.images, sites).astype(float)).round(5) + 0.0
            for name, difference in ({"without": self.errors} | differences).items()
        }
        place = {"slice": self.scan.slices[sites[:, 0]], "row": sites[:, 1], "column": sites[:, 2]}
        return pd.DataFrame(
            {"case": self.scan.case.name, "size_mm": float(disc.size_mm), "contrast": contrast} | place | readings
        )
