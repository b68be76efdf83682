"""The peers' side of each job, as their own documentation uses them. Each function sets up, and returns the work.

They run eager fp32 on every core, without autograd for inference, and on a GPU with eight loader processes.
"""

from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from timing import cohorts

Work = Callable[[int], Any]


def _device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _loaded(dataset: Any, count: int) -> Iterator[Any]:
    from torch.utils.data import DataLoader

    feeding: dict[str, Any] = {"num_workers": 8, "pin_memory": True} if _device() == "cuda" else {}
    order = [index % len(dataset) for index in range(count)]
    return iter(DataLoader(dataset, batch_size=None, sampler=order, collate_fn=lambda sample: sample, **feeding))


def _slices(folder: Path, per_coil: bool, kind: str = "brain") -> Callable[[int], Iterator[tuple[Any, Any]]]:
    """fastmri's samples, with the network's input: its own RSS, or the coil images through its functions."""
    import fastmri
    from fastmri.data import SliceDataset, subsample, transforms

    mask = subsample.RandomMaskFunc([0.08], [4])

    def coil_images(kspace: Any, _: Any, target: Any, attributes: Any, name: str, index: int) -> Any:
        masked = transforms.apply_mask(transforms.to_tensor(kspace), mask)[0]
        images = fastmri.complex_abs(transforms.complex_center_crop(fastmri.ifft2c(masked), target.shape))
        images, mean, spread = transforms.normalize_instance(images)
        return transforms.UnetSample(
            images, (transforms.to_tensor(target) - mean) / spread, mean, spread, name, index, 0
        )

    transform = (
        coil_images if per_coil else transforms.UnetDataTransform("multicoil", mask if kind == "brain" else None)
    )

    def slices(count: int) -> Iterator[tuple[Any, Any]]:
        files = folder / f"{kind}{count}"
        for sample in _loaded(
            SliceDataset(files if files.exists() else folder / "brain8", "multicoil", transform), count
        ):
            yield sample, sample.image.reshape(1, -1, 320, 320).to(_device(), non_blocking=True)

    return slices


def _brain_network(per_coil: bool) -> Any:
    if per_coil:
        from timing.stock_networks import Multinet

        return Multinet().to(_device())
    from fastmri.models import Unet

    return Unet(1, 1, chans=32).to(_device())


def fastmri_loading(folder: Path) -> Work:
    slices = _slices(folder, False)
    return lambda count: all(slices(count)) and None


def unet32_inference(folder: Path, per_coil: bool = False, kind: str = "brain") -> Work:
    import fastmri
    import torch

    slices, network = _slices(folder, per_coil, kind), _brain_network(per_coil).eval()

    @torch.inference_mode()
    def work(count: int) -> None:
        volumes: dict[str, list[Any]] = {}
        for sample, image in slices(count):
            volumes.setdefault(sample.fname, []).append(network(image)[0, 0].cpu() * sample.std + sample.mean)
        fastmri.save_reconstructions({name: np.stack(volume) for name, volume in volumes.items()}, folder / "out")

    return work


def unet32_training(folder: Path, per_coil: bool = False) -> Work:
    import torch

    slices, network = _slices(folder, per_coil), _brain_network(per_coil)
    optimizer = torch.optim.RMSprop(network.parameters(), 1e-3)

    def work(count: int) -> None:
        for sample, image in slices(count):
            optimizer.zero_grad()
            torch.nn.functional.l1_loss(network(image)[0, 0], sample.target.to(image.device)).backward()
            optimizer.step()
        next(network.parameters()).cpu()  # waits for a GPU

    return work


def plain_multinet_inference(folder: Path) -> Work:
    return unet32_inference(folder, per_coil=True)


def plain_multinet_training(folder: Path) -> Work:
    return unet32_training(folder, per_coil=True)


def masked_unet32_inference(folder: Path) -> Work:
    return unet32_inference(folder, kind="masked")


def bart_inference(folder: Path) -> Work:
    """The fair recipe with one weight. It gets no readout oversampling, which would only double its work."""
    from bart_recipe import bart_reconstructions

    kspace = np.load(folder / "slice.npy")

    def work(count: int) -> float:
        for _ in range(count // 4):
            bart_reconstructions(kspace, kspace.any((0, 1)), folder, (0.002,))
        return 1 / 4

    return work


def varnet_forward(folder: Path) -> Work:
    """fastmri's E2E-VarNet at its default size. Only the forward pass is timed, with no reading or writing."""
    import h5py
    import torch
    from fastmri.models import VarNet

    with h5py.File(folder / "masked.h5") as file:
        kspace = torch.view_as_real(torch.from_numpy(file["kspace"][:1])).to(_device())
        mask = torch.from_numpy(file["mask"][()]).bool().view(1, 1, 1, -1, 1).to(_device())
    network = VarNet().eval().to(_device())

    @torch.inference_mode()
    def work(count: int) -> float:
        for _ in range(count // 4):
            network(kspace, mask).cpu()
        return 1 / 4

    return work


def monai_dlrecon_training(folder: Path) -> Work:
    import torch
    from monai.losses import SSIMLoss

    from timing.stock_networks import ReconstructionUnet

    network, loss, volume = (
        ReconstructionUnet().to(_device()),
        SSIMLoss(2),
        torch.rand(1, 1, 256, 256, 16).to(_device()),
    )
    optimizer = torch.optim.Adam(network.parameters(), 4e-4)

    def work(count: int) -> None:
        for _ in range(count):
            optimizer.zero_grad()
            loss(network(volume)[0].movedim(-1, 0), volume[0].movedim(-1, 0)).backward()
            optimizer.step()
        next(network.parameters()).cpu()  # waits for a GPU

    return work


def _monai_inference(folder: Path, network: Any, steps: list[Any], activation: Callable[[Any], Any]) -> Work:
    import torch
    from monai import transforms
    from monai.data import Dataset

    network.to(_device())
    load = [transforms.LoadImaged("image", ensure_channel_first=True), transforms.Orientationd("image", "LPS")]
    before = transforms.Compose([*load, *steps])
    after = transforms.Compose(
        [
            transforms.Invertd("pred", before, "image", nearest_interp=False),
            transforms.SaveImaged("pred", output_dir=folder / "out", resample=False),
        ]
    )

    @torch.no_grad()
    def work(count: int) -> None:
        scans = [{"image": scan} for scan in (folder / f"prostate{count}").iterdir()]
        for sample in _loaded(Dataset(scans, before), count):
            after(sample | {"pred": activation(network(sample["image"][None].to(_device())))[0]})

    return work


def monai_dlrecon_inference(folder: Path) -> Work:
    import torch
    from monai import transforms

    from timing.stock_networks import ReconstructionUnet

    mask = torch.rand(384, 1, 1) < 0.25
    undersample = transforms.Lambdad(
        "image", lambda x: torch.fft.ifft(torch.fft.fft(x, dim=1) * mask, dim=1).abs(), track_meta=False
    )
    steps = [
        undersample,
        transforms.Spacingd("image", (0.5, 0.5, -1), mode="nearest"),
        transforms.ScaleIntensityd("image"),
    ]
    return _monai_inference(folder, ReconstructionUnet().eval(), steps, lambda output: output)


def monai_dldetect_inference(folder: Path) -> Work:
    import torch
    from monai import transforms

    from timing.stock_networks import detector

    steps = [
        transforms.Spacingd("image", (0.5, 0.5, 3.0)),
        transforms.ResizeWithPadOrCropd("image", (180, 180, 16)),
        transforms.NormalizeIntensityd("image"),
    ]
    return _monai_inference(folder, detector().eval(), steps, torch.sigmoid)


def picai_candidates(folder: Path) -> Work:
    from picai_eval.eval import evaluate_case
    from report_guided_annotation import extract_lesion_candidates

    pairs = cohorts.heatmaps()

    def work(count: int) -> None:
        for heatmap, label in islice(cycle(pairs), count):
            evaluate_case(extract_lesion_candidates(heatmap, "dynamic-v2")[0].astype(np.float32, copy=False), label)

    return work


def picai_score(folder: Path) -> Work:
    from picai_eval import evaluate

    def work(count: int) -> None:
        predictions, labels = (sorted(masks.iterdir()) for masks in cohorts.mask_pairs(folder, count))
        evaluate(predictions, labels)

    return work


def picai_bootstrap(folder: Path) -> Work:
    from picai_eval import Metrics

    arms, random = [list(cohorts.detections(seed).values()) for seed in (0, 1)], np.random.default_rng(0)

    def work(count: int) -> float:
        for _ in range(count // 200):
            draw = random.integers(306, size=306)
            for arm in arms:
                Metrics({place: arm[patient] for place, patient in enumerate(draw)}).calculate_counts()
        return 1 / 200

    return work
