"""A fit to a user's data, and its shrinkage profile."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from simstudy.checks import Array
from simstudy.plots.style import BLACK, BLUE, GREY, TEXT_WIDTH, literal


def draw(x: pd.Series, y: pd.Series, curve: pd.DataFrame | None, weights: Array, basis: str) -> Figure:
    """Without a `curve`, x holds the fitted values."""
    figure = Figure((TEXT_WIDTH, 3.2))
    left, right = figure.subplots(1, 2, width_ratios=[1.5, 1])
    left.plot(x.to_numpy(), y.to_numpy(), ".", color=GREY, ms=4 if len(x) < 2000 else 1, alpha=0.8, label="Data")
    if curve is None:
        ends = [x.min(), x.max()]
        left.plot(ends, ends, color=BLACK, lw=0.8, label="Equality")
    else:
        left.plot(curve["x"], curve["fitted"], color=BLUE, label="Posterior mean")
        left.fill_between(curve["x"], curve["lower"], curve["upper"], color=BLUE, alpha=0.2, lw=0, label="95% interval")
    left.set(xlabel=literal(str(x.name)), ylabel=literal(str(y.name)), title="(a) Fit")
    figure.legend(loc="outside lower center", ncols=3)

    shown = weights[: max(12, 2 * np.count_nonzero(weights))]
    if len(shown):
        right.stairs(shown, np.arange(len(shown) + 1) + 0.5, fill=True, fc=(BLUE, 0.45), ec=BLUE)
    term = "Principal component" if basis == "svd" else f"{basis.capitalize()} term"
    right.set(xlabel=term, ylabel="Kept fraction", ylim=(0, 1.03), title="(b) Shrinkage profile")
    right.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure
