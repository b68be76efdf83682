"""K-space as a bare array: NumPy, MATLAB and BART files, with their axes in any order."""

import itertools
import shutil
import subprocess

import h5py
import numpy as np
import pytest
import scipy.io

from mri_bundles.errors import InputError
from mri_bundles.io.raw import holds_kspace, open_raw
from raw_scans import head, rss, scanner_lines, to_images, write_h5

STACK = np.stack([head(seed=seed) for seed in range(3)])
SLICE = STACK[0]
NAMES = np.array(["slice", "coil", "readout", "phase"])


def kspace_of(path, axes=None):
    scan = open_raw(path, axes)
    return np.stack([scan.kspace(index) for index in range(scan.slices)])


def write_matlab_73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            file[name] = np.rec.fromarrays([array.real.T, array.imag.T], names="real,imag")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def write_cfl(path, array):
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))} 1 1 \n# Creator\n")
    path.write_bytes(array.tobytes("F"))


WRITERS = {
    "scan.npy": np.save,
    "v5.mat": lambda path, array: scipy.io.savemat(path, {"DATA": array, "mask": np.ones((64, 48))}),
    "v73.mat": lambda path, array: write_matlab_73(path, DATA=array),
    "scan.cfl": write_cfl,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (1, 0, 2)])
def test_the_coils_of_one_slice_are_found_on_any_axis(tmp_path, name, order):
    WRITERS[name](tmp_path / name, SLICE.transpose(order))
    assert holds_kspace(tmp_path / name)
    np.testing.assert_array_equal(kspace_of(tmp_path / name), [SLICE])


@pytest.mark.parametrize("name", [*WRITERS, "scan.h5"])
def test_a_stack_in_any_order_is_read_right_or_asks_for_its_axes(tmp_path, name):
    orders = [order for order in itertools.permutations(range(4)) if order.index(2) < order.index(3)]
    asked = []
    for order in orders:
        path = tmp_path / f"{''.join(map(str, order))}{name}"
        WRITERS.get(name, write_h5)(path, STACK.transpose(order))
        np.testing.assert_array_equal(kspace_of(path, ",".join(NAMES[list(order)])), STACK)
        try:
            np.testing.assert_array_equal(kspace_of(path), STACK)
        except InputError as error:
            asked.append(str(error))
    assert len(asked) <= 3
    assert all("--axes" in message for message in asked)


@pytest.mark.parametrize("lines", [True, scanner_lines(48)], ids=["full", "undersampled"])
def test_many_coils_on_the_last_axis_of_a_fastmri_file_are_found(tmp_path, lines):
    kspace = head(coils=32) * lines
    np.testing.assert_array_equal(kspace_of(write_h5(tmp_path / "scan.h5", kspace.transpose(1, 2, 0)[None])), [kspace])


def test_many_compressed_coils_are_not_taken_for_an_axis_of_kspace(tmp_path):
    samples = head(coils=32).reshape(32, -1)
    compressed = (np.linalg.svd(samples, full_matrices=False)[0].conj().T @ samples).reshape(32, 64, 48)
    np.save(tmp_path / "scan.npy", compressed)
    np.testing.assert_array_equal(kspace_of(tmp_path / "scan.npy"), [compressed])


@pytest.mark.parametrize(
    ("array", "axes", "expected"),
    [
        (SLICE.transpose(0, 2, 1), ["coil", "phase", "readout"], SLICE[None]),
        (STACK[:, 0], "slices readout phase", STACK[:, :1]),
        (STACK[:, :1], None, STACK[:, :1]),
        (SLICE[0], None, SLICE[None, :1]),
        (SLICE[None, :, None], "coil,readout,phase", SLICE[None]),
        (np.stack([SLICE.real, SLICE.imag], -1), None, SLICE[None]),
        (np.asfortranarray(SLICE.astype(">c16")), None, SLICE[None]),
    ],
)
def test_other_ways_to_save_an_array(tmp_path, array, axes, expected):
    np.save(tmp_path / "scan.npy", array)
    np.testing.assert_array_equal(kspace_of(tmp_path / "scan.npy", axes), expected)


@pytest.mark.parametrize(
    ("array", "axes", "message"),
    [
        (abs(SLICE), None, "float32 values, and k-space is complex"),
        (to_images(SLICE), None, "may hold images"),
        (SLICE[..., None] * np.exp(-abs(np.arange(16) - 8) / 2), None, "3D scan"),
        (np.stack([SLICE[0]] * 6).reshape(2, 3, 64, 48).transpose(2, 3, 0, 1), None, "which axis holds the coils"),
        (SLICE, "slice,coil,readout,phase", "but 4 axes are named"),
        (STACK[:, 0], None, "which axis holds the coils"),
        (SLICE, "coil,x,y", "not valid"),
        (SLICE[:, :20], None, "two axes of 32 or more"),
        (SLICE * np.nan, None, "NaN"),
        (SLICE * 0, None, "all its samples are zero"),
        (np.array([{"kspace": SLICE}]), None, "cannot be used as raw data"),
    ],
)
def test_what_is_no_2d_kspace_is_refused_with_its_cause(tmp_path, array, axes, message):
    np.save(tmp_path / "scan.npy", array)
    with pytest.raises(InputError, match=message):
        open_raw(tmp_path / "scan.npy", axes)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kept", [0, 100, 5000])
def test_a_file_that_was_cut_short_is_refused_and_not_passed_over(tmp_path, name, kept):
    WRITERS[name](path := tmp_path / name, SLICE)
    path.write_bytes(path.read_bytes()[:kept])
    assert holds_kspace(path)
    with pytest.raises(InputError, match=name):
        open_raw(path)


def test_of_several_matlab_arrays_only_one_named_kspace_is_taken(tmp_path):
    scipy.io.savemat(tmp_path / "two.mat", {"a": SLICE, "b": 2 * SLICE})
    with pytest.raises(InputError, match="2 complex arrays"):
        open_raw(tmp_path / "two.mat")
    write_matlab_73(tmp_path / "named.mat", maps=2 * SLICE, kspace=SLICE)
    np.testing.assert_array_equal(kspace_of(tmp_path / "named.mat"), [SLICE])


def test_a_dead_first_coil_does_not_make_two_scans_copies(tmp_path):
    dead = STACK * (np.arange(4) > 0)[:, None, None]
    first, second = (open_raw(write_h5(tmp_path / f"{index}.h5", dead[index, None])) for index in (0, 1))
    assert first.fingerprint() != second.fingerprint()


def test_masks_and_tables_beside_the_scans_are_no_scans(tmp_path):
    np.save(tmp_path / "mask.npy", np.ones((64, 48)))
    np.save(tmp_path / "notes.npy", np.array([{"site": 1}]))
    scipy.io.savemat(tmp_path / "ages.mat", {"ages": np.arange(40)})
    assert not any(map(holds_kspace, tmp_path.iterdir()))


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_barts_own_file_gives_barts_own_image(tmp_path):
    for step in ("phantom -x 32 -s 4 -k one", "repmat 13 2 one two", "fft -i -u 3 one coils", "rss 8 coils image"):
        subprocess.run(["bart", *step.split()], cwd=tmp_path, check=True)
    theirs = np.fromfile(tmp_path / "image.cfl", np.complex64).reshape(32, 32, order="F").real
    np.testing.assert_allclose(rss(kspace_of(tmp_path / "two.cfl")), [theirs] * 2, atol=1e-5 * theirs.max())


@pytest.mark.parametrize(
    ("name", "acceleration"),
    [("folded_8coil", 1), ("mprage_4coil", 1), ("prescan_16coil", 1), ("undersampled_8coil", 8)],
)
def test_real_slices_are_read_as_they_are(real_data, name, acceleration):
    path = real_data / f"brain/kspace/{name}.npy"
    np.testing.assert_array_equal(kspace_of(path), [np.load(path)])
    assert open_raw(path).acceleration == pytest.approx(acceleration, rel=0.01)
