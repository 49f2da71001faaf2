"""Removing from each replicate the part that its control variates explain."""

import math

import numpy as np

from simstudy.checks import Array
from simstudy.results.reliability import doubt

# n replicates say nothing of events rarer than 1/n, on which the controls may fail. So the share
# _CAUTION/√n of the plain value stays in, and the standard error does not rest on such events alone.
_CAUTION = 2.0
_REPLICATES_PER_CONTROL = 4
_SHARES_TRIED = (1 / 4, 1 / 2, 11 / 16, 1)
_WORTHWHILE = 0.95


@np.errstate(all="ignore")  # Where a loss is so large that its square overflows, no trial is better.
def adjusted(values: Array, controls: Array) -> Array:
    """Values whose mean has the same expectation and less variance, given (count, n) controls of mean zero.

    Ever longer leading sets of the controls are tried. If none helps, the values come back as they are.
    """
    best, n = values, len(values)
    if not np.ptp(values):
        return values
    least, widening = _scatter_of_the_others(values), np.ones(n)
    for share in _SHARES_TRIED:
        x = controls[: round(share * len(controls))]
        x = x[x.any(axis=1)]
        if len(x) and n >= _REPLICATES_PER_CONTROL * (len(x) + 1):
            trial, factor = _unexplained(values, x)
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


def _scatter_of_the_others(values: Array) -> Array:
    squares = (values - values.mean()) ** 2
    return squares.sum() - squares


def _unexplained(values: Array, x: Array) -> tuple[Array, float]:
    """Each value less most of βᵀx, with β fitted to the other replicates, so that it adds no bias.

    Through β these are slightly dependent. The factor widens their spread to the jackknife's, which sees that.
    """
    n, centred = len(values), values - values.mean()
    x = x / np.abs(x).max(axis=1, keepdims=True)
    design = np.vstack([np.ones(n), x / np.sqrt(np.mean(x * x, axis=1, keepdims=True))])
    ridge = np.diag(np.r_[0, np.full(len(x), 0.1)])  # Controls may repeat one another.
    # einsum, unlike BLAS, gives the same bits on any number of threads.
    solved = np.einsum("jk,ki->ji", np.linalg.inv(np.einsum("ji,ki->jk", design, design) + ridge), design)
    coefficients = np.einsum("ki,i->k", solved, centred)
    missed = (centred - np.einsum("k,ki->i", coefficients, design)) / (1 - np.einsum("ki,ki->i", solved, design))
    left = missed - solved[0] * missed
    plain = min(1.0, _CAUTION / math.sqrt(n))
    deviations = plain * centred + (1 - plain) * (coefficients[0] + left)
    overlooked = (1 - plain) ** 2 * max(0.0, np.var(n * solved[0] * missed) - left.var())
    return values.mean() + deviations, math.sqrt(1 + overlooked / deviations.var())
