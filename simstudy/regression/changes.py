"""A season that starts, stops or changes abruptly."""

from itertools import pairwise

import numpy as np
from scipy.interpolate import CubicSpline

from simstudy.regression.knots import spanning
from simstudy.regression.periods import Swings, likely_cycles
from simstudy.regression.seasons import Seasons
from simstudy.regression.spline import Splines
from simstudy.regression.waves import ENDLESS, lasting
from simstudy.validation import Array

_LEAST_CYCLES, _KNOTS = 5, 100
_AMPLE = 5000  # So many rows can tell a change from a drift, and make a false trial costly.
_CLEAR_GAIN = 20  # A χ².


def likely_change(swings: Swings | None) -> list[float]:
    """The x, if any, on whose two sides a wave each takes up clearly more of the swings than one wave throughout."""
    if not swings or swings.frequency < _LEAST_CYCLES:
        return []
    x, y, weights, frequency = swings
    before, after, wholes = np.zeros(len(x) - 1), np.zeros(len(x) - 1), []
    below, above = np.cumsum(weights)[:-1], np.cumsum(weights[::-1])[-2::-1]
    terms, step = weights * y * np.exp(2j * np.pi * (frequency - 1.5) * x), np.exp(2j * np.pi / 6 * x)
    slope = x - np.average(x, weights=weights)
    for _ in range(19):
        sums, drift, terms = np.cumsum(terms), 2 * abs(terms @ slope) ** 2 / (weights @ slope**2), terms * step
        before = np.maximum(before, 2 * np.abs(sums[:-1]) ** 2 / below)
        after = np.maximum(after, 2 * np.abs(sums[-1] - sums[:-1]) ** 2 / above)
        wholes.append(2 * abs(sums[-1]) ** 2 / weights.sum() + drift * (len(x) > _AMPLE))
    # Even a steady wave gains a little, as its frequency lies between those tried.
    best, whole = np.max(before + after), 1.01 * CubicSpline(range(19), wholes)(np.linspace(0, 18, 181)).max()
    clear = len(x) * (best - whole) > _CLEAR_GAIN * (weights @ y**2 - best)
    return [_best_cut(x, before + after)] if clear else []


def sharpened(changes: list[float], swings: Swings, seasons: Seasons) -> list[float]:
    """Where earlier waves should give way to later ones, now that both are known."""
    endless, edges = seasons._replace(table=lasting(seasons.table[:, 0])), [-ENDLESS, *changes, ENDLESS]
    for k, change in enumerate(changes):
        x, y, weights = (each[(edges[k] < swings.x) & (swings.x <= edges[k + 2])] for each in swings[:3])
        sides = (seasons.table[:, column] == change for column in (2, 1))
        first, second = (endless._replace(beta=seasons.beta * side.repeat(4)).at(x) for side in sides)
        if len(x) and x[0] < x[-1]:
            edges[k + 1] = _best_cut(x, np.cumsum(weights * ((y - second) ** 2 - (y - first) ** 2))[:-1])
    return edges[1:-1]


def _best_cut(x: Array, gains: Array) -> float:
    at = np.where(x[1:] > x[:-1], gains, -np.inf).argmax()
    return (x[at] + x[at + 1]) / 2


def waves_between(changes: list[float], splines: Splines) -> tuple[Array, list[float]]:
    """A table of the waves that each part shows by itself, and any further changes. A short part borrows its waves."""
    spans, found, further = list(pairwise([-ENDLESS, *changes, ENDLESS])), [], []
    for start, end in spans:
        side, knots = (start < splines.x) & (splines.x <= end), splines.knots
        x, knots, cycles = splines.x[side], knots[(start < knots) & (knots <= end)], np.empty(0)
        if len(knots) > 10:
            knots, length = spanning(knots[:: 1 + len(knots) // _KNOTS], x), x[-1] - x[0]
            own = Splines((x - x[0]) / length, splines.y[side], splines.weights[side], (knots - x[0]) / length)
            cycles, swings = likely_cycles(own, np.unique(own.x))
            cycles = cycles / length
            further += [x[0] + length * change for change in likely_change(swings)]
        found.append(cycles)
    tables = [lasting(own if len(own) else max(found, key=len), *span) for own, span in zip(found, spans)]
    return np.concatenate(tables), further
