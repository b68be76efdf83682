"""Which files a scan is made of, and that caches follow them."""

import os

import numpy as np
import pytest
import SimpleITK as sitk

from mri_bundles.io.cases import Case
from mri_bundles.io.scan_files import scan_files
from mri_bundles.io.volumes import read_volume
from mri_bundles.workflow.cache import Cached
from scans import save, slices, voxels

ARRAY = voxels()
META_IMAGE = "NDims = 3\nDimSize = 24 20 5\nElementType = MET_USHORT\nElementDataFile = "
NRRD = "NRRD0004\ntype: ushort\ndimension: 3\nsizes: 24 20 5\nendian: little\nencoding: raw\n"
SLICES = [f"z{index:02d}.bin" for index in range(5)]


def detached(folder, name, header):
    folder.mkdir(exist_ok=True)
    (folder / "all voxels.bin").write_bytes(ARRAY.T.tobytes())
    for index, file in enumerate([*SLICES, "z05.bin"]):
        (folder / file).write_bytes(ARRAY[:, :, index % 5].T.tobytes())
    (folder / name).write_text(header + "\n")
    return folder / name


def flat_export(folder, suffix=".{}"):
    """Two series in one folder, as a PACS names them. Returns the files of each."""
    return [
        [file.rename(file.with_suffix(suffix.format(number))) for number, file in enumerate(save(folder, images))]
        for images in (slices(ARRAY), slices(voxels(1)))
    ]


def spoil(file):
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    os.utime(file, ns=(0, file.stat().st_mtime_ns + 10**9))


@pytest.mark.parametrize(
    ("name", "header", "data"),
    [
        ("scan.mhd", META_IMAGE + "all voxels.bin", ["all voxels.bin"]),
        ("scan.mha", META_IMAGE + "all voxels.bin\r", ["all voxels.bin"]),
        ("scan.mhd", META_IMAGE + "\n".join(["LIST", *SLICES]), SLICES),
        ("scan.mhd", META_IMAGE + "z%02d.bin 0 4 1", SLICES),
        ("scan.nhdr", NRRD + "data file: all voxels.bin", ["all voxels.bin"]),
        ("scan.nhdr", NRRD + "\n".join(["datafile: LIST", *SLICES]), SLICES),
        ("scan.nhdr", NRRD + "data file: z%02d.bin 0 4 1 2", SLICES),
    ],
)
def test_a_header_stands_for_the_data_files_that_itk_reads(tmp_path, name, header, data):
    path = detached(tmp_path, name, header)
    assert {file.name for file in scan_files(path)} == {name, *data}
    for file in set(tmp_path.iterdir()) - set(scan_files(path)):
        file.unlink()
    np.testing.assert_array_equal(read_volume(path).array, ARRAY)


@pytest.mark.parametrize("name", ["scan.nii.gz", "scan.mha", "scan.nrrd"])
def test_a_whole_file_stands_alone(tmp_path, name):
    sitk.WriteImage(sitk.GetImageFromArray(ARRAY), tmp_path / name)
    (tmp_path / "scan.raw").touch()
    assert scan_files(tmp_path / name) == [tmp_path / name]


def test_a_slice_stands_for_its_series_and_a_folder_for_all_that_it_shows(tmp_path):
    first, second = flat_export(tmp_path / "export")
    assert scan_files(first[2]) == sorted(first)
    (tmp_path / "patient").mkdir()
    (tmp_path / "patient/linked").symlink_to(tmp_path / "export")
    (tmp_path / "patient/.DS_Store").touch()
    assert [file.resolve() for file in scan_files(tmp_path / "patient")] == sorted(first + second)


@pytest.fixture(params=["MetaImage", "DICOM"])
def scan(request, tmp_path):
    """A case, a file of it that is not named like it, and a file beside it that is no part of it."""
    if request.param == "DICOM":
        first, second = flat_export(tmp_path / "scans")
        return Case("a", "a", first[0]), first[3], second[0]
    path = detached(tmp_path / "scans", "scan.mhd", META_IMAGE + "all voxels.bin")
    (path.parent / "scan.txt").write_text("a note")
    return Case("a", "a", path), path.parent / "all voxels.bin", path.parent / "scan.txt"


def test_a_cache_follows_a_scans_own_files_alone(scan, tmp_path):
    (case, own, other), loads = scan, []

    def loads_so_far():
        cached = Cached(transforms=[], keys=[], folder=tmp_path / "cache")
        cached.transform = lambda item: loads.append(item) or item
        cached({"case": case})
        return len(loads)

    assert loads_so_far() == 1
    spoil(other)
    assert loads_so_far() == 1
    spoil(own)
    assert loads_so_far() == 2
