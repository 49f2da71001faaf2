"""The exact posterior under a prior on a nonincreasing profile of prior variances.

θᵢ ~ N(0, vᵢ), where v takes its values on a grid of levels that starts with 0, and is constant on fixed
blocks of indices. The first block's level is drawn from the levels' masses. From one block to the next the
profile stays, or drops to a lower level drawn in proportion to the same masses. So the levels are a Markov
chain, and one pass forward and one back give their posterior.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.checks import Array
from simstudy.compiled import kernel

DROP_RATE = 0.75  # Expected drops for each unit of log i.
ZERO_MASS = 0.3
LOWEST = -4.0  # The prior has no mass at 0 < v/λ < e^LOWEST.
_CENTRE, _SPREAD = 2.0, 3.0  # Above that, log(v/λ) is Cauchy.
_BLOCK_GROWTH = 40  # A block is at most 1/40 of what precedes it, so a cut-off inside one costs at most 2.5%.
_HEADROOM = 2.0**500  # A factor on the forward probabilities, which keeps that of any path from underflow.


class Levels(NamedTuple):
    """Rising prior variances v/λ, the first of them 0, and their positive prior masses."""

    variances: Array
    mass: Array


def levels_at(log_variances: Array) -> Levels:
    """The prior, rounded to this rising grid of log(v/λ). Nodes below `LOWEST` go, and so does mass above the grid."""
    nodes = log_variances[log_variances >= LOWEST]
    edges = np.r_[LOWEST, (nodes[1:] + nodes[:-1]) / 2, 1.5 * nodes[-1] - 0.5 * nodes[-2]]
    above = np.arctan2(_SPREAD, edges - _CENTRE)
    return Levels(np.r_[0, np.exp(nodes)], np.r_[ZERO_MASS, (1 - ZERO_MASS) * -np.diff(above) / above[0]])


# Closest near v = λ, where the level matters most to the estimate, and reaching past any y²/λ that is accepted.
LEVELS = levels_at(2 * np.sinh(np.arange(-7, 33) / 4.95))


@lru_cache(maxsize=64)
def block_ends(p: int) -> Array:
    """Block b is `ends[b - 1]:ends[b]`. There are about 40·log(p/22) of them."""
    ends = [1]
    while ends[-1] < p:
        ends.append(min(p, ends[-1] + 1 + ends[-1] // _BLOCK_GROWTH))
    return np.array(ends)


def stay_probabilities(ends: Array) -> Array:
    """The chance that the profile does not drop after each block."""
    return ((np.r_[0, ends[:-1]] + 1) / (ends + 1)) ** DROP_RATE


def smooth(log_likelihood: Array, ends: Array, mass: Array) -> tuple[float, Array]:
    """The log marginal likelihood and P(level | all data), from finite log-likelihoods of shape (blocks, levels)."""
    table = np.array(log_likelihood, dtype=np.float64, order="C")
    return _smooth(table, stay_probabilities(ends), mass, np.empty_like(table)), table


class Posterior(NamedTuple):
    """With the shape of y: the posterior mean of wᵢ = vᵢ/(vᵢ + λᵢ), so that θ̂ = w·y, and the variance of θᵢ.

    `log_evidence` is the log density of each row of y under the prior, with all its constants.
    """

    log_evidence: Array
    weights: Array
    variance: Array


def posterior(y: Array, noise_var: float | Array, levels: Levels = LEVELS, unit: float | None = None) -> Posterior:
    """For y of shape (rows, p) with yᵢ ~ N(θᵢ, λᵢ), where θᵢ has variance `unit` times its level.

    `noise_var` is one number or has shape (p,), and `unit` defaults to its smallest value. Nothing is checked.
    """
    noise = np.broadcast_to(noise_var, y.shape[1:])
    unit = unit or float(noise.min())
    ends = block_ends(y.shape[1])
    log_evidence, weights, spread = _by_coordinate(
        y * y / unit, noise / unit, ends, stay_probabilities(ends), levels.variances, levels.mass
    )
    return Posterior(
        log_evidence - y.shape[1] / 2 * math.log(2 * math.pi * unit), weights, weights * noise + spread * y * y
    )


@kernel
def _by_coordinate(
    squares: Array, noise: Array, ends: Array, stay: Array, variances: Array, mass: Array
) -> tuple[Array, Array, Array]:
    log_evidence, weights, spread = np.empty(len(squares)), np.empty(squares.shape), np.empty(squares.shape)
    constant = np.zeros((len(ends), len(mass)))
    table, factors = np.empty_like(constant), np.empty_like(constant)
    for block in range(len(ends)):
        for i in range(ends[block - 1] if block else 0, ends[block]):
            for k in range(len(mass)):
                constant[block, k] -= 0.5 * math.log(variances[k] + noise[i])
    for row in range(len(squares)):
        for block in range(len(ends)):
            for k in range(len(mass)):
                table[block, k] = constant[block, k]
            for i in range(ends[block - 1] if block else 0, ends[block]):
                for k in range(len(mass)):
                    table[block, k] -= 0.5 * squares[row, i] / (variances[k] + noise[i])
        log_evidence[row] = _smooth(table, stay, mass, factors)
        for block in range(len(ends)):
            for i in range(ends[block - 1] if block else 0, ends[block]):
                kept = removed = removed_square = 0.0
                for k in range(len(mass)):
                    inverse = 1 / (variances[k] + noise[i])
                    kept += table[block, k] * (variances[k] * inverse)
                    removed += table[block, k] * (noise[i] * inverse)
                    removed_square += table[block, k] * (noise[i] * inverse) ** 2
                weights[row, i], spread[row, i] = kept / (kept + removed), max(removed_square - removed**2, 0.0)
    return log_evidence, weights, spread


@kernel
def _smooth(table: Array, stay: Array, mass: Array, factors: Array) -> float:
    """Replace log-likelihoods by posterior probabilities, and return the log marginal likelihood.

    Each forward probability is held relative to the likelihood of the best path to its own state. With one scale
    for each block, a high level that seems ruled out would underflow before a late, large y proved it right.
    """
    blocks, count = table.shape
    per_lower_mass = np.zeros(count)
    per_lower_mass[1:] = 1 / np.cumsum(mass)[:-1]
    best = np.zeros(count)
    for block in range(blocks):
        above = -np.inf
        for k in range(count - 1, -1, -1):
            own = best[k] + table[block, k]
            gap = own - above
            factors[block, k] = math.copysign(math.exp(-abs(gap)), gap)
            best[k] = above = max(own, above)

    for k in range(count):
        table[0, k] = _HEADROOM * mass[k]
    for block in range(blocks - 1):
        falling = 0.0
        for k in range(count - 1, -1, -1):
            own, rest = _shares(factors[block, k])
            own *= table[block, k]
            falling *= rest
            table[block + 1, k] = own * (stay[block] if k else 1.0) + falling * mass[k]
            falling += own * (1 - stay[block]) * per_lower_mass[k]
    total = 0.0
    for k in range(count - 1, -1, -1):
        own, rest = _shares(factors[blocks - 1, k])
        total = total * rest + own * table[blocks - 1, k]

    # Back: a state's probability is its forward value times the derivative of the total by that value.
    later, rising = np.empty(count), 1 / total
    for k in range(count):
        own, rest = _shares(factors[blocks - 1, k])
        later[k] = rising * own
        rising *= rest
        table[blocks - 1, k] *= later[k]
    for block in range(blocks - 2, -1, -1):
        rising = 0.0
        for k in range(count):
            own, rest = _shares(factors[block, k])
            onward = later[k] * (stay[block] if k else 1.0) + rising * (1 - stay[block]) * per_lower_mass[k]
            rising = (rising + later[k] * mass[k]) * rest
            later[k] = own * onward
            table[block, k] *= later[k]
    return best[0] + math.log(total) - math.log(_HEADROOM)


@kernel
def _shares(factor: float) -> tuple[float, float]:
    """The best likelihood at a level, and the best above it, as fractions of the better of the two."""
    return (1.0, factor) if math.copysign(1.0, factor) > 0 else (-factor, 1.0)
