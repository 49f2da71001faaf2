"""The marginal posteriors under the priors without order."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.estimators import unordered
from simstudy.estimators.exact_marginals import MixtureMarginals, Screen, of_columns
from simstudy.estimators.normal_mixture import Mixture, given_components
from simstudy.estimators.unordered import CENTRES, UNSHRUNK, VARIANCES, UnorderedFit
from simstudy.validation import Array

_COARSE_ERROR = 0.01  # Above the relative error of an interpolated tail probability, with 32 nodes to a unit.


@dataclass(frozen=True, eq=False)
class UnorderedMarginals(MixtureMarginals):
    """A row that kept no prior has no mass, so these are of use only in an average with its rival."""

    noise_var: float | Array
    fit: UnorderedFit

    def laws(self, rows: Array, columns: Array) -> Mixture:
        z, noise_sd = self._standardised(rows, columns)
        densities = unordered.normal_densities(z)[0].T.copy()
        masses = _prior_masses(self.y.shape[1], self.fit.dense)
        mass = _posterior_masses(densities, masses, self.fit.priors, self.fit.chances, self.fit.starts, rows)
        _, mean, sd = given_components(mass, z, np.ones(len(z)), CENTRES, VARIANCES)
        cut_off = np.where(np.abs(z) < UNSHRUNK, 0.0, self.y[rows, columns] - noise_sd * z)
        return Mixture(mass, noise_sd[:, None] * mean + cut_off[:, None], noise_sd[:, None] * sd)

    def screen(self, tail: float) -> Screen:
        # Under every prior P(θ ≤ 0 | z) falls with z and P(θ ≥ 0 | z) rises. Each passes `tail` between two nodes.
        p, fit = self.y.shape[1], self.fit
        nodes = np.r_[-np.inf, unordered.table_nodes(p)[1:-1], np.inf, np.inf]
        below, above = _zero_tails(p, fit.dense)
        up = _last_node_above(below, tail, fit.priors, fit.chances, fit.starts)
        down = _last_node_above(above[::-1], tail, fit.priors, fit.chances, fit.starts)
        noise_sd = np.full(p, np.sqrt(self.noise_var))
        sure = _outside(self.y, -np.maximum(nodes[down + 1], 0), np.maximum(nodes[up + 1], 0), noise_sd)
        sure[np.diff(fit.starts) == 0] = True  # With no mass, a row has none on the wrong side.
        return Screen(sure, _outside(self.y, -nodes[down], nodes[up], noise_sd))

    def zero_tail_bounds(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        p, fit = self.y.shape[1], self.fit
        position = unordered.positions(self._standardised(rows, columns)[0], p)
        tables = _zero_tails(p, fit.dense)
        tails = np.array([unordered.read_off(t, fit.priors, fit.chances, fit.starts, rows, position) for t in tables])
        error = _COARSE_ERROR * (32 / unordered.nodes_per_unit(p)) ** 3
        return tails * (1 - error), tails * (1 + error)

    def _standardised(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        noise_sd = np.sqrt(of_columns(self.noise_var, columns))
        return np.clip(self.y[rows, columns] / noise_sd, -UNSHRUNK, UNSHRUNK), noise_sd


@lru_cache(maxsize=4)
def _prior_masses(p: int, dense: bool) -> Array:
    """By (prior, normal)."""
    return unordered.by_prior(np.eye(len(CENTRES))[None], p, dense)[0]


@lru_cache(maxsize=4)
def _zero_tails(p: int, dense: bool) -> tuple[Array, Array]:
    """P(θ ≤ 0 | z) and P(θ ≥ 0 | z), by (z, prior)."""
    from scipy.special import ndtr

    z = unordered.table_nodes(p)
    density, removed, gap = unordered.normal_densities(z)
    scores = (z + removed * gap)[1:] / np.sqrt(1 - removed[1:])
    tails = np.ones((3, *density.shape))  # The first normal is the spike, which lies in both tails.
    tails[1, 1:], tails[2, 1:] = ndtr(-scores), ndtr(scores)
    marginal, below, above = unordered.by_prior(density * tails, p, dense)
    return (below / marginal).T.copy(), (above / marginal).T.copy()


@kernel
def _last_node_above(table: Array, tail: float, priors: Array, chances: Array, starts: Array) -> Array:
    """For each row, the last node at which its average of a falling table is at least `tail`."""
    last = np.full(len(starts) - 1, len(table) - 1)
    for row in range(len(last)):
        if starts[row] == starts[row + 1]:
            continue
        low, high = 0, len(table) - 1
        while high - low > 1:
            middle, average = (low + high) // 2, 0.0
            for j in range(starts[row], starts[row + 1]):
                average += chances[j] * table[middle, priors[j]]
            low, high = (middle, high) if average >= tail else (low, middle)
        last[row] = low
    return last


@kernel
def _outside(y: Array, lowest: Array, highest: Array, noise_sd: Array) -> Array:
    outside = np.empty(y.shape, np.bool_)
    for row in range(len(y)):
        low, high = lowest[row], highest[row]
        for i in range(y.shape[1]):
            outside[row, i] = (y[row, i] < low * noise_sd[i]) | (y[row, i] > high * noise_sd[i])
    return outside


@kernel
def _posterior_masses(
    densities: Array, masses: Array, priors: Array, chances: Array, starts: Array, rows: Array
) -> Array:
    """Each coordinate's posterior probability of each normal: Bayes' rule under each prior, then the average."""
    normals = masses.shape[1]
    posterior = np.zeros(densities.shape)
    by_normal, marginal = np.empty((normals, len(masses))), np.empty(len(masses))
    for i in range(len(rows)):
        first, count = starts[rows[i]], starts[rows[i] + 1] - starts[rows[i]]
        if i == 0 or rows[i] != rows[i - 1]:  # Transposed, the sums below compile to vector instructions.
            for j in range(count):
                for k in range(normals):
                    by_normal[k, j] = masses[priors[first + j], k]
        for j in range(count):
            marginal[j] = 0.0
        for k in range(normals):
            density = densities[i, k]
            for j in range(count):
                marginal[j] += density * by_normal[k, j]
        for j in range(count):
            factor, prior = chances[first + j] / marginal[j], np.uint64(priors[first + j])
            for k in range(normals):
                posterior[i, k] += factor * masses[prior, k]
        for k in range(normals):
            posterior[i, k] *= densities[i, k]
    return posterior
