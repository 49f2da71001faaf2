"""What is measured on each replicate: a loss, and any metrics.

A metric takes a batch and asks for what it needs by name, as an estimator does. It is left empty
where that is not defined, such as `variance` for an estimator with no posterior. One that takes
`counts` is exact on a pooled tail.
"""

import numpy as np
from numpy.random import Generator

from simstudy._numerics.sums import count_flags, energy
from simstudy.estimators.contract import batched, distinct_rows
from simstudy.estimators.theorems import dyadic_weights
from simstudy.models.designs import times
from simstudy.models.noise import normal
from simstudy.models.pooled import chi_square
from simstudy.validation import Array, Count, Name


def _total(values: Array, counts: Array | None) -> Array:
    return (values if counts is None else values * counts).sum(axis=1)


def _average(values: Array, counts: Array | None) -> Array:
    return _total(values, counts) / (values.shape[1] if counts is None else counts.sum(axis=1))


def _nonzero(theta: Array) -> Array:
    """One row if the batch shares its θ."""
    return distinct_rows(theta) != 0


def _count(flags: Array) -> Array:
    return flags.view(np.uint8).sum(axis=1, dtype=np.uint32).astype(np.float64)


def _selections(selected: Array, among: Array) -> tuple[Array, Array]:
    """How many are selected in each replicate: in all, and among the marked coordinates."""
    return count_flags(np.ascontiguousarray(selected).view(np.uint8), np.ascontiguousarray(among).view(np.uint8))


def _share(part: Array, whole: Array) -> Array:
    """NaN, which leaves the metric empty, where the whole is 0."""
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


@batched
def squared(squared_error: Array, counts: Array | None = None) -> Array:
    """‖θ̂ − θ‖²."""
    return squared_error


@batched
def absolute(estimate: Array, theta: Array) -> Array:
    """Σ |θ̂ᵢ − θᵢ|."""
    return np.abs(estimate - theta).sum(axis=1)


@batched
def prediction(
    estimate: Array,
    theta: Array,
    X: Array | None = None,
    d: Array | None = None,
    intercept_: Array | None = None,
    intercept: Array | None = None,
) -> Array:
    """‖Xθ̂ + fitted intercept − Xθ − true intercept‖²/rows. Without a design it is Σ dᵢ²(θ̂ᵢ − θᵢ)²."""
    if X is None:
        return energy((estimate - theta) * (1 if d is None else d))
    errors = times(estimate - theta, np.asarray(X, np.float64).T)
    if intercept_ is not None:
        errors += np.reshape(intercept_, (-1, 1))
    if intercept is not None:
        errors -= np.reshape(intercept, (-1, 1))
    return energy(errors) / len(X)


@batched
def test_error(new_row_error: Array, noise_var: float) -> Array:
    """The expected squared error in predicting y on a new row, with the noise and any intercept."""
    return new_row_error + np.mean(noise_var)


@batched
def chosen(chosen: Array, column: Name, counts: Array | None = None) -> Array:
    """The value that tuning chose."""
    return np.array([values[column] for values in chosen])


@batched
def seconds(seconds: Array, counts: Array | None = None) -> Array:
    """The time that the estimator took. It alone differs from run to run."""
    return seconds


@batched
def squared_bias(estimate: Array, theta: Array, previous_error: Array) -> Array:
    """‖E(θ̂ − θ)‖², without bias: the inner product of the errors of two independent replicates."""
    return ((estimate - theta) * previous_error).sum(axis=1)


@batched
def variance(estimate: Array, theta: Array, previous_error: Array) -> Array:
    """The rest of the squared-error risk: half the squared distance between the errors of two replicates."""
    return energy(estimate - theta - previous_error) / 2


@batched
def kept_estimate(estimate: Array, coordinate: Count) -> Array:
    return estimate[:, coordinate - 1]


@batched
def kept_variance(variance: Array, coordinate: Count) -> Array:
    return variance[:, coordinate - 1]


@batched
def kept_lower(lower: Array, coordinate: Count) -> Array:
    return lower[:, coordinate - 1]


@batched
def kept_upper(upper: Array, coordinate: Count) -> Array:
    return upper[:, coordinate - 1]


@batched
def kept_theta(theta: Array, coordinate: Count) -> Array:
    return theta[:, coordinate - 1]


@batched
def posterior_trace(variance: Array, counts: Array | None = None) -> Array:
    """The sum of the posterior variances."""
    return _total(variance, counts)


@batched
def coverage(covered: Array) -> Array:
    """The share of the coordinates whose interval holds θᵢ."""
    return covered.mean(axis=1)


@batched
def signal_coverage(covered: Array, theta: Array) -> Array:
    """`coverage` over the coordinates where θᵢ ≠ 0."""
    signal = theta != 0
    return _share(_count(covered & signal), _count(signal))


@batched
def fdr(selected: Array, theta: Array) -> Array:
    """The false discovery rate: false selections over max(selections, 1)."""
    selections, true_selections = _selections(selected, _nonzero(theta))
    return (selections - true_selections) / np.maximum(selections, 1)


@batched
def power(selected: Array, theta: Array) -> Array:
    """The share of the nonzero θᵢ that are selected."""
    signal = _nonzero(theta)
    return _share(_selections(selected, signal)[1], _count(signal))


@batched
def type1(selected: Array, theta: Array) -> Array:
    """The type I error: the share of the zero θᵢ that are selected."""
    null = ~_nonzero(theta)
    return _share(_selections(selected, null)[1], _count(null))


@batched
def ball_coverage(
    estimate: Array,
    posterior_variance: Array,
    theta: Array,
    level: float,
    counts: Array | None = None,
    principal_variance: Array | None = None,
) -> Array:
    """Whether the credible ball about the estimate holds θ. Its radius is from a χ² matched on three moments."""
    from scipy.special import chdtri

    # After a rotation the coordinates are correlated, and the principal ones are not.
    variance = posterior_variance if principal_variance is None else principal_variance
    scale = np.maximum(variance.max(axis=1), 5e-324)
    first, second, third = (_total((variance / scale[:, None]) ** order, counts) for order in (1, 2, 3))
    df = np.maximum(second, 1) ** 3 / np.maximum(third, 1) ** 2
    radius = first + (chdtri(df, round(1 - level, 15)) - df) * np.sqrt(second / df)
    return energy(estimate - theta, counts) <= scale * radius


@batched
def interval_length(lower: Array, upper: Array, counts: Array | None = None) -> Array:
    """The mean length of the intervals."""
    return _average(upper - lower, counts)


@batched
def effective_df(weights: Array, counts: Array | None = None) -> Array:
    """The effective degrees of freedom: the sum of the kept fractions θ̂ᵢ/yᵢ."""
    return _total(weights, counts)


@batched
def collapse(estimate: Array, counts: Array | None = None) -> Array:
    """Whether the whole estimate is zero (Theorem 1)."""
    return np.logical_not(estimate.any(axis=1))


@batched
def posterior_distance(
    estimate: Array, variance: Array, theta: Array, rng: Generator, counts: Array | None = None
) -> Array:
    """‖θ′ − θ‖² for one θ′ ~ N(mean, variance). Its tail probability is the expected posterior mass."""
    noise = np.sqrt(variance) * normal(rng, estimate.shape)
    if counts is None:
        return energy(estimate + noise - theta)
    # A block's distance is noncentral χ²: one direction carries the mean, and the rest are pure noise.
    along_mean = energy(np.sqrt(counts) * (estimate - theta) + noise * (counts > 0))
    return along_mean + (variance * chi_square(rng, np.maximum(counts - 1, 0))).sum(axis=1)


@batched
def profile_loss(profile: Array, theta: Array, noise_var: float, counts: Array | None = None) -> Array:
    """Lemma 20's loss Σ (V̂ᵢ − θᵢ²)²/(θᵢ² + ν), for `cloned_eb`."""
    return _total((profile - theta**2) ** 2 / (theta**2 + 2 * noise_var), counts)


@batched
def binning_event(bin_weights: Array, theta: Array, noise_var: float) -> Array:
    """Whether the event B1 holds: `cloned_eb` put every coordinate in its true dyadic bin."""
    return (bin_weights == dyadic_weights(theta**2, np.inf, 2 * noise_var)).all(axis=1)


@batched
def noise_var_ratio(fitted_noise_var: Array, noise_var: float, counts: Array | None = None) -> Array:
    """λ̂/λ, for an estimator that estimates the noise."""
    return fitted_noise_var / noise_var


@batched
def between_variance(between_var: Array) -> Array:
    """The estimate of σₐ² from `random_effects`."""
    return between_var


@batched
def between_variance_loss(between_var: Array, prior_var: Array) -> Array:
    """The squared error of that estimate."""
    return (between_var - prior_var[0]) ** 2


@batched
def between_variance_negative(between_var: Array) -> Array:
    """Whether that estimate is negative."""
    return between_var < 0
