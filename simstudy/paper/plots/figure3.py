"""Deaton's ordered shrinkage of polynomial coefficients."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from simstudy.reporting.plots.style import BLACK, BLUE, GREY, TEXT_WIDTH, VERMILION


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure((TEXT_WIDTH, 3.2))
    left, right = figure.subplots(1, 2)
    rows = table[table["panel"] == "coefficients"]
    left.axhline(0, color=GREY, lw=0.5)
    left.hlines(rows["true"], rows["x"] - 0.42, rows["x"] + 0.42, color=BLACK, lw=1.1, label="True")
    left.plot(rows["x"] - 0.18, rows["least_squares"], "s", color=VERMILION, mfc="none", ms=3.5, label="Least squares")
    left.plot(rows["x"] + 0.18, rows["shrunk"], "o", color=BLUE, ms=3.5, label="Posterior mean")
    left.set(xlabel="Degree of the polynomial", ylabel=r"Coefficient $\theta_j$", title="(a) Coefficients")
    left.xaxis.set_major_locator(MaxNLocator(integer=True))

    rows = table[table["panel"] == "curve"]
    right.plot(rows["x"], rows["y"], ".", color=GREY, ms=3, alpha=0.7, label="Data")
    right.plot(rows["x"], rows["true"], color=BLACK, lw=1, label="True")
    right.plot(rows["x"], rows["least_squares"], "--", color=VERMILION, lw=1.1, label="Least squares")
    right.plot(rows["x"], rows["shrunk"], color=BLUE, lw=1.8, label="Posterior mean")
    right.set(xlabel="$x$", ylabel="$Y$", title="(b) Fitted curve")
    for axes in (left, right):
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    return figure
