import fastmri
import numpy as np
import pytest
import torch
from fastmri.data.subsample import create_mask_for_mask_type
from hypothesis import given
from hypothesis import strategies as st

from mri_bundles.kspace.coils import SmoothFields, compress_coils, estimate_sensitivities, root_sum_of_squares
from mri_bundles.kspace.fourier import fftc, ifftc, keep_measured, lines_of, measured_lines, zero_filled
from mri_bundles.kspace.masks import BRAIN_PATTERNS, brain_mask, prostate_mask
from mri_bundles.kspace.posterior import Measurement
from mri_bundles.kspace.virtual_coils import virtual_coils, white_lines
from mri_bundles.simulate.brain import head_phantom
from mri_bundles.simulate.coils import coil_arrays

sizes = st.integers(6, 21)


def noise(*shape, seed=0):
    return torch.randn(shape, dtype=torch.complex64, generator=torch.Generator().manual_seed(seed))


def some_mask(rows, width):
    return noise(1, 1, rows, width, seed=9).real > 0


@given(sizes, sizes)
def test_centred_transforms_equal_fastmris_at_odd_and_even_sizes(height, width):
    images = noise(2, height, width)
    for ours, theirs in ((fftc, fastmri.fft2c), (ifftc, fastmri.ifft2c)):
        torch.testing.assert_close(torch.view_as_real(ours(images)), theirs(torch.view_as_real(images)))


@given(sizes, sizes, st.integers(0, 2))
def test_the_short_cut_to_zero_filled_images_equals_the_plain_way(height, width, top):
    kspace, mask = noise(3, height, width), some_mask(1, width).flatten()
    ours = zero_filled(kspace[..., mask], mask.nonzero()[:, 0], width, range(top, height - 1))
    torch.testing.assert_close(ours, ifftc(kspace * mask)[:, top:-1])
    torch.testing.assert_close(lines_of(ifftc(kspace), mask.nonzero()[:, 0]), kspace[..., mask])


@given(sizes, sizes, st.booleans())
def test_projection_equals_masking_in_kspace(height, width, whole_lines):
    images, mask = noise(1, 2, height, width), some_mask(1 if whole_lines else height, width)
    torch.testing.assert_close(keep_measured(images, mask), ifftc(fftc(images) * mask))


def test_a_mask_is_recovered_from_its_zero_filled_images():
    mask = some_mask(1, 33)
    assert measured_lines(keep_measured(noise(1, 2, 20, 33), mask)).equal(mask)


@given(sizes, sizes, st.booleans())
def test_the_normal_operator_and_its_gradient_equal_the_plain_ones(height, width, whole_lines):
    mask, sensitivities = some_mask(1 if whole_lines else height, width), noise(1, 2, 3, height, width)
    images = noise(1, 2, height, width, seed=1).requires_grad_()
    measured = keep_measured(noise(1, 3, height, width, seed=2), mask)
    residual = measured - ifftc(fftc((sensitivities * images[:, :, None]).sum(1)) * mask)
    pulls = (
        Measurement(measured, mask, sensitivities).fit_of(images).pull,
        (sensitivities.conj() * residual[:, None]).sum(2),
    )
    ours, plain = ((pull, torch.autograd.grad(pull.abs().sum(), images)) for pull in pulls)
    torch.testing.assert_close(ours, plain, atol=1e-3, rtol=0)


def test_the_smooth_fields_two_directions_are_adjoint():
    images = noise(1, 2, 17, 30)
    fields = SmoothFields(images)
    weights = noise(*fields.coarse(images).shape, seed=1)
    torch.testing.assert_close(
        (fields.coarse(images).conj() * weights).sum(), (images.conj() * fields.fine(weights)).sum(), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("rows", [1, 6])
def test_conjugate_gradients_reach_the_direct_solution(rows):
    mask, sensitivities, prior = some_mask(rows, 7), noise(1, 2, 3, 6, 7), noise(1, 2, 6, 7, seed=1)
    measured, variance = keep_measured(noise(1, 3, 6, 7, seed=2), mask), noise(1, 2, 6, 7, seed=3).abs() + 0.1
    basis = torch.eye(84, dtype=torch.complex64).view(84, 2, 1, 6, 7)
    matrix, trust = keep_measured((sensitivities * basis).sum(1), mask).flatten(1).T, 1 / variance.flatten()
    direct = torch.linalg.solve(
        matrix.mH @ matrix + trust.diag(), matrix.mH @ measured.flatten() + trust * prior.flatten()
    )
    measurement = Measurement(measured, mask, sensitivities)
    fit = measurement.improve(measurement.fit_of(prior), prior, variance, 25)
    torch.testing.assert_close(fit.images.flatten(), direct, atol=2e-3, rtol=0)
    torch.testing.assert_close(fit.pull, measurement.fit_of(fit.images).pull, atol=1e-4, rtol=0)


def test_calibrated_sensitivities_point_along_the_true_ones_and_their_phase_has_no_vortex():
    random = np.random.default_rng(0)
    head = head_phantom(96, 1, random)
    true, mask = coil_arrays(1, 6, head, random)[0], ((torch.arange(96) - 48).abs() < 12)[None]
    white = white_lines(keep_measured(true * head + 1e-3 * noise(6, 96, 96), mask), mask)
    virtual = virtual_coils(white, range(96), mask)
    first, inside = virtual.sensitivities[0], head[0] > 0.2
    found = torch.tensordot(virtual.to_coils[0], first, 1)
    assert ((found.conj() * true).sum(0).abs() / found.norm(dim=0) / true.norm(dim=0))[inside].mean() > 0.999
    assert first.norm(dim=0)[inside].min() > 0.95  # interpolation across a vortex would cancel


@pytest.mark.parametrize("scene", ["head", "no air", "rows of zeros"])
def test_the_noise_is_measured_from_the_scan_itself(scene):
    random = np.random.default_rng(0)
    head = head_phantom(96, 1, random) if scene != "no air" else noise(1, 96, 96, seed=1)
    images = coil_arrays(1, 8, head.abs(), random)[0] * head + 0.01 * noise(8, 96, 96)
    images = torch.nn.functional.pad(images, [0, 0, 48, 48]) if scene == "rows of zeros" else images
    mask = (((torch.arange(96) - 48).abs() < 12) | (torch.arange(96) % 4 == 0))[None]
    found = white_lines(keep_measured(images, mask), mask).noise_power.max() / (8 * 0.01**2)
    assert 0.8 < found < (3 if scene == "no air" else 1.25)


def test_sensitivities_from_the_central_lines_point_along_the_true_ones():
    random = np.random.default_rng(0)
    head = head_phantom(128, 1, random)
    true = coil_arrays(1, 8, head, random)[0]
    mask = torch.tensor(brain_mask(128, 4, 0.08, "random", np.random.RandomState(0)))[None, None, None]
    images = keep_measured(true * head, mask)
    found = estimate_sensitivities(images, mask, SmoothFields(images))[0]
    assert ((found.conj() * true).sum(0).abs() / root_sum_of_squares(true)[0])[head[0] > 0.2].mean() > 0.99


def test_compression_loses_nothing_where_coils_are_mixtures_of_fewer():
    lines = (noise(12, 4, seed=1) @ noise(4, 60)).view(12, 6, 10) * 1e-8
    torch.testing.assert_close(compress_coils(lines, 4).norm(dim=0), lines.norm(dim=0), atol=0, rtol=1e-4)


@pytest.mark.parametrize("pattern", BRAIN_PATTERNS)
@given(st.integers(64, 400), st.sampled_from([(4, 0.08), (8, 0.04)]), st.integers(0, 1000))
def test_brain_masks_equal_fastmris(pattern, width, setting, seed):
    acceleration, fraction = setting
    theirs, _ = create_mask_for_mask_type(pattern, [fraction], [acceleration])((1, width, 2), seed=seed)
    assert (
        brain_mask(width, acceleration, fraction, pattern, np.random.RandomState(seed)) == theirs.numpy().ravel()
    ).all()


@pytest.mark.parametrize(
    ("lines", "acceleration", "kept", "central"),
    [(256, 4, 64, 13), (256, 8, 32, 7), (320, 4, 80, 16), (320, 8, 40, 8), (384, 4, 96, 19), (384, 8, 48, 9)],
)
def test_prostate_masks_have_the_papers_counts(lines, acceleration, kept, central):
    masks = np.array([prostate_mask(lines, lines, acceleration, seed) for seed in range(60)])
    assert (masks.sum(1) == kept).all()
    assert masks.all(0).sum() == central
    assert masks[:, lines // 2].all()


@given(st.integers(32, 200), st.integers(0, 57))
def test_a_scanners_zero_filling_pads_the_mask_about_the_dc_line(acquired, extra):
    left = (acquired + extra) // 2 - acquired // 2
    padded = np.pad(prostate_mask(acquired, acquired, 4, 1), (left, extra - left))
    assert (prostate_mask(acquired + extra, acquired, 4, 1) == padded).all()
