"""Each estimator's colour, marker and dashes."""

import zlib
from collections.abc import Iterable
from typing import Any

from simstudy.reporting.labels import DEFAULTS
from simstudy.reporting.plots.style import BLUE, GREEN, ORANGE, PURPLE, SKY, VERMILION

_COLOURS = [BLUE, VERMILION, GREEN, PURPLE, ORANGE, "#555555", "#332288", "#882255", SKY, "#999933", "#8C510A"]
_COLOURS += ["#8B4DE8", "#222222", "#3B4A00", "#C51BC5", "#EE3377", "#005A66"]
_MARKERS = "os^Dv<>*PXdp"
_FILLS = ("full", "none", "left", "bottom")
DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (2, 1)), (0, (4, 1, 1, 1, 1, 1)), (0, (8, 2)))
_SLOTS = len(_MARKERS) * len(_FILLS)

Style = dict[str, Any]  # Keywords of Matplotlib's `plot`.


def _filled(colour: str, fill: str) -> Style:
    return {"markerfacecolor": "white" if fill == "none" else colour, "fillstyle": "full" if fill == "none" else fill}


def refilled(style: Style, turn: int) -> Style:
    """The same colour and marker, filled in another way for each turn but the first."""
    others = [_filled(style["color"], fill) for fill in (*_FILLS, "right", "top")]
    return style | [{}, *(other for other in others if not other.items() <= style.items())][turn]


def _style(slot: int) -> Style:
    turn, place = divmod(slot, len(_MARKERS))
    marker, fill = _MARKERS[place], _FILLS[turn % len(_FILLS)]
    colour = _COLOURS[slot % len(_COLOURS)]
    return {
        "color": colour,
        "marker": marker,
        "markersize": {"*": 7, "D": 3.8, "s": 4, "P": 5.5, "X": 5.5, "p": 5.8}.get(marker, 4.8),
        "markeredgewidth": 0.7,
        "markerfacecoloralt": "white",
        **_filled(colour, fill),
        "linestyle": DASHES[(place + turn) % 4],
    }


def estimator_styles(labels: Iterable[str]) -> dict[str, Style]:
    """No two of 48 share a marker and its fill, so they differ in grey too.

    A built-in estimator has the same style in every study. Any other starts from a hash of its label, and moves on
    only if the study already uses that colour or marker.
    """
    labels = list(dict.fromkeys(labels))
    slots = {name: slot for slot, name in enumerate(DEFAULTS["estimators"]) if name in labels}

    def clashes(slot: int) -> list[int]:
        mine, used = _style(slot), list(map(_style, slots.values()))
        same = [sum(mine[trait] == style[trait] for style in used) for trait in ("color", "marker")]
        return [slot in slots.values(), *same]

    for label in labels:
        if label not in slots:
            start = zlib.crc32(label.encode(errors="replace")) % len(_MARKERS)
            crowded = len(slots) >= _SLOTS
            slots[label] = len(slots) if crowded else min(((start + n) % _SLOTS for n in range(_SLOTS)), key=clashes)
    return {label: _style(slot) for label, slot in slots.items()}
