"""The nested-loop plot of Rücker and Schwarzer (2014): every setting of a factorial study along one axis."""

import numpy as np

from simstudy.reporting.plots import canvas as sheet
from simstudy.reporting.plots.curves import mark, numbers, reference_line, with_marks
from simstudy.reporting.plots.estimator_styles import looks
from simstudy.reporting.plots.style import GREY, TEXT_WIDTH
from simstudy.reporting.shown import Grid, Point, caveat_notes
from simstudy.reporting.tables.layout import ordered
from simstudy.validation import InputError


def _one_line(key: str, values: list[str]) -> str:
    """A key with its values, or with as many of them as fit."""
    lists = [values] * (len(values) <= 10) + [[*values[:n], "…", values[-1]] for n in (3, 1) if len(values) > n + 1]
    texts = [sheet.fitted(f"{key}: {', '.join(each)}", TEXT_WIDTH - 1.3, 8.5) for each in lists]
    return next((text for text in texts if "\n" not in text), texts[-1].partition("\n")[0] + " …")


def nested_loop(grid: Grid, outer: list[str]) -> sheet.Sheet:
    """The keys in `outer` change slowest. A staircase under the plot shows the value of each key."""
    keys = [key for key in dict.fromkeys([*outer, *grid.keys]) if key in grid.keys]
    if not keys:
        raise InputError("a nested-loop plot needs a swept key, and these settings have none")
    places = [point.at for point in grid.points]
    position = {setting: index for index, setting in enumerate(ordered(places, keys))}
    edges = np.arange(len(position) + 1)
    figure = sheet.Sheet((TEXT_WIDTH, 3 + 0.36 * len(keys)))
    axes, guide = figure.subplots(2, sharex=True, height_ratios=(2.9, 0.36 * len(keys)))
    look = looks(record.label for record in grid.results.records)
    by_method: dict[str, list[Point]] = {label: [] for label in grid.methods}
    for point in grid.points:
        by_method[point.record.label].append(point)
    for rank, (label, points) in enumerate(by_method.items()):
        where = np.array([position[tuple(point.at[key] for key in keys)] for point in points])
        values, errors = np.full((2, len(position)), np.nan)
        values[where], errors[where] = numbers(points)
        band = {"color": look[label]["color"], "alpha": 0.2, "lw": 0, "rasterized": len(position) > 200}
        sides, twice = np.repeat(edges, 2)[1:-1], np.repeat([values, errors], 2, axis=1)
        axes.fill_between(sides, twice[0] - twice[1], twice[0] + twice[1], **band)
        # Each step has a point in its middle, for the marker.
        stride = max(1, len(position) // 14)
        style = look[label] | {"markevery": (3 * (rank * stride // len(by_method)) + 1, 3 * stride)}
        style |= {"lw": 1} if len(position) <= 100 else {"lw": 0.5, "linestyle": "-"}
        name = with_marks(grid.methods[label], points)
        axes.plot(np.add.outer(edges[:-1], [0, 0.5, 1]).ravel(), np.repeat(values, 3), label=name, **style)
        mark(axes, points, where + 0.5, values[where])
    reference_line(grid, axes.axhline)
    sheet.scale(axes.yaxis, [point.value for point in grid.points if point.value is not None])
    axes.set(xlim=(0, len(position)), xticks=[], ylabel=sheet.fitted(grid.title, 2.7, 10))
    for line, key in enumerate(keys):
        rank_of = {value: index for index, (value,) in enumerate(ordered(places, [key]))}
        stairs = np.array([rank_of[setting[line]] for setting in position]) / max(len(rank_of) - 1, 1)
        guide.step(edges, 0.42 * np.append(stairs, stairs[-1]) - line, where="post", color=GREY, lw=0.7)
        shown = ["none" if value is None else grid.labels.value(key, value) for value in rank_of]
        text = guide.text(0, 0.5 - line, _one_line(grid.labels.key(key), shown), fontsize=8.5)
        text.set(va="bottom", in_layout=False)
    guide.set_ylim(0.9 - len(keys), 0.95)
    guide.set_axis_off()
    return sheet.finish(figure, [*grid.left_out, *caveat_notes(grid.points)])
