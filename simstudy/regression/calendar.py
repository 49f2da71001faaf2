"""A period in whole steps of an even x, such as 12 months. Over a few cycles, it has no peak that stands out."""

import numpy as np
from scipy.special import betainc

from simstudy.regression.periods import MOST_WAVES
from simstudy.regression.spline import Splines
from simstudy.regression.ties import pooled
from simstudy.validation import Array

_FEW_STEPS = 11, 200
_CHANCE = 0.08
_USUAL = 4, 7, 12, 24  # Quarters, weekdays, months and hours.


def whole_periods(splines: Splines, distinct: Array) -> list[tuple[Array, float]]:
    """For the likeliest period, and the likeliest usual one: its harmonics, and minus its log prior probability."""
    if not _FEW_STEPS[0] <= len(distinct) <= _FEW_STEPS[1]:
        return []
    places = np.r_[0, np.cumsum(np.rint((steps := np.diff(distinct)) / np.median(steps)))]
    rounded = len(splines.x) > 2 * len(distinct) and len(distinct) < 0.9 * places[-1]  # A measurement, and no series.
    if rounded or np.abs(distinct * places[-1] - places).max() > 0.15:
        return []
    terms = splines.free, splines.free + 2
    rests = (splines.y - splines.function(splines.z * (np.arange(len(splines.z)) < each))(splines.x) for each in terms)
    weights, y, *left = pooled(np.searchsorted(splines.x, distinct), splines.weights, splines.y, *rests)
    periods = np.arange(3, min(int(places[-1] + 1) // 2, 2 * MOST_WAVES) + 1)
    tests = [_chances(periods, places, rest, weights, each) for rest, each in zip(left, terms)]
    # Differences are not upset by a shift in level, but need neighbours.
    adjacent, precisions = np.diff(places) == 1, 1 / (1 / weights[1:] + 1 / weights[:-1])
    tests.append(_chances(periods, places[1:][adjacent], np.diff(y)[adjacent], precisions[adjacent], 1))
    costs = np.where(usual := np.isin(periods, _USUAL), 1.0, 4.5)
    chances = np.min(tests, axis=0) * np.exp(costs)
    # One sine is the sharper test of a smooth season.
    powers = np.abs(weights * left[0] @ np.exp(2j * np.pi * places[:, None] / periods[usual])) ** 2
    shares = np.minimum(2 * powers / weights.sum() / (weights @ left[0] ** 2 + 1e-60), 1)
    of_usual = np.minimum(chances[usual], 10 * (1 - shares) ** (len(y) / 2 - 2))
    found = {chances.argmin(): chances.min(), np.flatnonzero(usual)[of_usual.argmin()]: of_usual.min()}
    return [
        (np.arange(1, periods[k] // 2 + 1) * places[-1] / periods[k], costs[k]) for k in found if found[k] < _CHANCE
    ]


def _chances(periods: Array, places: Array, y: Array, weights: Array, fitted: int) -> Array:
    """The F test of equal means by phase, for each period, where so many terms were `fitted` before."""
    y = y - weights @ y / (weights.sum() + 1e-300)
    cells = (places.astype(int)[:, None] % periods + np.cumsum(periods) - periods).ravel()
    totals, sums = (np.bincount(cells, each.repeat(len(periods)), periods.sum()) for each in (weights, weights * y))
    shares = np.add.reduceat(sums**2 / (totals + 1e-300), np.cumsum(periods) - periods) / (weights @ y**2 + 1e-60)
    left = len(y) - periods + 1 - fitted
    return np.where(left > 2, betainc(np.maximum(left, 1) / 2, (periods - 1) / 2, np.clip(1 - shares, 1e-20, 1)), 1)
