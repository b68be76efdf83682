"""From an ISMRMRD header to the k-space matrix that gives the scanner's image. Pairs are (readout, phase)."""

from dataclasses import dataclass, replace

from mri_bundles.io.raw.header import Header, Space

_SAME_SIZE = 1.02  # matrices are rounded to whole lines


@dataclass(frozen=True)
class Grid:
    """K-space is zero-padded to `matrix`, and its image is then cropped to `size`."""

    matrix: tuple[int, int]
    size: tuple[int, int]
    pixel_mm: tuple[float, float] | None


def image_grid(header: Header) -> Grid:
    encoded, image = header.encoded, _meant_image(header.encoded, header.image)

    def along(axis: int) -> tuple[int, int, float]:
        lines, pixels = encoded.matrix[axis], image.matrix[axis]
        encoded_mm, image_mm = encoded.field_mm[axis], image.field_mm[axis]
        padded = round(pixels * encoded_mm / image_mm) if image_mm else 0
        if padded >= lines:
            return padded, min(pixels, padded), encoded_mm / padded
        # The header's field of view leaves out the oversampling that its matrix has.
        return lines, min(pixels, lines), image_mm / pixels

    (readout, rows, row_mm), (width, columns, column_mm) = along(0), along(1)
    return Grid((readout, width), (rows, columns), (row_mm, column_mm) if row_mm and column_mm else None)


def _meant_image(encoded: Space, image: Space) -> Space:
    """The header's image, with another matrix where the stated one would stretch the head or cut it off."""
    if not (encoded.pixel_mm and image.pixel_mm):
        return image
    (row_mm, column_mm), (rows, columns) = image.pixel_mm, image.matrix
    if row_mm > _SAME_SIZE * encoded.pixel_mm[0] and column_mm > _SAME_SIZE * encoded.pixel_mm[1]:
        if _stretch(*encoded.pixel_mm) <= _SAME_SIZE:  # measured more finely than the image asks for: keep that detail
            rows, columns = (round(mm / pixel) for mm, pixel in zip(image.field_mm, encoded.pixel_mm, strict=True))
    elif encoded.field_mm[1] > _SAME_SIZE * image.field_mm[1]:
        # Some converters count the phase oversampling in the image's matrix, but not in its field of view.
        wide_mm = encoded.field_mm[1] / columns
        if _stretch(row_mm, wide_mm) < _stretch(row_mm, column_mm):
            columns = round(image.field_mm[1] / wide_mm)
    elif rows == encoded.matrix[0] and _stretch(encoded.pixel_mm[0], column_mm) < _stretch(row_mm, column_mm):
        # The image's matrix asks for the whole readout, with its oversampling.
        return replace(image, field_mm=(encoded.field_mm[0], image.field_mm[1]))
    return replace(image, matrix=(rows, columns))


def _stretch(row_mm: float, column_mm: float) -> float:
    """A pixel's longer side over its shorter one."""
    return max(row_mm, column_mm) / min(row_mm, column_mm)
