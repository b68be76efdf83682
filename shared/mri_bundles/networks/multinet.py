"""Multinet and its baselines: coil magnitudes (batch, coil, height, width) to one image in the same units."""

from torch import Tensor, nn

from mri_bundles.networks.unet import MultiImageUnet


def _mean_and_spread(images: Tensor) -> tuple[Tensor, Tensor]:
    mean = images.mean([1, 2, 3], keepdim=True)
    return mean, images.std([1, 2, 3], keepdim=True).clamp_min(1e-30)


def _z_score(images: Tensor) -> Tensor:
    mean, spread = _mean_and_spread(images)
    return (images - mean) / spread


class RootSumOfSquares(nn.Module):
    """Combines coils in fp32, with a finite gradient at zero. On its own it is the zero-filled baseline."""

    def forward(self, images: Tensor) -> Tensor:
        return images.float().square().sum(1, keepdim=True).clamp_min(1e-36).sqrt()


class RssUnet(nn.Module):
    """RSS → U-net: the fastMRI baseline, "Unet-X" for X `channels`. Takes any number of coils."""

    def __init__(self, *, channels: int, levels: int = 4, clamp: float = 6.0) -> None:
        super().__init__()
        self.combine = RootSumOfSquares()
        self.image_unet = MultiImageUnet(images=1, channels=channels, levels=levels)
        self.clamp = float(clamp)

    def forward(self, images: Tensor) -> Tensor:
        return self.refine(images, images)

    def refine(self, coils: Tensor, measured: Tensor) -> Tensor:
        """Combine and refine `coils`; the statistics of the `measured` images alone give back the units."""
        mean, spread = _mean_and_spread(self.combine(measured))
        refined = self.image_unet(_z_score(self.combine(coils)).clamp(-self.clamp, self.clamp))
        return refined.float() * spread + mean


class Multinet(RssUnet):
    """Multi-image U-net → RSS → U-net (Parigi et al., ISMRM 2021), for exactly `coils` coils."""

    def __init__(self, *, coils: int, channels: int, levels: int = 4, clamp: float = 6.0) -> None:
        super().__init__(channels=channels, levels=levels, clamp=clamp)
        self.coils = coils
        self.coil_unet = MultiImageUnet(images=coils, channels=channels, levels=levels)

    def forward(self, images: Tensor) -> Tensor:
        return self.refine(self.coil_unet(_z_score(images)), images)


class ZeroFilled(nn.Module):
    """The baseline for complex images and their mask: the magnitude, with nothing filled in."""

    def forward(self, images: Tensor, mask: Tensor) -> Tensor:
        return images.abs().square().sum(1, keepdim=True).sqrt()
