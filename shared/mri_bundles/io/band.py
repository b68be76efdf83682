"""How many k-space lines a scan was acquired with, read from the image alone.

Scanners interpolate an image by padding k-space with zeros. The image's power spectrum then falls steeply at the edge
of the acquired band, and levels off beyond it. It does not fall to zero, because taking the magnitude and rounding to
whole numbers both add some power at every frequency.
"""

import numpy as np

_WIDE, _NARROW = 0.15, 0.04  # a knee is found, and then placed, over these shares of its frequency on either side
_LEAST_KNEE = 0.5  # powers of ten by which the fall before a knee exceeds the fall after it
_NARROWEST, _WIDEST = 0.2, 0.94  # shares of the image's width
_WINDOW_BLUR = 1  # the window moves a knee outwards by about one frequency
_FEWEST_LINES = 24  # at lower frequencies, the outline of the body makes knees of its own


def acquired_band(array: np.ndarray, axis: int = 0) -> int:
    """The lines that a volume (x, y, z) fills along an in-plane axis: its width, unless it was interpolated."""
    width = array.shape[axis]
    edges = np.arange(max(round(_NARROWEST * width), _FEWEST_LINES) // 2, int(_WIDEST * width) // 2 + 1)
    spectrum = _log_spectrum(array, axis)
    if not (sharp := edges[_knees(spectrum, edges, _WIDE) > _LEAST_KNEE]).size:
        return width
    # Linear interpolation repeats the spectrum, with further knees. The first one is the edge of the band.
    first = sharp[sharp <= sharp[0] * (1 + _WIDE)]
    return 2 * int(first[_knees(spectrum, first, _NARROW).argmax()] - _WINDOW_BLUR)


def _log_spectrum(array: np.ndarray, axis: int) -> np.ndarray:
    """Log10 of the mean power at each frequency from zero up. The window hides the image's own borders."""
    rows = np.moveaxis(array, axis, -1)[::2].astype(np.float32, order="C")
    rows -= rows.mean()
    rows /= np.abs(rows).max() or 1
    power = np.square(np.abs(np.fft.rfft(rows * np.hanning(rows.shape[-1]).astype(np.float32)))).mean((0, 1))
    return np.log10(power + 1e-9 * power.max() + 1e-30)  # below that lies only the noise of float32


def _knees(spectrum: np.ndarray, edges: np.ndarray, share: float) -> np.ndarray:
    """By how much the spectrum falls further just below each of the frequencies `edges` than just above it."""
    reach = np.minimum(np.maximum(np.round(share * edges).astype(int), 2), len(spectrum) - 1 - edges)
    below, above = spectrum[edges - reach] - spectrum[edges], spectrum[edges] - spectrum[edges + reach]
    return below - np.maximum(above, 0)
