"""The ISMRMRD XML header, which fastMRI files carry too. Pairs are (readout, phase)."""

import math
import re
from dataclasses import dataclass
from xml.etree import ElementTree

_CONTRASTS = {"FLAIR": r"flair|dark.?fl", "T1": r"(?<![a-z])t1(?!\d)", "T2": r"(?<![a-z])t2(?![\d*]|.?star)"}


class Fields:
    """The text of a header's fields, by paths such as "subjectInformation/patientID". Some identify the patient."""

    def __init__(self, xml: bytes | str) -> None:
        self.root = ElementTree.fromstring(xml)

    def __call__(self, path: str, default: object = "") -> str:
        tags = "/".join(f"{{*}}{tag}" for tag in path.replace("encoding/", "encoding[1]/").split("/"))
        return self.root.findtext(tags, "").strip() or str(default)


@dataclass(frozen=True)
class Space:
    """A matrix and its field of view, which is 0 where the header gives none."""

    matrix: tuple[int, int]
    field_mm: tuple[float, float]
    thickness_mm: float

    @property
    def pixel_mm(self) -> tuple[float, float] | None:
        return (self.field_mm[0] / self.matrix[0], self.field_mm[1] / self.matrix[1]) if all(self.field_mm) else None


@dataclass(frozen=True)
class Header:
    """How a scan was encoded. It holds nothing that identifies the patient.

    `steps` are the phase-encoding steps that the scan covers, and `centre_step` is the one with the echo.
    `user_loops` are the user counters that tell images apart. Converters keep notes of their own in the others.
    """

    encoded: Space
    image: Space
    steps: range
    centre_step: int
    calibration_mode: str
    user_loops: tuple[int, ...]
    contrast: str

    @property
    def thickness_mm(self) -> float | None:
        return self.image.thickness_mm or self.encoded.thickness_mm or None

    def columns(self, width: int) -> range:
        """The columns of `steps` in a k-space of `width` columns."""
        first = width // 2 - self.centre_step
        return range(first + self.steps.start, first + self.steps.stop)


def parse_header(xml: bytes | str) -> Header:
    fields = Fields(xml)

    def encoding(path: str, default: object = "") -> str:
        return fields(f"encoding/{path}", default)

    def space(name: str) -> Space:
        x, y = (int(encoding(f"{name}/matrixSize/{axis}", 0)) for axis in "xy")
        if min(x, y) < 1:
            raise ValueError(f"its header gives no matrix size for {name}")
        lengths = (float(encoding(f"{name}/fieldOfView_mm/{axis}", 0)) for axis in "xyz")
        x_mm, y_mm, z_mm = (length if 0 < length < math.inf else 0.0 for length in lengths)
        return Space((x, y), (x_mm, y_mm), z_mm)

    if (trajectory := encoding("trajectory", "cartesian")) != "cartesian":
        raise ValueError(f"its trajectory is {trajectory}, and only Cartesian scans can be reconstructed")
    if int(encoding("parallelImaging/multiband/multiband_factor", 1)) > 1:
        raise ValueError("it is a multiband scan, whose slices lie on top of each other")
    encoded, limits = space("encodedSpace"), "encodingLimits/kspace_encoding_step_1"
    width = encoded.matrix[1]
    protocol = fields("measurementInformation/protocolName").lower()  # free text, so only known words are passed on
    return Header(
        encoded=encoded,
        image=space("reconSpace"),
        steps=range(int(encoding(f"{limits}/minimum", 0)), int(encoding(f"{limits}/maximum", width - 1)) + 1),
        centre_step=int(encoding(f"{limits}/center", width // 2)),
        calibration_mode=encoding("parallelImaging/calibrationMode"),
        user_loops=tuple(user for user in range(8) if int(encoding(f"encodingLimits/user_{user}/maximum", 0))),
        contrast=next((name for name, words in _CONTRASTS.items() if re.search(words, protocol)), ""),
    )


def patient_in_header(fields: Fields) -> str:
    """The patient's ID, or "". siemens_to_ismrmrd writes it only into a measurementID of scanner_patient_study_scan.

    An anonymiser may have replaced it by a row of x. The study then still tells which scans belong together.
    """
    parts = fields("measurementInformation/measurementID").split("_")
    patient, study = ("_".join(parts[1:-2]), parts[-2]) if len(parts) >= 4 else ("", "")
    candidates = fields("subjectInformation/patientID"), patient, study, fields("studyInformation/studyInstanceUID")
    return next((one for one in candidates if one.strip("xX")), "")
