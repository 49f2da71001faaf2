"""The Demmler-Reinsch basis: natural cubic splines, orthonormal over the observations and ordered by roughness."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg
from scipy.interpolate import CubicSpline, PPoly
from scipy.ndimage import gaussian_filter1d

from simstudy.checks import Array
from simstudy.regression.posterior import Posterior, Prior

SMOOTH = Prior((0.5, 0.3, 0.2), powers={1: 0.05, 1.5: 0.15, 2: 0.4, 3: 0.2, 4: 0.2}, weakest=-2, strongest=-5)


class Curve(NamedTuple):
    """The posterior mean and variance, as functions of x."""

    mean: Callable[[Array], Array]
    variance: Callable[[Array], Array]


def starts_of_ties(x: Array) -> Array:
    """Whether each of the rising x is clear of the one before: by a tenth of the wide steps on either side."""
    starts = np.r_[True, x[1:] > x[:-1]]
    if len(steps := np.diff(x[starts])):
        widest = sliding_window_view(np.pad(steps, 4), len(steps) + 5).max(axis=0)
        starts[starts] = np.r_[True, steps >= 0.1 * np.minimum(widest[:-5], widest[5:])]
    return starts


def knots_among(apart: Array, x: Array, most: int) -> Array:
    """Of the values `apart`, which rise from 0. Spacing them half by rank and half by value serves a long tail too."""
    places = (np.linspace(0, 1, len(apart)) + apart / apart[-1]) / 2
    knots = apart if len(apart) <= most else apart[np.unique(np.searchsorted(places, np.linspace(0, 1, most)))]
    # A zigzag over a tight cluster of knots can soar at the other x, and would swamp their digits.
    while np.abs(CubicSpline(knots, np.arange(len(knots)) % 2, bc_type="natural")(x.clip(max=knots[-1]))).max() > 1e4:
        knots = knots[np.r_[True, np.diff(knots) > 3 * np.diff(knots).min()]]
    return knots


class Splines:
    """The constant and the line come first. d² is the variance of each other term when f″ is white noise.

    `intensity` is that noise's, between each pair of knots.
    """

    axis = "x"

    def __init__(self, x: Array, y: Array, weights: Array, knots: Array, intensity: Array | float = 1.0) -> None:
        self.knots, count = knots, len(knots)
        self.intensity = np.pad(np.broadcast_to(intensity, count - 1), 1, "edge")
        # Each spline is 1 at one knot and 0 at the others. Pieces have falling powers, and the end ones are straight.
        cardinal = CubicSpline(knots, np.eye(count), bc_type="natural")
        ends = np.zeros((4, 2, count))
        ends[2:] = cardinal(knots[[0, -1]], 1), cardinal(knots[[0, -1]])
        pieces = np.concatenate([ends[:, :1], cardinal.c, ends[:, 1:]], axis=1)
        self._breaks = np.r_[knots[0], knots, knots[-1] + 1]

        piece = np.searchsorted(knots, x, side="right")
        offset = x - self._breaks[piece]
        moments, products, term = np.empty((7, count + 1)), np.empty((4, count + 1)), weights
        for power in range(7):
            moments[6 - power] = np.bincount(piece, term, count + 1)
            if power < 4:
                products[3 - power] = np.bincount(piece, term * y, count + 1)
            term = term * offset
        weighted = np.einsum("abi,bik->aik", moments[np.add.outer(range(4), range(4))], pieces)
        root = linalg.cholesky(pieces.reshape(-1, count).T @ weighted.reshape(-1, count))

        # White noise in f″ over a step adds two independent parts to every later knot: a bend, and a shift.
        steps, later = np.diff(knots), knots[:, None] > knots[:-1]
        later = later * np.sqrt(steps * self.intensity[1:-1])
        rotation = linalg.qr(root @ np.c_[np.ones(count), knots])[0]
        rough = (
            rotation[:, 2:].T @ root @ np.c_[later * (knots[:, None] - knots[:-1] - steps / 2), later * steps / 12**0.5]
        )
        self.d = np.empty(0)
        if count > 2:
            left, self.d, _ = linalg.svd(linalg.qr(rough.T, mode="r")[0][: count - 2].T)
            rotation[:, 2:] = rotation[:, 2:] @ left
        at_knots = linalg.solve_triangular(root, rotation)
        self.at_knots = at_knots * np.where(at_knots[-1] < 0, -1, 1)
        self._pieces = pieces @ self.at_knots
        self.z = np.tensordot(products, self._pieces)
        self.fitted = self._function(self._pieces @ self.z)(x)

    def _function(self, pieces: Array) -> PPoly:
        return PPoly.construct_fast(np.ascontiguousarray(pieces), self._breaks)

    def local_intensity(self, weights: Array) -> Array:
        """The intensity, raised where the fit bends more than it was expected to, over two of its own wavelengths."""
        steps, intensity = np.diff(self.knots)[:, None], self.intensity[1:-1]
        bends = (2 * self._pieces[1, 1:-1, 2:] + 3 * steps * self._pieces[0, 1:-1, 2:]) * np.sqrt(steps)  # f″ midway.
        squares = np.array([(bends @ (weights * self.z)[2:]) ** 2, bends**2 @ (weights[2:] * self.d**2)]) / intensity
        found, expected = gaussian_filter1d(squares, 2 * len(steps) / weights.sum())
        # MacKay's update, squared to take two steps at once.
        intensity = intensity * (found / expected / np.mean(found / expected) + 1e-3) ** 2
        return intensity / intensity.max()

    def curve(self, posterior: Posterior) -> Curve:
        theta, clear, pieces = posterior.weights * self.z, posterior.weights[2:], self._pieces.copy()
        # A ripple much finer than the rest of the fit says nothing of the slope beyond the data.
        pieces[2, [0, -1], 2:] *= clear.sum() ** 4 / (clear.sum() ** 4 + (np.arange(1, len(clear) + 1) / 2) ** 4)
        factors = np.concatenate([pieces * np.sqrt(posterior.variance), pieces @ posterior.shared.T], axis=2)
        variance = np.zeros((7, len(self.knots) + 1))
        for power in range(4):
            variance[power : power + 4] += np.einsum("ik,aik->ai", factors[power], factors)
        # The curve can also bend between knots and beyond them, as much as it clearly does elsewhere.
        roughness = self.intensity * (clear**3 @ (theta[2:] / self.d) ** 2) / max(clear @ clear, 1)
        steps = np.diff(self.knots)
        variance[:4, 1:-1] += roughness[1:-1] / 3 * np.array([[-1], [3], [-3], [1]]) / steps ** np.c_[3:-1:-1]
        variance[3, [0, -1]] += roughness[[0, -1]] / 3 * np.array([-1, 1])
        # The fit straightens towards each end and runs straight beyond. So the bend f″ over its last `reach` counts as
        # error, both in the final slope and onwards: (f″·(reach·t + t²/2))².
        reach = min(0.5, 2 / posterior.weights.sum()) * self.knots[-1]
        slopes = self._function(self._pieces[..., 2:] @ (clear**3 * theta[2:])).derivative()
        bends = (slopes([reach, self.knots[-1]]) - slopes([0, self.knots[-1] - reach])) / reach
        variance[2:5, [0, -1]] += bends**2 * np.array([[0.25, 0.25], [-reach, reach], [reach**2] * 2])
        return Curve(self._function(pieces @ theta), self._function(variance))
