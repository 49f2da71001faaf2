"""The posterior under an average of priors that ignore the order: sparse, dense and heavy-tailed.

In each of them the θᵢ/√λ are independent, and each is 0 or comes from a slab, which is a mixture of normals. A
coordinate's marginal density and posterior moments are smooth in asinh(z/4). They are tabulated there for
every prior, and read off by four-point interpolation, which keeps about four digits.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.validation import Array

_LOG_VARIANCES = np.arange(-10, 42, 0.5)
_SPARSE_SLABS = np.array([1.5, 2.5, 3.5, 4.5, 6, 8, 10, 13, 17, 22])  # Values of log(v/λ).
_DENSE_SLABS = np.r_[np.arange(-4, 4, 0.5), 4:9, 10:27:2]
# Slabs away from 0, where a centred one wastes mass: the means of those with one sign, and of those with both.
_ONE_SIGN = 2.5 * 1.35 ** np.arange(5)
_BOTH_SIGNS = 4 * 1.8 ** np.arange(6)
_SIDED_SCALES = 1.8 ** np.arange(0.5, 6)
_OUTLIERS = 0.01  # The share of each normal slab that is a horseshoe, so that one large θᵢ cannot rule it out.
_DISSENT = 0.05  # The odds of the other sign in a broad slab of one sign.
UNSHRUNK = 1e6  # Past this z the posterior is N(z, 1), and every marginal density falls as 1/z².
_NEGLIGIBLE = 12.0  # Priors that trail the best by this log-probability are left out.

# The normals that all slabs are made of. The first is the spike.
_NEAR = np.array([0.6, 1.5])
_AWAY = np.r_[_ONE_SIGN, -_ONE_SIGN, _BOTH_SIGNS, -_BOTH_SIGNS, _NEAR, -_NEAR]
CENTRES = np.append(np.zeros(1 + len(_LOG_VARIANCES)), _AWAY)
VARIANCES = np.r_[
    0, np.exp(_LOG_VARIANCES), np.tile(0.2 * _ONE_SIGN, 2) ** 2, np.tile(0.4 * _BOTH_SIGNS, 2) ** 2, np.full(4, 0.25)
]


class Family(NamedTuple):
    """Equally likely priors: one for each pair of a slab, which is a row of masses on the normals, and its share."""

    odds: float
    slabs: Array
    shares: Array


class ShiftMoments(NamedTuple):
    """Each row's log density under a prior, and with the shape of z the posterior mean of θ − z and its variance."""

    log_evidence: Array
    shift: Array
    variance: Array


class UnorderedFit(NamedTuple):
    """Row r keeps the priors `priors[starts[r]:starts[r + 1]]`, whose posterior probabilities are in `chances`."""

    priors: Array
    chances: Array
    starts: Array
    dense: bool


def _horseshoes(log_scales: Array) -> Array:
    """A slab for each log τ², where √v/τ is half-Cauchy."""
    above = np.arctan(np.exp((log_scales[:, None] - np.r_[-np.inf, _LOG_VARIANCES - 0.25, np.inf]) / 2))
    return np.pad(-np.diff(above) * 2 / np.pi, [(0, 0), (0, len(_AWAY))])


def _with_outliers(normals: Array, log_scales: Array) -> Array:
    return (1 - _OUTLIERS) * normals / normals.sum(axis=1, keepdims=True) + _OUTLIERS * _horseshoes(log_scales)


def _centred(log_variances: Array) -> Array:
    return _with_outliers(np.isclose(VARIANCES, np.exp(log_variances[:, None])) & (CENTRES == 0), log_variances)


def _one_sided() -> Array:
    """Broad slabs of one sign: for each scale, the normals away from 0 with masses like a half-normal's."""
    ladder = np.r_[_NEAR, _ONE_SIGN, _BOTH_SIGNS[2:]]
    widths = np.array([np.gradient(ladder)[ladder == centre].sum() for centre in CENTRES])
    masses = np.exp(-((CENTRES / _SIDED_SCALES[:, None]) ** 2) / 2) * widths
    mirror = [np.flatnonzero((-centre == CENTRES) & (v == VARIANCES))[0] for centre, v in zip(CENTRES, VARIANCES)]
    masses = masses + _DISSENT * masses[:, mirror]
    return _with_outliers(np.vstack([masses, masses[:, mirror]]), np.tile(2 * np.log(_SIDED_SCALES), 2))


def families(p: int, dense: bool) -> list[Family]:
    """Without `dense`, most θᵢ are near 0 under every prior."""
    log_odds_of_zero = np.arange(-1.6 if dense else 0, math.log(p) + 0.8, 0.8)
    shares, whole = 1 / (1 + np.exp(log_odds_of_zero)), np.ones(1)
    signed = np.append(_ONE_SIGN, -_ONE_SIGN)
    sparse = [
        Family(3, _centred(_SPARSE_SLABS), shares),
        Family(2, _with_outliers(np.abs(CENTRES) == _BOTH_SIGNS[:, None], np.log(_BOTH_SIGNS**2)), shares),
        Family(1, _with_outliers(signed[:, None] == CENTRES, np.log(signed**2)), shares),
    ]
    horseshoe = Family(3, _horseshoes(np.arange(6 if dense else 0, -2 * math.log(p) - 0.5, -2 / 3)), whole)
    if not dense:
        return [*sparse, horseshoe]
    one_sided, normal = Family(1, _one_sided(), np.array([0.7, 1])), Family(1, _centred(_DENSE_SLABS), whole)
    return [*sparse, one_sided, horseshoe, normal]


def unordered_posterior(z: Array, rival: Array, dense: bool = True) -> tuple[ShiftMoments, UnorderedFit]:
    """For z of shape (rows, p) with unit noise variance.

    `rival` is each row's log evidence under another prior that has equal odds. Priors that are negligible beside it
    are left out, and if all are, the row's moments are 0.
    """
    p = z.shape[1]
    beyond = np.zeros(len(z))
    if max(z.max(), -z.min()) > UNSHRUNK:
        beyond = -2 * np.log(np.maximum(np.abs(z) / UNSHRUNK, 1)).sum(axis=1)
        z = np.clip(z, -UNSHRUNK, UNSHRUNK)
    log_evidence, shift, variance, priors, chances, starts = _average(
        positions(z, p), rival - beyond, *_tables(p, dense)
    )
    if not z[:, 0].all():  # On a row of zeros, slabs of opposite signs cancel only to rounding.
        shift[~z.any(axis=1)] = 0.0
    return ShiftMoments(log_evidence + beyond, shift, variance), UnorderedFit(priors, chances, starts, dense)


def nodes_per_unit(p: int) -> int:
    """The larger p is, the sparser a prior can be, and the more suddenly its weight rises with z."""
    return min(max(p // 8, 32), 128)


def positions(z: Array, p: int) -> Array:
    """Where each z lies among the tables' nodes, counted from the middle one."""
    return np.arcsinh(z / 4) * nodes_per_unit(p)


def table_nodes(p: int) -> Array:
    """The values of z in the tables."""
    reach = math.ceil(math.asinh(UNSHRUNK / 4) * nodes_per_unit(p)) + 2
    return 4 * np.sinh(np.arange(-reach, reach + 1) / nodes_per_unit(p))


def normal_densities(z: Array) -> tuple[Array, Array, Array]:
    """For each normal and each z: the marginal density, the fraction removed, and the centre less z."""
    gap = CENTRES[:, None] - z
    removed = 1 / (1 + VARIANCES[:, None])
    return np.sqrt(removed / (2 * np.pi)) * np.exp(np.maximum(-removed * gap * gap / 2, -400)), removed, gap


def by_prior(by_normal: Array, p: int, dense: bool) -> Array:
    """Integrate tables of shape (tables, normals, z) over each prior, to get (tables, priors, z)."""
    parts = []
    for family in families(p, dense):
        slabs = np.einsum("sk,mkz->msz", family.slabs, by_normal)  # Not BLAS, whose threads change the last bits.
        parts += [(1 - share) * by_normal[:, :1] + share * slabs for share in family.shares]
    return np.concatenate(parts, axis=1)


@lru_cache(maxsize=4)
def _tables(p: int, dense: bool) -> tuple[Array, Array, Array, Array]:
    """The priors' log probabilities; the log marginal by (z, prior); E(θ − z) and E(θ − z)² by (prior, z)."""
    density, removed, gap = normal_densities(table_nodes(p))
    moments = np.array([np.ones_like(gap), removed * gap, 1 - removed + (removed * gap) ** 2])
    marginal, first, second = by_prior(density * moments, p, dense)
    odds = []
    for family in families(p, dense):
        count = len(family.shares) * len(family.slabs)
        odds += [family.odds / count] * count
    return np.log(np.array(odds) / sum(odds)), np.log(marginal).T.copy(), first / marginal, second / marginal


@kernel
def _stencil(position: float, middle: int) -> tuple[np.uint64, tuple[float, ...]]:
    """The first of the four nodes around `position`, and their Lagrange weights. Node `middle` is at position 0."""
    whole = np.floor(position)
    b = position - whole
    a, c, d = b + 1, b - 1, b - 2
    shares = b * c * d * (-1 / 6), a * c * d * 0.5, a * b * d * -0.5, a * b * c * (1 / 6)
    return np.uint64(int(whole) + middle - 1), shares  # Unsigned indices spare numba its test for negative ones.


@kernel
def _add_rows(total: Array, table: Array, rows: Array, factors: Array, count: int, low: int, high: int) -> None:
    """Add multiples of the first `count` rows, in columns low:high. Four at a time saves loads and stores."""
    u = np.uint64
    for k in range(count, count + 3):
        rows[k], factors[k] = rows[0], 0.0
    for k in range(0, count, 4):
        a, b, c, d = u(rows[k]), u(rows[k + 1]), u(rows[k + 2]), u(rows[k + 3])
        by_a, by_b, by_c, by_d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for j in range(u(low), u(high)):
            total[j] += (by_a * table[a, j] + by_b * table[b, j]) + (by_c * table[c, j] + by_d * table[d, j])


@kernel
def _average(
    position: Array, rival: Array, log_prior: Array, log_marginal: Array, shifts: Array, squares: Array
) -> tuple[Array, ...]:
    """The log evidence, the moments, and the first three fields of an `UnorderedFit`."""
    u, (nodes, priors) = np.uint64, log_marginal.shape
    log_evidence, shift, variance = np.empty(len(position)), np.zeros(position.shape), np.zeros(position.shape)
    usage, mean, spread, log_joint = np.zeros(nodes), np.empty(nodes), np.empty(nodes), np.empty(priors)
    chosen, factors = np.zeros(max(nodes, priors) + 3, np.int64), np.empty(max(nodes, priors) + 3)
    # Room for the worst case. Pages that no row reaches are never touched.
    kept_priors, kept_chances = np.empty(len(position) * priors, np.int16), np.empty(len(position) * priors)
    starts = np.zeros(len(position) + 1, np.int64)
    for row in range(len(position)):
        starts[row + 1] = starts[row]
        low, high = u(nodes), u(0)
        for i in range(position.shape[1]):
            first, shares = _stencil(position[row, i], nodes // 2)
            low, high = min(low, first), max(high, first + u(4))
            for k in range(4):
                usage[first + u(k)] += shares[k]
        count = 0
        for node in range(low, high):
            chosen[u(count)], factors[u(count)] = node, usage[node]
            count += usage[node] != 0  # A branch here would often be mispredicted.
            usage[node] = mean[node] = spread[node] = 0.0
        for prior in range(priors):
            log_joint[prior] = log_prior[prior]
        _add_rows(log_joint, log_marginal, chosen, factors, count, 0, priors)
        best = -np.inf
        for prior in range(priors):
            best = log_joint[prior] if log_joint[prior] > best else best
        log_evidence[row], least = best, max(best, rival[row]) - _NEGLIGIBLE
        if best < least:
            continue

        count, total = 0, 0.0
        for prior in range(priors):
            chosen[u(count)] = prior
            count += log_joint[prior] >= least
        for k in range(count):
            factors[k] = math.exp(log_joint[u(chosen[k])] - best)
            total += factors[k]
        log_evidence[row] += math.log(total)
        for k in range(count):
            factors[k] /= total
            kept_priors[u(starts[row] + k)], kept_chances[u(starts[row] + k)] = chosen[k], factors[k]
        starts[row + 1] += count
        _add_rows(mean, shifts, chosen, factors, count, low, high)
        _add_rows(spread, squares, chosen, factors, count, low, high)
        for node in range(low, high):
            spread[node] -= mean[node] ** 2
        for i in range(position.shape[1]):
            first, shares = _stencil(position[row, i], nodes // 2)
            move = square = 0.0
            for k in range(4):
                move += shares[k] * mean[first + u(k)]
                square += shares[k] * spread[first + u(k)]
            shift[row, i], variance[row, i] = move, max(square, 0.0)
    return log_evidence, shift, variance, kept_priors[: starts[-1]], kept_chances[: starts[-1]], starts


@kernel
def read_off(table: Array, priors: Array, chances: Array, starts: Array, rows: Array, position: Array) -> Array:
    """A table by (z, prior), averaged over each row's priors, at one `position` for each entry of the rising `rows`."""
    u, nodes = np.uint64, len(table)
    values, averages, averaged_for = np.empty(len(rows)), np.empty(nodes), np.full(nodes, -1)
    for i in range(len(rows)):
        row = rows[i]
        first, shares = _stencil(position[i], nodes // 2)
        value = 0.0
        for k in range(4):
            node = first + u(k)
            if averaged_for[node] != row:
                average = 0.0
                for j in range(u(starts[row]), u(starts[row + 1])):
                    average += chances[j] * table[node, u(priors[j])]
                averages[node], averaged_for[node] = average, row
            value += shares[k] * averages[node]
        values[i] = value
    return values
