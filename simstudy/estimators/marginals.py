"""What an estimate knows of each θᵢ beyond its mean: an interval, and whether θᵢ is selected."""

from statistics import NormalDist
from typing import Annotated, Protocol

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.validation import Array, Range, checked

Level = Annotated[float, Range(0, 1, open_low=True, open_high=True)]
Interval = tuple[Array, Array]


class Summary(Protocol):
    """The part of an `Estimate` that its marginals may read."""

    def __getattr__(self, name: str) -> Array: ...


def tail_of(level: float) -> float:
    """The probability that an interval of this level leaves on each side."""
    return (1 - checked("level", level, Level)) / 2


def critical_value(tail: float) -> float:
    """The z that a standard normal exceeds with probability `tail`."""
    return -NormalDist().inv_cdf(tail)


class Marginals:
    """The posterior of each θᵢ. `tail` is the probability that an interval leaves on each side.

    This base class reads the estimate's own `lower`, `upper`, `variance` and `selected`, as a user gives them.
    """

    def exist(self, fit: Summary) -> bool:
        return _has_limits(fit) or fit.variance is not None

    def interval(self, fit: Summary, tail: float) -> Interval:
        if _has_limits(fit):
            return fit.lower, fit.upper
        half_length = critical_value(tail) * np.sqrt(fit.variance)
        return fit.mean - half_length, fit.mean + half_length

    def cover(self, fit: Summary, theta: Array, tail: float) -> Array:
        lower, upper = self.interval(fit, tail)
        return (lower <= theta) & (theta <= upper)

    def select(self, fit: Summary, tail: float) -> Array:
        selected = getattr(fit, "selected", None)
        if selected is None:
            return np.not_equal(fit.mean, 0)
        return np.asarray(selected, dtype=bool)

    def false_sign_rate(self, fit: Summary) -> Array | None:
        if fit.variance is None or _has_limits(fit):
            return None
        from scipy.special import ndtr

        size, sd = np.broadcast_arrays(np.abs(fit.mean), np.sqrt(fit.variance))
        certain = np.where(size > 0, np.inf, -np.inf)  # A point mass at 0 lies in both tails.
        return ndtr(-np.divide(size, sd, out=certain, where=sd > 0))

    def detached(self, rows: int | slice) -> "Marginals":
        """The marginals of the only row (0) or of all rows, safe from a later change to y."""
        return self


def _has_limits(fit: Summary) -> bool:
    return getattr(fit, "lower", None) is not None and getattr(fit, "upper", None) is not None


class NoPosterior(Marginals):
    """For a rule such as a threshold. It has no interval, and selects its nonzero entries."""

    def exist(self, fit: Summary) -> bool:
        return False


class NormalMarginals(Marginals):
    """θᵢ ~ N(mean, variance), and θᵢ is selected where its interval leaves out 0."""

    def exist(self, fit: Summary) -> bool:
        return True  # Without reading the variance, which would compute it.

    def select(self, fit: Summary, tail: float) -> Array:
        return far_from_zero(fit.mean, fit.variance, tail)


def far_from_zero(mean: Array, variance: Array | float, tail: float) -> Array:
    """Whether the normal interval leaves out 0. `variance` broadcasts to the shape of `mean`."""
    rows, variances = np.atleast_2d(mean), np.atleast_2d(variance)
    return _far_from_zero(rows, variances, critical_value(tail) ** 2).reshape(np.shape(mean))


@kernel
def _far_from_zero(mean: Array, variance: Array, least: float) -> Array:
    far = np.empty(mean.shape, np.bool_)
    for row in range(len(mean)):
        own = variance[min(row, len(variance) - 1)]
        if len(own) == 1:
            least_square = least * own[0]
            for i in range(mean.shape[1]):
                far[row, i] = mean[row, i] ** 2 > least_square
        else:
            for i in range(mean.shape[1]):
                far[row, i] = mean[row, i] ** 2 > least * own[i]
    return far


AS_GIVEN = Marginals()
NO_POSTERIOR = NoPosterior()
NORMAL = NormalMarginals()
