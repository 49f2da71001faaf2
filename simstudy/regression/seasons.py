"""Sine waves beside a spline. A season then costs a few terms, where a spline needs four or five for every cycle."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import fft

from simstudy.checks import Array
from simstudy.compiled import kernel
from simstudy.regression.spline import Curve, Splines

_MOST_WAVES = 8
_LEAST_CYCLES, _MOST_CYCLES = 3, 2000  # Over the range of x, which is from 0 to 1.
_BINS = 8 * _MOST_CYCLES  # Longer data are searched in so many bins.
_LEAST_DF = 12
_TAYLOR = tuple(1 / math.factorial(n) for n in range(22))


@kernel
def _cos_and_sin(turns: float) -> tuple[float, float]:
    """From Taylor series at half the angle. Unlike the C library's, this compiles to vector instructions."""
    half = np.pi * (turns - np.rint(turns))
    cos = sin = 0.0
    for n in range(20, -1, -2):
        cos, sin = _TAYLOR[n] - half * half * cos, _TAYLOR[n + 1] - half * half * sin
    sin *= half
    return cos * cos - sin * sin, 2 * sin * cos


@kernel
def waves(x: Array, cycles: Array) -> Array:
    """Four columns a wave: its cosine and sine, and both times x, with which its size and phase can drift."""
    rows = np.empty((4 * len(cycles), len(x)))
    for k in range(len(cycles)):
        for i in range(len(x)):
            cos, sin = _cos_and_sin(cycles[k] * (x[i] - 0.5))
            rows[4 * k, i], rows[4 * k + 1, i] = cos, sin
            rows[4 * k + 2, i], rows[4 * k + 3, i] = cos * (x[i] - 0.5), sin * (x[i] - 0.5)
    return rows.T


@kernel
def _add_waves(total: Array, x: Array, cycles: Array, beta: Array) -> None:
    """Add `waves(x, cycles) @ beta`, without forming the columns."""
    for k in range(len(cycles)):
        frequency, a, b, c, d = cycles[k], beta[4 * k], beta[4 * k + 1], beta[4 * k + 2], beta[4 * k + 3]
        for i in range(len(x)):
            cos, sin = _cos_and_sin(frequency * (x[i] - 0.5))
            total[i] += a * cos + b * sin + (x[i] - 0.5) * (c * cos + d * sin)


def _cost_of_search(cycles: Array | float) -> Array:
    """Minus the log prior probability of a wave at this frequency, under a density like 1/f."""
    return np.log(cycles) + 4


def likely_cycles(splines: Splines, distinct: int) -> Array:
    """The frequencies that stand out, one after another, from a stiff trend: the first few of the splines."""
    x, y, weights = splines.x, splines.y, splines.weights
    most, cycles, terms = min(distinct / 2, _MOST_CYCLES), np.empty(0), 3
    if len(x) > _BINS:
        starts = np.flatnonzero(np.diff(np.floor(x * _BINS), prepend=-1))
        x, y, weights = (np.add.reduceat(weights * each, starts) for each in (x, y, 1))
        x, y = x / weights, y / weights
    cells, length = np.rint(x * (size := int(4 * most))).astype(np.intp), fft.next_fast_len(4 * size, real=True)
    frequencies = np.arange(int(most * length / size) + 3) * size / length
    while len(cycles) <= _MOST_WAVES and min(distinct, len(x)) - terms - 4 * len(cycles) >= _LEAST_DF:
        trend = splines.terms(x, terms)
        residuals = y - trend @ splines.z[:terms]
        for _ in range(2 if len(cycles) else 0):
            cycles, residuals = _sharpened(x, y, weights, trend, cycles)
        power = np.abs(fft.rfft(np.bincount(cells, weights * residuals), length)[: len(frequencies)]) ** 2
        lowest, most_terms = max(_LEAST_CYCLES, 0.75 * terms), min(len(splines.z) / 2, 1.3 * cycles.min(initial=most))
        if frequencies[power.argmax()] < lowest and 2 * terms <= most_terms:
            terms *= 2  # What stands out most is trend.
            continue
        fresh = (frequencies >= lowest) & np.all(np.abs(frequencies[:, None] - cycles) > 1.5, axis=1)
        power[1:-1] *= (power[1:-1] >= np.maximum(power[:-2], power[2:])) & fresh[1:-1]
        best = 1 + power[1:-1].argmax()
        share = min(2 * power[best] / weights.sum() / (weights @ residuals**2 + 1e-60), 0.999)
        gain = -(len(x) - terms - 4 * len(cycles)) / 2 * np.log1p(-share)
        if gain < _cost_of_search(most) - 1 or len(cycles) == _MOST_WAVES:
            break
        cycles = np.append(cycles, min(frequencies[best], most))
    return cycles


def _sharpened(x: Array, y: Array, weights: Array, trend: Array, cycles: Array) -> tuple[Array, Array]:
    """A drift in phase is an error in frequency. Returns the frequencies without it, and the residuals."""
    design, count = np.c_[waves(x, cycles), trend], 4 * len(cycles)
    gram = (weighted := design.T * weights) @ design
    gram[np.diag_indices(len(gram))] *= 1 + 1e-9
    gram[np.diag_indices(count)] += 1e-6 * weights.sum()  # With two points a cycle, the sine can be 0 at every x.
    beta = np.linalg.solve(gram, weighted @ y)
    cosine, sine, cosine_drift, sine_drift = beta[:count].reshape(-1, 4).T
    drift = (sine * cosine_drift - cosine * sine_drift) / (cosine**2 + sine**2 + 1e-60)
    return cycles + np.clip(drift / (2 * np.pi), -0.25, 0.25), y - design @ beta


class Seasons(NamedTuple):
    """The posterior of the coefficients β of `waves`, whose `coordinates` are those among the splines."""

    cycles: Array
    coordinates: Array
    beta: Array
    covariance: Array
    prior_var: Array

    @property
    def df(self) -> float:
        return float(np.sum(1 - np.diag(self.covariance) / self.prior_var))

    @property
    def log_cost(self) -> float:
        """What the marginal likelihood loses by the freedom of β and of the frequencies."""
        narrowing = np.log(self.prior_var).sum() - np.linalg.slogdet(self.covariance)[1]
        return float(narrowing / 2 + _cost_of_search(self.cycles).sum())

    @property
    def clear(self) -> Array:
        """Whether each wave gains more likelihood than the search for it costs."""
        fours = np.arange(len(self.beta)).reshape(-1, 4)
        squares = [self.beta[at] @ np.linalg.solve(self.covariance[np.ix_(at, at)], self.beta[at]) for at in fours]
        return np.array(squares) / 2 > _cost_of_search(self.cycles) + 2

    def added_to(self, trend: Curve, splines: Splines, kept: Array) -> Curve:
        """The trend was fitted to what the waves left, so it makes up for a part of their error."""
        made_up = splines.function(kept[:, None] * self.coordinates)
        return Curve(partial(self._mean, trend.mean), partial(self._variance, trend.variance, made_up))

    def _mean(self, trend: Callable[[Array], Array], x: Array) -> Array:
        _add_waves(total := trend(x), x, self.cycles, self.beta)
        return total

    def _variance(self, trend: Callable[[Array], Array], made_up: Callable[[Array], Array], x: Array) -> Array:
        rests = (waves(part, self.cycles) - made_up(part) for part in np.array_split(x, 1 + len(x) // 2**12))
        return trend(x) + np.concatenate([np.einsum("ij,ij->i", rest @ self.covariance, rest) for rest in rests])


class WaveDesign:
    """Generalised least squares for the waves, where the spline's prior is part of the noise."""

    def __init__(self, splines: Splines, cycles: Array) -> None:
        self.cycles, self.columns = cycles, waves(splines.x, cycles)
        self._coordinates = np.transpose([*map(splines.coordinates, self.columns.T), splines.z])
        weighted = self.columns.T * splines.weights
        self._products = np.c_[weighted @ self.columns, weighted @ splines.y]

    def given(self, kept: Array, noise_var: float) -> Seasons:
        """Where the spline keeps these fractions of its terms. Each pair of columns learns its prior variance."""
        rest = (self._products - (self._coordinates[:, :-1].T * kept) @ self._coordinates) / noise_var
        information, prior_var = rest[:, :-1], np.ones(len(rest))
        information += 1e-12 * np.trace(self._products) / noise_var * np.eye(len(rest))
        for step in range(6):
            covariance = np.linalg.inv(information + np.diag(1 / prior_var))
            beta = covariance @ rest[:, -1]
            if step < 5:  # Counting the uncertainty twice keeps a drift that the data cannot rule out.
                prior_var = (beta**2 + 2 * np.diag(covariance)).reshape(-1, 2).mean(axis=1).repeat(2).clip(max=100)
        return Seasons(self.cycles, self._coordinates[:, :-1], beta, covariance, prior_var)
