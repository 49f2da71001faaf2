"""Quadrature over an unknown centre μ.

If a few rows decide it, its posterior can have long tails, and a narrow peak at each precise row or cluster of rows.
If many do, one peak is followed.
"""

from collections.abc import Callable

import numpy as np

from simstudy.validation import Array

_FEW = 25
_MOST_ROWS = 500
_STEP = 0.5
_NODES = _STEP * np.arange(-6, 7)  # Their sinh reaches 10.


def few_rows_decide(noise_var: Array) -> bool:
    """Whether the precisions amount to few equal ones, by Kish's count, in a table that can afford the quadrature."""
    precision = noise_var.min() / noise_var
    return len(noise_var) <= _MOST_ROWS and precision.sum() ** 2 < (_FEW - 0.5) * (precision**2).sum()


def grid_about_mode(mode: float, sd: float) -> tuple[Array, Array]:
    """For a single peak: values of μ, and the logs of their trapezoid weights."""
    return mode + sd * np.sinh(_NODES), np.log(_STEP * sd * np.cosh(_NODES))


def centre_grid(
    log_density: Callable[[Array], Array], y: Array, noise_var: Array, tolerance: float = 0.01
) -> tuple[Array, Array]:
    """Values of μ and the logs of their trapezoid weights. Cells are halved until none holds much mass or error."""
    precise = y[noise_var < np.sort(noise_var)[_FEW]] if len(y) > _FEW else y
    tails = (np.ptp(y) + np.sqrt(np.median(noise_var))) * 4.0 ** np.arange(-1, 6)
    nodes = np.unique(np.r_[precise, np.quantile(y, np.arange(9) / 8), y.min() - tails, y.max() + tails])
    values = log_density(nodes)
    while True:
        height, width = np.exp(values - values.max()), np.diff(nodes)
        mass, error = width * (height[1:] + height[:-1]) / 2, width * np.abs(np.diff(height))
        coarse = np.maximum(mass / 10, error) > tolerance * mass.sum()
        fresh = np.setdiff1d((nodes[:-1] + width / 2)[coarse], nodes)
        if not len(fresh):
            return nodes, np.log(np.append(width, 0) + np.append(0, width)) - np.log(2)
        places = np.searchsorted(nodes, fresh)
        nodes, values = np.insert(nodes, places, fresh), np.insert(values, places, log_density(fresh))
