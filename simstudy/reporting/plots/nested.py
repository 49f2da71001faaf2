"""The nested-loop plot of Rücker and Schwarzer (2014): every setting of a factorial study along one axis."""

import numpy as np
from matplotlib.axes import Axes

from simstudy.reporting.plots import canvas
from simstudy.reporting.plots.curves import mark, numbers, reference_line
from simstudy.reporting.plots.estimator_styles import Style, estimator_styles
from simstudy.reporting.plots.panels import with_marks
from simstudy.reporting.plots.style import GREY, TEXT_WIDTH
from simstudy.reporting.points import Point, caveat_notes
from simstudy.reporting.tables.layout import ordered
from simstudy.reporting.views import Setting, View
from simstudy.validation import InputError


def nested_loop(view: View, outer: list[str]) -> canvas.JournalFigure:
    """The keys in `outer` change slowest. A staircase under the plot shows the value of each key."""
    keys = [key for key in dict.fromkeys([*outer, *view.keys]) if key in view.keys]
    if not keys:
        raise InputError("a nested-loop plot needs a swept key, and these settings have none")
    settings = ordered([point.at for point in view.points], keys)
    figure = canvas.JournalFigure((TEXT_WIDTH, 3 + 0.36 * len(keys)))
    axes, guide = figure.subplots(2, sharex=True, height_ratios=(2.9, 0.36 * len(keys)))
    _draw_methods(axes, view, keys, settings)
    reference_line(view, axes.axhline)
    canvas.scale(axes.yaxis, [point.value for point in view.points if point.value is not None])
    axes.set(xlim=(0, len(settings)), xticks=[], ylabel=canvas.fitted(view.title, 2.7, 10))
    _draw_staircases(guide, view, keys, settings)
    return canvas.finish(figure, [*view.left_out, *caveat_notes(view.points)])


def _draw_methods(axes: Axes, view: View, keys: list[str], settings: list[Setting]) -> None:
    position, count = {setting: index for index, setting in enumerate(settings)}, len(settings)
    styles = estimator_styles(record.label for record in view.results.records)
    by_method: dict[str, list[Point]] = {}
    for point in view.points:
        by_method.setdefault(point.record.label, []).append(point)
    for rank, (label, points) in enumerate(by_method.items()):
        where = np.array([position[tuple(point.at[key] for key in keys)] for point in points])
        values, errors = np.full((2, count), np.nan)
        values[where], errors[where] = numbers(points)
        sides = np.repeat(np.arange(count + 1), 2)[1:-1]
        lower, upper = np.repeat([values - errors, values + errors], 2, axis=1)
        axes.fill_between(sides, lower, upper, color=styles[label]["color"], alpha=0.2, lw=0, rasterized=count > 200)
        # Each step has a point in its middle, for the marker.
        stride = max(1, count // 14)
        style: Style = styles[label] | {"markevery": (3 * (rank * stride // len(by_method)) + 1, 3 * stride)}
        style |= {"lw": 1} if count <= 100 else {"lw": 0.5, "linestyle": "-"}
        name = with_marks(view.methods[label], points)
        axes.plot(np.add.outer(np.arange(count), [0, 0.5, 1]).ravel(), np.repeat(values, 3), label=name, **style)
        mark(axes, points, where + 0.5, values[where])


def _draw_staircases(guide: Axes, view: View, keys: list[str], settings: list[Setting]) -> None:
    places, edges = [point.at for point in view.points], np.arange(len(settings) + 1)
    for line, key in enumerate(keys):
        rank_of = {value: index for index, (value,) in enumerate(ordered(places, [key]))}
        stairs = np.array([rank_of[setting[line]] for setting in settings]) / max(len(rank_of) - 1, 1)
        guide.step(edges, 0.42 * np.append(stairs, stairs[-1]) - line, where="post", color=GREY, lw=0.7)
        shown = ["none" if value is None else view.labels.value(key, value) for value in rank_of]
        text = guide.text(0, 0.5 - line, _one_line(view.labels.key(key), shown), fontsize=8.5)
        text.set(va="bottom", in_layout=False)
    guide.set_ylim(0.9 - len(keys), 0.95)
    guide.set_axis_off()


def _one_line(key: str, values: list[str]) -> str:
    """A key with its values, or with as many of them as fit."""
    listings = [values] if len(values) <= 10 else []
    listings += [[*values[:count], "…", values[-1]] for count in (3, 1) if len(values) > count + 1]
    texts = [canvas.fitted(f"{key}: {', '.join(listing)}", TEXT_WIDTH - 1.3, 8.5) for listing in listings]
    return next((text for text in texts if "\n" not in text), texts[-1].partition("\n")[0] + " …")
