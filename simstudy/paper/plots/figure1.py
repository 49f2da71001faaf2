"""Two routes to the normal-means model."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from simstudy.reporting.plots.style import BLACK, BLUE, GREY, TEXT_WIDTH, VERMILION, look

_WIDTH, _HEIGHT = 0.45, 0.22
_BOXES = [
    (0.25, 0.88, BLUE, "Linear regression", r"$Y = X\beta + \varepsilon$"),
    (0.25, 0.52, BLUE, r"SVD, $X = UDV^{\top}$", r"$\hat\alpha_i \sim N(\alpha_i,\ \sigma^2\,/\,d_i^2)$"),
    (0.75, 0.88, VERMILION, "Polynomial regression", r"$f(x) = \Sigma_j\, \theta_j \psi_j(x)$"),
    (0.75, 0.52, VERMILION, "Orthogonal basis", r"$\hat\theta_j \sim N(\theta_j,\ \sigma^2\,/\,n)$"),
    (0.50, 0.12, BLACK, "Normal means", r"$Y_i \sim N(\theta_i,\ \lambda_i)$"),
]
_ARROWS = [(0.25, 0.77, 0.25, 0.63), (0.75, 0.77, 0.75, 0.63), (0.25, 0.41, 0.42, 0.23), (0.75, 0.41, 0.58, 0.23)]


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure((TEXT_WIDTH, 3.0))
    diagram, check = figure.subplots(1, 2, width_ratios=[1.35, 1])
    diagram.set(xlim=(0, 1), ylim=(0, 1), title="(a) Two routes to one model")
    diagram.set_axis_off()
    for x, y, colour, name, formula in _BOXES:
        corner = x - _WIDTH / 2, y - _HEIGHT / 2
        diagram.add_patch(
            FancyBboxPatch(corner, _WIDTH, _HEIGHT, "round,pad=0,rounding_size=0.02", fc=(colour, 0.07), ec=colour)
        )
        diagram.text(x, y + 0.045, name, ha="center", va="center")
        diagram.text(x, y - 0.05, formula, ha="center", va="center")
    for x, y, to_x, to_y in _ARROWS:
        diagram.annotate("", (to_x, to_y), (x, y), arrowprops={"arrowstyle": "-|>", "color": BLACK, "lw": 0.9})

    check.axline((0, 0), slope=1, color=GREY, lw=0.8)
    for index, (route, rows) in enumerate(table.groupby("route", sort=False)):
        spread = 2 * rows["quantile_se"]
        check.errorbar(
            rows["normal_quantile"], rows["quantile"], spread, ls="", ms=2.2, lw=0.7, label=route, **look(index)
        )
    check.set(xlabel="$N(0, 1)$ quantile", ylabel="Standardised coefficient error", title="(b) Both routes, simulated")
    check.legend(loc="upper left", handletextpad=0.1, borderaxespad=0)
    return figure
