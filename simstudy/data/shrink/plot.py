"""Raw and shrunk estimates with their intervals: a forest plot of a short table, and a long one by rank."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import blended_transform_factory

from simstudy.data.shrink.labels import decimals_for, interval_text, number_text, row_names
from simstudy.data.shrink.limits import Intervals
from simstudy.data.shrink.picture import Picture
from simstudy.data.shrink.rules import percent, pooled_centre
from simstudy.reporting.plots.style import BLACK, BLUE, GREY, TEXT_WIDTH, literal
from simstudy.validation import Array

MOST_IN_FOREST = 50
_MOST_RANKED = 150
_REACH = 5  # The axis ends at most this many times the width of the bulk of the rows away from it.
_FONT_SIZE = 8.5
_GAP, _LEAST_AXIS, _ABOVE, _BELOW = 0.14, 2.2, 0.08, 0.8  # Inches.


def forest(picture: Picture, table: pd.DataFrame) -> Figure:
    """The rows stand in their order, or as in `table`, which has the user's columns for the rows that are drawn."""
    count = len(table)
    rows = np.arange(count) if picture.order is None else np.argsort(picture.order, kind="stable")
    text = _forest_text(picture, table, rows)
    # The headings are on line 0, then come the rows, and half a line lower the two centres.
    lines = np.r_[np.arange(count + 1), count + 1.5, count + 2.5][: len(text[0])]
    widths = [max(map(_inches, column)) + _GAP for column in text]
    axis_width = max(TEXT_WIDTH - sum(widths) - 2 * _GAP, _LEAST_AXIS)
    axis_height = (lines[-1] + 1.2) * min(0.25, 8.2 / len(lines))
    width, height = sum(widths) + axis_width + 2 * _GAP, axis_height + _ABOVE + _BELOW
    figure = Figure((width, height))
    figure.set_layout_engine("none")
    axes = figure.add_axes(((_GAP + widths[0]) / width, _BELOW / height, axis_width / width, axis_height / height))

    diamonds = [(pooled_centre(picture.pooled, picture.level), GREY, "white"), (picture.centre, BLUE, BLUE)]
    _draw_rows(axes, picture, rows, lines[1 : count + 1], spacing=1, is_dense=False)
    for line, (centre, edge, face) in zip(lines[count + 1 :], diamonds):
        if centre is not None:
            middle, lower, upper = picture.on_axis(np.nan_to_num(centre, nan=centre.middle))
            heights = line + np.array([0, -0.3, 0, 0.3])
            axes.fill([lower, middle, upper, middle], heights, edgecolor=edge, facecolor=face, linewidth=0.9, zorder=3)
    axes.set(ylim=(lines[-1] + 0.7, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    _draw_references(axes, picture, from_top=1 / (lines[-1] + 1.2))

    across = blended_transform_factory(figure.transFigure, axes.transData)
    places = [(_GAP, "left"), (width - _GAP - widths[2], "right"), (width - _GAP, "right")]
    for column, (x, side) in zip(text, places):
        for line, cell in zip(lines, column):
            font: dict[str, Any] = {"size": _FONT_SIZE, "weight": "bold" if line == 0 else "normal"}
            figure.text(x / width, line, literal(cell), transform=across, ha=side, va="center_baseline", **font)
    for line in (0.5, count + 0.75):
        ends = [_GAP / width, 1 - _GAP / width]
        axes.plot(ends, [line, line], transform=across, color=BLACK, linewidth=0.5, clip_on=False, scalex=False)
    figure.text(_GAP / width, 0.12 / height, _heterogeneity(picture), size=_FONT_SIZE)
    figure.legend(loc="lower right", ncols=4, fontsize=_FONT_SIZE, columnspacing=1.2, handlelength=1.6)
    return figure


def ranked(picture: Picture) -> Figure:
    """The rows stand in their order, or by their shrunk estimates."""
    count = len(picture.raw.middle)
    ranks = np.linspace(0, count - 1, min(count, _MOST_RANKED)).round().astype(int)
    rows = np.argsort(-picture.shrunk.middle if picture.order is None else picture.order, kind="stable")[ranks]
    spacing = max(count / _MOST_RANKED, 1)

    figure = Figure((TEXT_WIDTH, 7.5))
    axes = figure.subplots()
    _draw_rows(axes, picture, rows, 1 + ranks, spacing, is_dense=True)
    _draw_references(axes, picture, from_top=0)
    title = f"Rank by {picture.columns.get('order', 'shrunk estimate')}"
    if len(rows) < count:
        title += f" ({len(rows)} of {count:,} rows, evenly spaced)"
    axes.set(ylabel=literal(title), ylim=(count + spacing, 1 - spacing))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    figure.legend(loc="outside lower center", ncols=4, title=f"With {percent(picture.level)} intervals")
    return figure


def _forest_text(picture: Picture, table: pd.DataFrame, rows: Array) -> list[list[str]]:
    """The columns of names, raw estimates and shrunk ones, from the heading down to the centres."""
    numeric = [name for role, name in picture.columns.items() if role != "order"]
    heading, names = row_names(table.iloc[rows], numeric)
    is_ratio = picture.scale == "log"
    decimals = decimals_for(picture.on_axis(picture.raw.upper) - picture.on_axis(picture.raw.lower))
    if is_ratio:
        decimals = max(decimals, 2)

    def written(interval: Any) -> str:
        middle, lower, upper = picture.on_axis(interval)
        return interval_text(middle, lower, upper, decimals, is_ratio)

    level, pooled = percent(picture.level), pooled_centre(picture.pooled, picture.level)
    pooled_name = "Pooled mean (REML)"
    if len(rows) < picture.rows_in_table:
        pooled_name = f"Pooled mean (REML; {len(rows)} of {picture.rows_in_table} rows)"
    text = [
        [heading, *names, pooled_name],
        [f"Raw [{level} CI]", *map(written, zip(*picture.raw.only(rows))), written(pooled)],
        [f"Shrunk [{level} interval]", *map(written, zip(*picture.shrunk.only(rows))), ""],
    ]
    if picture.centre is not None and picture.centre != pooled:
        for column, cell in zip(text, ("Centre", "", written(picture.centre))):
            column.append(cell)
    return text


def _heterogeneity(picture: Picture) -> str:
    tau = math.sqrt(picture.pooled.tau2)
    text = f"Heterogeneity: τ = {number_text(tau, decimals_for(np.array([tau])))}"
    if picture.scale == "log":
        text += " on the log scale"
    return f"{text}, I² = {picture.pooled.i2:.0%}"


def _inches(text: str) -> float:
    """In bold type, which is the wider."""
    font = FontProperties(size=_FONT_SIZE, weight="bold")
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / 72


def _draw_rows(axes: Axes, picture: Picture, rows: Array, lines: Array, spacing: float, is_dense: bool) -> None:
    raw, shrunk = picture.raw.only(rows), picture.shrunk.only(rows)
    diamonds = [] if is_dense else [*pooled_centre(picture.pooled, picture.level), *(picture.centre or ())]
    left, right = _axis_limits(raw, shrunk, diamonds)
    _label_axis(axes, picture, left, right)
    size, thickness = (1.8, 0.6) if is_dense else (3.2, 1.0)
    looks = (("Raw", raw, -0.19, GREY, "white", "s"), ("Shrunk", shrunk, 0.19, BLUE, BLUE, "o"))
    for label, intervals, side, colour, face, marker in looks:
        heights = lines + side * spacing
        lower, upper = (picture.on_axis(np.clip(ends, left, right)) for ends in intervals[1:])
        axes.hlines(heights, lower, upper, color=colour, linewidth=thickness)
        is_within = (left <= intervals.middle) & (intervals.middle <= right)
        middle = picture.on_axis(np.where(is_within, intervals.middle, np.nan))
        axes.plot(middle, heights, marker, color=colour, mfc=face, ms=size, mew=0.8 * thickness, label=label)
        for edge, arrow, is_cut in (
            (left, "<", np.fmin(intervals.lower, intervals.middle) < left),
            (right, ">", np.fmax(intervals.upper, intervals.middle) > right),
        ):
            if is_cut.any():
                edges = picture.on_axis(np.full(is_cut.sum(), edge))
                axes.plot(edges, heights[is_cut], arrow, color=colour, ms=3.5, clip_on=False)


def _axis_limits(raw: Intervals, shrunk: Intervals, diamonds: list[float]) -> tuple[float, float]:
    """One wild or vague row would flatten the others, so its interval is cut."""
    outer = math.ceil(len(shrunk.middle) / 10)
    bulk = np.r_[np.quantile(shrunk.middle, [0.25, 0.75]), np.sort(shrunk.middle)[outer:-outer]]
    half_length = np.median(raw.upper - raw.lower) / 2
    low, high = bulk.min() - half_length, bulk.max() + half_length
    ends = np.concatenate([*raw, *shrunk, diamonds])
    near = np.r_[low, high, ends[np.abs(ends - (low + high) / 2) < (_REACH + 0.5) * (high - low)]]
    if max(near.min(), -near.max()) < np.ptp(near):  # The value of no effect is near enough to show.
        near = np.append(near, 0)
    return near.min() - 0.04 * np.ptp(near), near.max() + 0.04 * np.ptp(near)


def _label_axis(axes: Axes, picture: Picture, left: float, right: float) -> None:
    name = literal(picture.axis_title)
    if picture.scale == "linear":
        axes.set(xlabel=name, xlim=(left, right))
        axes.ticklabel_format(axis="x", scilimits=(-4, 6))
        axes.locator_params(axis="x", nbins=5)
        return
    axes.set(xscale="log", xlabel=name, xlim=picture.on_axis([left, right]))
    decades = (right - left) / math.log(10)
    if decades < 0.8:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 2.4 else (1,), numticks=7))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(ticker.NullLocator())


def _draw_references(axes: Axes, picture: Picture, from_top: float) -> None:
    """Lines at no effect and at the centre. They begin this share of the height below the top."""
    axes.axvline(float(picture.on_axis(0.0)), ymax=1 - from_top, color=BLACK, linewidth=0.6, zorder=1)
    if picture.centre is not None:
        centre = float(picture.on_axis(picture.centre.middle))
        axes.axvline(centre, ymax=1 - from_top, color=BLUE, linewidth=0.7, linestyle=":", zorder=1, label="Centre")
