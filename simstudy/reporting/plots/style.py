"""One look: Okabe and Ito's colour-blind safe colours, and fonts that ship with Matplotlib."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, BLACK, GREY = "#E69F00", "#56B4E9", "#000000", "#7F7F7F"
TEXT_WIDTH = 6.8  # Inches, the full width of a journal page.
FONTS = ["STIXGeneral", "DejaVu Sans"]

_COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, "#332288", "#999933")
_MARKERS = "os^Dv<>*PXh"
_SETTINGS = {
    "font.family": FONTS,
    "mathtext.fontset": "stix",
    "font.size": 10,
    "text.hinting": "no_hinting",  # So that one layout fits every format.
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    "svg.hashsalt": "simstudy",
}


@contextmanager
def journal_style() -> Iterator[None]:
    with matplotlib.style.context(_SETTINGS, after_reset=True):
        yield


def look(index: int) -> dict[str, Any]:
    """A colour and a marker, so that curves differ in print without colour too."""
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def literal(text: str) -> str:
    """Text that Matplotlib shows as it is: not as mathematics, and not hidden from a legend."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def rendered(figure: Figure, *names: str) -> dict[str, bytes]:
    """The content of each file, in the format that its name ends in."""
    files = {}
    for name in names:
        buffer, suffix = io.BytesIO(), name.rpartition(".")[2]
        figure.savefig(buffer, format=suffix, metadata={"CreationDate": None} if suffix == "pdf" else None)
        if figure.get_layout_engine():
            figure.set_layout_engine("none")  # Laid out once, for every format.
        files[name] = buffer.getvalue()
    return files


def data_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
