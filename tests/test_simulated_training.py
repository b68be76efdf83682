"""Training images and scans made from a few real ones: what the starter weights learn from."""

import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from mri_bundles.errors import InputError
from mri_bundles.io.cases import read_cases, select
from mri_bundles.io.volumes import write_volume
from mri_bundles.kspace.fourier import fftc, keep_measured, measured_lines
from mri_bundles.networks.checkpoint import read_weights
from mri_bundles.simulate.brain import head_phantom, write_simulated_cohort
from mri_bundles.simulate.brain_images import plain_scan
from mri_bundles.simulate.coils import coil_arrays, measure
from mri_bundles.simulate.stream import RandScansd, image_cohort
from mri_bundles.transforms import RandStripd
from runs import BRAIN, BRIEF, RECON, run


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    for patient in range(5):
        head = head_phantom(64, 3, np.random.default_rng(patient))
        write_volume(folder / f"images/p{patient}/t1.nii.gz", head.numpy().T, np.diag([3, 3, 5, 1.0]))
    write_simulated_cohort(folder / "scans", folder / "images", sizes=[32], coils=[4], slices=1)
    return folder


def test_a_small_matrix_measures_the_centre_of_a_finer_ones_kspace():
    head = head_phantom(64, 2, np.random.default_rng(0))
    arrays = coil_arrays(2, 4, head, np.random.default_rng(0))
    fine, coarse = (measure(head, arrays, size, np.zeros(1), np.random.default_rng(1)) for size in (64, 32))
    torch.testing.assert_close(fine.norm(dim=1), head * arrays.norm(dim=1))
    torch.testing.assert_close(2 * fftc(coarse), fftc(fine)[..., 16:48, 16:48])


@pytest.mark.parametrize("one_array", [True, False])
def test_scans_share_their_coils_only_when_asked(one_array):
    scans = [plain_scan(torch.ones(1, 32, 32), 1, 32, 8, np.random.default_rng(n), one_array=one_array) for n in (1, 2)]
    assert ((scans[0].abs() - scans[1].abs()).norm() < 0.1 * scans[0].norm()) == one_array


def test_streamed_samples_hold_exactly_their_masks_lines():
    scan = MetaTensor(head_phantom(64, 3, np.random.default_rng(0)).permute(2, 1, 0)[None])
    stream = RandScansd(shapes=[(32, 3)], pixels=8 * 32**2, accelerations=[2, 4]).set_random_state(0)
    samples = stream({"scan": scan})
    assert len(samples) == 8
    for sample in samples:
        measured, mask = sample["measured"], sample["mask"]
        torch.testing.assert_close(keep_measured(measured, mask), measured, atol=1e-4, rtol=0)
        assert measured_lines(measured[None]).sum() <= mask.sum() < 32
        assert 0.5 < measured.norm() / sample["reference"].norm() < 1


def test_the_stream_leaves_out_the_patients_who_validate_and_test(heads):
    cases = read_cases(heads / "scans", kind="raw")
    streamed = {item["case"].patient for item in image_cohort(images=heads / "images", cases=cases, fold=0).items}
    held_out = {case.patient for split in ("val", "test") for case in select(cases, split, 0)}
    assert len(held_out) == 2
    assert streamed == {case.patient for case in cases} - held_out
    with pytest.raises(InputError, match="needs --images"):
        image_cohort(images=None, cases=cases, fold=0)


@pytest.mark.parametrize("shape", [(48, 48), (49, 51)])
def test_an_untouched_strip_has_the_scans_own_pixels(shape, monkeypatch):
    monkeypatch.setattr(RandStripd, "UNTOUCHED", 1.0)
    scan = torch.rand(1, *shape, 4, generator=torch.Generator().manual_seed(0))
    cut = RandStripd(rows=16, widths=(32, 32), degrees=20, gamma=0, noise=0.1, slices=3, as_volume=True)
    strips = cut.set_random_state(0)({"scan": MetaTensor(scan)})["reference"].as_tensor()[0]
    blocks = scan[0].unfold(0, 32, 1).unfold(1, 16, 1).unfold(2, 3, 1).flatten(0, 2)
    blocks = blocks / blocks.amax((1, 2, 3), keepdim=True)
    mirrored = [strips.flip(axes) / strips.max() for axes in ([], [0], [1], [2], [0, 1], [0, 2], [1, 2], [0, 1, 2])]
    assert min(float((blocks - one).abs().amax((1, 2, 3)).min()) for one in mirrored) < 1e-4


@pytest.mark.parametrize("bundle", [BRAIN, RECON])
def test_the_starter_recipes_run_and_repeat(bundle, heads, phantoms, tmp_path):
    if bundle == BRAIN:
        data, options = heads / "scans", {"images": heads / "images", "shapes": [[32, 4]], "pixels": 2048}
    else:
        data, options = phantoms[RECON], {"strips": 2, "strip_rows": 16, "network_def#network#rounds": 1}
    for name in "ab":
        run(bundle, "train consistent starter", data, tmp_path, checkpoint=tmp_path / f"{name}.pt", **BRIEF | options)
    (first, _), (second, _) = (read_weights(tmp_path / f"{name}.pt") for name in "ab")
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert max(weight.abs().max() for name, weight in first.items() if "leave" in name) > 0  # these start at zero
