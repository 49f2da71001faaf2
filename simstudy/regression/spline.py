"""The Demmler-Reinsch basis: natural cubic splines, orthonormal over the observations and ordered by roughness."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.interpolate import CubicSpline, PPoly

from simstudy._numerics.compiled import kernel
from simstudy.regression.posterior import Posterior, Prior
from simstudy.validation import Array

SMOOTH = Prior((0.5, 0.3, 0.2), powers={1: 0.05, 1.5: 0.15, 2: 0.4, 3: 0.2, 4: 0.2}, weakest=-2, strongest=-5)
STIFF = SMOOTH._replace(shares=(1.0,), powers={2: 0.5, 3: 0.25, 4: 0.25})
_NO_JUMPS = np.empty(0, int)
_STRAIGHTENED = 1.4  # The true bend near an end over the fitted one, which is pulled to 0 there.


class Curve(NamedTuple):
    """The posterior mean and variance, as functions of x."""

    mean: Callable[[Array], Array]
    variance: Callable[[Array], Array]


@kernel
def _cubic(pieces: Array, breaks: Array, x: Array) -> Array:
    """As PPoly, whose call alone takes most of the time that a short prediction is allowed."""
    values, at, last = np.empty(len(x)), 0, len(breaks) - 2
    for i in range(len(x)):
        if not breaks[at] <= x[i] < breaks[at + 1]:
            at, count = 0, last + 1
            while count > 1:
                at += count // 2 * (breaks[at + count // 2] <= x[i])
                count -= count // 2
        t = x[i] - breaks[at]
        values[i] = ((pieces[0, at] * t + pieces[1, at]) * t + pieces[2, at]) * t + pieces[3, at]
    return values


def _cubic_at(pieces: Array, breaks: Array, x: Array) -> Array:
    """A pickled fit refers to this by name. The kernel itself would be stored whole, and compiled anew."""
    return _cubic(pieces, breaks, x)


def _cardinal(knots: Array, jumps: Array) -> Array:
    """Each spline is 1 at one knot and 0 at the others. Pieces have falling powers, and the end ones are straight."""
    pieces, steps = np.zeros((4, len(knots) + 1, len(knots))), np.diff(knots)
    for start, end in pairwise([0, *jumps + 1, len(knots)]):
        pieces[:, start + 1 : end, start:end] = CubicSpline(knots[start:end], np.eye(end - start), bc_type="natural").c
    pieces[3, 1:] = np.eye(len(knots))
    pieces[2, jumps + 1] = (pieces[3, jumps + 2] - pieces[3, jumps + 1]) / steps[jumps, None]
    pieces[2:, 0], pieces[2, -1] = pieces[2:, 1], [3 * steps[-1] ** 2, 2 * steps[-1], 1] @ pieces[:3, -2]
    return pieces


class Splines:
    """The `free` terms come first, and span a line between any `jumps`. Others have variance d² if f″ is white noise.

    `intensity` is that noise's, between each pair of knots. x rises. The knots are some of its values, from the first.
    A jump is given by the index of the knot before it.
    """

    axis = "x"

    def __init__(
        self, x: Array, y: Array, weights: Array, knots: Array, jumps: Array = _NO_JUMPS, intensity: Array | None = None
    ) -> None:
        self.x, self.y, self.knots, self.jumps, count = x, y, knots, jumps, len(knots)
        self._cardinal, self.free = _cardinal(knots, jumps), 2 + 2 * len(jumps)
        self._breaks, self._starts = np.r_[knots[0], knots, knots[-1] + 1], np.searchsorted(x, knots)
        self._offsets = x - np.repeat(knots, np.diff(self._starts, append=len(x)))
        self._weigh(weights)
        self._order(np.ones(count - 1) if intensity is None else intensity)
        self.z = self.coordinates(y)

    def but(self, *, y: Array | None = None, weights: Array | None = None, intensity: Array | None = None) -> Self:
        """A copy with these changed."""
        other = copy(self)
        if weights is not None:
            other._weigh(weights)
        if weights is not None or intensity is not None:
            other._order(self.intensity if intensity is None else intensity)
        other.y = self.y if y is None else y
        other.z = other.coordinates(other.y)
        return other

    def _weigh(self, weights: Array) -> None:
        self.weights, knots, pieces = weights, self.knots, self._cardinal
        moments = self._moments(weights, 7)[np.add.outer(range(4), range(4))]
        weighted = moments.transpose(2, 0, 1) @ (by_piece := pieces.transpose(1, 0, 2))
        self._root = linalg.cholesky(by_piece.reshape(-1, len(knots)).T @ weighted.reshape(-1, len(knots)))
        beyond = knots[:, None] - np.r_[0, knots[self.jumps + 1]]
        lines = np.stack([beyond >= 0, np.maximum(beyond, 0)], axis=2).reshape(len(knots), -1)
        self._rotation = linalg.qr(self._root @ lines)[0]
        # White noise in f″ over a step adds two independent parts to every later knot: a bend, and a shift.
        steps = np.diff(knots)
        later = (knots[:, None] > knots[:-1]) * np.sqrt(steps)
        parts = np.hstack([later * (knots[:, None] - knots[:-1] - steps / 2), later * steps / 12**0.5])
        self._rough = self._rotation[:, self.free :].T @ self._root @ parts

    def _order(self, intensity: Array) -> None:
        self.intensity, self.d, rotation = intensity, np.empty(0), self._rotation.copy()
        if len(self._rough):
            rough = self._rough * np.sqrt(np.tile(intensity, 2))
            left, self.d, _ = np.linalg.svd(np.transpose(np.linalg.qr(rough.T, mode="r")))
            rotation[:, self.free :] = rotation[:, self.free :] @ left
        at_knots = linalg.solve_triangular(self._root, rotation)
        self.at_knots = at_knots * np.where(at_knots[-1] < 0, -1, 1)
        self._pieces = self._cardinal @ self.at_knots

    def _moments(self, term: Array, count: int) -> Array:
        """By piece, the sums of `term` times falling powers of x's distance from the piece's knot."""
        sums = np.zeros((count, len(self.knots) + 1))
        for row in sums[::-1]:
            row[1:], term = np.add.reduceat(term, self._starts), term * self._offsets
        return sums

    def coordinates(self, y: Array) -> Array:
        return self.coordinates_of([y])[0]

    def coordinates_of(self, columns: Iterable[Array]) -> Array:
        moments = np.array([self._moments(self.weights * column, 4).ravel() for column in columns])
        return moments @ self._pieces.reshape(-1, len(self.knots))

    @property
    def fitted(self) -> Array:
        return self.function(self.z)(self.x)

    def terms(self, x: Array, count: int) -> Array:
        return self._function(self._pieces[..., :count])(x)

    def function(self, theta: Array) -> PPoly:
        return self._function(self._pieces @ theta)

    def _function(self, pieces: Array) -> PPoly:
        return PPoly.construct_fast(np.ascontiguousarray(pieces), self._breaks)

    def local_intensity(self, kept: Array) -> Array:
        """The intensity, raised where the fit bends more than it was expected to, over a few of its own terms."""
        steps, pieces, clear = np.diff(self.knots)[:, None], self._pieces[:, 1:-1, self.free :], kept[self.free :]
        bends = (2 * pieces[1] + 3 * steps * pieces[0]) * np.sqrt(steps)  # f″ midway.
        squares = [(bends @ (clear * self.z[self.free :])) ** 2, bends**2 @ (clear * self.d**2)] / self.intensity
        # Distance is half in knots and half in leverage, so the window is narrower where the fit is finer.
        leverage = self.at_knots**2 @ kept * np.add.reduceat(self.weights, self._starts)
        places = (np.linspace(0, kept.sum(), len(steps)) + np.cumsum(leverage)[:-1]) / 2
        found, expected = squares @ np.exp(-0.5 * np.minimum(((places[:, None] - places) / 2.5) ** 2, 200))
        # MacKay's update, with a longer step.
        intensity = self.intensity * (found / expected / np.mean(found / expected) + 1e-3) ** 1.4
        return intensity / intensity.max()

    def curve(self, posterior: Posterior) -> Curve:
        bent = slice(self.free, None)
        theta, clear, pieces = posterior.weights * self.z, posterior.weights[bent], self._pieces.copy()
        # A ripple much finer than the rest of the fit says nothing of the slope beyond the data.
        pieces[2, [0, -1], bent] *= clear.sum() ** 4 / (clear.sum() ** 4 + (np.arange(1, len(clear) + 1) / 2) ** 4)
        mean = partial(_cubic_at, pieces @ theta, self._breaks)
        pieces[2, [0, -1], bent] *= min(clear.sum() / 2, 1)  # Nor is a fit that hardly bends in much doubt about it.
        factors = np.concatenate([pieces * np.sqrt(posterior.variance), pieces @ posterior.shared.T], axis=2)
        variance = np.zeros((7, len(self.knots) + 1))
        for power in range(4):
            variance[power : power + 4] += np.einsum("ik,aik->ai", factors[power], factors)
        # The curve can also bend between knots and beyond them, as much as it clearly does elsewhere.
        roughness = (
            np.r_[self.intensity[0], self.intensity, self.intensity[-1]]
            * (clear**3 @ (theta[bent] / self.d) ** 2)
            / max(clear @ clear, 1)
        )
        steps = np.diff(self.knots)
        variance[:4, 1:-1] += roughness[1:-1] / 3 * np.array([[-1], [3], [-3], [1]]) / steps ** np.c_[3:-1:-1]
        variance[3, [0, -1]] += roughness[[0, -1]] / 3 * np.array([-1, 1])
        # A curve that is rough down to its finest terms wanders between knots, like a random walk. So does one that
        # jumps somewhere between two knots, and more jumps may come beyond the data.
        finest = theta[bent][3 * len(clear) // 4 :]
        wander = 4 * finest @ finest / max(len(finest), 1) * len(self.knots) / self.weights.sum() / np.median(steps)
        rates, jumps = np.full(len(steps), wander), np.diff(self.at_knots @ theta)[self.jumps] ** 2
        rates[self.jumps] += jumps / steps[self.jumps]
        variance[4:6, 1:-1] += [-rates / steps, rates]
        variance[5, [0, -1]] += (wander + jumps.sum()) * np.array([-1, 1])
        # The fit straightens towards each end and runs straight beyond. So the bend f″ over its last `reach` counts as
        # error, both in the final slope and onwards: (f″·(reach·t + t²/2))².
        reach = min(0.5, 2 / posterior.weights.sum()) * self.knots[-1]
        if len(self.jumps):  # It stays within the first and the last part.
            reach = min(reach, 0.9 * self.knots[self.jumps[0]], 0.9 * (self.knots[-1] - self.knots[self.jumps[-1] + 1]))
        slopes = self._function(self._pieces[..., bent] @ (clear**3 * theta[bent])).derivative()
        bends = _STRAIGHTENED * (slopes([reach, self.knots[-1]]) - slopes([0, self.knots[-1] - reach])) / reach
        variance[2:5, [0, -1]] += bends**2 * np.array([[0.25, 0.25], [-reach, reach], [reach**2] * 2])
        return Curve(mean, self._function(variance))
