"""One panel of Tukey's box plots over the replicates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba

from simstudy.reporting.plots.canvas import is_wide
from simstudy.reporting.plots.curves import mark
from simstudy.reporting.plots.panels import PanelCurve, PanelPlan
from simstudy.reporting.points import Point, counted
from simstudy.reporting.tables.notes import replicate_range
from simstudy.reporting.views import View
from simstudy.results.statistics import shared
from simstudy.validation import Array, InputError

_MOST_OUTLIERS = 200  # Of one box. More would only overlap.
_MARKED = {"mean": "mean", "median": "median", "rmse": "root of the mean"}


def _divides_by_zero(view: View, point: Point) -> bool:
    return point.base is not None and bool((view.results.values(point.base, view.statistic.metric) == 0).any())


def _replicate_values(view: View, point: Point) -> Array:
    """With a baseline, the ratio in each replicate. Under `rmse`, their square roots."""
    if _divides_by_zero(view, point):  # The other replicates alone would be those in which the baseline did badly.
        return np.empty(0)
    values = view.results.values(point.record, view.statistic.metric)
    if point.base is not None:
        values = np.divide(*shared(values, view.results.values(point.base, view.statistic.metric)))
    values = values[np.isfinite(values)]
    return np.sqrt(values) if view.statistic.summary == "rmse" else values


def extent(view: View, points: Sequence[Point]) -> list[float]:
    """The numbers that the metric's axis must hold. Ratios, and boxes of very different sizes, call for a logarithm."""
    samples = [values for point in points if len(values := _replicate_values(view, point))]
    ends = [float(end) for values in samples for end in (values.min(), values.max())]
    differ = view.statistic.baseline is not None or is_wide(float(np.median(values)) for values in samples)
    if is_wide(ends) and not differ:
        return [0.0, *ends]  # With 0, the axis is linear.
    return ends


def for_boxes(view: View) -> View:
    """A box shows no standard error, so it needs no caveat on one. Settings that can have no box get a note."""
    points = [
        point._replace(caveats=[caveat for caveat in point.caveats if caveat.kind != "unusable_se"])
        for point in view.points
    ]
    if not has_boxes(view):
        raise InputError("the baseline is 0 in some replicates, so their ratios have no box; draw the boxes without it")
    blank = sum(_divides_by_zero(view, rivals[0]) for rivals in view.settings.values())
    notes = [f"Blank: {counted(blank, 'setting')} where the baseline is 0 in some replicates."] if blank else []
    return replace(view, points=points, left_out=[*view.left_out, *notes])


def has_boxes(view: View) -> bool:
    return not all(_divides_by_zero(view, point) for point in view.points)


def title(view: View) -> str:
    """A box shows losses. Only their mean is a risk."""
    if view.statistic.metric != "risk" or "risk" in view.choices.labels:
        return view.title
    losses = {point.at["loss"] for point in view.points}
    name = view.labels.value("loss", losses.pop()) if len(losses) == 1 else "Loss"
    if view.statistic.summary == "rmse":
        name += " (square root)"
    return name + view.relative_to


def note(view: View) -> str:
    marked = _MARKED[view.statistic.summary]
    return (
        f"Boxes: median and quartiles of {replicate_range(view.points)}. "
        "Whiskers: the last values within 1.5 box lengths. "
        f"Markers: {'ratio of the ' + marked + 's' if view.statistic.baseline else marked}."
    )


class _Box(NamedTuple):
    low: float  # The end of the lower whisker.
    first: float  # The first quartile.
    median: float
    third: float
    high: float
    outliers: Array


def _box(values: Array) -> _Box:
    first, median, third = np.percentile(values, [25, 50, 75])
    reach = 1.5 * (third - first)
    is_inside = (values >= first - reach) & (values <= third + reach)
    outliers = np.sort(values[~is_inside])
    if len(outliers) > _MOST_OUTLIERS:
        outliers = outliers[np.linspace(0, len(outliers) - 1, _MOST_OUTLIERS).round().astype(int)]
    inside = values[is_inside]
    return _Box(inside.min(initial=first), first, median, third, inside.max(initial=third), outliers)


def draw_boxes(axes: Axes, plan: PanelPlan, curve: PanelCurve) -> None:
    drawn = [(point, values) for point in curve.points if len(values := _replicate_values(plan.view, point))]
    if not drawn:
        return
    points, samples = zip(*drawn)
    is_sideways = plan.x == "estimator"
    centres = np.array([curve.rank if is_sideways else plan.position(point) + curve.aside for point in points])
    half_width = 0.3 if is_sideways else 0.4 * plan.slot
    _draw_outlines(axes, list(map(_box, samples)), centres, half_width, curve.style["color"], is_sideways)
    summaries = np.array([point.value for point in points], dtype=float)
    style: dict[str, Any] = curve.style | {"linestyle": "", "markersize": 0.75 * curve.style["markersize"]}
    if is_sideways:  # The name down the side has the signs, and stands for the legend.
        style["label"] = None
        axes.plot(summaries, centres, **style)
    else:
        axes.plot(centres, summaries, **style)
        mark(axes, points, centres, [values.max() for values in samples])


def _draw_outlines(
    axes: Axes, boxes: list[_Box], centres: Array, half_width: float, colour: str, is_sideways: bool
) -> None:
    """Matplotlib's cost is for each artist, so all the medians are one line with gaps, and so are all the whiskers."""

    def placed(across: Array, values: Array) -> tuple[Array, Array]:
        return (values, across) if is_sideways else (across, values)

    def draw_segments(across: list[Array], values: list[Array], **style: Any) -> None:
        gaps = np.full(len(across[0]), np.nan)
        xs, ys = placed(np.column_stack([*across, gaps]).ravel(), np.column_stack([*values, gaps]).ravel())
        axes.plot(xs, ys, color=colour, **style)

    *numbers, outliers = zip(*boxes)
    low, first, median, third, high = np.array(numbers)
    left, right = centres - half_width, centres + half_width
    corners = placed(np.column_stack([left, right, right, left]), np.column_stack([first, first, third, third]))
    fill = to_rgba(colour, 0.2)
    axes.add_collection(PolyCollection(list(np.dstack(corners)), fc=fill, ec=colour, lw=0.7, joinstyle="miter"))
    draw_segments([left, right], [median, median], lw=1.3, solid_capstyle="butt")
    draw_segments([np.tile(centres, 2)] * 2, [np.r_[low, third], np.r_[first, high]], lw=0.7)
    dots: dict[str, Any] = {"ls": "", "marker": ".", "markersize": 2.5, "markeredgewidth": 0, "alpha": 0.6}
    axes.plot(*placed(np.repeat(centres, list(map(len, outliers))), np.concatenate(outliers)), color=colour, **dots)
