"""Tail probabilities and quantiles of mixtures of normals, which is what most of our posteriors are."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.estimators.marginals import critical_value
from simstudy.validation import Array

_NEGLIGIBLE = 1e-7  # A component with less than this share of the tail's probability does not move a quantile.
_TOLERANCE = 1e-6  # On the log odds of the tail.
_FAR = 9  # Past this many standard deviations a normal's tail is below 10⁻¹⁸.
_PER_SD = 128
# The standard normal's upper tail and its density on a grid.
_NORMAL = np.array(
    [
        [math.erfc(t / math.sqrt(2)) / 2, math.exp(-t * t / 2) / math.sqrt(2 * math.pi)]
        for t in np.linspace(-_FAR, _FAR, 2 * _FAR * _PER_SD + 1).tolist()
    ]
)


class Mixture(NamedTuple):
    """One law in each row: Σₖ massₖ·N(meanₖ, sdₖ²). All three have shape (laws, components). An sd of 0 is an atom."""

    mass: Array
    mean: Array
    sd: Array

    def tails(self, x: Array) -> tuple[Array, Array]:
        """P(θ ≤ x) and P(θ ≥ x), for one x in each row."""
        return _tails(*self._contiguous(), np.full(len(self.mass), x, dtype=np.float64))

    def limits(self, tail: float) -> tuple[Array, Array]:
        """The shortest interval that leaves less than `tail` on each side."""
        mass, mean, sd = self._contiguous()
        z = critical_value(tail)
        return 0.0 - _upper_limits(mass, -mean, sd, tail, z), _upper_limits(mass, mean, sd, tail, z)

    def _contiguous(self) -> list[Array]:
        return [np.ascontiguousarray(part, dtype=np.float64) for part in self]


def joined(mixtures: Sequence[Mixture]) -> Mixture:
    """The components of all, side by side."""
    return Mixture(*(np.hstack(parts) for parts in zip(*mixtures)))


def given_components(mass: Array, y: Array, noise_var: Array, centres: Array | float, variances: Array) -> Mixture:
    """The posterior of θ ~ Σₖ N(centreₖ, varianceₖ) given y ~ N(θ, λ), where `mass` is already the posterior's.

    y and `noise_var` have one entry for each row. The others broadcast to the shape of `mass`.
    """
    total = variances + noise_var[:, None]
    kept, removed = variances / total, noise_var[:, None] / total
    return Mixture(mass, kept * y[:, None] + removed * centres, np.sqrt(kept * noise_var[:, None]))


def given_prior(prior_mass: Array, y: Array, noise_var: Array, centres: Array | float, variances: Array) -> Mixture:
    """The same from the prior's masses, by Bayes' rule."""
    total = variances + noise_var[:, None]
    exponent = np.where(prior_mass > 0, -0.5 * (y[:, None] - centres) ** 2 / total, -np.inf)
    mass = prior_mass * np.exp(exponent - exponent.max(axis=1, keepdims=True)) / np.sqrt(total)
    mass /= np.cumsum(mass, axis=1)[:, -1:]  # A sum in order, which padding with zeros does not change.
    return given_components(mass, y, noise_var, centres, variances)


@kernel
def _tails(mass: Array, mean: Array, sd: Array, x: Array) -> tuple[Array, Array]:
    below, above = np.empty(len(x)), np.empty(len(x))
    for row in range(len(x)):
        under = over = at = 0.0
        for k in range(mass.shape[1]):
            share, gap = mass[row, k], x[row] - mean[row, k]
            if share == 0:
                continue
            if gap == 0 and sd[row, k] == 0:
                at += share
                continue
            far_side = 0.5 * math.erfc(abs(gap) / sd[row, k] * math.sqrt(0.5))
            under += share * (1 - far_side if gap > 0 else far_side)
            over += share * (far_side if gap > 0 else 1 - far_side)
        total = under + at + over
        below[row], above[row] = (under + at) / total, (over + at) / total
    return below, above


@kernel
def _standard_normal(t: float) -> tuple[float, float]:
    """The upper tail and the density, by Taylor's series from the grid: seven digits, and faster than erfc."""
    node = int((t + _FAR) * _PER_SD + 0.5)
    near = node * (1 / _PER_SD) - _FAR
    step, tail, density = t - near, _NORMAL[np.uint64(node), 0], _NORMAL[np.uint64(node), 1]
    first, second = -near * step, (near * near - 1) * step * step
    return tail - density * step * (1 + first * 0.5 + second * (1 / 6)), density * (1 + first + second * 0.5)


@kernel
def _beyond(law: Array, count: int, x: float) -> tuple[float, float, float]:
    """P(θ > x), P(θ = x) and the density at x. `law` has a row of mass, mean and sd for each component."""
    over = at = density = 0.0
    for k in range(count):
        mass, gap, sd = law[k, 0], x - law[k, 1], law[k, 2]
        if abs(gap) < _FAR * sd:
            precision = 1 / sd
            own_tail, own_density = _standard_normal(gap * precision)
            over += mass * own_tail
            density += mass * precision * own_density
        elif gap < 0:
            over += mass
        elif gap == 0:
            at += mass
    return over, at, density


@kernel
def _between_atoms(law: Array, count: int, tail: float, z: float) -> tuple[float, float]:
    """A stretch that holds the upper limit, and has neither 0 nor an atom inside. It may be a single point."""
    low, high = np.inf, -np.inf
    for k in range(count):  # A mixture's quantile lies among those of its components.
        own = law[k, 1] + z * law[k, 2]
        low, high = min(low, own), max(high, own)
    for k in range(-1, count):
        point = 0.0 if k < 0 else law[k, 1]
        is_new_atom = k >= 0 and law[k, 2] == 0 and point != 0
        if (k < 0 or is_new_atom) and low <= point <= high:
            over, at, _ = _beyond(law, count, point)
            if over + at >= tail:
                low = point
            if over < tail:
                high = point
    return low, high


@kernel
def _upper_limit(law: Array, count: int, tail: float, z: float) -> float:
    """Newton's method on the log odds against log |x|, which is nearly straight for normal and power tails alike."""
    low, high = _between_atoms(law, count, tail, z)
    x = 0.0
    for k in range(count):
        x += law[k, 0] * (law[k, 1] + z * law[k, 2])
    for _ in range(200):
        if not low < x < high:
            x = (low + high) / 2
        if not low < x < high:
            break
        over, _, density = _beyond(law, count, x)
        if over >= tail:
            low = x
        else:
            high = x
        error = math.log(over * (1 - tail) / (tail * (1 - over)))
        if abs(error) < _TOLERANCE:
            break
        x *= math.exp(error * over * (1 - over) / (density * x))
    return x


@kernel
def _upper_limits(mass: Array, mean: Array, sd: Array, tail: float, z: float) -> Array:
    limits, law = np.empty(len(mass)), np.empty((mass.shape[1], 3))
    for row in range(len(mass)):
        count, total = 0, 0.0
        for k in range(mass.shape[1]):
            if mass[row, k] > _NEGLIGIBLE * tail:
                law[count, 0], law[count, 1], law[count, 2] = mass[row, k], mean[row, k], sd[row, k]
                total += mass[row, k]
                count += 1
        for k in range(count):
            law[k, 0] /= total
        limits[row] = _upper_limit(law, count, tail, z)
    return limits
