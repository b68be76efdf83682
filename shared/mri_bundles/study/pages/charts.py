"""One look for all charts, and saving them for the page and for a paper."""

from dataclasses import dataclass
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from mri_bundles.io.files import atomic

# Okabe and Ito's colours, which stay apart under colour blindness; the first is R1's.
COLOURS = ("#333333", "#E69F00", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#8C6D31")
MARKERS = "osD^v<>P"
PAGE_INCHES = 7.2
style = mpl.rc_context(
    {
        "font.size": 8.5,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": "#888888",
        "figure.constrained_layout.use": True,
        "legend.frameon": False,
        "text.parse_math": False,  # an arm's name stays text
        "pdf.fonttype": 42,
    }
)


def colour(index: int) -> str:
    """The colour of the study's arm number `index`, where R1 is 0."""
    return COLOURS[index and 1 + (index - 1) % (len(COLOURS) - 1)]


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


@dataclass(frozen=True)
class Chart:
    """A figure's file content, by format."""

    name: str
    pdf: bytes
    png: bytes


@style
def publish(figure: Figure, stem: Path) -> Chart:
    """Save `stem`.pdf as vectors and `stem`.png at 300 dpi, and return the chart for the page."""
    files = {}
    for kind in ("png", "pdf"):
        with atomic(stem.with_suffix(f".{kind}")) as partial:
            figure.savefig(partial, dpi=300)
            files[kind] = partial.read_bytes()
        figure.set_layout_engine("none")  # laying out is half the work, and once will do
    return Chart(stem.name, **files)
