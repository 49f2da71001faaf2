"""Raw and shrunk estimates with their 95% intervals."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

from simstudy.metrics import NORMAL_975
from simstudy.reporting.plots.style import BLACK, BLUE, GREY, TEXT_WIDTH, literal
from simstudy.validation import Array

_NAMED = 50  # Up to this many rows, each has its name on the axis.
_SHOWN = 150
_REACH = 5  # The axis ends at most this many times the width of the bulk of the rows away from it.


def draw(table: pd.DataFrame, names: list[Any], y: Array, se: Array, order: Array | None) -> Figure:
    """`table` is the result of `shrink`, and `names` are its columns of estimates, standard errors and any order."""
    count, mean, sd = len(y), table["mean"].to_numpy(), table["sd"].to_numpy()
    step, named = max(count / _SHOWN, 1), count <= _NAMED
    ranks = np.linspace(0, count - 1, min(count, _SHOWN)).round().astype(int)
    rows = np.argsort(-mean if order is None else order, kind="stable")[ranks]

    figure = Figure((TEXT_WIDTH, 1.3 + 0.19 * max(count, 6) if named else 7.5))
    axes = figure.subplots()
    for label, middle, spread, colour, side in (("Raw", y, se, GREY, -0.2), ("Shrunk", mean, sd, BLUE, 0.2)):
        axes.errorbar(
            middle[rows],
            1 + ranks + side * step,
            xerr=NORMAL_975 * spread[rows],
            fmt="o",
            color=colour,
            markerfacecolor="white" if label == "Raw" else colour,
            markersize=3.5 if named else 1.8,
            linewidth=1.1 if named else 0.6,
            label=f"{label}, with 95% interval",
        )
    _keep_to_the_bulk(axes, y[rows], se[rows], mean[rows], sd[rows], 1 + ranks)
    if table.attrs["centre"] is not None:
        axes.axvline(table.attrs["centre"], color=BLACK, linewidth=0.7, linestyle=":", label="Centre")
    axes.set(xlabel=literal(str(names[0])), ylim=(count + step, 1 - step))
    axes.ticklabel_format(axis="x", scilimits=(-5, 10))
    axes.locator_params(axis="x", nbins=6)
    if named:
        title, labels = _labels(table.iloc[rows, :-4], names)
        axes.set_yticks(
            1 + ranks, [literal(each if len(each) <= 40 else f"{each[:24]}…{each[-15:]}") for each in labels]
        )
    else:
        axes.yaxis.set_major_formatter("{x:,.0f}")
        title = f"Rank by {'shrunk estimate' if order is None else names[2]}"
        title += f" ({len(rows)} of {count:,} rows, evenly spaced)" * (len(rows) < count)
    axes.set_ylabel(literal(title))
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def _keep_to_the_bulk(axes: Axes, y: Array, se: Array, mean: Array, sd: Array, heights: Array) -> None:
    """One wild or vague row would flatten the others. Its interval is cut, and an arrowhead points to its estimate."""
    outer = math.ceil(len(mean) / 10)
    bulk = np.r_[np.quantile(mean, [0.25, 0.75]), np.sort(mean)[outer:-outer]]
    low, high = bulk.min() - 2 * np.median(se), bulk.max() + 2 * np.median(se)
    ends = np.concatenate([middle + z * spread for middle, spread in ((y, se), (mean, sd)) for z in (-2, 0, 2)])
    near = np.r_[low, high, ends[np.abs(ends - (low + high) / 2) < (_REACH + 0.5) * (high - low)]]
    left, right = near.min() - 0.05 * np.ptp(near), near.max() + 0.05 * np.ptp(near)
    axes.set_xlim(left, right)
    label = "Off the scale"
    for edge, marker, beyond in ((left, "<", np.minimum(y, mean) < left), (right, ">", np.maximum(y, mean) > right)):
        if beyond.any():
            places = np.full(beyond.sum(), edge), heights[beyond]
            axes.plot(*places, marker, color=BLACK, markersize=4, clip_on=False, label=label)
            label = ""


def _labels(table: pd.DataFrame, names: list[Any]) -> tuple[str, list[str]]:
    """The first other column that tells the rows apart in letters that our fonts have, or else the row numbers."""
    letters = get_font(findfont("DejaVu Sans")).get_charmap()
    for name, column in table.items():
        labels = [" ".join((f"{cell:.10g}" if isinstance(cell, float) else str(cell)).split()) for cell in column]
        if name not in names[:2] and len(set(labels)) == len(labels) and set(map(ord, "".join(labels))) <= set(letters):
            return str(name), labels
    return "Row", list(map(str, table.index))
