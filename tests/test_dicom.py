import shutil
import subprocess

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from mri_bundles.errors import InputError
from mri_bundles.io.dicom.series import find_series
from mri_bundles.io.folders import visible_files
from mri_bundles.io.volumes import read_volume, to_axial
from scans import AXIAL, SAGITTAL, affine_of, enhanced, item, save, slices, voxels

ARRAY = voxels()


def assert_is_the_scan(volume, array=ARRAY):
    np.testing.assert_array_equal(volume.array, array)
    np.testing.assert_allclose(volume.affine, affine_of(), atol=1e-4)


def test_slices_are_placed_by_position_whatever_their_names_and_numbers(tmp_path):
    save(tmp_path / "deep" / "er", slices(ARRAY))
    (tmp_path / "README.txt").write_text("stray")
    (tmp_path / "deep" / "er" / "broken").write_bytes(b"\0" * 128 + b"DICM\xff\xff")
    volume = read_volume(tmp_path)
    assert_is_the_scan(volume)
    assert (volume.array.dtype, volume.acquired_lines, volume.phase_axis) == (np.uint16, {0: 16, 1: 18}, 0)


def test_phase_encoding_along_columns_swaps_the_acquisition_matrix(tmp_path):
    save(tmp_path, slices(ARRAY, AcquisitionMatrix=[22, 0, 0, 12], InPlanePhaseEncodingDirection="COL"))
    volume = read_volume(tmp_path)
    assert (volume.acquired_lines, volume.phase_axis) == ({0: 22, 1: 12}, 1)


def test_each_slice_has_its_own_rescale(tmp_path):
    images = slices(ARRAY)
    for index, image in enumerate(images):
        image.RescaleSlope, image.RescaleIntercept = 0.5 + index, -10
    save(tmp_path, images)
    assert_is_the_scan(read_volume(tmp_path), ARRAY * (0.5 + np.arange(5)) - 10)


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.JPEGLSLossless])
def test_an_enhanced_file_with_shuffled_frames_equals_the_classic_series(tmp_path, syntax):
    image = enhanced(ARRAY, [3, 0, 4, 1, 2], slopes=[1, 2, 3, 4, 5])
    if syntax:
        image.compress(syntax)
    volume = read_volume(save(tmp_path, [image])[0])
    assert_is_the_scan(volume, ARRAY * np.arange(1, 6))
    assert (volume.acquired_lines, volume.phase_axis) == ({0: 16, 1: 18}, 0)


@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000"])
def test_lossless_jpeg_gives_the_stored_values(tmp_path, codec, dtype):
    import pydicom

    array = ARRAY.astype(dtype) - (500 if dtype == np.int16 else 0)
    images = slices(array, RescaleSlope=2, RescaleIntercept=0)
    for index, image in enumerate(images):
        sitk.WriteImage(sitk.GetImageFromArray(array[:, :, index].T), tmp_path / "one.dcm", True, compressor=codec)
        packed = pydicom.dcmread(tmp_path / "one.dcm")
        assert packed.file_meta.TransferSyntaxUID.is_compressed
        image["PixelData"], image.file_meta.TransferSyntaxUID = packed["PixelData"], packed.file_meta.TransferSyntaxUID
    save(tmp_path / "series", images)
    assert_is_the_scan(read_volume(tmp_path / "series"), 2 * array)


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian, None]
)
def test_every_native_syntax_is_read_and_so_are_files_without_a_preamble(tmp_path, syntax):
    for index, image in enumerate(slices(ARRAY)):
        if syntax == uid.ExplicitVRBigEndian:
            image.PixelData = ARRAY[:, :, index].T.astype(">u2").tobytes()
        if syntax:
            image.file_meta.TransferSyntaxUID = syntax
            save(tmp_path, [image])
        else:
            del image.file_meta
            image.save_as(tmp_path / str(index), implicit_vr=True)
    assert_is_the_scan(read_volume(tmp_path))


def test_a_sheared_stack_keeps_every_slice_where_it_was_measured(tmp_path):
    sheared = np.array([[1, 0, 0], [0, 1, 0.3], [0, 0, 1]])
    save(tmp_path, slices(ARRAY, sheared))
    np.testing.assert_allclose(read_volume(tmp_path).affine, affine_of(sheared), atol=1e-5)


@pytest.mark.parametrize(
    ("kept", "cause"),
    [([0, 1, 3, 4], "missing"), ([0, 2, 4], "missing"), ([0, 1, 1, 2], "duplicated"), ([2], "one slice")],
)
def test_a_missing_or_duplicated_slice_is_refused(tmp_path, kept, cause):
    images = slices(ARRAY, **({"SpacingBetweenSlices": 3} if len(kept) == 3 else {}))
    for number, index in enumerate(kept):
        images[index].save_as(tmp_path / str(number), enforce_file_format=True)
    with pytest.raises(InputError, match=cause):
        read_volume(tmp_path)


@pytest.mark.parametrize(
    ("attributes", "sound"),
    [
        ({"ImagesInAcquisition": 6}, False),
        ({"ImagesInAcquisition": 5}, True),
        ({"ImagesInAcquisition": 1}, True),
        ({"ImagesInAcquisition": 20}, True),  # four series from one acquisition
        ({"ImagesInAcquisition": 6, "MRAcquisitionType": "3D"}, True),
        ({"ImagesInAcquisition": 6, "ImageType": ["DERIVED", "SECONDARY"]}, True),
        ({"InstanceNumber": 40}, True),
        ({"SpacingBetweenSlices": 0.3, "SliceThickness": 2.7}, True),
        ({"EchoTime": [100, 200]}, True),
    ],
)
def test_a_stack_without_gaps_is_refused_only_where_its_headers_count_more(tmp_path, attributes, sound):
    save(tmp_path, slices(ARRAY, **{"MRAcquisitionType": "2D"} | attributes))
    if sound:
        assert_is_the_scan(read_volume(tmp_path))
    else:
        with pytest.raises(InputError, match="missing at an end, since it has 5 of the 6 images"):
            read_volume(tmp_path)


@pytest.mark.parametrize(("lost", "cause"), [(0, "begins at position 3"), (2, "2 of its 3 files")])
def test_a_concatenation_is_read_whole_or_refused(tmp_path, lost, cause):
    orders = [[0, 1], [2, 3], [4]]
    parts = [enhanced(ARRAY, order) for order in orders]
    for part, order in zip(parts, orders, strict=True):
        part.SeriesInstanceUID, part.InConcatenationTotalNumber = parts[0].SeriesInstanceUID, 3
        for groups, index in zip(part.PerFrameFunctionalGroupsSequence, order, strict=True):
            groups.FrameContentSequence = [item(StackID="1", InStackPositionNumber=index + 1)]
    files = save(tmp_path, parts)
    assert_is_the_scan(read_volume(tmp_path))
    files[lost].unlink()
    with pytest.raises(InputError, match=cause):
        read_volume(tmp_path)


def test_words_and_commas_in_place_of_numbers_stop_no_search(tmp_path):
    for file in save(tmp_path, slices(ARRAY, SeriesNumber=77777777, EchoTime="100.5")):
        file.write_bytes(file.read_bytes().replace(b"77777777", b"REDACTED").replace(b"100.5", b"100,5"))
    assert [(series.number, series.unsuitable) for series in find_series(visible_files(tmp_path))] == [(0, "")]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"Rows": 65535, "Columns": 65535}, "over the limit"),
        ({"NumberOfFrames": 2**31 - 1}, "over the limit"),
        ({"NumberOfFrames": 2}, "no position"),
        ({"PhotometricInterpretation": "MONOCHROME1"}, "not brightness"),
        ({"ImagePositionPatient": None}, "no ImagePositionPatient"),
        ({"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}, "differ in size or orientation"),
        ({"ImagePositionPatient": (np.array([-10, 20, 5]) + AXIAL[:, 2] * 12.9).round(4).tolist()}, "unevenly"),
    ],
)
def test_one_odd_slice_stops_the_series_without_naming_the_patient(tmp_path, changes, cause):
    images = slices(ARRAY)
    images[4].update(changes)
    save(tmp_path, images)
    with pytest.raises(InputError, match=cause) as error:
        read_volume(tmp_path)
    assert "Secret" not in str(error.value)


@pytest.mark.parametrize("syntax", [None, uid.JPEGLSLossless])
@pytest.mark.parametrize("cut_before", [b"\x28\x00\x10\x00US", None])
def test_a_last_slice_that_is_cut_short_is_refused(tmp_path, syntax, cut_before):
    images = slices(ARRAY)
    if syntax:
        images[-1].compress(syntax)
    last = save(tmp_path, images)[-1]
    content = last.read_bytes()
    last.write_bytes(content[: content.index(cut_before) if cut_before else -100])
    with pytest.raises(InputError, match="cut short"):
        read_volume(tmp_path)


@pytest.fixture
def mixed(tmp_path):
    save(tmp_path, slices(ARRAY))
    save(tmp_path, slices(voxels(1), SAGITTAL, SeriesNumber=3))
    save(tmp_path, slices(voxels(2), SeriesNumber=1, SeriesDescription="t2_localizer"))
    save(tmp_path, slices(voxels(3), SeriesNumber=7, SeriesDescription="", ScanningSequence="EP"))
    save(tmp_path, slices(voxels(4), SeriesNumber=8, SeriesDescription="", EchoTime=10, RepetitionTime=600))
    save(tmp_path, slices(voxels(6), SeriesNumber=5, ImageType=["ORIGINAL", "PRIMARY", "P"]))
    return tmp_path


def test_a_folder_of_mixed_series_gives_its_axial_t2(mixed):
    assert_is_the_scan(read_volume(mixed))


def philips_b_value(images):
    for image, value in zip(images, [0, 0, 0, 800, 800], strict=True):
        image.private_block(0x2001, "Philips Imaging DD 001", create=True).add_new(3, "FL", value)
    return images


@pytest.mark.parametrize(
    "images",
    [
        slices(ARRAY, DiffusionBValue=2000.0),
        philips_b_value(slices(ARRAY)),
        slices(ARRAY, SeriesDescription="sDWI_b2000"),
        slices(ARRAY, ScanningSequence=["SE", "IR"]),
        slices(ARRAY, InversionTime=220),
        slices(ARRAY, SeriesDescription="t2_tirm_tra_dark-fluid"),
    ],
)
def test_diffusion_and_inversion_recovery_are_not_t2w(tmp_path, images):
    save(tmp_path, slices(ARRAY, SeriesNumber=3, DiffusionBValue=0.0, InversionTime=0))
    save(tmp_path, images)
    found = {series.number: series.unsuitable for series in find_series(visible_files(tmp_path))}
    assert found == {3: "", 4: "not a T2W scan"}


@pytest.mark.parametrize("kind", ["1.3.46.670589.11.0.0.12.2", uid.RawDataStorage, "localiser", "capture"])
def test_a_file_that_is_no_slice_is_left_out_of_its_series(tmp_path, kind):
    images, other = slices(ARRAY), slices(voxels(shape=(9, 9, 1)), SAGITTAL)[0]
    other.SeriesInstanceUID = images[0].SeriesInstanceUID
    if kind == "localiser":
        other.ImageType = ["DERIVED", "SECONDARY", "LOCALIZER"]
    elif kind == "capture":
        other.SOPClassUID = uid.SecondaryCaptureImageStorage
        del other.ImagePositionPatient
    else:
        other.SOPClassUID = kind
        del other.PixelData
    files = save(tmp_path, [*images, other])
    assert_is_the_scan(read_volume(tmp_path))
    assert_is_the_scan(read_volume(files[0]))


def test_a_slice_of_another_stack_is_named(tmp_path):
    images = slices(ARRAY)
    images[1].PixelSpacing = [2, 2]
    odd = save(tmp_path, images)[1]
    with pytest.raises(InputError, match=f"Move {odd.name}"):
        read_volume(tmp_path)


@pytest.mark.parametrize(("direction", "lines"), [("ROW", {0: 16, 1: 18}), ("COL", {0: 18, 1: 16})])
def test_a_matrix_with_both_counts_on_one_axis_follows_the_phase_direction(tmp_path, direction, lines):
    save(tmp_path, slices(ARRAY, AcquisitionMatrix=[0, 18, 0, 16], InPlanePhaseEncodingDirection=direction))
    assert read_volume(tmp_path).acquired_lines == lines


def test_two_axial_t2_series_are_named_and_one_file_chooses_between_them(mixed):
    second = save(mixed, slices(voxels(5), SeriesNumber=9))
    with pytest.raises(InputError, match="2 of them axial T2W") as error:
        read_volume(mixed)
    assert "series 4 " in str(error.value) and "series 9 " in str(error.value)
    assert_is_the_scan(read_volume(second[2]), voxels(5))


@pytest.mark.skipif(not shutil.which("dcm2niix"), reason="needs dcm2niix")
def test_real_series_agree_with_dcm2niix_in_voxels_and_geometry(real_data, tmp_path):
    found = [s for s in find_series(visible_files(real_data / "prostate/dicom")) if "localizer" not in s.description]
    assert len(found) == 12
    for number, series in enumerate(found):
        folder = series.files[0].parent
        subprocess.run(["dcm2niix", "-o", tmp_path, "-f", str(number), folder], check=True, capture_output=True)
        theirs = nibabel.load(tmp_path / f"{number}.nii")
        theirs = theirs.as_reoriented(
            nibabel.orientations.ornt_transform(
                nibabel.io_orientation(theirs.affine), nibabel.orientations.axcodes2ornt("LPS")
            )
        )
        ours = to_axial(read_volume(folder))
        np.testing.assert_array_equal(ours.array, theirs.dataobj)
        assert (np.abs(ours.affine - theirs.affine) @ [*ours.array.shape, 1]).max() < 0.01  # mm, at any voxel
