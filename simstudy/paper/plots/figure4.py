"""Xu's variance estimates from the least concave majorant."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from simstudy.reporting.plots.style import BLACK, BLUE, GREY, TEXT_WIDTH, VERMILION


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure((TEXT_WIDTH, 3.3))
    left, right = figure.subplots(1, 2)
    i = table["i"]
    left.plot(i, np.log(table["cusum"]), ".", color=GREY, ms=5, label=r"CUSUM $\eta_r$ of $X_i^2$")
    left.plot(i, np.log(table["majorant"]), color=BLUE, label="Least concave majorant")
    left.set(xscale="log", xlabel="$r$", ylabel=r"$\log\,\eta_r$", title="(a) Cumulative sum and its majorant")

    right.plot(i, table["x_squared"], ".", color=GREY, ms=2, alpha=0.6, label="$X_i^2$")
    right.plot(i, table["true_variance"], "--", color=BLACK, lw=1, label=r"True $\tau_i^2$")
    positive = table["estimate"].where(table["estimate"] > 0)
    right.plot(i, positive, color=BLUE, drawstyle="steps-mid", label=r"Estimate $\hat\tau_i^2$")
    right.set(xscale="log", yscale="log", xlabel="$i$", ylabel="Variance", title="(b) True and estimated variances")
    zeros = i[positive.isna()]
    if len(zeros):  # A log axis has no 0, so these sit on its lower edge.
        style = {"color": VERMILION, "ms": 4, "clip_on": False, "transform": right.get_xaxis_transform()}
        right.plot(zeros, np.full(len(zeros), 0.015), "v", label=r"$\hat\tau_i^2 = 0$", **style)
    left.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2))
    right.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    return figure
