"""One panel of Tukey's box plots over the replicates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats
from matplotlib.colors import to_rgba
from matplotlib.patches import Polygon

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


def draw_boxes(axes: Axes, plan: PanelPlan, curve: PanelCurve) -> None:
    is_sideways = plan.x == "estimator"
    for point in curve.points:
        values = _replicate_values(plan.view, point)
        if not len(values):
            continue
        centre = curve.rank if is_sideways else plan.position(point) + curve.aside
        half_width = 0.3 if is_sideways else 0.4 * plan.slot
        _draw_box(axes, boxplot_stats(values)[0], centre, half_width, curve.style["color"], is_sideways)
        summary = np.nan if point.value is None else point.value
        x, y = (summary, centre) if is_sideways else (centre, summary)
        style = curve.style | {"linestyle": "", "markersize": 0.75 * curve.style["markersize"]}
        axes.plot([x], [y], **style | {"label": None} if is_sideways else style)
        if not is_sideways:  # Down the side, the name has the signs.
            mark(axes, [point], [centre], [values.max()])


def _draw_box(axes: Axes, box: dict[str, Any], centre: float, half_width: float, colour: str, sideways: bool) -> None:
    def placed(across: Any, values: Any) -> tuple[Any, Any]:
        return (values, across) if sideways else (across, values)

    left, right = centre - half_width, centre + half_width
    corners = placed([left, right, right, left], [box["q1"], box["q1"], box["q3"], box["q3"]])
    axes.add_patch(Polygon(np.column_stack(corners), facecolor=to_rgba(colour, 0.2), edgecolor=colour, lw=0.7))
    axes.plot(*placed([left, right], [box["med"], box["med"]]), color=colour, lw=1.3, solid_capstyle="butt")
    whiskers = [box["whislo"], box["q1"], np.nan, box["q3"], box["whishi"]]
    axes.plot(*placed(np.full(5, centre), whiskers), color=colour, lw=0.7)
    outliers = np.sort(box["fliers"])
    if len(outliers) > _MOST_OUTLIERS:
        outliers = outliers[np.linspace(0, len(outliers) - 1, _MOST_OUTLIERS).round().astype(int)]
    dots: dict[str, Any] = {"ls": "", "marker": ".", "markersize": 2.5, "markeredgewidth": 0, "alpha": 0.6}
    axes.plot(*placed(np.full(len(outliers), centre), outliers), color=colour, **dots)
