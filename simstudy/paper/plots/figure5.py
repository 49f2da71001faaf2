"""Ridge shrinkage profiles on a real design."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from simstudy.reporting.plots.style import BLUE, GREEN, SKY, TEXT_WIDTH, VERMILION, look


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure((0.7 * TEXT_WIDTH, 3.2))
    axes = figure.subplots()
    rules = list(table.groupby("rule", sort=False))
    for index, (rule, rows) in enumerate(rules):
        if index == len(rules) - 1:  # The adaptive rule.
            colour, dashes = VERMILION, "-"
        else:
            colour, dashes = (BLUE, SKY, GREEN)[index % 3], "--"
        marker = look(index)["marker"]
        curve, design = rows[rows["kind"] == "curve"], rows[rows["kind"] == "design"]
        axes.plot(curve["d"], curve["kappa"], color=colour, ls=dashes)
        axes.plot(design["d"], design["kappa"], color=colour, ls="", marker=marker)
        axes.plot([], [], color=colour, ls=dashes, marker=marker, label=f"${rule}$")
    axes.set(xscale="log", ylim=(-0.03, 1.03), xlabel="Singular value $d_i$")
    axes.set_ylabel(r"Kept fraction $\kappa_i = d_i^2\,/\,(d_i^2 + k_i)$")
    axes.set_xticks([0.1, 0.2, 0.5, 1, 2], ["0.1", "0.2", "0.5", "1", "2"])
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(loc="upper left", handlelength=3)
    return figure
