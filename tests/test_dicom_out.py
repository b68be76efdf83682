import shutil
import subprocess

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from mri_bundles.errors import InputError
from mri_bundles.io.dicom.write import write_derived_series, write_lesion_segmentation
from mri_bundles.io.volumes import read_volume, write_volume
from scans import affine_of, enhanced, lesion, save, slices, voxels

LESIONS = lesion() + 2 * lesion(at=(15, 3, 4))


def untidy():
    """As scanners and anonymisers leave a series: placeholders, a signed spacing, and cosines that are rounded."""
    with pydicom.config.disable_value_validation():
        images = slices(voxels(), PatientSex="U", PatientBirthDate="00000000", SpacingBetweenSlices=-3)
    images[2].ImageOrientationPatient = [round(value, 4) for value in images[2].ImageOrientationPatient]
    for image in images:
        del image.SliceThickness
    return images


def per_frame():
    """An enhanced file that repeats its geometry for each frame."""
    image = enhanced(voxels(), [3, 0, 4, 1, 2])
    for keyword in ("PixelMeasuresSequence", "PlaneOrientationSequence"):
        element = image.SharedFunctionalGroupsSequence[0].pop(keyword)
        for groups in image.PerFrameFunctionalGroupsSequence:
            groups.add(element)
    return [image]


SOURCES = {
    "classic": lambda: slices(voxels()),
    "enhanced": lambda: [enhanced(voxels(), [3, 0, 4, 1, 2])],
    "untidy": untidy,
    "per frame": per_frame,
}


@pytest.fixture(params=SOURCES)
def source(request, tmp_path):
    save(tmp_path / "source", SOURCES[request.param]())
    return tmp_path / "source"


def dciodvfy_errors(path):
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dicom3tools")
    report = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
    assert "MRImage" in report or "Segmentation" in report
    return {line for line in report.splitlines() if "Error" in line}


@pytest.mark.parametrize("scale", [1, 1e-4, 1e3])
def test_simpleitk_reads_a_derived_series_back_in_its_units_and_place(source, tmp_path, scale):
    array = (voxels(1) - np.float32(20.3)) * scale
    write_derived_series(tmp_path / "out", array, source, "R4")
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "out")), sitk.sitkFloat32)
    np.testing.assert_allclose(sitk.GetArrayFromImage(image).T, array, atol=0.5 * scale)
    corner = (affine_of() @ [23, 19, 4, 1])[:3] * [-1, -1, 1]
    np.testing.assert_allclose(image.TransformIndexToPhysicalPoint((23, 19, 4)), corner, atol=1e-3)


def test_a_derived_series_joins_the_study_under_new_uids_marked_as_research(source, tmp_path):
    write_derived_series(tmp_path / "out", voxels(1), source, "R4")
    old, new = ([pydicom.dcmread(path) for path in folder.iterdir()] for folder in (source, tmp_path / "out"))
    for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert new[0].get(keyword) == old[0].get(keyword)
    assert len({image.SeriesInstanceUID for image in old + new}) == 2
    assert len({image.SOPInstanceUID for image in old + new}) == len(old) + 5
    assert (new[0].ImageType[0], new[0].SeriesDescription) == ("DERIVED", "RESEARCH ONLY R4")


def test_a_derived_series_replaces_its_forerunner_but_never_a_scan(source, tmp_path):
    for seed in (1, 2):
        write_derived_series(tmp_path / "out", voxels(seed), source, "R4")
    np.testing.assert_array_equal(read_volume(tmp_path / "out").array, voxels(2))
    for folder, origin in ((source, tmp_path / "out"), (tmp_path / "out", tmp_path / "out")):
        with pytest.raises(InputError, match="would replace"):
            write_derived_series(folder, voxels(3), origin, "R4")
    np.testing.assert_array_equal(read_volume(source).array, voxels())


def test_each_segment_lies_on_its_lesion_in_world_coordinates(source, tmp_path):
    write_lesion_segmentation(tmp_path / "seg.dcm", LESIONS, [0.9, 0.25], source)
    written = highdicom.seg.segread(tmp_path / "seg.dcm")
    assert [s.SegmentLabel for s in written.SegmentSequence] == [
        "Lesion 1, confidence 0.90",
        "Lesion 2, confidence 0.25",
    ]
    assert written.PatientName == "Prüfling^Secret"
    volume = written.get_volume(combine_segments=True)
    for number in (1, 2):
        theirs = volume.map_indices_to_reference(np.argwhere(volume.array == number))
        ours = (np.argwhere(np.equal(LESIONS, number)) @ affine_of()[:3, :3].T + affine_of()[:3, 3]) * [-1, -1, 1]
        assert len(theirs) == 16
        np.testing.assert_allclose(theirs.mean(0), ours.mean(0), atol=1e-3)


@pytest.mark.parametrize("confidences", [[0.9, 0.25], []])
def test_dciodvfy_finds_no_error_in_what_we_write(source, tmp_path, confidences):
    write_derived_series(tmp_path / "out", voxels(1) * (1 if confidences else 1e-3), source, "R4")
    write_lesion_segmentation(tmp_path / "seg.dcm", LESIONS * bool(confidences), confidences, source)
    assert dciodvfy_errors(tmp_path / "out" / "0001.dcm") == set()
    assert dciodvfy_errors(tmp_path / "seg.dcm") == set()


@pytest.mark.parametrize("patient", ["ProstateX-0000", "Prostate3T-03-0001"])
def test_dciodvfy_finds_no_error_in_results_for_real_scans(real_data, tmp_path, patient):
    source = real_data / "prostate/dicom" / patient
    scan, mask = read_volume(source), read_volume(real_data / f"prostate/lesions/{patient}.nii.gz").array > 0
    write_derived_series(tmp_path / "out", scan.array.astype(np.float32), source, "R4")
    write_lesion_segmentation(tmp_path / "seg.dcm", mask, [0.8], source)
    assert dciodvfy_errors(tmp_path / "out" / "0010.dcm") == set()
    assert dciodvfy_errors(tmp_path / "seg.dcm") == set()
    np.testing.assert_array_equal(read_volume(tmp_path / "out").array, scan.array)
    assert pydicom.dcmread(tmp_path / "seg.dcm").pixel_array.sum() == mask.sum()


def test_a_derived_series_still_says_that_its_source_was_compressed_with_loss(tmp_path):
    save(tmp_path / "source", slices(voxels(), LossyImageCompression="01"))
    write_derived_series(tmp_path / "out", voxels(1), tmp_path / "source", "R4")
    assert pydicom.dcmread(tmp_path / "out/0001.dcm").LossyImageCompression == "01"


def test_a_segmentation_of_an_unknown_sop_class_is_refused(tmp_path):
    save(tmp_path / "scan", slices(voxels(), SOPClassUID="1.2.826.0.1.999.4242"))
    with pytest.raises(InputError, match="unknown SOP class"):
        write_lesion_segmentation(tmp_path / "seg.dcm", lesion(), [0.5], tmp_path / "scan")


def test_a_source_that_is_not_dicom_is_refused(tmp_path):
    write_volume(tmp_path / "scan.nii.gz", voxels(), affine_of())
    with pytest.raises(InputError, match="not DICOM"):
        write_derived_series(tmp_path / "out", voxels(), tmp_path / "scan.nii.gz", "R4")
