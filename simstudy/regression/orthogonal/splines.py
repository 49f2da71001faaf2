"""The Demmler-Reinsch basis: natural cubic splines, orthonormal over the observations and ordered by roughness."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.interpolate import CubicSpline, PPoly

from simstudy.regression.pieces import cubic_at
from simstudy.regression.posterior import Posterior
from simstudy.validation import Array

_STRAIGHTENED = 1.4  # The true bend near an end over the fitted one, which is pulled to 0 there.


class MeanAndVariance(NamedTuple):
    """Of the posterior, as functions of x."""

    mean: Callable[[Array], Array]
    variance: Callable[[Array], Array]


@dataclass(frozen=True)
class Splines:
    """The first two terms span the line. The others have variance d² if f″ is white noise.

    x rises, and the knots are some of its values, from the first. `pieces` holds each term's cubics, in falling powers.
    """

    x: Array
    y: Array
    z: Array  # The least-squares coordinates of y.
    weights: Array
    knots: Array
    at_knots: Array
    pieces: Array
    d: Array
    axis = "x"

    @property
    def fitted(self) -> Array:
        return self._function(self.pieces @ self.z)(self.x)

    @property
    def _breaks(self) -> Array:
        return np.r_[self.knots[0], self.knots, self.knots[-1] + 1]

    def coordinates(self, y: Array) -> Array:
        return _moments(self.x, self.knots, self.weights * y, 4).ravel() @ self.pieces.reshape(-1, len(self.knots))

    def fitted_to(self, y: Array) -> "Splines":
        return replace(self, y=y, z=self.coordinates(y))

    def _function(self, pieces: Array) -> PPoly:
        return PPoly.construct_fast(np.ascontiguousarray(pieces), self._breaks)

    def curve(self, posterior: Posterior) -> MeanAndVariance:
        theta, clear, pieces = posterior.weights * self.z, posterior.weights[2:], self.pieces.copy()
        # A ripple much finer than the rest of the fit says nothing of the slope beyond the data.
        pieces[2, [0, -1], 2:] *= clear.sum() ** 4 / (clear.sum() ** 4 + (np.arange(1, len(clear) + 1) / 2) ** 4)
        mean = partial(cubic_at, pieces @ theta, self._breaks)
        pieces[2, [0, -1], 2:] *= min(clear.sum() / 2, 1)  # Nor is a fit that hardly bends in much doubt about it.
        factors = np.concatenate([pieces * np.sqrt(posterior.variance), pieces @ posterior.shared.T], axis=2)
        variance = np.zeros((7, len(self.knots) + 1))
        for power in range(4):
            variance[power : power + 4] += np.einsum("ik,aik->ai", factors[power], factors)
        self._add_unseen_detail(variance, theta[2:], clear)
        self._add_lost_bends(variance, theta[2:], posterior.weights)
        return MeanAndVariance(mean, self._function(variance))

    def _add_unseen_detail(self, variance: Array, theta: Array, clear: Array) -> None:
        """The curve can bend between knots and beyond them, as much as it clearly does elsewhere.

        One that is rough down to its finest terms also wanders there, like a random walk.
        """
        steps = np.diff(self.knots)
        roughness = (clear**3 @ (theta / self.d) ** 2) / max(clear @ clear, 1)
        variance[:4, 1:-1] += roughness / 3 * np.array([[-1], [3], [-3], [1]]) / steps ** np.c_[3:-1:-1]
        variance[3, [0, -1]] += roughness / 3 * np.array([-1, 1])
        finest = theta[3 * len(clear) // 4 :]
        wander = 4 * finest @ finest / max(len(finest), 1) * len(self.knots) / self.weights.sum() / np.median(steps)
        variance[4, 1:-1] -= wander / steps
        variance[5] += np.r_[-wander, np.full(len(self.knots), wander)]

    def _add_lost_bends(self, variance: Array, theta: Array, kept: Array) -> None:
        """The fit straightens towards each end and runs straight beyond.

        So the bend f″ over its last `reach` counts as error, in the final slope and onwards: (f″·(reach·t + t²/2))².
        """
        end = self.knots[-1]
        reach = min(0.5, 2 / kept.sum()) * end
        slopes = self._function(self.pieces[..., 2:] @ (kept[2:] ** 3 * theta)).derivative()
        bends = _STRAIGHTENED * (slopes([reach, end]) - slopes([0, end - reach])) / reach
        variance[2:5, [0, -1]] += bends**2 * np.array([[0.25, 0.25], [-reach, reach], [reach**2] * 2])


def splines_for(x: Array, y: Array, weights: Array, knots: Array) -> Splines:
    cardinal = _cardinal(knots)
    by_piece = cardinal.transpose(1, 0, 2)
    moments = _moments(x, knots, weights, 7)[np.add.outer(range(4), range(4))]
    weighted = moments.transpose(2, 0, 1) @ by_piece
    root = linalg.cholesky(by_piece.reshape(-1, len(knots)).T @ weighted.reshape(-1, len(knots)))
    rotation, d = linalg.qr(root @ np.vander(knots, 2, increasing=True))[0], np.empty(0)
    if len(knots) > 2:
        rough = rotation[:, 2:].T @ root @ _effects_of_white_bends(knots)
        left, d, _ = np.linalg.svd(np.transpose(np.linalg.qr(rough.T, mode="r")))
        rotation[:, 2:] = rotation[:, 2:] @ left
    at_knots = linalg.solve_triangular(root, rotation)
    at_knots *= np.where(at_knots[-1] < 0, -1, 1)
    return Splines(x, y, np.empty(0), weights, knots, at_knots, cardinal @ at_knots, d).fitted_to(y)


def _cardinal(knots: Array) -> Array:
    """Each spline is 1 at one knot and 0 at the others. Pieces have falling powers, and the end ones are straight."""
    pieces, last_step = np.zeros((4, len(knots) + 1, len(knots))), knots[-1] - knots[-2]
    pieces[:, 1:-1] = CubicSpline(knots, np.eye(len(knots)), bc_type="natural").c
    pieces[3, 1:] = np.eye(len(knots))
    pieces[2:, 0] = pieces[2:, 1]
    pieces[2, -1] = [3 * last_step**2, 2 * last_step, 1] @ pieces[:3, -2]
    return pieces


def _moments(x: Array, knots: Array, term: Array, count: int) -> Array:
    """By piece, the sums of `term` times falling powers of x's distance from the piece's knot."""
    starts = np.searchsorted(x, knots)
    offsets = x - np.repeat(knots, np.diff(starts, append=len(x)))
    sums = np.zeros((count, len(knots) + 1))
    for row in sums[::-1]:
        row[1:], term = np.add.reduceat(term, starts), term * offsets
    return sums


def _effects_of_white_bends(knots: Array) -> Array:
    """White noise in f″ over a step adds two independent parts to every later knot: a bend, and a shift."""
    steps = np.diff(knots)
    later = np.where(knots[:, None] > knots[:-1], np.sqrt(steps), 0)
    return np.hstack([later * (knots[:, None] - knots[:-1] - steps / 2), later * steps / 12**0.5])
