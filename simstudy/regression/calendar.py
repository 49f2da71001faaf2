"""A period in whole steps of an even x, such as 12 months. Over a few cycles, it has no peak that stands out."""

import numpy as np
from scipy.special import betainc

from simstudy.checks import Array
from simstudy.regression.periods import MOST_WAVES
from simstudy.regression.spline import Splines
from simstudy.regression.ties import pooled

_FEW_STEPS = 11, 200
_CHANCE = 1e-3


def whole_period(splines: Splines, distinct: Array) -> Array:
    """The frequencies of all its harmonics, if the means by phase differ."""
    if not _FEW_STEPS[0] <= len(distinct) <= _FEW_STEPS[1]:
        return np.empty(0)
    places = np.r_[0, np.cumsum(np.rint((steps := np.diff(distinct)) / np.median(steps)))]
    if np.abs(distinct * places[-1] - places).max() > 0.15:
        return np.empty(0)
    rest = splines.y - splines.function(splines.z * (np.arange(len(splines.z)) < splines.free + 2))(splines.x)
    weights, y, rest = pooled(np.searchsorted(splines.x, distinct), splines.weights, splines.y, rest)
    # Differences are not upset by a shift in level, but need neighbours.
    adjacent = np.diff(places) == 1
    differences = places[1:][adjacent], np.diff(y)[adjacent], 1 / (1 / weights[1:] + 1 / weights[:-1])[adjacent]
    periods = np.arange(3, min(len(distinct) // 2, 2 * MOST_WAVES) + 1)
    chances = np.minimum(_chances(periods, places, rest, weights, splines.free + 2), _chances(periods, *differences, 1))
    period = periods[chances.argmin()]
    return np.arange(1, period // 2 + 1) * places[-1] / period if chances.min() < _CHANCE else np.empty(0)


def _chances(periods: Array, places: Array, y: Array, weights: Array, fitted: int) -> Array:
    """The F test of equal means by phase, for each period, where so many terms were `fitted` before."""
    y = y - weights @ y / (weights.sum() + 1e-300)
    cells = (places.astype(int)[:, None] % periods + np.cumsum(periods) - periods).ravel()
    totals, sums = (np.bincount(cells, each.repeat(len(periods)), periods.sum()) for each in (weights, weights * y))
    shares = np.add.reduceat(sums**2 / (totals + 1e-300), np.cumsum(periods) - periods) / (weights @ y**2 + 1e-60)
    left = len(y) - periods + 1 - fitted
    return np.where(left > 2, betainc(np.maximum(left, 1) / 2, (periods - 1) / 2, np.clip(1 - shares, 1e-20, 1)), 1)
