"""Orthonormal series on the distinct values of one predictor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import fft

from simstudy.checks import Array
from simstudy.regression.shrinkage import Canonical

_ORTHOGONALITY = 1e-12
_POINTS_AT_ONCE = 2**14


class Grouped(NamedTuple):
    """The distinct x, rising, on [0, 1]; the count and mean of y at each; and the sum of squares within ties."""

    x: Array
    counts: Array
    means: Array
    pure_error: float

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def rss(self, fitted: Array) -> float:
        return self.pure_error + float(self.counts @ (self.means - fitted) ** 2)


class AtKnots(NamedTuple):
    """The fit at the distinct x, and its posterior variance over σ²."""

    fitted: Array
    leverage: Array


class Recurrence(NamedTuple):
    """ψⱼ₊₁ = ((t − aⱼ)ψⱼ − bⱼψⱼ₋₁)/bⱼ₊₁, with t = warp(x) and ψ₀ = 1/b₀."""

    warp: Callable[[Array], Array]
    a: Array
    b: Array

    def evaluate(self, x: Array, coefficients: Array, weights: Array) -> tuple[Array, Array]:
        """Σ cⱼψⱼ and ψ₀² + Σ wⱼψⱼ² over j ≥ 1. Where the data leave a gap, both can overflow."""
        values, leverage = np.zeros(len(x)), np.full(len(x), self.b[0] ** -2)
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(x), _POINTS_AT_ONCE):
                part = slice(start, start + _POINTS_AT_ONCE)
                t = self.warp(x[part])
                previous, current = np.zeros(len(t)), np.full(len(t), 1 / self.b[0])
                for j in range(np.count_nonzero(weights)):
                    previous, current = current, ((t - self.a[j]) * current - self.b[j] * previous) / self.b[j + 1]
                    values[part] += coefficients[j] * current
                    leverage[part] += weights[j] * current**2
        return values, leverage


def straight(x: Array) -> Array:
    return 2 * x - 1


def half_turn(x: Array) -> Array:
    """cos(jπx) is a polynomial of degree j in cos(πx), so cosines are polynomials in this."""
    return np.cos(np.pi * x)


class Polynomials:
    """Polynomials in warp(x), orthonormal over the observations, by Lanczos' recurrence."""

    axis = "x"

    def __init__(self, data: Grouped, warp: Callable[[Array], Array], degree: int) -> None:
        t, self._root_counts = warp(data.x), np.sqrt(data.counts)
        rows = np.empty((degree + 1, len(t)))
        a, b = [], [np.sqrt(data.size)]
        rows[0] = self._root_counts / b[0]
        drifting = False
        for j in range(degree):
            new = t * rows[j] - b[j] * rows[j - 1] if j else t * rows[0]
            a.append(new @ rows[j])
            new -= a[j] * rows[j]
            # An isolated x makes the recurrence lose orthogonality, which shows against the constant.
            if drifting := drifting or abs(new @ rows[0]) > _ORTHOGONALITY * np.sqrt(new @ new / len(t)):
                new -= (rows[: j + 1] @ new) @ rows[: j + 1]
            length = np.sqrt(new @ new)
            if length < 1e-10:  # The remaining values of t cannot be told apart.
                break
            b.append(length)
            rows[j + 1] = new / length
        self._rows = rows[1 : len(b)]
        self.recurrence: Recurrence | None = Recurrence(warp, np.array(a), np.array(b))
        z = self._rows @ (self._root_counts * data.means)
        self.canonical = Canonical(z, data.rss(self._values(z)), data.size - 1 - len(z))

    def _values(self, coefficients: Array) -> Array:
        return coefficients @ self._rows / self._root_counts

    def at_knots(self, weights: Array) -> AtKnots:
        used = self._rows[: np.count_nonzero(weights)]
        leverage = np.einsum("j,jk,jk->k", weights[: len(used)], used, used) / self._root_counts**2
        return AtKnots(self._values(weights * self.canonical.z), leverage + 1 / np.sum(self._root_counts**2))


class RankCosines:
    """Cosines in the rank of x, by the discrete cosine transform of the means. They are bounded on any design."""

    axis = "rank"
    recurrence: Recurrence | None = None

    def __init__(self, data: Grouped, degree: int) -> None:
        self._data = data
        self._noise = np.sqrt(np.mean(1 / data.counts))  # Of each coefficient, over σ.
        z = fft.dct(data.means, norm="ortho")[1:] / self._noise
        rss = data.pure_error + float(np.sum(z[degree:] ** 2))
        self.canonical = Canonical(z[:degree], rss, data.size - 1 - degree)

    def at_knots(self, weights: Array) -> AtKnots:
        k = len(self._data.x)
        kept = np.r_[0, weights * self.canonical.z * self._noise]
        fitted = fft.idct(kept, n=k, norm="ortho")
        fitted -= np.average(fitted, weights=self._data.counts)
        # A squared cosine is (1 + a cosine of twice the frequency)/2, so one more transform sums them.
        doubled = fft.ifft(np.r_[0, weights] * np.exp(1j * np.pi * np.arange(len(kept)) / k), n=k).real
        return AtKnots(fitted, self._noise**2 * ((1 + weights.sum()) / k + doubled))
