"""Rows pooled by their x. The model needs only each cell's mean, and the scatter about it."""

from typing import NamedTuple

import numpy as np

from simstudy.regression.smoother import prior
from simstudy.regression.ties import count_copies, pooled, starts_of_ties
from simstudy.validation import Array

_TIED = 1e-4  # Of the steps nearby. Values of x that are closer differ by rounding alone.
_ENOUGH_TO_SHOW_COPIES = 10  # Among fewer different rows, all counts may well be even by chance.


class Cells(NamedTuple):
    """x rises. `scatter` is the weighted sum of squares within each cell, on `scatter_df` degrees of freedom."""

    x: Array
    y: Array
    weights: Array
    scatter: Array
    scatter_df: Array
    rounding_variance: float
    y_variance: float  # Of the rows, as the noise of a row of weight 1 about a constant.
    may_share_errors: bool
    are_replicated: Array
    y_limits: tuple[float, float]  # Of the rows.

    @property
    def are_rare_events(self) -> bool:
        """Whether y varies less than the errors of rounding it would, as 0 and 1 do when under 9% are 1."""
        return self.y_variance < self.rounding_variance


def one_copy(x: Array, y: Array, weights: Array) -> Array:
    """The indices of the rows by rising x. Of a table that was given several times over, they take one copy."""
    order = np.argsort(x)
    if np.diff(x[order]).all():
        return order
    order = np.lexsort((weights, y, x))
    is_new = np.diff(np.c_[x, y, weights][order], axis=0).any(axis=1)
    counts = np.diff(np.flatnonzero(np.r_[True, is_new, True]))
    if len(counts) < _ENOUGH_TO_SHOW_COPIES:
        return order
    return order[:: np.gcd.reduce(counts)]


def cells_of(x: Array, y: Array, weights: Array) -> Cells:
    """x rises. Copies of a row add to its weight, but bring no degrees of freedom."""
    is_first = starts_of_ties(x, _TIED)
    groups, starts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
    counts_as_row = np.ones(len(x))
    if count_copies(y, groups):
        order = np.lexsort((y, groups))
        counts_as_row[1:] = is_first[1:] | (np.diff(y[order]) != 0)
        weights = weights * counts_as_row.mean()

    neighbours = _harmless_pooling(starts, y, weights)
    are_replicated = np.add.reduceat(counts_as_row, starts)[::neighbours] > 1
    starts = starts[::neighbours]
    totals, means, scatter = _pooled_y(starts, y, weights)
    sizes = np.diff(starts, append=len(x))
    places = x[starts] + pooled(starts, weights, x - np.repeat(x[starts], sizes))[1]
    scatter_df = np.add.reduceat(counts_as_row, starts) - 1
    may_share_errors = neighbours == 1 and bool(scatter_df.any()) and not _look_planned(places)
    rounding, limits = _rounding_variance(y, counts_as_row), (y.min(), y.max())
    spread = float(weights @ (y - np.average(y, weights=weights)) ** 2 / (counts_as_row.sum() - 1))
    return Cells(places, means, totals, scatter, scatter_df, rounding, spread, may_share_errors, are_replicated, limits)


def _pooled_y(starts: Array, y: Array, weights: Array) -> tuple[Array, Array, Array]:
    totals, means = pooled(starts, weights, y)
    deviations = y - np.repeat(means, np.diff(starts, append=len(y)))
    return totals, means, np.add.reduceat(weights * deviations**2, starts)


def _harmless_pooling(starts: Array, y: Array, weights: Array) -> int:
    """How many neighbouring x go into a cell. Fewer do if they scatter more than pairs, which shows fine detail."""

    def variance(neighbours: int) -> float:
        return _pooled_y(starts[::neighbours], y, weights)[2].sum() / (len(y) - len(starts[::neighbours]))

    neighbours, fewest = -(-len(starts) // prior.USUAL_CELLS), -(-len(starts) // prior.MOST_CELLS)
    if neighbours <= 2:
        return 1
    allowed = variance(2) * (1 + 6 / np.sqrt(len(y)))  # Four standard errors.
    while neighbours > fewest and (neighbours == 2 or variance(neighbours) > allowed):
        neighbours = max(neighbours // 2, fewest)
    return neighbours


def _look_planned(levels: Array) -> bool:
    """Few levels, at steps that are about even or grow about evenly."""
    if len(levels) >= prior.FEW_LEVELS:
        return False
    return len(levels) < prior.FEW_LEVELS / 2 or bool(np.abs(np.diff(np.log(np.diff(levels)), 2)).mean() < 1)


def _rounding_variance(y: Array, counts_as_row: Array) -> float:
    """Values that repeat show that y is rounded, and its least step shows how much."""
    values = np.unique(y)
    if len(values) >= counts_as_row.sum():
        return 0.0
    return float(np.diff(values).min() ** 2 / 12)
