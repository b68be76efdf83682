"""What inference writes for a raw scan: the .h5 with its mask, a NIfTI volume and a DICOM series."""

import shutil
import subprocess

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK

from mri_bundles.errors import InputError
from raw_scans import head, nmse, read_h5, readouts, rss, scanner_lines, write_h5, write_mrd
from runs import BRAIN, run

KSPACE = head()
SPOT_MM = (-27.5, 41.25)  # along the readout and the phase direction
PATIENT = """<subjectInformation><patientName>Müller^Test</patientName><patientID>ID4711</patientID>
<patientBirthdate>1950-03-04</patientBirthdate><patientGender>F</patientGender></subjectInformation>
<studyInformation><studyDate>anonymised</studyDate><studyTime>13:05:09.5</studyTime>
<studyInstanceUID>1.2.3.4</studyInstanceUID></studyInformation><sequenceParameters><TR>4000</TR></sequenceParameters>"""


def write_placed(path, read, phase, repetitions=1):
    """Three interleaved slices, 5 mm apart. Returns the place in LPS of the bright spot in the highest."""
    read, phase, lines = np.array(read), np.array(phase), []
    normal, origin = np.cross(read, phase), np.array([10.0, -20, 30])
    for repetition in range(repetitions):
        for number, height in enumerate((0, 10, 5)):
            kspace = head(128, 48, (440, 165), coils=2, spot_mm=SPOT_MM if height == 10 else None) * (repetition + 1)
            place = {"position": origin + height * normal, "read_dir": read, "phase_dir": phase, "slice_dir": normal}
            counters = {"slice": number, "repetition": repetition}
            lines += readouts(kspace, counters=counters, **{name: tuple(value) for name, value in place.items()})
    write_mrd(path, lines, (128, 48, 440, 165), (63, 48, 63 * 440 / 128, 165), about=PATIENT)
    return origin + 10 * normal + SPOT_MM[0] * read + SPOT_MM[1] * phase


def brightest_place(image):
    values = SimpleITK.GetArrayFromImage(image)
    return image.TransformIndexToPhysicalPoint(
        [int(at) for at in np.unravel_index(values.argmax(), values.shape)[::-1]]
    )


@pytest.mark.parametrize(
    ("read", "phase"), [((0.8, 0, 0.6), (0, -1, 0)), ((0, 0, 1), (0, 1, 0))], ids=["tilted axial", "sagittal"]
)
def test_nifti_and_dicom_put_a_spot_where_it_is_and_only_dicom_names_the_patient(tmp_path, capsys, read, phase):
    spot, out = write_placed(tmp_path / "scan.mrd", read, phase), tmp_path / "out"
    run(BRAIN, "inference naive", tmp_path / "scan.mrd", out, undersample=False, write_dicom=True)
    nifti = SimpleITK.ReadImage(out / "scan.nii.gz")
    dicom = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(out / "scan"))
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(nifti), read_h5(out / "scan.h5"))
    np.testing.assert_allclose([brightest_place(nifti), brightest_place(dicom)], [spot, spot], atol=0.01)

    first = pydicom.dcmread(out / "scan/0001.dcm")
    details = first.PatientName, first.PatientID, first.PatientBirthDate, first.StudyInstanceUID
    assert details == ("Müller^Test", "ID4711", "19500304", "1.2.3.4")
    assert (first.StudyDate, first.StudyTime, first.RepetitionTime) == ("", "130509", 4000)
    assert 0 < first.WindowCenter < first.pixel_array.max() <= 4095
    others = [path.read_bytes() for path in out.rglob("*") if path.is_file() and path.suffix != ".dcm"]
    assert not any(b"ID4711" in text or b"ller^" in text for text in [*others, "".join(capsys.readouterr()).encode()])
    if shutil.which("dciodvfy"):
        assert "Error" not in subprocess.run(["dciodvfy", first.filename], capture_output=True, text=True).stderr


def test_repetitions_become_a_fourth_axis_and_a_series_each(tmp_path):
    write_placed(tmp_path / "scan.mrd", (1, 0, 0), (0, 1, 0), repetitions=2)
    run(BRAIN, "inference naive", tmp_path / "scan.mrd", tmp_path / "out", write_dicom=True)
    volumes = nibabel.load(tmp_path / "out/scan.nii.gz").get_fdata()
    np.testing.assert_allclose(volumes[..., 1], 2 * volumes[..., 0], rtol=1e-4)
    assert [len(list(series.iterdir())) for series in (tmp_path / "out/scan").iterdir()] == [3, 3]


def test_dicom_is_refused_for_a_file_without_a_header_before_any_work(tmp_path):
    np.save(tmp_path / "scan.npy", KSPACE)
    with pytest.raises(InputError, match="not an ISMRMRD file"):
        run(BRAIN, "inference naive", tmp_path / "scan.npy", tmp_path / "out", write_dicom=True)


def test_the_stored_mask_gives_the_zero_filled_image_from_the_files_own_kspace(tmp_path):
    (scans := tmp_path / "scans").mkdir()
    arrays = {
        "shifted": np.roll(KSPACE, (9, 11), (1, 2)),
        "padded": np.pad(KSPACE, ((0, 0), (0, 0), (24, 24))),
        "rows": KSPACE * scanner_lines(64)[:, None],
    }
    for name, kspace in arrays.items():
        np.save(scans / f"{name}.npy", kspace)
    run(BRAIN, "inference naive", scans, tmp_path / "out")
    for name, kspace in arrays.items():
        mask = read_h5(tmp_path / f"out/{name}.h5", "mask")
        np.testing.assert_allclose(read_h5(tmp_path / f"out/{name}.h5")[0], rss(kspace * mask), atol=1e-9)
        assert 0 < mask.mean() < 0.45
        assert not (mask & ~kspace.any(0)).any()


def test_the_consistent_model_copes_with_every_layout(tmp_path):
    (scans := tmp_path / "scans").mkdir()
    kspace, lines = head(64, 64, coils=8), scanner_lines(64, 3, 16)
    measured = {
        "plain": kspace * lines,
        "shifted": np.roll(kspace * lines, (20, -13), (1, 2)),
        "rows": kspace * lines[:, None],
    }
    for name, one in measured.items():
        write_h5(scans / f"{name}.h5", np.stack([one, 0 * one]))
    run(BRAIN, "inference consistent", scans, tmp_path / "out")
    for name, one in measured.items():
        image, empty = read_h5(tmp_path / f"out/{name}.h5")
        assert nmse(image, rss(kspace)) < 0.5 * nmse(rss(one), rss(kspace)), name
        assert not empty.any()
