"""One panel of estimates, each with ±2 standard errors."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from simstudy.reporting.plots.bounds import chosen_bounds
from simstudy.reporting.plots.estimator_styles import Style
from simstudy.reporting.plots.panels import PanelCurve, PanelPlan
from simstudy.reporting.plots.style import GREY
from simstudy.reporting.points import Point
from simstudy.reporting.views import View
from simstudy.validation import Array

_MOST_SIGNS = 40  # On one curve.


def numbers(points: Sequence[Point]) -> tuple[Array, Array]:
    """The values, with a gap where there is none, and twice their standard errors."""
    values, errors = np.array([(point.value, point.se) for point in points], dtype=float).T
    return np.where(np.isfinite(values), values, np.nan), 2 * np.where(np.isfinite(errors), errors, 0)


def mark(axes: Axes, points: Sequence[Point], xs: Iterable[float], ys: Iterable[float]) -> None:
    """The signs of caveats, beside the points that have them. On a crowded curve the legend alone has them."""
    marked = [(point.marks, x, y) for point, x, y in zip(points, xs, ys) if point.marks and np.isfinite(x + y)]
    if len(marked) <= _MOST_SIGNS:
        for marks, x, y in marked:
            axes.annotate(marks, (x, y), (3, 2), textcoords="offset points", fontsize=8).set_in_layout(False)


def reference_line(view: View, draw: Callable[..., Any]) -> None:
    level = 1 if view.statistic.baseline else view.ranking.target
    if level is not None:
        draw(level, color=GREY, lw=0.6, zorder=0)


def extent(view: View, points: Sequence[Point]) -> list[float]:
    """The numbers that the metric's axis must hold."""
    bounds = [point.record.bounds.get(name) or None for name in chosen_bounds(view) for point in points]
    values = [*(point.value for point in points), *bounds]
    return [value for value in values if value is not None and np.isfinite(value)]


def draw_curve(axes: Axes, plan: PanelPlan, curve: PanelCurve) -> None:
    values, errors = numbers(curve.points)
    style, colour = curve.style, curve.style["color"]
    if plan.x == "estimator":  # The estimators go down the side.
        axes.hlines([curve.rank], values - errors, values + errors, color=colour, lw=0.9)
        style = style | {"linestyle": "", "label": None}
        axes.plot(values, [curve.rank], **style)
        mark(axes, curve.points, values, [curve.rank])
        return
    if plan.position(curve.points[0]) is None:
        _draw_level(axes, values[0], errors[0], style)
        return
    xs = [plan.position(point) + curve.aside for point in curve.points]
    if plan.is_numeric and len(xs) > 1:
        axes.fill_between(xs, values - errors, values + errors, color=colour, alpha=0.2, lw=0)
    else:
        axes.vlines(xs, values - errors, values + errors, color=colour, lw=0.9)
    mark(axes, curve.points, xs, values)
    if not plan.is_numeric:
        style = style | {"linestyle": ""}
    axes.plot(xs, values, lw=1.1, markevery=0.07 if len(xs) > 15 else None, **style)


def _draw_level(axes: Axes, value: float, error: float, style: Style) -> None:
    """A rival that lacks the key on the axis is a horizontal line."""
    if np.isfinite(value):
        axes.axhspan(value - error, value + error, color=style["color"], alpha=0.2, lw=0)
    across: Style = {"transform": axes.get_yaxis_transform(), "markevery": [1, 4, 7]}
    axes.plot(np.linspace(0, 1, 9), np.full(9, value), lw=1.1, **across, **style)
