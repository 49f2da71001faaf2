"""Risk against each swept key."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from simstudy.config.settings import GROUPS
from simstudy.plots.style import BLACK, GREY, TEXT_WIDTH, literal, look
from simstudy.results.records import display_label
from simstudy.results.results import Results, Row
from simstudy.results.text import cell_text

_MOST_PANELS = 12
_MOST_CURVES = 30
_BOUNDS = {
    "rate": ("rate of Theorem 7 or Corollary 26", BLACK, "--"),
    "rate_theorem23": ("rate of Theorem 23", BLACK, "-."),
    "lower_bound": ("minimax lower bound", BLACK, ":"),
    "oracle_risk": ("oracle risk", GREY, "-"),
}


class RiskPlot(NamedTuple):
    key: str
    figure: Figure
    caption: str


def risk_plots(study: Results) -> Iterator[RiskPlot]:
    failing = {row["label"] for row in study.rows if row["failures"]}
    rows = [row | {"failures": row["label"] in failing} for row in study.rows if row["risk"] is not None]
    numeric = [key for key in study.rows[0] if key.startswith("estimator.") and _numeric(rows, key)]
    drawn = False
    for key in [*study.swept, *numeric]:
        if panels := _panels(rows, key, study.swept, along=key):
            drawn = True
            yield _plot(key, panels, _numeric(rows, key))
    if rows and not drawn:
        yield _plot("estimator", _panels(rows, "estimator", study.swept, along=None), numeric=False)


def _numeric(rows: list[Row], key: str) -> bool:
    values = {row[key] for row in rows} - {None}
    return len(values) > 1 + key.startswith("estimator.") and all(isinstance(value, Real) for value in values)


def _panels(rows: list[Row], key: str, swept: list[str], along: str | None) -> dict[str, list[Row]]:
    """Rows grouped by the keys that stay fixed while `key` moves."""
    rows = [row for row in rows if row[key] is not None]

    def moves_with_key(other: str) -> bool:
        pairs = {(row[key], row[other]) for row in rows}
        follows = len(pairs) == len({pair[0] for pair in pairs}) and len({pair[1] for pair in pairs}) > 1
        return other.startswith(f"{key}.") or (follows and other not in GROUPS)

    fixed = [other for other in swept if other != key and not (along and moves_with_key(other))]
    panels = defaultdict(list)
    for row in rows:
        panels[", ".join(f"{other}={cell_text(row[other])}" for other in fixed if row[other] is not None)].append(row)
    return {title: group for title, group in panels.items() if not along or len({row[key] for row in group}) > 1}


def _curve_name(row: Row, key: str) -> str:
    label = row["label"]
    if key.startswith("estimator."):  # The label holds the key that is now on the axis.
        others = [part for part in label.removeprefix(row["estimator"]).strip("()").split(", ") if part]
        others = [part for part in others if not part.startswith(f"{key.partition('.')[2]}=")]
        label = row["estimator"] + f"({', '.join(others)})" * bool(others)
    return literal(display_label(label, row["form"]) + " (successes only)" * bool(row["failures"]))


def _plot(key: str, panels: dict[str, list[Row]], numeric: bool) -> RiskPlot:
    shown = dict(list(panels.items())[:_MOST_PANELS])
    names = list(dict.fromkeys(_curve_name(row, key if numeric else "") for rows in shown.values() for row in rows))
    caption = f"Risk against {key}, with ±2 standard errors."
    if len(panels) > _MOST_PANELS or len(names) > _MOST_CURVES:
        caption += f" At most {_MOST_PANELS} panels and {_MOST_CURVES} estimators are drawn; summary.csv has all."
    names = names[:_MOST_CURVES]
    columns = 1 if len(shown) == 1 else 2
    lines = math.ceil(len(shown) / columns)
    height = (3.2 if columns == 1 else 2.4) if numeric else 0.9 + 0.2 * len(names)
    legend_height = 0.2 * math.ceil((len(names) + 4) / 2) if numeric else 0.5
    figure = Figure((TEXT_WIDTH, lines * height + legend_height))
    grid = figure.subplots(lines, columns, squeeze=False, sharey=not numeric).ravel()
    values = list(dict.fromkeys(row[key] for rows in shown.values() for row in rows))
    for axes, (title, rows) in zip(grid, shown.items()):
        if numeric:
            _curves(axes, rows, key, names)
        else:
            _dots(axes, rows, key, names, [] if key == "estimator" else values)
        for axis in (axes.xaxis, axes.yaxis):
            _label_ticks(axis)
        axes.set_title(literal(textwrap.fill(title, 100 if columns == 1 else 44 if numeric else 34)), fontsize=9)
    for axes in grid[len(shown) :]:
        axes.remove()
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        entries |= dict(zip(*reversed(axes.get_legend_handles_labels())))
    if entries:
        wide = max(map(len, entries)) > 52
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=1 if wide else 2, handlelength=2.6)
    return RiskPlot(key, figure, caption)


def _label_ticks(axis: Axis) -> None:
    """A short log axis may hold a single power of ten, so it is labelled at 1 and 3."""
    axis.set_minor_formatter(NullFormatter())
    low, high = axis.get_view_interval()
    if axis.get_scale() == "log" and high < 150 * low:
        axis.set_major_locator(LogLocator(subs=(1, 3)))
        axis.set_major_formatter("{x:g}")


def _scale(values: list[float]) -> str:
    return "log" if min(values) > 0 and max(values) >= 15 * min(values) else "linear"


def _curves(axes: Axes, rows: list[Row], key: str, names: list[str]) -> None:
    rows = sorted(rows, key=lambda row: row[key])
    heights = [row["risk"] for row in rows]
    for index, name in enumerate(names):
        points = [(row[key], row["risk"], row["risk_se"] or 0) for row in rows if _curve_name(row, key) == name]
        if points:
            x, risk, se = np.array(points, dtype=float).T
            style: dict[str, Any] = {
                "ls": ("-", "--", ":")[index // 8 % 3],
                "ms": 3.5,
                "lw": 1.2,
                "markevery": max(1, len(x) // 25),
            }
            axes.plot(x, risk, label=name, **style, **look(index))
            axes.fill_between(x, risk - 2 * se, risk + 2 * se, color=look(index)["color"], alpha=0.2, lw=0)
    for column, (name, colour, dashes) in _BOUNDS.items():
        if bound := {row[key]: row[column] for row in rows if row[column]}:
            axes.plot(list(bound), list(bound.values()), color=colour, ls=dashes, lw=0.9, label=name, zorder=1)
            heights += bound.values()
    axes.set(xscale=_scale([row[key] for row in rows]), yscale=_scale(heights), xlabel=literal(key), ylabel="Risk")


def _dots(axes: Axes, rows: list[Row], key: str, names: list[str], values: list[Any]) -> None:
    rows = [row for row in rows if _curve_name(row, "") in names]
    for index, value in enumerate(values or [None]):
        chosen = [row for row in rows if not values or row[key] == value]
        if chosen:
            offset = 0.6 * ((index + 0.5) / max(len(values), 1) - 0.5)
            axes.errorbar(
                [row["risk"] for row in chosen],
                [names.index(_curve_name(row, "")) + offset for row in chosen],
                xerr=[2 * (row["risk_se"] or 0) for row in chosen],
                label=literal(f"{key}={cell_text(value)}") if values else None,
                **{"ls": "", "ms": 3, "lw": 0.8, **look(index)},
            )
    if not values and rows:
        for column, (name, colour, dashes) in _BOUNDS.items():
            if rows[0][column]:
                axes.axvline(rows[0][column], color=colour, ls=dashes, lw=0.9, label=name)
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel="Risk", xscale=_scale([row["risk"] for row in rows] or [0]))
    axes.grid(axis="y", lw=0.3)
