"""What only a GPU runs, held to the CPU's results. Skipped without one."""

import h5py
import numpy as np
import pytest
import torch

from mri_bundles.io.volumes import read_volume
from mri_bundles.workflow.engines import replay
from runs import BRAIN, DETECT, RECON, run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
MODELS = [(BRAIN, ""), (BRAIN, "consistent"), (RECON, ""), (RECON, "consistent"), (DETECT, "")]
NOT_REPLAYED = (BRAIN, "consistent")


@pytest.fixture
def replays(monkeypatch):
    made, original = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: (made.append(1), original(graph)))
    return made


def relative_error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize(("bundle", "model"), MODELS)
def test_replayed_training_moves_the_weights_as_the_cpu_does(bundle, model, phantoms, tmp_path, replays, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(replay, "EAGER_CALLS", 1)

    def trained(device, rate):
        options = {"device": device, "precision": "fp32", "workers": 2, "learning_rate": rate, "overwrite": True}
        options |= {"optimizer": "$torch.optim.SGD(@network.parameters(), @learning_rate)", "batch_size": 2}
        if (bundle, model) == (RECON, "consistent"):
            options |= {"augmentation#0#widths": [96, 96], "augmentation#0#noise": 0, "strip_rows": 32}
        path = tmp_path / "w.pt"
        run(
            bundle,
            f"train {model} quick",
            phantoms[bundle],
            tmp_path,
            checkpoint=path,
            epochs=1,
            steps_per_epoch=3,
            **options,
        )
        return torch.cat([weight.flatten() for weight in torch.load(path).values()]).numpy()

    start = trained("cpu", 1e-30)
    assert relative_error(trained("cuda", 1e-3) - start, trained("cpu", 1e-3) - start) < 0.05
    assert len(replays) >= 5 if (bundle, model) != NOT_REPLAYED else not replays


@pytest.mark.parametrize(("bundle", "model"), MODELS)
def test_default_inference_gives_the_cpus_images(bundle, model, phantoms, weights, tmp_path, replays):
    def results(device):
        options = {} if model else {"checkpoint": weights[bundle]}
        run(bundle, f"inference {model} quick", phantoms[bundle], tmp_path / device, device=device, **options)
        if bundle != BRAIN:
            return [read_volume(path).array for path in sorted((tmp_path / device).glob("*.nii.gz"))]
        return [h5py.File(path)["reconstruction"][()] for path in sorted((tmp_path / device).glob("*.h5"))]

    errors = [relative_error(*pair) for pair in zip(results("auto"), results("cpu"), strict=True)]
    assert bool(replays) == ((bundle, model) != NOT_REPLAYED)
    assert max(errors) < 0.05
