"""Whether a DICOM series is an axial T2W scan, judged by its physics first and by its name second."""

import re
from contextlib import suppress

import numpy as np
from pydicom import Dataset, uid

from mri_bundles.io.dicom.header import first_number, frame_value, numbers

OTHER_SEQUENCE = re.compile(
    r"locali[sz]er|diffusion|ktrans|t2.?(map|star|flair)|dark.?fluid|(?<![a-z])(aa[a-z]*)?scout(?![a-z])"
    r"|(?<![a-z])(loc|survey|[a-z]?dwi(bs)?|dti|diff|[a-z]?adc|hbv|bval|dce|ep2d|trace|[a-z]?flair|stir|tirm|t1w?(?!\d))"
    r"(?![a-z])",
    re.IGNORECASE,
)
_COMPLEX_PARTS = {"PHASE", "REAL", "IMAGINARY", "PHASE MAP", "P"}  # the standard's words, and the makers' letter
_PRIVATE_B_VALUES = (
    (0x2001, "Philips Imaging DD 001", 0x03),
    (0x0019, "SIEMENS MR HEADER", 0x0C),
    (0x0043, "GEMS_PARM_01", 0x39),
)
_LEAST_B_VALUE = 10  # s/mm²; the gradients of a plain scan amount to less


def is_diffusion(header: Dataset) -> bool:
    """Philips calls its diffusion scans spin echo, so only the b-value tells them from T2W."""
    frames = range(len(header.get("PerFrameFunctionalGroupsSequence") or [None]))
    values = [frame_value(header, frame, "MRDiffusionSequence", "DiffusionBValue") for frame in frames]
    for group, maker, element in _PRIVATE_B_VALUES:
        with suppress(KeyError):
            values.append(header.get_private_item(group, element, maker).value)
    return any(first_number(value) % 1e9 >= _LEAST_B_VALUE for value in values)  # GE may add 10⁹


def is_reference_picture(header: Dataset) -> bool:
    """A localiser or a screen capture. Scanners may file one under the series that it shows."""
    kinds = np.ravel(header.get("ImageType"))
    captured = header.get("SOPClassUID") == uid.SecondaryCaptureImageStorage and "ImagePositionPatient" not in header
    return captured or "LOCALIZER" in kinds or "PROJECTION IMAGE" in kinds


def why_unsuitable(header: Dataset, description: str, *, diffusion: bool) -> str:
    """Why a series is not an axial T2W scan, or "" if it is. `header` is that of one of its slices."""
    cosines = numbers(frame_value(header, 0, "PlaneOrientationSequence", "ImageOrientationPatient"))
    if header.get("Modality", "MR") != "MR" or len(cosines) != 6:
        return "not an MR slice stack"
    component = frame_value(header, 0, "MRImageFrameTypeSequence", "ComplexImageComponent")
    if _COMPLEX_PARTS.intersection([component, *np.ravel(header.get("ImageType"))]):
        return "not a magnitude image"
    kinds = f"{description} {header.get('ImageType', '')} {header.get('AcquisitionContrast', '')}"
    if diffusion or _has_other_physics(header) or not _has_t2_timing(header, kinds) or OTHER_SEQUENCE.search(kinds):
        return "not a T2W scan"
    normal = np.cross(*cosines.reshape(2, 3))
    return "" if np.abs(normal).argmax() == 2 else "not axial"


def _has_t2_timing(header: Dataset, kinds: str) -> bool:
    echo = first_number(frame_value(header, 0, "MREchoSequence", "EffectiveEchoTime") or header.get("EchoTime"))
    repetition = first_number(frame_value(header, 0, "MRTimingAndRelatedParametersSequence", "RepetitionTime"))
    return echo >= 60 and repetition >= 1000 if echo and repetition else "t2" in kinds.lower()  # times in milliseconds


def _has_other_physics(header: Dataset) -> bool:
    """Echo-planar, or inversion recovery as in FLAIR and STIR."""
    sequence = header.get("ScanningSequence") or ""
    flags = header.get("EchoPlanarPulseSequence"), frame_value(header, 0, "MRModifierSequence", "InversionRecovery")
    return "EP" in sequence or "IR" in sequence or "YES" in flags or first_number(header.get("InversionTime")) >= 100
