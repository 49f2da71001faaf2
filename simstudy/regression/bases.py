"""The paper's series: polynomials and cosines, made orthonormal over the observations."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from simstudy.regression.posterior import Posterior
from simstudy.regression.spline import Curve
from simstudy.validation import Array

_ORTHOGONALITY = 1e-12
_MOST_GROWTH = 10  # Of the least-squares variance between points, over that of a lone observation.
_CHORD = 0.1  # The share of the range whose slope is continued beyond the data.


class Polynomials:
    """By Lanczos' recurrence, ψⱼ₊₁ = ((t − aⱼ)ψⱼ − bⱼψⱼ₋₁)/bⱼ₊₁.

    For cosines t = cos(πu), since cos(jπu) is a polynomial of degree j in it. u is x, or its rank, on [0, 1].
    With `bounded`, the series stops before the first term that would swing wide between the observations.
    """

    def __init__(self, x: Array, y: Array, weights: Array, cosine: bool, axis: str, degree: int, bounded: bool) -> None:
        self.x, self.y, self.weights = x, y, weights
        self._distinct, at = np.unique(x, return_inverse=True)
        self._cosine, self.axis = cosine, axis
        t, totals = self._warp(self._distinct), np.bincount(at, weights)
        rows = np.empty((degree + 1, len(t)))
        self._a: list[float] = []
        self._b = [np.sqrt(totals.sum())]
        rows[0] = np.sqrt(totals) / self._b[0]
        drifting = False
        for j in range(degree):
            new = t * rows[j] - self._b[j] * rows[j - 1] if j else t * rows[0]
            centre = new @ rows[j]
            new -= centre * rows[j]
            # An isolated x makes the recurrence lose orthogonality, which shows against the constant.
            if drifting := drifting or abs(new @ rows[0]) > _ORTHOGONALITY * np.sqrt(new @ new / len(t)):
                new -= (rows[: j + 1] @ new) @ rows[: j + 1]
            if (length := np.sqrt(new @ new)) < 1e-10:  # The remaining values of t cannot be told apart.
                break
            self._a.append(centre)
            self._b.append(length)
            rows[j + 1] = new / length
        count = len(self._b)
        if bounded:
            between, leverage = np.interp(np.linspace(0, 1, 8 * count), self._scale(), self._distinct), 0
            for j, term in enumerate(self._terms(between)):
                if j > 1 and np.max(leverage := leverage + term**2) * totals.min() > _MOST_GROWTH:
                    count = j
                    break
        self.z = rows[:count] @ (np.bincount(at, weights * y) / np.sqrt(totals))
        self.fitted = (self.z @ rows[:count] / np.sqrt(totals))[at]
        self.d = np.arange(1.0, count) ** -2  # As for splines.

    def _scale(self) -> Array:
        return self._distinct if self.axis == "x" else np.linspace(0, 1, len(self._distinct))

    def _warp(self, x: Array) -> Array:
        u = np.interp(x, self._distinct, self._scale())
        return -np.cos(np.pi * u) if self._cosine else 2 * u - 1

    def _terms(self, x: Array) -> Iterator[Array]:
        t, previous, current = self._warp(x), np.zeros(len(x)), np.full(len(x), 1 / self._b[0])
        yield current
        for a, b, next_b in zip(self._a, self._b, self._b[1:]):
            previous, current = current, ((t - a) * current - b * previous) / next_b
            yield current

    def _rows(self, x: Array) -> Array:
        """Every term at each x. Beyond the data, each continues along its last chord."""
        terms = np.array(list(islice(self._terms(np.r_[x, 0, 1, _CHORD, 1 - _CHORD]), len(self.z)))).T
        return terms[:-4] + np.maximum(np.c_[-x, x - 1], 0) @ (terms[-4:-2] - terms[-2:]) / _CHORD

    def _evaluate(self, posterior: Posterior, variance: bool, x: Array) -> Array:
        parts = map(self._rows, np.array_split(x, 1 + len(x) // 2**13))
        if not variance:
            return np.concatenate([rows @ (posterior.weights * self.z) for rows in parts])
        # The series knows nothing of what lies far from every observation. Allow it the fit's own spread per range.
        above = np.searchsorted(self._distinct, x).clip(1, len(self._distinct) - 1)
        distance = np.minimum(abs(x - self._distinct[above]), abs(x - self._distinct[above - 1]))
        slopes = (posterior.weights**2 * self.z)[1:] * np.pi * np.arange(1, len(self.z)) / self._b[0]
        return np.concatenate([posterior.variance_of(rows) for rows in parts]) + slopes @ slopes * distance**2

    def curve(self, posterior: Posterior) -> Curve:
        return Curve(partial(self._evaluate, posterior, False), partial(self._evaluate, posterior, True))
