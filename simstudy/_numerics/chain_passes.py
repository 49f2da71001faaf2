"""The forward and backward passes of `simstudy._numerics.chain`, compiled."""

import math

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.validation import Array

_HEADROOM = 2.0**900  # A factor on the forward probabilities, which keeps that of any path from underflow.
_HOPELESS = 30.0  # A log-likelihood ratio.
_TAYLOR = tuple(1 / math.factorial(n) for n in range(12))


@kernel
def by_block(
    energies: Array,
    sizes: Array,
    variances: Array,
    mass: Array,
    stay: Array,
    extra: tuple[float, float],
    chances: Array,
) -> tuple[Array, Array, Array]:
    """For unit noise variance, where a block's size and sum of squares are all that matters.

    `chances` has no rows, or is zero with shape (rows, blocks, levels) and gets the posterior of the levels.
    """
    log_evidence, weights, spread = np.empty(len(energies)), np.empty(energies.shape), np.empty(energies.shape)
    table, work = np.empty((len(sizes), len(mass))), np.empty((3, len(sizes) * len(mass)))
    log_density, removed, kept = np.empty(len(mass)), np.empty(len(mass)), np.empty(len(mass))
    for k, variance in enumerate(variances):
        log_density[k] = -0.5 * math.log(2 * math.pi * (1 + variance))
        removed[k], kept[k] = 1 / (1 + variance), variance / (1 + variance)
    tops = np.empty(len(sizes), np.int64)
    for row in range(len(energies)):
        top = 0
        for block in range(len(sizes) - 1, -1, -1):
            size, half = sizes[block], energies[row, block] / 2
            while top < len(mass) - 1 and (1 + variances[top]) * size < 2 * half:
                top += 1
            tops[block] = top
            for k in range(len(mass)):
                table[block, k] = size * log_density[k] - half * removed[k]
        log_evidence[row] = _smooth(table, mass, stay, extra, tops, work)
        for block in range(len(sizes)):
            weights[row, block], spread[row, block] = _moments(table, block, tops[block], kept, removed)
        if len(chances):
            _keep(table, tops, chances[row])
    return log_evidence, weights, spread


@kernel
def by_coordinate(
    squares: Array,
    noise: Array,
    ends: Array,
    variances: Array,
    mass: Array,
    stay: Array,
    extra: tuple[float, float],
    chances: Array,
) -> tuple[Array, Array, Array]:
    """For unequal noise variances, where each coordinate has a weight of its own."""
    log_evidence, weights, spread = np.empty(len(squares)), np.empty(squares.shape), np.empty(squares.shape)
    log_density, removed, kept = np.zeros((len(ends), len(mass))), np.empty(len(mass)), np.empty(len(mass))
    table, work = np.empty(log_density.shape), np.empty((3, log_density.size))
    for block in range(len(ends)):
        for i in range(ends[block - 1] if block else 0, ends[block]):
            for k in range(len(mass)):
                log_density[block, k] -= 0.5 * math.log(2 * math.pi * (variances[k] + noise[i]))
    for row in range(len(squares)):
        for block in range(len(ends)):
            for k in range(len(mass)):
                table[block, k] = log_density[block, k]
            for i in range(ends[block - 1] if block else 0, ends[block]):
                for k in range(len(mass)):
                    table[block, k] -= 0.5 * squares[row, i] / (variances[k] + noise[i])
        tops = np.full(len(ends), len(mass) - 1)
        log_evidence[row] = _smooth(table, mass, stay, extra, tops, work)
        if len(chances):
            _keep(table, tops, chances[row])
        for block in range(len(ends)):
            for i in range(ends[block - 1] if block else 0, ends[block]):
                for k in range(len(mass)):
                    inverse = 1 / (variances[k] + noise[i])
                    removed[k], kept[k] = noise[i] * inverse, variances[k] * inverse
                weights[row, i], spread[row, i] = _moments(table, block, len(mass) - 1, kept, removed)
    return log_evidence, weights, spread


@kernel
def _keep(table: Array, tops: Array, chances: Array) -> None:
    for block in range(len(tops)):
        for k in range(tops[block] + 1):
            chances[block, k] = table[block, k]


@kernel
def mix_in(weights: Array, spread: Array, chance: Array, other_weights: Array, other_spread: Array) -> None:
    """Average the mean and variance of w, in place, with others that have this chance in each row."""
    for row in range(len(weights)):
        share = chance[row]
        for i in range(weights.shape[1]):
            gap = other_weights[row, i] - weights[row, i]
            weights[row, i] += share * gap
            spread[row, i] = (1 - share) * (spread[row, i] + share * gap * gap) + share * other_spread[row, i]


@kernel
def _moments(chance: Array, block: int, top: int, kept: Array, removed: Array) -> tuple[float, float]:
    """The mean and variance of w. Both w and 1 − w are given, so that neither loses its digits near 0."""
    mean = rest = rest_square = 0.0
    for k in range(top + 1):
        mean += chance[block, k] * kept[k]
        rest += chance[block, k] * removed[k]
        rest_square += chance[block, k] * removed[k] * removed[k]
    return mean / (mean + rest), max(rest_square - rest * rest, 0.0)


@kernel
def _smooth(table: Array, mass: Array, stay: Array, extra: tuple[float, float], tops: Array, work: Array) -> float:
    """Replace log-likelihoods by posterior probabilities, and return the log marginal likelihood.

    Each forward probability is held relative to the likelihood of the best path to its own state. With one scale
    for each block, a high level that seems ruled out would underflow before a late, large y proved it right.

    From block b on, the likelihood must only fall above level `tops[b]`. Levels higher than that are left out once
    they are hopeless, and `tops[b]` becomes the last level that has a probability.
    """
    u = np.uint64  # Unsigned indices spare numba its test for negative ones.
    (blocks, count), own, rest = table.shape, work[0], work[1]
    best, later, per_choices = np.zeros(count), np.zeros(count), np.zeros(count)
    ending, holding = extra
    later[0], choices = _HEADROOM * mass[0], ending + holding
    for k in range(1, count):
        later[k], per_choices[k] = _HEADROOM * mass[k], 1 / choices
        choices += mass[k]

    top, cells = count - 1, 0
    for block in range(blocks):
        while best[top] < best[min(tops[block], top)] - _HOPELESS:
            top -= 1
        tops[block], above = top, -np.inf
        for k in range(top, -1, -1):
            here = best[u(k)] + table[u(block), u(k)]
            work[2, u(cells + k)] = here - above
            best[u(k)] = above = here if here > above else above
        cells += top + 1
    for cell in range(cells):  # The best likelihood at a level and the best above it, over the better of the two.
        gap = work[2, cell]
        ratio = _exp_of_minus(abs(gap))
        own[cell], rest[cell] = 1.0 if gap > 0 else ratio, ratio if gap > 0 else 1.0

    first = 0
    for block in range(blocks):
        stays, falling = stay[block], 0.0
        for k in range(tops[block], 0, -1):
            table[u(block), u(k)] = here = own[u(first + k)] * later[u(k)]
            falling *= rest[u(first + k)]
            drawing = here * ((1 - stays) * per_choices[u(k)])
            later[u(k)] = here * stays + drawing * holding + falling * mass[u(k)]
            falling += drawing
        table[block, 0] = own[first] * later[0]
        later[0] = table[block, 0] + falling * rest[first] * ending
        first += tops[block] + 1

    # Back: a state's probability is its forward value times the derivative of the total by that value.
    total, rising = 0.0, 1.0
    for k in range(top + 1):
        table[blocks - 1, k] *= rising
        total += table[blocks - 1, k]
        later[k] = rising * own[cells - top - 1 + k]
        rising *= rest[cells - top - 1 + k]
    for k in range(count):
        table[blocks - 1, k] /= total
        later[k] = later[k] / total if k <= top else 0.0
    first = cells - top - 1
    for block in range(blocks - 2, -1, -1):
        first -= tops[block] + 1
        stays, rising = stay[block], later[0] * ending * rest[first]
        table[block, 0] *= later[0]
        later[0] *= own[first]
        for k in range(1, tops[block] + 1):
            onward = later[u(k)] * stays + (rising + later[u(k)] * holding) * ((1 - stays) * per_choices[u(k)])
            rising = (rising + later[u(k)] * mass[u(k)]) * rest[u(first + k)]
            table[u(block), u(k)] *= onward
            later[u(k)] = own[u(first + k)] * onward
    return best[0] + math.log(total) - math.log(_HEADROOM)


@kernel
def _exp_of_minus(x: float) -> float:
    """e⁻ˣ for x ≥ 0, to 13 digits. Unlike the C library's, it compiles to vector instructions."""
    shifted = 1.5 * 2.0**52 - min(x, 700.0) * (1 / math.log(2))  # Its last bits are the nearest power of 2.
    remainder = (1.5 * 2.0**52 - shifted) * math.log(2) - x
    square, even, odd = remainder * remainder, _TAYLOR[10], _TAYLOR[11]
    for n in range(8, -1, -2):
        even, odd = even * square + _TAYLOR[n], odd * square + _TAYLOR[n + 1]
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return (even + odd * remainder) * power if x < 700 else 0.0
