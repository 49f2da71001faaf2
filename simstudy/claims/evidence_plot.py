"""The evidence for a claim: ratios along rays, or the two sides of each comparison."""

import math
import textwrap
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from simstudy.claims.findings import Finding
from simstudy.reporting.plots.style import BLUE, GREY, TEXT_WIDTH, VERMILION, literal, look
from simstudy.validation import Array

_SIDES = {
    "supported": ("holds", BLUE, "o"),
    "contradicted": ("fails", VERMILION, "X"),
    "inconclusive": ("undecided", GREY, "s"),
}
_COURSES = {"supported": ("bounded", "-"), "contradicted": ("grows", "--"), "inconclusive": ("undecided", ":")}
_NAMED_RAYS = 3


class EvidencePanel(NamedTuple):
    title: str
    finding: Finding


def draw(panels: list[EvidencePanel]) -> Figure:
    """Laid out by hand, since a report has dozens of these and automatic layout doubles their cost."""
    lines, legend = math.ceil(len(panels) / 2), 0.19 * (_NAMED_RAYS + 2)
    line_height = 3.2 + legend
    columns = min(2, len(panels))
    figure = Figure((TEXT_WIDTH * 0.575 * columns, lines * line_height))
    figure.set_layout_engine("none")
    for index, panel in enumerate(panels):
        bottom = ((lines - 1 - index // 2) * line_height + legend + 0.6) / (lines * line_height)
        axes = figure.add_axes(((0.2 + index % 2) / columns, bottom, 0.76 / columns, 2.1 / (lines * line_height)))
        axes.set_title(literal(panel.title), fontsize=9)
        if panel.finding.curves:
            _ratios(axes, panel.finding)
        elif panel.finding.sides:
            _sides(axes, panel.finding)
        else:
            axes.set_axis_off()
            continue
        axes.legend(loc="upper left", bbox_to_anchor=(-0.14, -0.22), fontsize=8, handlelength=2.6, labelspacing=0.35)
    return figure


def _scale(axes: Axes, which: str, values: Any) -> None:
    values = np.asarray(values, dtype=float)
    logarithmic = values.min() > 0 and values.max() > 30 * values.min()
    axes.set(**{f"{which}scale": "log" if logarithmic else "linear"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(LogLocator(numticks=6) if logarithmic else MaxNLocator(5))
    axis.set_minor_locator(NullLocator())
    if not logarithmic and which == "y" and values.min() >= 0:
        axes.set_ylim(-0.03 * values.max(), 1.1 * values.max() or 1)


def _ratios(axes: Axes, finding: Finding) -> None:
    named, others = finding.curves[:_NAMED_RAYS], finding.curves[_NAMED_RAYS:]
    for index, (curve, verdict) in enumerate(named):
        course, dashes = _COURSES[verdict]
        style = {"ls": dashes, "lw": 1.4, "ms": 3.5, **look(index)}
        axes.plot(curve.t, curve.ratio, label=literal(textwrap.fill(f"{curve.name}: {course}", 62)), **style)
        axes.vlines(curve.t, curve.ratio - 2 * curve.se, curve.ratio + 2 * curve.se, color=style["color"], lw=0.8)
    if others:
        counts = Counter(_COURSES[verdict][0] for _, verdict in others)
        label = "other directions: " + ", ".join(f"{course} ({count})" for course, count in counts.items())
        paths = [np.column_stack([curve.t, curve.ratio]) for curve, _ in others]
        styles = [_COURSES[verdict][1] for _, verdict in others]
        axes.add_collection(LineCollection(paths, colors=GREY, lw=0.5, linestyles=styles, label=label, zorder=1))
    _scale(axes, "x", np.concatenate([curve.t for curve, _ in finding.curves]))
    _frame_ratios(axes, np.concatenate([curve.ratio for curve, _ in finding.curves]), finding.limit)
    axes.set_xlabel("Size $t$ of the class")
    axes.set_ylabel(literal(textwrap.fill(finding.ratio_name, 40)), fontsize=9)


def _frame_ratios(axes: Axes, ratios: Array, limit: float | None) -> None:
    """Ratios that are infinite, or far below all that matter, fall outside the axes."""
    ratios = ratios[np.isfinite(ratios)]
    top, typical = (ratios.max(), np.median(ratios[ratios > 0])) if ratios.any() else (1, 1)
    if limit is not None:
        axes.axhline(limit, color="black", lw=0.7, label="the stated bound")
        top = max(top, limit)
    if top > 30 * typical:
        _scale(axes, "y", [typical / 20, top])
        axes.set_ylim(typical / 20, 3 * top)
    else:
        _scale(axes, "y", [0, top])


def _sides(axes: Axes, finding: Finding) -> None:
    everything = [value for sides in finding.sides for value in (sides.left, sides.right)]
    ends = min(everything), max(everything)
    axes.plot(ends, ends, color=GREY, lw=0.7, label="equality")
    for verdict, (word, colour, marker) in _SIDES.items():
        if chosen := [(sides.left, sides.right, sides.se) for sides in finding.sides if sides.verdict == verdict]:
            left, right, se = np.array(chosen, dtype=float).T
            axes.plot(right, left, marker, color=colour, ms=4, label=f"{word} ({len(chosen)})")
            axes.vlines(right[se > 0], (left - 2 * se)[se > 0], (left + 2 * se)[se > 0], color=colour, lw=0.8)
    for which in "xy":
        _scale(axes, which, everything)
    axes.set(xlabel="Right-hand side", ylabel="Left-hand side")
