"""The exact posterior under a prior on profiles vᵢ/λ = (m/i)ᵃ, which meet the noise at m.

A chain of levels learns nothing of the θᵢ far below the noise, and soon takes them for 0. A power law goes on as the
visible ones fall. Each has a > 1 and so a finite sum, which keeps the posterior trace bounded as p grows.
"""

import math
from functools import lru_cache

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.validation import Array

DECAYS = np.array([1.1, 1.25, 1.45, 1.7, 2, 2.5, 3.2])
_STEP = 0.4  # Of log m.
_NEGLIGIBLE = 20.0  # A log-probability.


def profiles(ends: Array) -> tuple[Array, Array, Array]:
    """For blocks with these ends: the step of each, the (steps, profiles) variances, and the profiles' log masses.

    A profile is constant on steps of whole blocks, eight to a unit of log i. The densities are like 1/a², and
    3/(2 + log m)² from log m = 1. Profiles that meet the noise well past the last block are left to the chains.
    """
    _, first, steps = np.unique(np.floor(8 * np.log(ends)), return_index=True, return_inverse=True)
    edges = np.append(0.0, ends)[np.append(first, len(ends))]
    log_places, log_meetings = np.log((edges[:-1] + 1) * edges[1:]) / 2, np.arange(1, math.log(ends[-1]) + 1.1, _STEP)
    variances = np.exp((log_meetings - log_places[:, None])[..., None] * DECAYS).reshape(len(first), -1)
    by_decay, by_meeting = np.gradient(DECAYS) / DECAYS**2, 3 / (2 + log_meetings) - 3 / (2 + log_meetings + _STEP)
    return steps, variances, np.log(np.outer(by_meeting, by_decay / by_decay.sum())).ravel()


@lru_cache(maxsize=64)
def _for_blocks(packed_ends: bytes) -> tuple[Array, Array, Array, Array]:
    steps, variances, log_mass = profiles(ends := np.frombuffer(packed_ends, np.int64))
    sizes = np.bincount(steps, np.diff(ends, prepend=0))
    log_base = log_mass - np.sum(sizes[:, None] * np.log(2 * np.pi * (1 + variances)), axis=0) / 2
    return steps, log_base, -0.5 / (1 + variances), (variances / (1 + variances)).T.copy()


def block_variances(ends: Array) -> Array:
    """The variances by block and profile."""
    return _block_variances(ends.astype(np.int64).tobytes())


@lru_cache(maxsize=64)
def _block_variances(packed_ends: bytes) -> Array:
    steps, variances, _ = profiles(np.frombuffer(packed_ends, np.int64))
    return variances[steps]


def block_chances(energies: Array, ends: Array) -> tuple[Array, Array]:
    """The log evidence, and the (rows, profiles) posterior probabilities, from sums of squares with λ = 1."""
    steps, log_base, slopes, _ = _for_blocks(ends.astype(np.int64).tobytes())
    chance = np.tile(log_base, (len(energies), 1))
    _add_terms(chance, energies, steps, slopes)
    return _normalise(chance), chance


def by_block(energies: Array, ends: Array) -> tuple[Array, Array, Array]:
    """The log evidence, and by block the mean and variance of w = v/(v + λ), from sums of squares with λ = 1."""
    steps, _, _, kept = _for_blocks(ends.astype(np.int64).tobytes())
    log_evidence, chance = block_chances(energies, ends)
    weights, spread = _moments(chance, steps, kept)
    return log_evidence, weights, spread


def coordinate_chances(squares: Array, noise: Array, ends: Array) -> tuple[Array, Array]:
    """`block_chances` for coordinates whose noise variances are their own."""
    steps, variances, log_mass = profiles(ends)
    steps, chance = np.repeat(steps, np.diff(ends, prepend=0)), np.tile(log_mass, (len(squares), 1))
    for part in _pieces(len(noise)):
        total = variances[steps[part]] + noise[part, None]
        chance -= np.log(2 * np.pi * total).sum(axis=0) / 2
        _add_terms(chance, squares.take(part, axis=1), part - part[0], -0.5 / total)
    return _normalise(chance), chance


def by_coordinate(squares: Array, noise: Array, ends: Array) -> tuple[Array, Array, Array]:
    """`by_block` for coordinates whose noise variances are their own."""
    steps, variances, _ = profiles(ends)
    steps = np.repeat(steps, np.diff(ends, prepend=0))
    log_evidence, chance = coordinate_chances(squares, noise, ends)
    weights, spread = np.empty((2, *squares.shape))
    for part in _pieces(len(noise)):
        kept = 1 / (1 + noise[part] / variances[steps[part]].T.copy())
        weights[:, part], spread[:, part] = _moments(chance, part - part[0], kept)
    return log_evidence, weights, spread


def _pieces(p: int) -> list[Array]:
    """The coordinates, in runs short enough that a table of them by profile stays in the processor's cache."""
    return np.array_split(np.arange(p), 1 + p // 256)


@kernel
def _add_terms(log_joint: Array, squares: Array, steps: Array, slopes: Array) -> None:
    """A matrix product, after pooling each step's squares. BLAS's would depend on the number of rows."""
    for row in range(len(squares)):
        pooled = 0.0
        for i in range(len(steps)):
            pooled += squares[row, i]
            if i + 1 == len(steps) or steps[i + 1] != steps[i]:
                step = np.uint64(steps[i])
                for k in range(slopes.shape[1]):
                    log_joint[row, k] += pooled * slopes[step, k]
                pooled = 0.0


@kernel
def _normalise(chance: Array) -> Array:
    """Turn rows of logs into probabilities, and return the logs of their totals."""
    log_totals = np.empty(len(chance))
    for row in range(len(chance)):
        best, total = -np.inf, 0.0
        for k in range(chance.shape[1]):
            best = chance[row, k] if chance[row, k] > best else best
        for k in range(chance.shape[1]):
            gap = chance[row, k] - best
            chance[row, k] = math.exp(gap) if gap > -_NEGLIGIBLE else 0.0
            total += chance[row, k]
        for k in range(chance.shape[1]):
            chance[row, k] /= total
        log_totals[row] = best + math.log(total)
    return log_totals


@kernel
def _moments(chance: Array, steps: Array, kept: Array) -> tuple[Array, Array]:
    """`kept` is w by profile and step."""
    weights, spread = np.empty((len(chance), len(steps))), np.empty((len(chance), len(steps)))
    mean, square = np.empty(kept.shape[1]), np.empty(kept.shape[1])
    for row in range(len(chance)):
        for step in range(len(mean)):
            mean[step] = square[step] = 0.0
        for k in range(len(kept)):
            share = chance[row, k]
            if share == 0:
                continue
            for step in range(len(mean)):
                part = share * kept[k, step]
                mean[step] += part
                square[step] += part * kept[k, step]
        for i in range(len(steps)):
            at = np.uint64(steps[i])
            weights[row, i], spread[row, i] = min(mean[at], 1.0), max(square[at] - mean[at] ** 2, 0.0)
    return weights, spread
