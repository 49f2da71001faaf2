"""The marginal posteriors under a prior on the profile: θᵢ ~ N(w·yᵢ, w·λᵢ) given the kept fraction w."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from simstudy._numerics import chain
from simstudy._numerics.compiled import kernel
from simstudy.estimators.exact_marginals import MixtureMarginals, Screen, of_columns
from simstudy.estimators.marginals import critical_value
from simstudy.estimators.normal_mixture import Mixture, given_components
from simstudy.validation import Array

_SET_ASIDE = 0.25  # The share of a tail's probability that the screen allows for w = 0.


@dataclass(frozen=True, eq=False)
class OrderedMarginals(MixtureMarginals):
    """`fit` has the moments of w on the stretches of coordinates that end at `ends`.

    `profiles(squares[rows])` is the posterior of the prior variances in some rows, as multiples of `unit`. It runs the
    chains again, since keeping their tables would slow every study that asks only for the risk.
    """

    noise_var: float | Array
    fit: chain.Shrinkage
    ends: Array
    squares: Array
    profiles: Callable[[Array], chain.Profiles]
    unit: float | Array

    def laws(self, rows: Array, columns: Array) -> Mixture:
        distinct, places = np.unique(rows, return_inverse=True)
        mass, variances = self.profiles(self.squares[distinct]).at(places, columns)
        variances *= of_columns(self.unit, columns)[:, None]
        return given_components(mass, self.y[rows, columns], of_columns(self.noise_var, columns), 0.0, variances)

    def screen(self, tail: float) -> Screen:
        noise_var = np.full(self.y.shape[1], self.noise_var)
        critical = critical_value(tail), critical_value((1 - _SET_ASIDE) * tail)
        return Screen(*_screen(self.y, noise_var, self.fit.weights, self.fit.spread, self.ends, tail, *critical))

    def zero_tail_bounds(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        z = self.y[rows, columns] / np.sqrt(of_columns(self.noise_var, columns))
        blocks = chain.block_of(columns, self.ends)
        return _zero_tail_bounds(z, self.fit.weights[rows, blocks], self.fit.spread[rows, blocks])


@kernel
def _screen(
    y: Array, noise_var: Array, mean: Array, spread: Array, ends: Array, tail: float, critical: float, stricter: float
) -> tuple[Array, Array]:
    """The chance of the wrong sign is convex in w, so it is at least what the mean of w gives.

    It is at most the bound of `_zero_tail_bounds`, whose mass at w = 0 must fit in the part of `tail` set aside.
    """
    u = np.uint64  # Unsigned indices spare numba its test for negative ones.
    sure, possible = np.zeros(y.shape, np.bool_), np.empty(y.shape, np.bool_)
    for row in range(len(y)):
        first = u(0)
        for block in range(len(ends)):
            weight, last = mean[row, block], u(ends[block])
            for i in range(first, last):
                possible[row, i] = weight * y[row, i] * y[row, i] > critical * critical * noise_var[i]
            if spread[row, block] < _SET_ASIDE * tail * weight * weight:
                for i in range(first, last):
                    sure[row, i] = weight * y[row, i] * y[row, i] > stricter * stricter * noise_var[i]
            first = last
    return sure, possible


@kernel
def _wrong_sign(weight: float, z: float) -> float:
    """Φ(−√w·|z|)."""
    return 0.5 * math.erfc(math.sqrt(weight / 2) * abs(z))


@kernel
def _zero_tail_bounds(z: Array, mean: Array, spread: Array) -> tuple[Array, Array]:
    """Bounds from the mean and variance of w.

    Φ(−√w·|z|) has a negative third derivative in w. Among laws on [0, 1] with these moments, its mean is therefore
    largest for two points of which one is 0, and least for two of which one is 1 (Markov and Krein).
    """
    least, most = np.zeros((2, len(z))), np.ones((2, len(z)))
    for i in range(len(z)):
        wrong, right = (0, 1) if z[i] > 0 else (1, 0)
        square = mean[i] ** 2 + spread[i]
        if mean[i] > 0 and square > 0:
            at_zero = spread[i] / square  # There θ = 0, which counts in both tails.
            most[wrong, i] = at_zero + (1 - at_zero) * _wrong_sign(square / mean[i], z[i])
        removed = 1 - mean[i]
        if removed > 0:
            at_one = spread[i] / (removed**2 + spread[i])
            other = max(mean[i] - spread[i] / removed, 0.0)
            least[wrong, i] = at_one * _wrong_sign(1.0, z[i]) + (1 - at_one) * _wrong_sign(other, z[i])
        least[right, i] = max(0.5, 1 - most[wrong, i])
    return least, most
