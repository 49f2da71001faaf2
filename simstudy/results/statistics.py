"""Monte Carlo estimates with their standard errors. NaN marks a replicate with no value."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from simstudy.validation import Array

NORMAL_975 = 1.959963984540054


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


def paired(first: Array, second: Array, reduce: Callable[[Array, float, float], Array] | None = None) -> dict[str, Any]:
    """The difference and the ratio of two means, on the replicates where both succeeded.

    `reduce(values, a, b)` turns the values a·first + b·second into those whose mean and standard error are reported.
    """
    shared = min(len(first), len(second))
    both = ~(np.isnan(first[:shared]) | np.isnan(second[:shared]))
    first, second = first[:shared][both], second[:shared][both]

    def combined(a: float, b: float) -> Array:
        return reduce(a * first + b * second, a, b) if reduce else a * first + b * second

    difference = mean_and_se(combined(1, -1))
    ratio = ratio_se = None
    if len(first) and (denominator := float(combined(0, 1).mean())) != 0:
        ratio = float(combined(1, 0).mean()) / denominator
        left, spread = mean_and_se(combined(1, -ratio))  # The delta method.
        ratio += left / denominator if reduce and left else 0.0
        ratio_se = None if spread is None else spread / abs(denominator)
    return {
        "replicates": len(first),
        "difference": difference.value,
        "difference_se": difference.se,
        "ratio": ratio,
        "ratio_se": ratio_se,
    }
