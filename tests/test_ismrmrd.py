"""ISMRMRD files as its own library writes them, with the flags, counters and encodings that its format allows."""

import hashlib

import h5py
import ismrmrd
import numpy as np
import pytest
from ismrmrd import xsd

from mri_bundles.errors import InputError
from mri_bundles.io.patients import patient_in_file
from mri_bundles.io.raw import open_raw

KSPACE = np.random.default_rng(0).normal(size=(2, 64, 32, 2)).astype(np.float32).view(np.complex64)[..., 0]


def space(x, y, x_mm, y_mm):
    size, field = xsd.matrixSizeType(x=x, y=y, z=1), xsd.fieldOfViewMm(x=x_mm, y=y_mm, z=5)
    return xsd.encodingSpaceType(matrixSize=size, fieldOfView_mm=field)


def readout(samples, line, *flags, user=0, **head):
    one = ismrmrd.Acquisition.from_array(np.ascontiguousarray(samples), **head)
    one.idx.kspace_encode_step_1, one.idx.user[0] = line, user
    for flag in flags:
        one.set_flag(flag)
    return one


def lines(kspace=KSPACE, *flags, **head):
    return [readout(kspace[..., line], line, *flags, **head) for line in range(kspace.shape[-1])]


def parallel(**options):
    factor = xsd.accelerationFactorType(kspace_encoding_step_1=1, kspace_encoding_step_2=1)
    return {"parallelImaging": xsd.parallelImagingType(accelerationFactor=factor, **options)}


@pytest.fixture
def write(tmp_path):
    def write(readouts, group="dataset", limits=None, **encoding):
        limits = {"kspace_encoding_step_1": xsd.limitType(minimum=0, maximum=31, center=16)} | (limits or {})
        spaces = {"encodedSpace": space(64, 32, 400, 200), "reconSpace": space(32, 32, 200, 200)}
        header = xsd.ismrmrdHeader(
            subjectInformation=xsd.subjectInformationType(patientID=f"of {group}"),
            experimentalConditions=xsd.experimentalConditionsType(H1resonanceFrequency_Hz=63_500_000),
            encoding=[
                xsd.encodingType(
                    encodingLimits=xsd.encodingLimitsType(**limits),
                    trajectory=xsd.trajectoryType.CARTESIAN,
                    **spaces | encoding,
                )
            ],
        )
        with ismrmrd.Dataset(tmp_path / "scan.mrd", group) as dataset:
            dataset.write_xml_header(xsd.ToXML(header))
            for one in readouts:
                dataset.append_acquisition(one)
        return tmp_path / "scan.mrd"

    return write


def kspace_of(path):
    scan = open_raw(path)
    return np.stack([scan.file.kspace(index) for index in range(scan.slices)])


def test_readouts_that_are_no_part_of_the_image_are_left_out(write):
    kinds = ("NOISE_MEASUREMENT", "NAVIGATION_DATA", "PHASECORR_DATA", "DUMMYSCAN_DATA", "PARALLEL_CALIBRATION")
    extra = [readout(KSPACE[..., 0], 16, getattr(ismrmrd, f"ACQ_IS_{kind}"), ismrmrd.ACQ_IS_REVERSE) for kind in kinds]
    extra.append(readout(KSPACE[..., 0], 16, encoding_space_ref=1))
    path = write(extra + lines(), **parallel(calibrationMode=xsd.calibrationModeType.SEPARATE))
    np.testing.assert_array_equal(kspace_of(path), [KSPACE])


@pytest.mark.parametrize("centre", [37, 32, 0])  # counted with the discarded samples, without them, or not set
def test_discarded_samples_are_left_out(write, centre):
    longer = np.pad(KSPACE, ((0, 0), (5, 3), (0, 0)), constant_values=9)
    path = write(lines(longer, discard_pre=5, discard_post=3, center_sample=centre))
    np.testing.assert_array_equal(kspace_of(path), [KSPACE])


def test_partial_echoes_lie_about_their_centres_and_only_repeated_samples_are_averaged(write):
    path = write(lines(KSPACE[:, 20:], center_sample=12) + lines(KSPACE[:, :44], center_sample=32))
    np.testing.assert_array_equal(kspace_of(path), [KSPACE])


def test_partial_fourier_lines_lie_about_the_centre_of_the_limits(write):
    path = write(lines(KSPACE[..., 6:]), limits={"kspace_encoding_step_1": xsd.limitType(maximum=25, center=10)})
    np.testing.assert_array_equal(kspace_of(path), [KSPACE * (np.arange(32) >= 6)])
    assert not open_raw(path).undersampled


@pytest.mark.parametrize("declared", [True, False])
def test_a_user_counter_divides_images_where_the_header_makes_it_a_loop(write, declared):
    path = write(lines() + lines(3 * KSPACE, user=1), limits={"user_0": xsd.limitType(maximum=int(declared))})
    np.testing.assert_allclose(kspace_of(path), [KSPACE, 3 * KSPACE] if declared else [2 * KSPACE], rtol=1e-6)


def test_an_interpolated_image_keeps_its_field_of_view_along_both_axes(write):
    scan = open_raw(write(lines(), reconSpace=space(64, 64, 200, 200)))
    assert (scan.size, scan.undersampled) == ((64, 64), False)
    np.testing.assert_array_equal(scan.file.kspace(0), np.pad(KSPACE, ((0, 0), (32, 32), (16, 16))))
    assert scan.fingerprint() == hashlib.sha256(np.pad(KSPACE[0], ((0, 0), (16, 16))).tobytes()).hexdigest()


def test_a_narrow_field_of_view_keeps_its_whole_length(write):
    assert open_raw(write(lines(), reconSpace=space(64, 64, 400, 400))).size == (64, 32)


def test_multiband_and_reversed_readouts_are_refused(write):
    with pytest.raises(InputError, match="one readout direction"):
        open_raw(write(lines(KSPACE, ismrmrd.ACQ_IS_REVERSE), "first"))
    multiband = xsd.multibandType(
        spacing=[xsd.multibandSpacingType(dZ=[30])],
        deltaKz=0,
        multiband_factor=2,
        calibration=xsd.multibandCalibrationType.OTHER,
        calibration_encoding=0,
    )
    with pytest.raises(InputError, match="multiband"):
        open_raw(write(lines(), **parallel(multiband=multiband)))


@pytest.mark.parametrize(
    ("counter", "message"), [("kspace_encode_step_1", "outside the encoded matrix"), ("kspace_encode_step_2", "3D")]
)
def test_a_readout_outside_the_slices_matrix_is_refused(write, counter, message):
    readouts = lines()
    setattr(readouts[3].idx, counter, 32)
    with pytest.raises(InputError, match=message):
        open_raw(write(readouts))


def test_scan_and_patient_come_from_the_only_measurement_or_the_default_one(write):
    assert patient_in_file(write(lines(2 * KSPACE), "adjustment")) == "of adjustment"
    with pytest.raises(InputError, match="2 measurements"):
        open_raw(write(lines(3 * KSPACE), "brain"))
    np.testing.assert_array_equal(kspace_of(path := write(lines())), [KSPACE])
    assert patient_in_file(path) == "of dataset"


def test_fastmri_kspace_that_is_linked_from_another_file_is_read_there(tmp_path):
    with h5py.File(tmp_path / "store.h5", "w") as store, h5py.File(tmp_path / "scan.h5", "w") as file:
        store["kspace"], file["other"] = KSPACE[None], 2 * KSPACE[None]
        file["kspace"] = h5py.ExternalLink("store.h5", "kspace")
    np.testing.assert_array_equal(kspace_of(tmp_path / "scan.h5"), [KSPACE])
