"""K-space of a simple head, made and transformed with NumPy alone, and the files that converters write of it."""

import h5py
import ismrmrd
import numpy as np

PLANE = (-2, -1)
HEADER = """<?xml version="1.0" encoding="utf-8"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">{about}<encoding>
<encodedSpace>{encoded}</encodedSpace><reconSpace>{image}</reconSpace><encodingLimits><kspace_encoding_step_1>
<minimum>0</minimum><maximum>{last}</maximum><center>{centre}</center></kspace_encoding_step_1></encodingLimits>
<trajectory>cartesian</trajectory>{parallel}</encoding></ismrmrdHeader>"""
SPACE = """<matrixSize><x>{}</x><y>{}</y><z>1</z></matrixSize>
<fieldOfView_mm><x>{}</x><y>{}</y><z>4</z></fieldOfView_mm>"""


def to_kspace(images):
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(images, PLANE), norm="ortho"), PLANE).astype(np.complex64)


def to_images(kspace):
    return np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, PLANE), norm="ortho"), PLANE)


def rss(kspace):
    return np.linalg.norm(to_images(kspace), axis=-3)


def nmse(image, truth):
    return np.square(image - truth).sum() / np.square(truth).sum()


def head(rows=64, columns=48, field_mm=(220, 220), coils=4, seed=0, spot_mm=None):
    """A disc of 160 mm with a few smaller ones in it, under a ring of coils. A bright spot can mark a place."""
    random = np.random.default_rng(seed)
    y, x = ((np.arange(size) - size // 2) * mm / size for size, mm in zip((rows, columns), field_mm, strict=True))
    place = y[:, None] + 1j * x
    image = 1.0 * (abs(place) < 80)
    for centre in random.uniform(-35, 35, (8, 2)) @ [1, 1j]:
        image += random.uniform(-0.2, 0.4) * (abs(place - centre) < random.uniform(5, 20))
    if spot_mm:
        image += 10 * np.exp(-(abs(place - complex(*spot_mm)) ** 2) / 30)
    ring = np.exp(2j * np.pi * np.arange(coils) / coils)[:, None, None]
    images = image * ring * np.exp(-(abs(place - 110 * ring) ** 2) / 2e4 + 1j * (place * ring).real / 150)
    return 1e-4 * to_kspace(images + 0.003 * random.normal(size=(*images.shape, 2)) @ [1, 1j])


def scanner_lines(width, step=4, central=12):
    columns = np.arange(width)
    return (columns % step == 1) | (np.abs(columns - width // 2 + 0.5) < central / 2)


def write_h5(path, kspace):
    with h5py.File(path, "w") as file:
        file["kspace"] = kspace
    return path


def read_h5(path, name="reconstruction"):
    with h5py.File(path) as file:
        return file[name][()]


def readouts(kspace, *flags, centre_line=0, counters=None, **fields):
    """One for each column of `kspace` that is not empty. Siemens' converter notes `centre_line` in a user counter."""
    made = []
    for step in np.flatnonzero(kspace.any((0, 1))):
        one = ismrmrd.Acquisition.from_array(np.ascontiguousarray(kspace[..., step], np.complex64), **fields)
        one.idx.kspace_encode_step_1, one.idx.user[5] = step, centre_line
        for name, value in (counters or {}).items():
            setattr(one.idx, name, value)
        for flag in flags:
            one.set_flag(flag)
        made.append(one)
    return made


def write_mrd(path, lines, encoded, image=None, *, last=None, centre=None, group="dataset", about="", calibration=""):
    """`encoded` and `image` are a matrix and its field of view in millimetres: (x, y, x_mm, y_mm)."""
    xml = HEADER.format(
        about=about,
        encoded=SPACE.format(*encoded),
        image=SPACE.format(*image or encoded),
        last=last or encoded[1] - 1,
        centre=encoded[1] // 2 if centre is None else centre,
        parallel=calibration and f"<parallelImaging><calibrationMode>{calibration}</calibrationMode></parallelImaging>",
    )
    with ismrmrd.Dataset(path, group) as dataset:
        dataset.write_xml_header(xml.encode())
    records = np.zeros(len(lines), ismrmrd.hdf5.acquisition_dtype)  # all at once, since appending is slow
    for record, one in zip(records, lines, strict=True):
        record["head"] = np.frombuffer(one.getHead(), ismrmrd.hdf5.acquisition_header_dtype)[0]
        record["data"], record["traj"] = one.data.view(np.float32).ravel(), np.zeros(0, np.float32)
    with h5py.File(path, "r+") as file:
        file[group]["data"] = records
    return path
