"""Metrics against one key, as curves or boxes, in a panel for each setting of the other keys."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from simstudy.reporting.plots import boxes, canvas, curves
from simstudy.reporting.plots.bounds import draw_bounds
from simstudy.reporting.plots.panels import MOST_PANELS, PanelPlan, plan_panels
from simstudy.reporting.plots.style import TEXT_WIDTH
from simstudy.reporting.points import Point, caveat_notes
from simstudy.reporting.tables.page_fit import ems
from simstudy.reporting.views import View
from simstudy.validation import InputError

_PANEL_HEIGHTS = {1: 3, 2: 2.3, 3: 1.9, 4: 1.7}  # In inches, by the number of columns.
_LEAST_ROOM, _AMPLE_ROOM = 0.14, 0.35  # For the label of a tick, in inches.


class _Panel(NamedTuple):
    plan: PanelPlan
    title: str
    points: list[Point]
    extent: list[float]  # Of the metric's axis.
    is_shared: bool  # With the other panels of its metric.


def panel_plot(
    views: Sequence[View], x: str, facet: list[str] | None, most_panels: int | None = None
) -> canvas.JournalFigure:
    """The panels of each view follow those of the one before."""
    plans = _plans(views, x, facet, most_panels)
    panels = [panel for plan in plans for panel in _panels(plan)]
    if len(panels) > MOST_PANELS:
        raise InputError(f"a plot has at most {MOST_PANELS} panels, not {len(panels)}; narrow it with where or metric")
    columns = _columns(plans)
    figure, all_axes = _empty_figure(panels, columns)
    for axes, panel in zip(all_axes, panels):
        _draw(axes, panel, columns)
    _name_axes(figure, all_axes, panels, columns)
    if views[0].choices.kind == "box":
        return canvas.finish(figure, dict.fromkeys([*map(boxes.note, views), *_notes(plans)]), band=None)
    return canvas.finish(figure, dict.fromkeys(_notes(plans)))


def _plans(views: Sequence[View], x: str, facet: list[str] | None, most_panels: int | None) -> list[PanelPlan]:
    if views[0].choices.kind == "box":
        if x.startswith("estimator."):
            raise InputError(f"each value of {x} has its own box already; choose x=estimator or a key of the cells")
        views = list(map(boxes.for_boxes, views))
    beside = [point for view in views for point in view.points] if len(views) > 1 else []
    return [plan_panels(view, x, facet, most_panels, beside) for view in views]


def _notes(plans: Sequence[PanelPlan]) -> list[str]:
    points = [point for plan in plans for point in plan.points]
    return [*(note for plan in plans for note in plan.notes()), *caveat_notes(points)]


def _panels(plan: PanelPlan) -> list[_Panel]:
    view = plan.view
    extent = boxes.extent if view.choices.kind == "box" else curves.extent
    extents = [extent(view, points) for points in plan.panels.values()]
    is_shared = canvas.can_share(extents) if view.choices.share is None else view.choices.share
    whole = extent(view, plan.points)
    return [
        _Panel(plan, title, points, whole if is_shared else own, is_shared)
        for (title, points), own in zip(plan.panels.items(), extents)
    ]


def _columns(plans: Sequence[PanelPlan]) -> int:
    """Where it can, a line of panels holds one metric, or the values of the last key of the facet."""
    count = sum(len(plan.panels) for plan in plans)
    if len(plans) > 1 and len(plans[0].panels) in (2, 3, 4):
        return len(plans[0].panels)
    last = len({point.at[key] for point in plans[0].points for key in plans[0].facet[-1:]})
    if last in (2, 3, 4) and count % last == 0 and count > 4:
        return last
    return 2 if count == 4 else min(count, 3)


def _ticks(plan: PanelPlan, columns: int) -> tuple[range, list[str], int, float]:
    """Their positions, and what `side_by_side` gives. Of more numbers than fit, evenly spaced ones are named."""
    names, inches = plan.ticks(), (TEXT_WIDTH - 1.5) / columns
    step = 1
    if len(names) * _LEAST_ROOM > inches and plan.view.is_numeric(plan.x):
        step = math.ceil(len(names) * _AMPLE_ROOM / inches)
    return range(0, len(names), step), *canvas.side_by_side(names[::step], inches)


def _empty_figure(panels: list[_Panel], columns: int) -> tuple[canvas.JournalFigure, list[Axes]]:
    titles, first = [panel.title for panel in panels], panels[0].plan
    has_one_metric = first is panels[-1].plan
    shares_all = has_one_metric and panels[0].is_shared
    if first.x == "estimator":
        ticks = [canvas.fitted(name, 3) for name in first.curve_names]
        height = 0.6 + 0.18 * len(ticks) * (1 + max(tick.count("\n") for tick in ticks))
        margin = 0.9 + min(3, max(map(ems, first.curve_names)) / 8)
        figure, all_axes = canvas.panels(titles, columns, height, margin, sharex=shares_all, sharey=True)
    else:
        height = _PANEL_HEIGHTS[columns] + _ticks(first, columns)[-1]
        figure, all_axes = canvas.panels(titles, columns, height, sharey=shares_all)
    if not has_one_metric:
        _share_within_metrics(all_axes, panels)
    return figure, all_axes


def _share_within_metrics(all_axes: list[Axes], panels: list[_Panel]) -> None:
    leading: dict[PanelPlan, Axes] = {}
    for axes, panel in zip(all_axes, panels):
        leader = leading.setdefault(panel.plan, axes)
        if panel.is_shared and leader is not axes:
            share = axes.sharex if panel.plan.x == "estimator" else axes.sharey
            share(leader)


def _draw(axes: Axes, panel: _Panel, columns: int) -> None:
    plan = panel.plan
    draw_curve = boxes.draw_boxes if plan.view.choices.kind == "box" else curves.draw_curve
    for curve in plan.curves(panel.points):
        draw_curve(axes, plan, curve)
    draw_bounds(axes, plan, panel.points)
    if plan.x == "estimator":
        curves.reference_line(plan.view, axes.axvline)
        names = [canvas.fitted(name, 3) for name in plan.curve_names]
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.grid(axis="y", lw=0.3, color="0.88")
        canvas.scale(axes.xaxis, panel.extent)
        return
    curves.reference_line(plan.view, axes.axhline)
    if plan.is_numeric:
        canvas.scale(axes.xaxis, [point.at[plan.x] for point in panel.points if point.at[plan.x] is not None], True)
    else:
        positions, ticks, rotation, _ = _ticks(plan, columns)
        axes.set_xticks(positions, ticks, rotation=rotation)
        axes.set_xlim(-0.5, positions.stop - 0.5)
    canvas.scale(axes.yaxis, panel.extent)


def _name_axes(figure: canvas.JournalFigure, all_axes: list[Axes], panels: list[_Panel], columns: int) -> None:
    has_one_metric, lines = panels[0].plan is panels[-1].plan, math.ceil(len(panels) / columns)
    width, height = (TEXT_WIDTH - 2) / columns, figure.get_figheight() - 0.6
    for index, (axes, panel) in enumerate(zip(all_axes, panels)):
        plan, is_lowest = panel.plan, index + columns >= len(panels)
        if plan.x == "estimator":
            if is_lowest or not has_one_metric:
                axes.set_xlabel(canvas.fitted(_metric_name(plan.view), width, 10))
            continue
        if is_lowest:
            axes.set_xlabel(canvas.fitted(plan.axis_name(), width, 10))
        if has_one_metric and lines > 1:
            figure.supylabel(canvas.fitted(_metric_name(plan.view), height, 10), fontsize=10)
        elif index % columns == 0 or plan is not panels[index - 1].plan:
            axes.set_ylabel(canvas.fitted(_metric_name(plan.view), height / lines, 10))


def _metric_name(view: View) -> str:
    return boxes.title(view) if view.choices.kind == "box" else view.title
