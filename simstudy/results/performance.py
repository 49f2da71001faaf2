"""The measures of Morris, White and Crowther (2019, Table 6) for one coordinate, with their Monte Carlo errors."""

from typing import NamedTuple

import numpy as np

from simstudy.results.statistics import Measured, mean_and_se, root
from simstudy.validation import Array


class Kept(NamedTuple):
    """One coordinate in each replicate. NaN marks a value that failed, or that the estimator does not give."""

    estimate: Array
    variance: Array
    theta: Array
    lower: Array
    upper: Array

    def with_intervals(self) -> "Kept":
        """Only the replicates that have an interval."""
        given = ~(np.isnan(self.estimate) | np.isnan(self.lower) | np.isnan(self.upper))
        return Kept(*(values[given] for values in self))

    @property
    def covers(self) -> Array:
        return (self.lower <= self.theta) & (self.theta <= self.upper)


def measures(kept: Kept) -> dict[str, Measured]:
    """Where θ is random, the empirical standard error is that of θ̂ − θ."""
    done = ~np.isnan(kept.estimate)
    error, intervals = (kept.estimate - kept.theta)[done], kept.with_intervals()
    count = len(error)
    # Their formula for the error of a standard deviation assumes normal estimates. Shrunk ones are far from it.
    spread = (error - error.mean()) ** 2 * count / (count - 1) if count > 1 else error[:0]
    return {
        "bias": mean_and_se(error),
        "empirical_se": root(mean_and_se(spread)),
        "model_se": root(mean_and_se(kept.variance[done])),
        "mse": mean_and_se(error**2),
        "coverage": mean_and_se(intervals.covers.astype(float)),
        "interval_length": mean_and_se(intervals.upper - intervals.lower),
    }
