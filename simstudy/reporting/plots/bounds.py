"""The lines of the paper's rates, the minimax lower bounds and the linear oracle's risk."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from simstudy.reporting.plots.estimator_styles import Style
from simstudy.reporting.plots.panels import PanelPlan, grouped
from simstudy.reporting.plots.style import BLACK, GREY
from simstudy.reporting.points import Point
from simstudy.reporting.views import View
from simstudy.results.text import papers_rate
from simstudy.theory.rates import BOUNDS

_LINES = {
    "rate": (BLACK, (0, (7, 2.5))),
    "rate_corollary26": (BLACK, (0, (3, 3))),
    "rate_theorem23": (BLACK, (0, (7, 2, 1, 2))),
    "lower_bound": (BLACK, (0, (1, 2))),
    "minimax_bound": (BLACK, "-"),
    "oracle_risk": (GREY, "-"),
}


def chosen_bounds(view: View) -> list[str]:
    """They bound the mean loss, and nothing else. Unasked, they stand only beside the paper's own estimators."""
    statistic, chosen = view.statistic, view.choices.bounds
    if (statistic.metric, statistic.summary, statistic.baseline) != ("risk", "mean", None):
        return []
    if chosen is not None:
        return list(BOUNDS) if chosen is True else chosen or []
    rates = {papers_rate(point.record) for point in view.points} - {None}
    if not rates or view.choices.kind == "box":
        return []
    return [name for name in BOUNDS if name in rates or not name.startswith("rate")]


def _lines(plan: PanelPlan, points: list[Point]) -> Iterator[tuple[dict[Any, float], Style]]:
    """Each bound at the values of x where it holds. One column has the rates of two theorems, which are kept apart."""
    view = plan.view
    for name in chosen_bounds(view):
        holding: dict[str, dict[Any, float]] = defaultdict(dict)
        for point in points:
            if bound := point.record.bounds.get(name):
                is_sobolev = name == "rate" and point.at.get("signal") == "sobolev"
                holding["rate_corollary26" if is_sobolev else name][plan.position(point)] = bound
        for which, heights in holding.items():
            colour, dashes = _LINES[which]
            label = view.labels.name(name if name in view.choices.labels else which)
            yield heights, {"color": colour, "ls": dashes, "lw": 0.8, "zorder": 1, "label": label}


def draw_bounds(axes: Axes, plan: PanelPlan, points: list[Point]) -> None:
    for members in grouped(plan.view, points, plan.within).values():
        for heights, style in _lines(plan, members):
            if plan.x == "estimator":
                axes.axvline(max(heights.values()), **style)
            elif plan.x.startswith("estimator."):
                axes.axhline(max(heights.values()), **style)
            elif plan.is_numeric:
                xs, ys = zip(*sorted(heights.items()))
                axes.plot(xs, ys, marker="_" if len(xs) == 1 else "", **style)
            else:
                xs, ys = zip(*sorted(heights.items()))
                steps = np.repeat(ys, 3) * np.tile([1, 1, np.nan], len(xs))
                axes.plot(np.add.outer(xs, [-0.4, 0.4, 0.5]).ravel(), steps, **style)
