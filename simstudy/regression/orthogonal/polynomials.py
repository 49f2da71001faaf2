"""Polynomials and cosines, made orthonormal over the observations."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from simstudy.regression.blocks import in_blocks
from simstudy.regression.orthogonal.splines import MeanAndVariance
from simstudy.regression.posterior import Posterior
from simstudy.validation import Array

_ORTHOGONALITY = 1e-12
_MOST_GROWTH = 10  # Of the least-squares variance between points, over that of a lone observation.
_CHORD = 0.1  # The share of the range whose slope is continued beyond the data.


class _Warp(NamedTuple):
    """From x to t. The `distinct` x go to `places` on [0, 1], which are themselves or their ranks.

    For cosines t = −cos(πu), since cos(jπu) is a polynomial of degree j in it.
    """

    distinct: Array
    places: Array
    cosine: bool

    def __call__(self, x: Array) -> Array:
        u = np.interp(x, self.distinct, self.places)
        return -np.cos(np.pi * u) if self.cosine else 2 * u - 1


class _Recurrence(NamedTuple):
    """Lanczos' recurrence, ψⱼ₊₁ = ((t − aⱼ)ψⱼ − bⱼψⱼ₋₁)/bⱼ₊₁."""

    a: list[float]
    b: list[float]

    def terms(self, t: Array) -> Iterator[Array]:
        previous, current = np.zeros(len(t)), np.full(len(t), 1 / self.b[0])
        yield current
        for a, b, next_b in zip(self.a, self.b, self.b[1:]):
            previous, current = current, ((t - a) * current - b * previous) / next_b
            yield current


@dataclass(frozen=True)
class Polynomials:
    """`z` holds the least-squares coordinates of y, and `fitted` their sum at each row."""

    y: Array
    weights: Array
    z: Array
    fitted: Array
    axis: str
    warp: _Warp
    recurrence: _Recurrence

    @property
    def d(self) -> Array:
        return np.arange(1.0, len(self.z)) ** -2  # As for splines.

    def _rows(self, x: Array) -> Array:
        """Every term at each x. Beyond the data, each continues along its last chord."""
        t = self.warp(np.r_[x, 0, 1, _CHORD, 1 - _CHORD])
        terms = np.array(list(islice(self.recurrence.terms(t), len(self.z)))).T
        return terms[:-4] + np.maximum(np.c_[-x, x - 1], 0) @ (terms[-4:-2] - terms[-2:]) / _CHORD

    def _mean(self, posterior: Posterior, x: Array) -> Array:
        return in_blocks(lambda block: self._rows(block) @ (posterior.weights * self.z), x)

    def _variance(self, posterior: Posterior, x: Array) -> Array:
        # The series knows nothing of what lies far from every observation. Allow it the fit's own spread per range.
        distinct = self.warp.distinct
        above = np.searchsorted(distinct, x).clip(1, len(distinct) - 1)
        distance = np.minimum(abs(x - distinct[above]), abs(x - distinct[above - 1]))
        slopes = (posterior.weights**2 * self.z)[1:] * np.pi * np.arange(1, len(self.z)) / self.recurrence.b[0]
        own = in_blocks(lambda block: posterior.variance_of(self._rows(block)), x)
        return own + slopes @ slopes * distance**2

    def curve(self, posterior: Posterior) -> MeanAndVariance:
        return MeanAndVariance(partial(self._mean, posterior), partial(self._variance, posterior))


def polynomials_for(
    x: Array, y: Array, weights: Array, cosine: bool, axis: str, degree: int, bounded: bool
) -> Polynomials:
    """With `bounded`, the series stops before the first term that would swing wide between the observations."""
    distinct, at = np.unique(x, return_inverse=True)
    warp = _Warp(distinct, distinct if axis == "x" else np.linspace(0, 1, len(distinct)), cosine)
    totals = np.bincount(at, weights)
    rows, recurrence = _lanczos(warp(distinct), totals, degree)
    if bounded:
        rows = rows[: _count_of_safe_terms(warp, recurrence, totals.min())]
    z = rows @ (np.bincount(at, weights * y) / np.sqrt(totals))
    return Polynomials(y, weights, z, (z @ rows / np.sqrt(totals))[at], axis, warp, recurrence)


def _lanczos(t: Array, totals: Array, degree: int) -> tuple[Array, _Recurrence]:
    """A row for each term, times the root of the `totals` of the weights."""
    rows, a, b = np.empty((degree + 1, len(t))), [], [np.sqrt(totals.sum())]
    rows[0] = np.sqrt(totals) / b[0]
    drifting = False
    for j in range(degree):
        new = t * rows[j] - b[j] * rows[j - 1] if j else t * rows[0]
        centre = new @ rows[j]
        new -= centre * rows[j]
        # An isolated x makes the recurrence lose orthogonality, which shows against the constant.
        drifting = drifting or abs(new @ rows[0]) > _ORTHOGONALITY * np.sqrt(new @ new / len(t))
        if drifting:
            new -= (rows[: j + 1] @ new) @ rows[: j + 1]
        length = np.sqrt(new @ new)
        if length < 1e-10:  # The remaining values of t cannot be told apart.
            break
        a.append(centre)
        b.append(length)
        rows[j + 1] = new / length
    return rows[: len(b)], _Recurrence(a, b)


def _count_of_safe_terms(warp: _Warp, recurrence: _Recurrence, least_weight: float) -> int:
    count = len(recurrence.b)
    between = np.interp(np.linspace(0, 1, 8 * count), warp.places, warp.distinct)
    leverage = np.zeros(len(between))
    for j, term in islice(enumerate(recurrence.terms(warp(between))), 2, None):
        leverage += term**2
        if leverage.max() * least_weight > _MOST_GROWTH:
            return j
    return count
