"""Pictures as the viewer takes them: stacks of 8-bit slices, compared side by side."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, sqrt
from pathlib import Path

import numpy as np
from PIL import Image


def grey(image: np.ndarray, low: float, high: float) -> np.ndarray:
    """The image in 8 bits, with `low` as black and `high` as white."""
    return (255 * ((image - low) / ((high - low) or 1)).clip(0, 1)).round().astype(np.uint8)


def png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)  # noise does not compress, however hard one tries
    return buffer.getvalue()


def sheet(slices: np.ndarray) -> bytes:
    """One PNG that holds all slices in rows, like a contact sheet. Browsers refuse a very tall picture."""
    count, rows, columns, *channels = slices.shape
    across = ceil(sqrt(count))
    filled = np.concatenate([slices, np.zeros((-count % across, *slices.shape[1:]), np.uint8)])
    tiled = filled.reshape(-1, across, rows, columns, *channels).swapaxes(1, 2)
    return png(tiled.reshape(-1, across * columns, *channels))


@lru_cache(8)  # a page shows several previews of one case in a row
def _decoded(picture: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(picture)))


@dataclass(frozen=True)
class Stack:
    """A `sheet`, or its file. `shape` is (slice, row, column), and `aspect` is a pixel's height over its width."""

    source: bytes | Path
    shape: tuple[int, int, int]
    aspect: float = 1.0

    @classmethod
    def of(cls, pixels: np.ndarray, *, aspect: float = 1.0) -> "Stack":
        """From uint8 (slice, row, column), or from one slice: (row, column) in grey, (row, column, 3) in colour."""
        slices = pixels[None] if pixels.ndim == 2 or pixels.shape[2:] == (3,) else pixels
        count, rows, columns = slices.shape[:3]
        return cls(sheet(slices), (count, rows, columns), aspect)

    def read(self) -> bytes:
        return self.source.read_bytes() if isinstance(self.source, Path) else self.source

    def slice(self, index: int) -> np.ndarray:
        _, rows, columns = self.shape
        whole = _decoded(self.read())
        down, along = divmod(index, whole.shape[1] // columns)
        return whole[down * rows : (down + 1) * rows, along * columns : (along + 1) * columns]


@dataclass(frozen=True)
class Tile:
    """One arm's picture, with a short `note` below its name."""

    name: str
    note: str
    stack: Stack


@dataclass(frozen=True)
class Marker:
    """A ring. The first pixel's centre is row 0, column 0; `radius` is in pixel widths."""

    slice: int
    row: float
    column: float
    radius: float


@dataclass(frozen=True)
class Comparison:
    """One place in several arms, R1 first. With a `field`, the view starts that many pixels wide, on the marker."""

    title: str
    caption: str
    tiles: Sequence[Tile]
    marker: Marker | None = None
    field: int | None = None

    @property
    def slice(self) -> int:
        """The slice that is shown first."""
        return self.marker.slice if self.marker else self.tiles[0].stack.shape[0] // 2

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Left, top, width and height of the part that is shown first."""
        stack = self.tiles[0].stack
        _, rows, columns = stack.shape
        if not (self.marker and self.field):
            return 0, 0, columns, rows
        width, height = min(self.field, columns), min(round(self.field / stack.aspect), rows)
        left = min(max(round(self.marker.column - width / 2), 0), columns - width)
        top = min(max(round(self.marker.row - height / 2), 0), rows - height)
        return left, top, width, height

    def preview(self, tile: Tile) -> np.ndarray:
        left, top, width, height = self.box
        return tile.stack.slice(self.slice)[top : top + height, left : left + width]
