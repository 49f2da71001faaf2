"""The posterior under an average of priors that ignore the order: sparse, dense and heavy-tailed.

In each of them the θᵢ/√λ are independent, and normal given a variance that is drawn from one grid. A
coordinate's marginal density and posterior moments are smooth in asinh(z/4). They are tabulated there for
every prior, and read off by four-point interpolation, which keeps about four digits.
"""

import math
from functools import lru_cache

import numpy as np

from simstudy.chain import Shrinkage
from simstudy.checks import Array
from simstudy.compiled import kernel

_LOG_VARIANCES = np.arange(-10, 42, 0.5)
VARIANCES = np.append(0, np.exp(_LOG_VARIANCES))
_SPARSE_SLABS = np.array([1.5, 2.5, 3.5, 4.5, 6, 8, 10, 13, 17, 22])  # Values of log(v/λ).
_DENSE_SLABS = np.r_[np.arange(-4, 4, 0.5), 4:9, 10:27:2]
_OUTLIERS = 0.01  # The share of each normal slab that is a horseshoe, so that one large θᵢ cannot rule it out.
_UNSHRUNK = 1e6  # Past this z the posterior is N(z, 1), and every marginal density falls as 1/z².
_NEGLIGIBLE = 14.0  # Priors that trail the best by this log-probability are left out of the moments.


def _horseshoes(log_scales: Array) -> Array:
    """A row of masses on `VARIANCES` for each log τ², where √v/τ is half-Cauchy."""
    above = np.arctan(np.exp((log_scales[:, None] - np.r_[-np.inf, _LOG_VARIANCES - 0.25, np.inf]) / 2))
    return -np.diff(above) * 2 / np.pi


def _slabs(log_variances: Array) -> Array:
    normal = np.append(-np.inf, _LOG_VARIANCES) == log_variances[:, None]
    return (1 - _OUTLIERS) * normal + _OUTLIERS * _horseshoes(log_variances)


def priors(p: int, dense: bool) -> tuple[Array, Array]:
    """Each prior's masses on `VARIANCES`, and its probability. Without `dense`, most θᵢ are near 0 in all of them."""
    share = 1 / (1 + np.exp(np.arange(-1.6 if dense else 0, math.log(p) + 0.8, 0.8)))[:, None, None]
    spike_and_slab = ((1 - share) * (VARIANCES == 0) + share * _slabs(_SPARSE_SLABS)).reshape(-1, len(VARIANCES))
    horseshoes = _horseshoes(np.arange(6 if dense else 0, -2 * math.log(p) - 0.5, -2 / 3))
    families = [spike_and_slab, horseshoes, *([_slabs(_DENSE_SLABS)] if dense else [])]
    weights = np.concatenate([np.full(len(each), odds / len(each)) for each, odds in zip(families, (6, 3, 1))])
    return np.vstack(families), weights / weights.sum()


def unordered_posterior(z: Array, dense: bool = True) -> Shrinkage:
    """By coordinate, for z of shape (rows, p) with unit noise variance."""
    # The larger p is, the sparser a prior can be, and the more suddenly its weight rises with z.
    per_unit = min(max(z.shape[1] // 8, 32), 128)
    size = np.abs(z)
    position = np.arcsinh(np.minimum(size, _UNSHRUNK) / 4) * per_unit
    log_evidence, weights, spread = _average(position, *_tables(z.shape[1], dense, per_unit))
    if size.max() > _UNSHRUNK:
        log_evidence -= 2 * np.log(np.maximum(size / _UNSHRUNK, 1)).sum(axis=1)
        weights[size > _UNSHRUNK], spread[size > _UNSHRUNK] = 1.0, 0.0
    return Shrinkage(log_evidence, weights, spread)


@lru_cache(maxsize=4)
def _tables(p: int, dense: bool, per_unit: int) -> tuple[Array, Array, Array, Array]:
    """The priors' log probabilities; the log marginal by (z, prior); E(1 − w) and E(1 − w)² by (prior, z)."""
    masses, probability = priors(p, dense)
    z = 4 * np.sinh(np.arange(-1, math.asinh(_UNSHRUNK / 4) * per_unit + 3) / per_unit)
    removed = 1 / (1 + VARIANCES[:, None])
    density = np.sqrt(removed / (2 * np.pi)) * np.exp(np.maximum(-removed * z * z / 2, -400))
    # einsum, since BLAS's thread count changes the last bits.
    marginal, first, second = (np.einsum("hk,kz->hz", masses, density * removed**power) for power in range(3))
    return np.log(probability), np.log(marginal).T.copy(), first / marginal, second / marginal


@kernel
def _stencil(position: float) -> tuple[int, tuple[float, ...]]:
    """The first of the four nodes around `position`, and their Lagrange weights."""
    first = int(position)
    b = position - first
    a, c, d = b + 1, b - 1, b - 2
    return first, (b * c * d * (-1 / 6), a * c * d * 0.5, a * b * d * -0.5, a * b * c * (1 / 6))


@kernel
def _average(
    position: Array, log_prior: Array, log_marginal: Array, removed: Array, removed_square: Array
) -> tuple[Array, Array, Array]:
    log_evidence, weights, spread = np.empty(len(position)), np.empty(position.shape), np.empty(position.shape)
    usage, log_joint = np.zeros(len(log_marginal)), np.empty(len(log_prior))
    first_moment, second_moment = np.empty(len(usage)), np.empty(len(usage))
    for row in range(len(position)):
        nodes = 0
        for point in position[row]:
            first, shares = _stencil(point)
            nodes = max(nodes, first + 4)
            for k in range(4):
                usage[first + k] += shares[k]
        for prior in range(len(log_prior)):
            log_joint[prior] = log_prior[prior]
        for node in range(nodes):
            used = usage[node]
            usage[node] = first_moment[node] = second_moment[node] = 0.0
            if used != 0:
                for prior in range(len(log_prior)):
                    log_joint[prior] += used * log_marginal[node, prior]
        best, total = -np.inf, 0.0
        for value in log_joint:
            best = max(best, value)
        for prior in range(len(log_prior)):
            if log_joint[prior] >= best - _NEGLIGIBLE:
                chance = math.exp(log_joint[prior] - best)
                total += chance
                for node in range(nodes):
                    first_moment[node] += chance * removed[prior, node]
                    second_moment[node] += chance * removed_square[prior, node]
        log_evidence[row] = best + math.log(total)
        for i in range(position.shape[1]):
            first, shares = _stencil(position[row, i])
            mean = square = 0.0
            for k in range(4):
                mean += shares[k] * first_moment[first + k]
                square += shares[k] * second_moment[first + k]
            mean, square = mean / total, square / total
            weights[row, i], spread[row, i] = max(1 - mean, 0.0), max(square - mean * mean, 0.0)
    return log_evidence, weights, spread
