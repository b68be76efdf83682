"""Finding the echo, the sampling and the zero padding of an array, and drawing masks on what was acquired."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mri_bundles.io.raw import open_raw
from mri_bundles.io.raw.layout import find_layout, typical_slice
from mri_bundles.kspace.masks import brain_mask
from mri_bundles.transforms.raw import drawn_mask
from raw_scans import head, rss, scanner_lines, to_images, to_kspace, write_h5

KSPACE = head()
ROWS, COLUMNS = np.arange(64)[:, None], np.arange(48)


def known(kspace):
    layout = find_layout(kspace)
    return layout.known(layout.measured(layout.centred(kspace)))


@given(st.sampled_from([0, *range(4, 61)]), st.sampled_from([0, *range(4, 45)]), st.sampled_from([1, 4]))
def test_an_echo_anywhere_is_rolled_back_to_the_middle(down, across, step):
    measured = KSPACE * scanner_lines(48, step) if step > 1 else KSPACE
    moved = np.roll(measured, (down, across), (1, 2))
    np.testing.assert_array_equal(find_layout(moved).centred(moved), measured)


@pytest.mark.parametrize("place", [np.s_[:, 5, 7], np.s_[0, 50:54, 40], np.s_[:, :, 3]])
def test_a_spike_or_a_spoilt_line_is_not_taken_for_the_echo(place):
    spiked = KSPACE.copy()
    spiked[place] = np.abs(KSPACE).max() * (0.5 if place[1] == slice(None) else 1000)
    assert find_layout(spiked).shift == (0, 0)


def test_a_stated_echo_counts_only_where_the_data_agree():
    moved = np.roll(KSPACE, 10, 1)
    assert find_layout(moved, echo=(43, None)).shift == (-11, 0)
    assert find_layout(moved, echo=(20, 5)).shift == (-10, 0)


def test_skipped_central_lines_do_not_move_the_echo():
    assert find_layout(KSPACE * (COLUMNS % 10 == 9)).shift == (0, 0)


@pytest.mark.parametrize("size", [(64, 48), (65, 47)])
@pytest.mark.parametrize("shifted", [True, False])
def test_a_transform_without_its_shifts_gives_the_whole_head(size, shifted):
    kspace = head(*size)
    plain = np.fft.fft2(to_images(kspace), norm="ortho")
    plain = np.fft.fftshift(plain, (1, 2)) if shifted else plain
    np.testing.assert_allclose(rss(find_layout(plain).centred(plain)), rss(kspace), atol=1e-9)


@pytest.mark.parametrize("signs", [(-1.0) ** ROWS, (-1.0) ** COLUMNS])
def test_lines_of_alternating_sign_give_the_whole_head(signs):
    np.testing.assert_allclose(rss(find_layout(KSPACE * signs).centred(KSPACE * signs)), rss(KSPACE), atol=1e-9)


def test_a_head_that_folds_over_stays_where_it_is():
    assert find_layout(head(64, 96, (220, 240))[..., ::2]).split == (False, False)


@pytest.mark.parametrize(
    "mask",
    [
        scanner_lines(48)[None],
        scanner_lines(64)[:, None] & (COLUMNS >= 0),
        (ROWS % 2 == 0) & (COLUMNS % 2 == 0) | (abs(ROWS - 32) < 6) & (abs(COLUMNS - 24) < 6),
        (np.random.default_rng(0).random((64, 48)) < 0.8) | (abs(ROWS - 32) < 6) & (abs(COLUMNS - 24) < 6),
    ],
    ids=["columns", "rows", "grid", "dense"],
)
@pytest.mark.parametrize("rounded", [False, True])
def test_skipped_samples_are_found(mask, rounded):
    kspace = KSPACE * mask
    kspace = to_kspace(to_images(kspace)) if rounded else kspace
    assert find_layout(kspace).acceleration == pytest.approx(1 / mask.mean())
    np.testing.assert_array_equal(known(kspace), mask)


@pytest.mark.parametrize(
    "kspace",
    [
        KSPACE * (np.hypot((ROWS - 32) / 32, (COLUMNS - 24) / 24) <= 1),
        np.pad(KSPACE, ((0, 0), (32, 32), (24, 24))),
        KSPACE * (ROWS > 0) * (COLUMNS > 0),
        to_kspace(
            np.exp(-((ROWS - 32.0) ** 2 + (COLUMNS - 24.0) ** 2) / 20).astype(np.float32)[None] * [[[1]], [[1j]]]
        ),
    ],
    ids=["round filter", "padded", "no first line", "no noise"],
)
def test_full_scans_are_known_everywhere(kspace):
    assert not find_layout(kspace).undersampled
    assert known(kspace).shape == (1, kspace.shape[2])
    assert known(kspace).all()


def test_padding_around_an_undersampled_scan_is_known_to_be_zero():
    lines = scanner_lines(48) | (COLUMNS % 47 == 0)
    padded = np.pad(KSPACE * lines, ((0, 0), (0, 0), (20, 20)))
    np.testing.assert_array_equal(known(padded)[0], np.pad(lines, 20, constant_values=True))


@pytest.mark.parametrize("part", [ROWS >= 16, (COLUMNS >= 12)[None]], ids=["echo", "Fourier"])
def test_the_side_that_a_partial_scan_omits_is_unknown_but_its_padding_is_known(part):
    margins = ((16, 16), (12, 12))
    kspace = np.pad(KSPACE * part, ((0, 0), *margins))
    expected = np.pad(np.broadcast_to(part, (64, 48)), margins, constant_values=True)
    assert not find_layout(kspace).undersampled
    np.testing.assert_array_equal(np.broadcast_to(known(kspace), (96, 72))[16:80], expected[16:80])


def test_an_empty_middle_slice_gives_way_to_its_neighbour():
    stack = np.stack([KSPACE, 0 * KSPACE, 0 * KSPACE])
    np.testing.assert_array_equal(typical_slice(stack.__getitem__, 3), KSPACE)
    with pytest.raises(ValueError, match="all its samples are zero"):
        typical_slice(stack[1:].__getitem__, 2)


@pytest.mark.parametrize("pattern", ["random", "equispaced_fraction"])
@pytest.mark.parametrize("first", [0, 48], ids=["interpolated", "partial Fourier"])
def test_r4_keeps_a_quarter_of_the_acquired_lines_around_the_echo(tmp_path, pattern, first):
    kspace = np.pad(head(32, 192, coils=2) * (np.arange(192) >= first), ((0, 0), (0, 0), (96, 96)))
    scan, random = open_raw(write_h5(tmp_path / "scan.h5", kspace[None])), np.random.RandomState(0)
    masks = np.array([drawn_mask(scan, 4, pattern, None, random) for _ in range(100)])
    assert masks.sum(1).mean() == pytest.approx((192 - first) / 4, rel=0.05)
    assert masks[:, 187:197].all()
    assert not masks[:, ~kspace.any((0, 1))].any()


def test_a_fastmri_file_with_its_usual_padding_keeps_the_mask_of_the_whole_width(tmp_path):
    acquired = abs(np.arange(96) - 48) < 42
    scan = open_raw(write_h5(tmp_path / "scan.h5", (head(32, 96) * acquired)[None]))
    whole = brain_mask(96, 4, 0.08, "random", _after_choosing_the_acceleration())
    np.testing.assert_array_equal(drawn_mask(scan, 4, "random", None), whole & acquired)


def _after_choosing_the_acceleration():
    random = np.random.RandomState(list(b"scan.h5"))
    random.randint(1)
    return random


@pytest.mark.parametrize(("pattern", "fraction", "central"), [("scanner", None, 24), ("equispaced", 0.25, 32)])
def test_a_central_block_adds_to_every_rth_line(pattern, fraction, central):
    mask, columns = brain_mask(128, 4, fraction, pattern, np.random.RandomState(0)), np.arange(128)
    np.testing.assert_array_equal(mask, (columns % 4 == mask.argmax()) | (abs(columns - 63.5) < central / 2))
    assert brain_mask(128, 1, fraction, pattern, np.random.RandomState(0)).all()
