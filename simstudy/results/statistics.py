"""Monte Carlo estimates with their standard errors. NaN marks a replicate with no value."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from simstudy.validation import Array

NORMAL_975 = 1.959963984540054
SUMMARIES = ("mean", "median", "rmse")  # Of a row's values. `rmse` is the square root of their mean.
_RESAMPLES = 500

# `reduce(values, a, b)` turns the values a·first + b·second into those whose mean and standard error are reported.
Reduction = Callable[[Array, float, float], Array]


class Measured(NamedTuple):
    value: float | None
    se: float | None


def mean_and_se(values: Array) -> Measured:
    if np.isnan(values).any():
        values = values[~np.isnan(values)]
    count = len(values)
    if count == 0:
        return Measured(None, None)
    if math.isclose(values.min(), values.max(), rel_tol=1e-14):  # Constant, but for rounding.
        return Measured(float(values[0]), 0.0 if count > 1 else None)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = float(values.sum()) / count
        deviations = values - mean
        deviations *= deviations
        return Measured(mean, math.sqrt(float(deviations.sum()) / (count - 1) / count))


def in_eighths(values: Array) -> Array:
    """Values with the same mean, and the standard error of the means of their consecutive eighths.

    Timings are not independent: a batch shares one, and the machine's load drifts.
    """
    parts = np.array_split(values[~np.isnan(values)], 8)
    if not len(parts[-1]):
        return values
    means = np.concatenate([np.full(len(part), part.mean()) for part in parts])
    return means.mean() + (means - means.mean()) * math.sqrt((len(means) - 1) / 7)


def root(square: Measured) -> Measured:
    """The square root of an estimate, with its standard error by the delta method."""
    if square.value is None:
        return square
    value = math.sqrt(max(square.value, 0))
    if square.se is None:
        return Measured(value, None)
    return Measured(value, square.se / (2 * value) if value else 0.0)


def median_and_se(values: Array) -> Measured:
    """The standard error is that of the Bayesian bootstrap, which needs no resampling.

    Under it the median is the k-th smallest value, where k − 1 is binomial(n − 1, ½).
    """
    ordered = np.sort(values[~np.isnan(values)])
    count = len(ordered)
    if count < 2:
        return Measured(float(ordered[0]) if count else None, None)
    median, ranks = float(np.median(ordered)), _middle_ranks(count)
    log_chances = np.r_[0, np.cumsum(np.log((count - 1 - ranks[:-1]) / ranks[1:]))]
    chances = np.exp(log_chances - log_chances.max())
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = ordered[ranks] - median
        variance = np.average((offsets - np.average(offsets, weights=chances)) ** 2, weights=chances)
    return Measured(median, math.sqrt(variance))


def _middle_ranks(count: int) -> Array:
    """The ranks, from 0, within four standard deviations of the median's."""
    reach = math.ceil(2 * math.sqrt(count))
    return np.arange(max((count - 1) // 2 - reach, 0), min(count // 2 + reach + 1, count))


class Paired(NamedTuple):
    """The first less the second, and the first over the second, on the replicates where both have a value."""

    replicates: int
    difference: Measured
    ratio: Measured


def shared(first: Array, second: Array) -> tuple[Array, Array]:
    """Their values in the replicates where both have one."""
    count = min(len(first), len(second))
    both = ~(np.isnan(first[:count]) | np.isnan(second[:count]))
    return first[:count][both], second[:count][both]


def _mean_of_sum(first: Array, second: Array, reduce: Reduction | None, a: float, b: float) -> Measured:
    values = a * first + b * second
    return mean_and_se(reduce(values, a, b) if reduce else values)


def paired_means(first: Array, second: Array, reduce: Reduction | None = None) -> Paired:
    first, second = shared(first, second)
    mean_of = partial(_mean_of_sum, first, second, reduce)
    numerator, denominator = mean_of(1, 0).value, mean_of(0, 1).value
    if numerator is None or not denominator:
        return Paired(len(first), mean_of(1, -1), Measured(None, None))
    ratio = numerator / denominator
    left, spread = mean_of(1, -ratio)  # The delta method.
    if reduce and left:
        ratio += left / denominator
    return Paired(len(first), mean_of(1, -1), Measured(ratio, None if spread is None else spread / abs(denominator)))


def paired_roots(first: Array, second: Array, reduce: Reduction | None = None) -> Paired:
    """Of the square roots of the two means."""
    means = paired_means(first, second, reduce)
    mean_of = partial(_mean_of_sum, *shared(first, second), reduce)
    one, other = root(mean_of(1, 0)).value, root(mean_of(0, 1)).value
    if one is None or other is None:
        return means
    slopes = [1 / (2 * value) if value else 0.0 for value in (one, other)]
    return Paired(means.replicates, Measured(one - other, mean_of(slopes[0], -slopes[1]).se), root(means.ratio))


def paired_medians(first: Array, second: Array) -> Paired:
    """The standard errors come from a Bayesian bootstrap of the pairs, with a fixed seed."""
    first, second = shared(first, second)
    if not len(first):
        return Paired(0, Measured(None, None), Measured(None, None))
    one, other = float(np.median(first)), float(np.median(second))
    ratio = one / other if other else None
    if len(first) == 1:
        return Paired(1, Measured(one - other, None), Measured(ratio, None))
    ones, others = _resampled_medians(first, second)
    with np.errstate(over="ignore", invalid="ignore"):
        ratio_se = None if ratio is None else float(np.std(ones - ratio * others)) / abs(other)
        return Paired(len(first), Measured(one - other, float(np.std(ones - others))), Measured(ratio, ratio_se))


def _resampled_medians(first: Array, second: Array) -> list[Array]:
    """No value far from the middle becomes a median. So such replicates are pooled, and a resample costs √n."""
    middle = _middle_ranks(len(first))
    clipped = [np.clip(values, *np.sort(values)[middle[[0, -1]]]) for values in (first, second)]
    pairs, counts = np.unique(np.column_stack(clipped), axis=0, return_counts=True)
    weights = np.random.default_rng(0).standard_gamma(counts, (_RESAMPLES, len(counts)))
    medians = []
    for values in pairs.T:
        order = np.argsort(values, kind="stable")
        cumulative = np.cumsum(weights[:, order], axis=1)
        medians.append(values[order][np.argmax(cumulative >= cumulative[:, -1:] / 2, axis=1)])
    return medians
