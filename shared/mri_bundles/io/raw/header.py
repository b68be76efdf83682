"""The ISMRMRD XML header, which fastMRI files carry too."""

from dataclasses import dataclass
from xml.etree import ElementTree

MOST_SAMPLES_PER_SLICE = 2**27  # 1 GiB: 128 coils of 1024 × 1024
MOST_SLICES = 4096
_SPACES = ("encodedSpace", "reconSpace")


@dataclass(frozen=True)
class Header:
    """Matrix sizes are (readout, phase). `first_line` is the k-space column of phase-encoding step 0.

    `user_loops` are the user counters that tell images apart. Converters keep notes of their own in the others.
    """

    encoded: tuple[int, int]
    samples: int  # of a whole readout, before any padding
    reconstructed: tuple[int, int]
    first_line: int
    acquired: range
    separate_calibration: bool
    user_loops: tuple[int, ...]
    field_mm: tuple[float, float]  # the encoded field of view; 0 where the header gives none
    thickness_mm: float


def parse_header(xml: bytes | str, *, pad: bool = False) -> Header:
    """With `pad`, a scan of reduced resolution is described as zero-padded to the image's pixel size."""
    encoding = ElementTree.fromstring(xml).find("{*}encoding")
    if encoding is None:
        raise ValueError("its header describes no encoding")

    def text(path: str, default: object = "") -> str:
        return encoding.findtext("/".join(f"{{*}}{tag}" for tag in path.split("/")), str(default)).strip()

    if (trajectory := text("trajectory", "cartesian")) != "cartesian":
        raise ValueError(f"its trajectory is {trajectory}, and only Cartesian scans can be reconstructed")
    if int(text("parallelImaging/multiband/multiband_factor", 1)) > 1:
        raise ValueError("it is a multiband scan, whose slices lie on top of each other")

    def padded(axis: str, encoded: int, reconstructed: int) -> int:
        encoded_mm, image_mm = (float(text(f"{space}/fieldOfView_mm/{axis}", 0)) for space in _SPACES)
        return max(encoded, round(reconstructed * encoded_mm / image_mm)) if pad and image_mm else encoded

    samples, width, rows, columns = (int(text(f"{space}/matrixSize/{axis}")) for space in _SPACES for axis in "xy")
    limits = "encodingLimits/kspace_encoding_step_1"
    centre = int(text(f"{limits}/center", width // 2))
    lowest, highest = int(text(f"{limits}/minimum", 0)), int(text(f"{limits}/maximum", width - 1))
    readout, width = padded("x", samples, rows), padded("y", width, columns)
    first_line = width // 2 - centre
    acquired = range(max(0, first_line + lowest), min(width, first_line + highest + 1))
    separate = text("parallelImaging/calibrationMode") in ("separate", "external")
    loops = tuple(user for user in range(8) if int(text(f"encodingLimits/user_{user}/maximum", 0)))
    x_mm, y_mm, z_mm = (float(text(f"encodedSpace/fieldOfView_mm/{axis}", 0)) for axis in "xyz")
    return Header((readout, width), samples, (rows, columns), first_line, acquired, separate, loops, (x_mm, y_mm), z_mm)


def patient_in_header(xml: bytes | str) -> str:
    return ElementTree.fromstring(xml).findtext("{*}subjectInformation/{*}patientID", "")


def check_size(slices: int, coils: int, readout: int, width: int) -> None:
    if not (0 < slices <= MOST_SLICES and 0 < coils * readout * width <= MOST_SAMPLES_PER_SLICE):
        raise ValueError(
            f"it claims {slices} slices of {coils} × {readout} × {width} samples; the limits are "
            f"1 to {MOST_SLICES} slices of 1 to {MOST_SAMPLES_PER_SLICE:,} samples"
        )
