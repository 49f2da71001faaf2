"""Ridge shrinkage profiles on a real design."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from simstudy.reporting.plots.style import BLUE, GREEN, SKY, TEXT_WIDTH, VERMILION, look


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure((0.7 * TEXT_WIDTH, 3.2))
    axes = figure.subplots()
    plain_line: dict[str, Any] = {"marker": ""}
    plain_markers: dict[str, Any] = {"ls": ""}
    rules = list(table.groupby("rule", sort=False))
    for index, (rule, rows) in enumerate(rules):
        adaptive = index == len(rules) - 1
        style: dict[str, Any] = look(index) | {"color": VERMILION if adaptive else (BLUE, SKY, GREEN)[index % 3]}
        style["ls"] = "-" if adaptive else "--"
        curve, design = rows[rows["kind"] == "curve"], rows[rows["kind"] == "design"]
        axes.plot(curve["d"], curve["kappa"], **(style | plain_line))
        axes.plot(design["d"], design["kappa"], **(style | plain_markers))
        axes.plot([], [], label=f"${rule}$", **style)
    axes.set(xscale="log", ylim=(-0.03, 1.03), xlabel="Singular value $d_i$")
    axes.set_ylabel(r"Kept fraction $\kappa_i = d_i^2\,/\,(d_i^2 + k_i)$")
    axes.set_xticks([0.1, 0.2, 0.5, 1, 2], ["0.1", "0.2", "0.5", "1", "2"])
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(loc="upper left", handlelength=3)
    return figure
