"""A season that starts, stops or changes abruptly. Over all of x it looks like several waves of close periods."""

import numpy as np

from simstudy.checks import Array
from simstudy.regression.periods import likely_cycles
from simstudy.regression.seasons import Seasons
from simstudy.regression.spline import Splines
from simstudy.regression.waves import ENDLESS, lasting

_CLOSE = 5  # Cycles over the range of x.
_MOST_ROWS, _KNOTS = 2**17, 100


def likely_change(x: Array, swings: Array, weights: Array, seasons: Seasons) -> float | None:
    """The x on whose two sides one wave each takes up most of the `swings`, if the seasons have close periods."""
    cycles, sizes = seasons.table[:, 0], np.linalg.norm(seasons.beta.reshape(-1, 4), axis=1)
    crowded = np.sum(np.abs(cycles[:, None] - cycles) < _CLOSE, axis=1) > 1
    harmonic = np.isclose(cycles / cycles[0], np.rint(cycles / cycles[0]), 0, 1e-9).all()
    if harmonic or not crowded.any():
        return None
    x, swings, weights = (each[:: 1 + len(x) // _MOST_ROWS] for each in (x, swings, weights))
    before, after, mass = np.zeros(len(x) - 1), np.zeros(len(x) - 1), np.cumsum(weights)
    for frequency in cycles[(crowded * sizes).argmax()] + np.arange(-2, 2.1, 0.25):
        sums = np.cumsum(weights * swings * np.exp(2j * np.pi * frequency * x))
        before = np.maximum(before, np.abs(sums[:-1]) ** 2 / mass[:-1])
        after = np.maximum(after, np.abs(sums[-1] - sums[:-1]) ** 2 / np.cumsum(weights[::-1])[-2::-1])
    return _best_cut(x, before + after)


def sharpened_change(x: Array, swings: Array, weights: Array, seasons: Seasons) -> float:
    """Where the earlier waves should give way to the later ones, now that both are known."""
    early, endless = seasons.table[:, 2] < ENDLESS, seasons._replace(table=lasting(seasons.table[:, 0]))
    first, second = (endless._replace(beta=seasons.beta * side.repeat(4)).at(x) for side in (early, ~early))
    return _best_cut(x, np.cumsum(weights * ((swings - second) ** 2 - (swings - first) ** 2))[:-1])


def _best_cut(x: Array, gains: Array) -> float:
    at = np.where(x[1:] > x[:-1], gains, -np.inf).argmax()
    return (x[at] + x[at + 1]) / 2


def waves_around(change: float, splines: Splines) -> Array:
    """A table of the waves that each side shows by itself."""
    tables = [np.empty((0, 3))]
    for side, span in ((splines.x < change, (-ENDLESS, change)), (splines.x > change, (change, ENDLESS))):
        x, knots = splines.x[side], splines.knots[(span[0] < splines.knots) & (splines.knots < span[1])]
        if len(knots) > 10:
            knots, length = np.union1d(x[0], knots[1 :: 1 + len(knots) // _KNOTS]), x[-1] - x[0]
            own = Splines((x - x[0]) / length, splines.y[side], splines.weights[side], (knots - x[0]) / length)
            tables.append(lasting(likely_cycles(own, np.unique(own.x)) / length, *span))
    return np.concatenate(tables)
