"""The acquired band of interpolated scans, and the mask that is built on it."""

import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from mri_bundles.io.band import acquired_band
from mri_bundles.io.cases import read_cases
from mri_bundles.io.volumes import read_volume, to_axial
from mri_bundles.simulate.prostate import prostate_phantom
from mri_bundles.transforms.undersampling import Undersampled, simulated_phase


def zero_filled(array, factor):
    """As a scanner interpolates from left to right: pad k-space, take the magnitude, round."""
    width, wider = len(array), round(len(array) * factor)
    left = wider // 2 - width // 2
    kspace = np.pad(np.fft.fftshift(np.fft.fft(array, axis=0), 0), ((left, wider - width - left), (0, 0), (0, 0)))
    return (factor * np.abs(np.fft.ifft(np.fft.ifftshift(kspace, 0), axis=0))).round()


def sample(array, **more):
    return {"image": MetaTensor(torch.tensor(array, dtype=torch.float32)[None]), "acquired_lines": {}} | more


@pytest.fixture(scope="module")
def phantom():
    return prostate_phantom(0, 0, slices=4)[0].array


@pytest.mark.parametrize("size", [32, 48, 96])
def test_phantoms_fill_their_width(size):
    assert {acquired_band(prostate_phantom(1, one, size=size, slices=4)[0].array) for one in range(4)} == {size}


@pytest.mark.parametrize("factor", [1.25, 2, 3])
def test_the_band_is_found_under_a_phase_and_along_either_axis(phantom, factor):
    fine = zero_filled(phantom * np.exp(2j * np.sin(np.linspace(0, 6, 96)))[:, None, None], factor)
    assert acquired_band(fine) == acquired_band(fine.transpose(1, 0, 2), 1) == pytest.approx(96, rel=0.1)
    assert acquired_band(fine, 1) == 96


def test_real_scans_fill_their_width_until_they_are_zero_filled(real_data):
    for case in read_cases(real_data / "prostate15", kind="volume"):
        array = to_axial(read_volume(case.image)).array
        assert acquired_band(array) == len(array)
        for factor in (1.25, 1.7, 3):
            assert acquired_band(zero_filled(array[:, ::8, ::3], factor)) == pytest.approx(len(array), rel=0.1)


def test_r4_counts_the_lines_that_were_acquired(phantom):
    undersample, fine = Undersampled(acceleration=4, mask_seed=0), zero_filled(phantom, 2)
    found, told = undersample(sample(fine)), undersample(sample(fine, acquired_lines={0: 128}))
    assert found["lines_kept"] == found["mask"].sum() == pytest.approx(24, abs=1)
    assert found["lines_acquired"] == pytest.approx(96, abs=4)
    assert (told["lines_kept"], told["lines_acquired"]) == (32, 128)
    assert undersample(sample(phantom, acquired_lines={0: 384}))["lines_kept"] == 24


def test_a_changed_scan_can_keep_its_phase(phantom):
    undersample, scan = Undersampled(acceleration=1, mask_seed=0, simulate_phase=True), sample(phantom)
    brighter = sample(2 * phantom, phase=simulated_phase(scan["image"], 0, 0))
    torch.testing.assert_close(undersample(brighter)["measured"], 2 * undersample(scan)["measured"])
