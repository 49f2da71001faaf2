"""Monte Carlo estimates with their standard errors. NaN marks a replicate with no value."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simstudy.checks import Array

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


def paired(first: Array, second: Array, reduce: Callable[[Array], Array] | None = None) -> dict[str, float | None]:
    """The difference and the ratio of two means, on the replicates where both succeeded.

    `reduce` turns values into others with the same expectation and less variance.
    """
    shared = min(len(first), len(second))
    both = ~(np.isnan(first[:shared]) | np.isnan(second[:shared]))
    first, second = first[:shared][both], second[:shared][both]
    reduced = reduce or (lambda values: values)
    difference = mean_and_se(reduced(first - second))
    ratio = ratio_se = None
    if len(first) and (denominator := float(reduced(second).mean())) != 0:
        ratio = float(reduced(first).mean()) / denominator
        left, spread = mean_and_se(reduced(first - ratio * second))  # The delta method.
        ratio += left / denominator if reduce and left else 0.0
        ratio_se = None if spread is None else spread / abs(denominator)
    return {
        "replicates": len(first),
        "difference": difference.value,
        "difference_se": difference.se,
        "ratio": ratio,
        "ratio_se": ratio_se,
    }
