"""fastmri's E2E-VarNet beside our consistent model: `python benchmarks/varnet.py SECONDS`.

Both start from random weights, and learn from the same simulated scans, with the same loss, for the same SECONDS of
processor time. Each has its own optimiser. Then both reconstruct the same slices. It needs MRI_BUNDLES_DATA.
"""

import math
import sys
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from brain_scans import Trial, nmse, real_slices, rss, simulated_trials, trials, volumes
from fastmri.models import VarNet
from monai.data import MetaTensor
from scipy.stats import gmean
from torch import Tensor, nn

from mri_bundles.kspace.calibration import central_block
from mri_bundles.kspace.coils import combined
from mri_bundles.kspace.fourier import fftc, ifftc
from mri_bundles.memory import keep_freed_memory
from mri_bundles.networks import LogErrorLoss, Muon
from mri_bundles.networks.calibrated import CalibratedNet
from mri_bundles.simulate.stream import RandScansd

TRAINING_PATIENTS = ("patient01", "patient03", "patient09", "patient12")


class SmallVarNet(nn.Module):
    """Called like our model. It has about as many weights: at its default size, it would take a few steps only."""

    def __init__(self) -> None:
        super().__init__()
        self.network = VarNet(num_cascades=6, chans=12, pools=3, sens_chans=8, sens_pools=3)

    def forward(self, images: Tensor, mask: Tensor) -> dict[str, Tensor]:
        blocks = [central_block(one[0])[1] for one in mask]
        central = torch.tensor([block.stop - block.start for block in blocks]).min()
        kspace = torch.view_as_real(fftc(images) * mask)
        return {"pred": self.network(kspace, mask[..., None], int(central))[:, None]}


def batches() -> Iterator[list[Tensor]]:
    """Always the same ones. E2E-VarNet is made for masks of whole lines, so there are no others."""
    scans = [MetaTensor(volume.permute(2, 1, 0)[None]) for patient in TRAINING_PATIENTS for volume in volumes(patient)]
    stream = RandScansd(shapes=[(96, 4), (96, 8), (128, 4), (128, 8)], pixels=128**2, accelerations=[2, 4, 4, 4])
    stream.set_random_state(0)
    while True:
        for scan in scans:
            samples = stream({"scan": scan})
            if samples[0]["mask"].shape[-2] == 1:
                yield [torch.stack([one[key] for one in samples]) for key in ("measured", "mask", "reference")]


def train(network: nn.Module, optimizer: torch.optim.Optimizer, seconds: float) -> int:
    """The learning rate decays with the time spent, which leaves out the simulation. Returns the number of steps."""
    peak, spent, steps, source = optimizer.defaults["lr"], 0.0, 0, batches()
    while spent < seconds:
        images, mask, reference = next(source)
        begun = time.process_time()
        optimizer.param_groups[0]["lr"] = peak * (1 + math.cos(math.pi * spent / seconds)) / 2
        optimizer.zero_grad()
        LogErrorLoss()(network(images, mask)["pred"], reference).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimizer.step()
        spent, steps = spent + time.process_time() - begun, steps + 1
    return steps


@torch.no_grad()
def error(network: nn.Module, trial: Trial) -> float:
    images = ifftc(torch.tensor(trial.full * trial.mask))[None]
    spread = combined(images.abs()).std()  # as in training
    image = network.eval()(images / spread, torch.tensor(trial.mask).view(1, 1, 1, -1))["pred"] * spread
    return nmse(image[0, 0].numpy(), trial.full)


def main(seconds: float) -> None:
    torch.manual_seed(0)
    ours, theirs = CalibratedNet(rounds=6, widths=(32, 64, 64), gradient_steps=2, leak=0.0), SmallVarNet()
    contenders = {
        "E2E-VarNet": (theirs, torch.optim.Adam(theirs.parameters(), 1e-3)),
        "ours": (ours, Muon(ours.parameters(), lr=2e-3)),
    }
    cases = [*trials(real_slices(), most=1), *list(simulated_trials())[::6]]
    table = pd.DataFrame({"slices": ["simulated" if one.name == "simulated" else "real" for one in cases]})
    table["mask"] = [trial.kind for trial in cases]
    table["zero-filled"] = [nmse(rss(trial.full * trial.mask), trial.full) for trial in cases]
    for name, (network, optimizer) in contenders.items():
        steps = train(network, optimizer, seconds)
        print(f"{name}: {sum(map(torch.numel, network.parameters())):,} weights, {steps} steps", flush=True)
        table[name] = np.array([error(network, trial) for trial in cases])
    print(table.groupby(["slices", "mask"]).agg(gmean).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    with keep_freed_memory():
        main(float(sys.argv[1]))
