"""A fit to a user's data, and its shrinkage profile."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from simstudy.reporting.plots.style import BLACK, BLUE, GREY, TEXT_WIDTH, literal
from simstudy.validation import Array


def knee_of(x: Array) -> float | None:
    """The power of ten below which a logarithmic axis can turn linear. None if such an axis would show no more."""
    sizes = np.abs(x[x != 0])
    crowded_at_0 = np.quantile(np.unique(sizes), 0.1) < sizes.max() / 20
    return 10 ** np.floor(np.log10(sizes.min())) if crowded_at_0 else None


def draw(
    x: Array,
    y: Array,
    names: tuple[str, str],
    curve: dict[str, Array] | None,
    weights: Array,
    basis: str,
    knee: float | None = None,
) -> Figure:
    """Without a `curve`, x holds the fitted values. With a `knee`, its axis is logarithmic."""
    figure = Figure((TEXT_WIDTH, 3.2))
    left, right = figure.subplots(1, 2, width_ratios=[1.5, 1])
    if knee:
        _make_logarithmic(left, x, knee)
    size, alpha = (4, 0.8) if len(x) < 2000 else (1.5, max(0.05, 0.8 * (2000 / len(x)) ** 0.4))
    left.plot(x, y, ".", color=GREY, ms=size, mew=0, alpha=alpha, label="Data", zorder=0.5)
    if curve is None:
        ends = [x.min(), x.max()]
        left.plot(ends, ends, color=BLACK, lw=0.8, label="Equality")
    else:
        _draw_curve(left, curve)
    if x.dtype.kind == "M":
        left.xaxis.set_major_formatter(ConciseDateFormatter(left.xaxis.get_major_locator()))
    left.set(xlabel=literal(names[0]), ylabel=literal(names[1]), title="(a) Fit")
    figure.legend(loc="outside lower center", ncols=4, markerscale=4 / size)
    _draw_profile(right, weights, "Principal component" if basis == "svd" else f"{basis.capitalize()} term")
    return figure


def _make_logarithmic(axes: Axes, x: Array, knee: float) -> None:
    if x.min() > 0:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=knee)
        axes.xaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]


def _draw_curve(axes: Axes, curve: dict[str, Array]) -> None:
    axes.plot(curve["x"], curve["fitted"], color=BLUE, label="Posterior mean")
    axes.fill_between(curve["x"], curve["lower"], curve["upper"], color=BLUE, alpha=0.2, lw=0, label="95% interval")
    if "prediction_lower" in curve:
        axes.plot(curve["x"], curve["prediction_lower"], "--", color=BLUE, lw=0.6, label="95% prediction interval")
        axes.plot(curve["x"], curve["prediction_upper"], "--", color=BLUE, lw=0.6)


def _draw_profile(axes: Axes, weights: Array, term: str) -> None:
    shown = weights[: max(12, 2 * (np.flatnonzero(weights > 0.01).max(initial=0) + 1))]
    if len(shown):
        axes.stairs(shown, np.arange(len(shown) + 1) + 0.5, fill=True, fc=(BLUE, 0.45), ec=BLUE)
    axes.set(xlabel=term, ylabel="Kept fraction", ylim=(0, 1.03), title="(b) Shrinkage profile")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
