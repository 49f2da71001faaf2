"""The worst θ that was found, above the risk of each of its coordinates."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from simstudy.claims.worst_plan import WorstCase
from simstudy.reporting.plots.style import BLUE, GREY, TEXT_WIDTH, VERMILION, literal
from simstudy.validation import Array

_GREEK = {"lam": r"\lambda", "beta": r"\beta", "radius": r"\mathrm{radius}"}
_MOST_VECTOR_POINTS = 5000


def draw(case: WorstCase, theta: Array, risk: Array, risk_se: Array, caption: str) -> Figure:
    figure = Figure((TEXT_WIDTH, 4.4))
    above, below = figure.subplots(2, 1, sharex=True)
    symbols = ", ".join(f"${_GREEK.get(name, name)}$ = {value:g}" for name, value in case.point.items())
    figure.suptitle(f"{literal(case.label)} on {literal(case.class_name)}, with {symbols}", fontsize=10, wrap=True)

    _bars(above, theta, BLUE)
    above.axhline(0, color=GREY, lw=0.6)
    above.set(title=r"(a) The worst $\theta$ that was found", ylabel=r"$\theta_i$")

    _bars(below, risk, VERMILION)
    index, dense = np.arange(1, len(theta) + 1), len(theta) > _MOST_VECTOR_POINTS
    below.vlines(index, risk - 2 * risk_se, risk + 2 * risk_se, "black", lw=0.6, rasterized=dense, label="± 2 s.e.")
    if "model" not in case.cell:  # In a regression λ is not on the scale of the coefficients.
        below.axhline(case.point["lam"], color=GREY, lw=0.8, ls="--", label=r"Noise variance $\lambda$")
    below.set(title=f"(b) Squared error by coordinate: {caption}", xlabel="Coordinate $i$", ylim=(0, None))
    below.set_ylabel(r"$E(\hat\theta_i - \theta_i)^2$")
    figure.legend(loc="outside lower center", ncols=2)

    visible = np.flatnonzero(np.abs(theta) > 0.02 * np.abs(theta).max())
    if len(theta) >= 50 and len(visible) and visible[-1] < len(theta) / 5:  # A linear axis would squash them.
        below.set_xscale("log")
        below.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    else:
        below.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.align_ylabels()
    return figure


def _bars(axes: Axes, values: Array, colour: str) -> None:
    """The outline keeps a single coordinate visible among thousands."""
    edges = np.arange(len(values) + 1) + 0.5
    heights, dense = np.append(values, values[-1]), len(values) > _MOST_VECTOR_POINTS
    axes.fill_between(edges, heights, step="post", fc=(colour, 0.35), ec=colour, lw=0.8, rasterized=dense)
    axes.margins(x=0.01)
