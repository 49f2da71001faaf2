"""Horseshoe posteriors under four treatments of σ and τ."""

import pandas as pd
from matplotlib.figure import Figure

from simstudy.reporting.plots.style import BLUE, TEXT_WIDTH


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure((TEXT_WIDTH, 4.6))
    grid = figure.subplots(2, 2, sharex=True)
    for letter, axes, (title, rows) in zip("abcd", grid.flat, table.groupby("title", sort=False)):
        axes.stairs(rows["mass"], [*rows["left"], rows["right"].iloc[-1]], fill=True, fc=(BLUE, 0.45), ec=BLUE, lw=0.7)
        first = rows.iloc[0]
        summary = (
            f"mean {first['posterior_mean']:.2f},   "
            rf"$P(|\theta_1| < {first['near_zero']:g}) = {first['probability_near_zero']:.3f}$"
        )
        axes.text(0.03, 0.97, summary, transform=axes.transAxes, va="top", fontsize=9)
        axes.set(title=f"({letter}) {title}", xlim=(first["left"], rows["right"].iloc[-1]))
        axes.set_ylim(0, 1.2 * rows["mass"].max() or 1)
    for axes in grid[1]:
        axes.set_xlabel(r"$\theta_1$")
    for axes in grid[:, 0]:
        axes.set_ylabel("Posterior mass of bin")
    return figure
