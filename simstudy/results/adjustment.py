"""Removing from each replicate the part that its control variates explain."""

import math

import numpy as np

from simstudy.results.records import RARITIES
from simstudy.results.reliability import doubt
from simstudy.validation import Array

# n replicates say nothing of events rarer than 1/n, on which the controls may fail. So the share
# _CAUTION/√n of the plain value stays in, and the standard error does not rest on such events alone.
_CAUTION = 2.0
_REPLICATES_PER_CONTROL = 4
_SHARES_TRIED = (1 / 4, 1 / 2, 11 / 16, 1)
_WORTHWHILE = 0.95
_MET = 4  # An event that is expected this often can be left to the sample.


@np.errstate(all="ignore")  # Where a loss is so large that its square overflows, no trial is better.
def adjusted(values: Array, controls: Array, strained: Array) -> Array:
    """Values whose mean has the same expectation and less variance, given (count, n) controls of mean zero.

    `strained` has the value and then the controls of the first replicates under rare noise.
    Ever longer leading sets of the controls are tried. If none helps, the values come back as they are.
    """
    best, n = values, len(values)
    if not np.ptp(values):
        return values
    least, widening = _scatter_of_the_others(values), np.ones(n)
    for share in _SHARES_TRIED:
        used = np.flatnonzero(controls[: round(share * len(controls))].any(axis=1))
        if len(used) and n >= _REPLICATES_PER_CONTROL * (len(used) + 1):
            trial, factor = _unexplained(values, controls[used], strained[np.r_[0, used + 1]])
            scatter = factor**2 * _scatter_of_the_others(trial)
            better = scatter < _WORTHWHILE * least  # No replicate has a say in how it is itself treated.
            best, least, widening = np.where(better, [trial, scatter, np.full(n, factor)], [best, least, widening])
    if np.array_equal(best, values):
        return values
    best = best.mean() + widening.mean() * (best - best.mean())
    if doubt(values) or doubt(best) or best.var() > values.var():
        # The plain spread errs on the safe side. The plain mean, taken only when an outlier shows, would be biased.
        return values + (best.mean() - values.mean())
    return best


def adjusted_pair(first: tuple[Array, Array], second: tuple[Array, Array], values: Array, a: float, b: float) -> Array:
    """The values a·first + b·second, adjusted by the controls of both rows, taken in turns."""
    (controls, strained), (other_controls, other_strained), n = first, second, len(values)
    both = np.stack([controls[:, :n], other_controls[:, :n]], axis=1).reshape(-1, n)
    both_strained = np.stack([strained[1:], other_strained[1:]], axis=1).reshape(len(both), -1)
    return adjusted(values, both, np.vstack([a * strained[0] + b * other_strained[0], both_strained]))


def _scatter_of_the_others(values: Array) -> Array:
    squares = (values - values.mean()) ** 2
    return squares.sum() - squares


def _unexplained(values: Array, x: Array, strained: Array) -> tuple[Array, float]:
    """Each value less most of βᵀx, with β fitted to the other replicates, so that it adds no bias.

    Through β these are slightly dependent. The factor widens their spread to the jackknife's, which sees that,
    and by the rare events that the sample has not met.
    """
    n, centred = len(values), values - values.mean()
    shifts = strained - np.vstack([values, x])[:, : strained.shape[1]]
    largest = np.abs(x).max(axis=1, keepdims=True)
    scales = largest * np.sqrt(np.mean((x / largest) ** 2, axis=1, keepdims=True))
    design = np.vstack([np.ones(n), x / scales])
    ridge = np.diag(np.r_[0, np.full(len(x), 0.1)])  # Controls may repeat one another.
    # einsum, unlike BLAS, gives the same bits on any number of threads.
    solved = np.einsum("jk,ki->ji", np.linalg.inv(np.einsum("ji,ki->jk", design, design) + ridge), design)
    coefficients = np.einsum("ki,i->k", solved, centred)
    missed = (centred - np.einsum("k,ki->i", coefficients, design)) / (1 - np.einsum("ki,ki->i", solved, design))
    left = missed - solved[0] * missed
    plain = min(1.0, _CAUTION / math.sqrt(n))
    deviations = plain * centred + (1 - plain) * (coefficients[0] + left)
    overlooked = (1 - plain) ** 2 * max(0.0, np.var(n * solved[0] * missed) - left.var())
    overlooked += _unmet(shifts[0] - np.einsum("k,ki->i", coefficients[1:], shifts[1:] / scales), left)
    return values.mean() + deviations, math.sqrt(1 + overlooked / deviations.var())


def _unmet(jumps: Array, residuals: Array) -> float:
    """The variance due to noise that is too rare to count on meeting, beyond what the sample's outliers show."""
    rarities, squares = np.array(RARITIES), (residuals - residuals.mean()) ** 2
    # A jump of chance P shows at every rarity up to P, and those add up to between P/3 and 4P/3.
    masses, meetings = 1.5 * rarities, len(residuals) * rarities
    # Where far less than one is expected, only the bias of its absence needs covering, and not its whole variance.
    expected = np.nansum(np.where(meetings <= _MET, masses * jumps**2 * np.minimum(8 * meetings, 1), 0))
    seen = np.mean(np.where(squares > 9 * squares.mean(), squares, 0))
    return max(0.0, float(expected - seen))
