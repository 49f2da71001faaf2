"""The measures of Morris, White and Crowther (2019, Table 6) for one coordinate, with their Monte Carlo errors."""

import numpy as np

from simstudy.results.statistics import NORMAL_975, Measured, mean_and_se
from simstudy.validation import Array


def _root(square: Measured) -> Measured:
    if square.value is None or square.se is None:
        return Measured(square.value and square.value**0.5, None)
    root = square.value**0.5
    return Measured(root, square.se / (2 * root) if root else 0.0)


def measures(estimate: Array, sd: Array, theta: Array) -> dict[str, Measured]:
    """NaN marks a replicate with no value. Where θ is random, the empirical standard error is that of θ̂ − θ."""
    error = (estimate - theta)[done := ~np.isnan(estimate)]
    sd, count = sd[done], len(error)
    # Their formula for the error of a standard deviation assumes normal estimates. Shrunk ones are far from it.
    spread = (error - error.mean()) ** 2 * count / (count - 1) if count > 1 else error[:0]
    return {
        "bias": mean_and_se(error),
        "empirical_se": _root(mean_and_se(spread)),
        "model_se": _root(mean_and_se(sd**2)),
        "mse": mean_and_se(error**2),
        "coverage": mean_and_se(np.where(np.isnan(sd), np.nan, np.abs(error) <= NORMAL_975 * sd)),
    }
