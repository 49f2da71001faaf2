"""Maximum-likelihood weights of a mixture with known components, by a constrained Newton method.

Each observation has a likelihood for one run of neighbouring components, and 0 for the rest, so the Hessian is
banded and data of any spread cost about the same.
"""

from typing import NamedTuple

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.validation import Array


class Likelihoods(NamedTuple):
    """values[ends[i]:ends[i + 1]] are observation i's likelihoods, from component first[i] on."""

    values: Array
    first: Array
    ends: Array


def most_likely_weights(likelihoods: Likelihoods, start: Array, tolerance: float) -> tuple[Array, float]:
    """The weights, and a bound on how far their mean log-likelihood is below the maximum.

    The bound is maxⱼ gⱼ − 1, by concavity, where g is the gradient. `start` must give each observation some density.
    """
    weights = start / start.sum()
    for _ in range(1000):
        gradient, density = _gradient(*likelihoods, weights)
        gap = max(gradient.max() - 1, 0.0)
        if gap <= tolerance:
            return weights, gap
        weights = _newton_step(*likelihoods, weights, gradient, density)
    raise ArithmeticError(f"the mixture's optimality gap stayed at {gap:.1e}, above the tolerance of {tolerance:g}")


@kernel
def _in_use(used: Array) -> tuple[Array, Array]:
    """The components in use, and how many of them come before each component."""
    before = np.zeros(len(used) + 1, np.int64)
    chosen = np.empty(len(used), np.int64)
    for j in range(len(used)):
        chosen[before[j]] = j
        before[j + 1] = before[j] + used[j]
    return chosen[: before[-1]], before


@kernel
def _gradient(values: Array, first: Array, ends: Array, weights: Array) -> tuple[Array, Array]:
    chosen, before = _in_use(weights > 0)
    gradient, density = np.zeros(len(weights)), np.empty(len(first))
    for i in range(len(first)):
        row, total = values[ends[i] : ends[i + 1]], 0.0
        for j in chosen[before[first[i]] : before[first[i] + len(row)]]:
            total += weights[j] * row[j - first[i]]
        density[i], share, run = total, 1 / (total * len(first)), gradient[first[i] :]
        for j in range(len(row)):
            run[j] += share * row[j]
    return gradient, density


@kernel
def _newton_step(values: Array, first: Array, ends: Array, weights: Array, gradient: Array, density: Array) -> Array:
    """Improve Σ log densityᵢ/p − Σ weightsⱼ over the components in use and the gradient's peaks."""
    used, last = weights > 0, len(weights) - 1
    for j in range(len(weights)):
        used[j] |= gradient[j] >= max(1.0, gradient[max(j - 1, 0)], gradient[min(j + 1, last)])
    chosen, before = _in_use(used)
    width = 0
    for i in range(len(first)):
        width = max(width, before[first[i] + ends[i + 1] - ends[i]] - before[first[i]])
    hessian, ratios = np.zeros((len(chosen), width)), np.empty(width)
    u = np.uint64  # Unsigned indices spare numba its test for negative ones.
    for i in range(len(first)):
        low, high, scale = before[first[i]], before[first[i] + ends[i + 1] - ends[i]], 1 / density[i]
        for a in range(high - low):
            ratios[a] = values[u(ends[i] + chosen[u(low + a)] - first[i])] * scale
        for a in range(high - low):
            ratio = ratios[a] / len(first)
            for b in range(high - low - a):
                hessian[u(low + a), b] += ratio * ratios[u(a + b)]
    step = _nonnegative_step(hessian, weights[chosen], gradient[chosen] - 1)

    # While no density loses over 60%, log(1 + x) ≥ x − 0.88x², so the step gains and needs no line search.
    loss = 0.6
    for i in range(len(first)):
        change = 0.0
        for a in range(before[first[i]], before[first[i] + ends[i + 1] - ends[i]]):
            change += step[u(a)] * values[u(ends[i] + chosen[u(a)] - first[i])]
        loss = max(loss, -change / density[i])
    moved = weights.copy()
    for a in range(len(chosen)):
        moved[chosen[a]] += 0.6 / loss * step[a]
    return moved / moved.sum()


@kernel
def _nonnegative_step(hessian: Array, weights: Array, slope: Array) -> Array:
    """The d ≥ −weights that maximises slope·d − d'Hd/2, by a primal-dual interior-point method.

    hessian[a, b] is H at (a, a + b).
    """
    size, width = hessian.shape
    x, z, move = np.full(size, 1 / size), np.ones(size), np.empty(size)
    for _ in range(200):
        barrier, factor = 0.0, hessian.copy()
        for a in range(size):
            barrier += 0.05 * x[a] * z[a] / size
        if barrier < 1e-25:
            break
        for a in range(size):
            move[a] = slope[a] + barrier / x[a]
            factor[a, 0] += z[a] / x[a] + 1e-14 * hessian[a, 0]
        for a in range(size):
            move[a] -= hessian[a, 0] * (x[a] - weights[a])
            for b in range(1, min(width, size - a)):
                move[a] -= hessian[a, b] * (x[a + b] - weights[a + b])
                move[a + b] -= hessian[a, b] * (x[a] - weights[a])
        _solve_banded(factor, move)
        length = 1.0
        for a in range(size):
            fall = max(-move[a] / x[a], 1 + move[a] / x[a] - barrier / (x[a] * z[a]))
            length = min(length, 0.995 / max(fall, 0.5))
        for a in range(size):
            z[a] += length * ((barrier - z[a] * move[a]) / x[a] - z[a])
            x[a] += length * move[a]
    for a in range(size):
        move[a] = (x[a] if x[a] > z[a] else 0.0) - weights[a]
    return move


@kernel
def _solve_banded(band: Array, right: Array) -> None:
    """Symmetric elimination in place. LAPACK's last bits would depend on its thread count."""
    size, width = band.shape
    for a in range(size):
        reach = min(width, size - a)
        for b in range(1, reach):
            multiple, source, target = band[a, b] / band[a, 0], band[a, b:reach], band[a + b]
            right[a + b] -= multiple * right[a]
            for c in range(len(source)):
                target[c] -= multiple * source[c]
    for a in range(size - 1, -1, -1):
        for b in range(1, min(width, size - a)):
            right[a] -= band[a, b] * right[a + b]
        right[a] /= band[a, 0]
