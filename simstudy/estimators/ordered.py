"""Rules that fit a nonincreasing profile to the squared data."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy._numerics.sums import energy, stepwise_distance
from simstudy.estimators.contract import Estimate, NoiseVar, estimator, standardised
from simstudy.estimators.marginals import NO_POSTERIOR, NORMAL, Marginals, critical_value, tail_of
from simstudy.isotonic import Steps, energy_above, last_level
from simstudy.validation import Array, Count, Natural, NonNegative, Positive, Range

DeatonShape = Annotated[float, Range(0.5, 1e6, open_low=True)]


class Stepwise(Estimate):
    """`shrunk` for weights that are constant on blocks and zero after the last. Its loss needs no full array."""

    def __init__(
        self,
        y: Array,
        steps: Steps,
        block_weights: Array,
        noise_var: NoiseVar,
        mean_squares: Array | None = None,
        marginals: Marginals = NORMAL,
        **details: Any,
    ) -> None:
        super().__init__(
            lambda: steps.expand(block_weights, times=y),
            lambda: steps.expand(block_weights) * noise_var,
            lambda: steps.expand(block_weights),
            marginals=marginals,
            **details,
        )
        self._noise_var = noise_var
        self._blocks = y, block_weights, steps.ends, steps.starts, np.empty(0) if mean_squares is None else mean_squares

    def loss(self, head: Array, counts: Array | None = None) -> Array:
        return stepwise_distance(*self._blocks, head) if counts is None else super().loss(head, counts)

    def selection(self, level: float = 0.95) -> Array:
        if not self.has_interval or isinstance(self._noise_var, np.ndarray):
            return super().selection(level)
        y, weights, ends, starts, _ = self._blocks
        return _stand_out(y, weights, ends, starts, critical_value(tail_of(level)) ** 2 * self._noise_var)


@kernel
def _stand_out(y: Array, weights: Array, ends: Array, starts: Array, least_square: float) -> Array:
    """Whether w·y² exceeds `least_square`. After a row's last block it cannot."""
    large = np.zeros(y.shape, np.bool_)
    for row in range(len(y)):
        first = np.uint64(0)  # Unsigned indices spare numba its test for negative ones.
        for block in range(starts[row], starts[row + 1]):
            weight, last = weights[block], np.uint64(ends[block])
            for i in range(first, last):
                large[row, i] = weight * y[row, i] * y[row, i] > least_square
            first = last
    return large


@estimator()
def isotonic_eb(y: Array, noise_var: NoiseVar, *, margin: NonNegative = 0.0, counts: Array | None = None) -> Estimate:
    """Isotonic empirical Bayes (Remark 2, eq. 41): θ̂ = (1 − λ/Ŝ)₊·y with Ŝ = antitonic(y²).

    The weight is zero wherever Ŝ ≤ (1 + margin)·λ. Unequal variances are divided out first.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    margin : float
        How far Ŝ/λ must exceed 1 for a coordinate to be kept.
    counts : array like y, optional
        For a pooled tail, how many coordinates each entry stands for.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> isotonic_eb([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.9 , -2.89,  0.  ,  0.  ])
    """
    z, unit = standardised(y, noise_var)
    steps = energy_above(z, (1 + margin) * unit, counts)
    prior_var = steps.levels + margin * unit
    fitted = prior_var + unit
    return Stepwise(y, steps, prior_var / fitted, noise_var, fitted if z is y else None)


@estimator()
def cp_truncation(
    y: Array, noise_var: NoiseVar, *, penalty: NonNegative = 2.0, counts: Array | None = None
) -> Estimate:
    """Keep the first k coordinates, with k chosen by Mallows' Cp: it maximises Σ_{i≤k} (yᵢ²/λ − penalty).

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    penalty : float
        The price of each coordinate that is kept.
    counts : array like y, optional
        For a pooled tail, how many coordinates each entry stands for.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and no interval.

    Examples
    --------
    >>> cp_truncation([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 5.1, -3.2,  0. ,  0. ])
    """
    z, unit = standardised(y, noise_var)
    steps = energy_above(z, penalty * unit, counts)  # That sum peaks where antitonic(y²) falls to the penalty.
    return Stepwise(y, steps, np.ones_like(steps.levels), noise_var, marginals=NO_POSTERIOR)


def _above_fitted_noise(y: Array, fitted: int, final_sum: Array, final_mass: float, scale: float = 1.0) -> Estimate:
    """Shrink by the antitonic fit to y[:fitted]² and one final entry, whose fitted value is the noise level."""
    head = np.ascontiguousarray(y[:, :fitted])
    floor = last_level(head, final_sum, final_mass)
    steps = energy_above(head, floor)._replace(width=y.shape[1])
    level = steps.levels + steps.per_block(floor)
    return Stepwise(y, steps, steps.levels / level, scale * floor[:, None], level, fitted_noise_var=scale * floor)


def too_few_degrees(arguments: Mapping[str, Any]) -> str | None:
    if (arguments["rss"] is None) != (arguments["residual_df"] == 0):
        return "needs rss and a positive residual_df together"
    return "needs p ≥ 2, or a residual sum of squares" if arguments["p"] + arguments["residual_df"] < 2 else None


@estimator(equal_variances=True, unmet=too_few_degrees)
def isotonic_eb_unknown_sigma(
    y: Array,
    noise_var: float | None = None,
    *,
    rss: Array | None = None,
    residual_df: Natural = 0,
    n: Count | None = None,
) -> Estimate:
    """`isotonic_eb` with the marginal likelihood maximised over σ² too. It ignores `noise_var`.

    y has variance σ²/n, and `rss` is σ²χ² on `residual_df`; n defaults to p + residual_df. Trailing
    coordinates count as noise until noise makes a quarter of all degrees of freedom, since with
    fewer the fit interpolates. The result's `fitted_noise_var` is the fitted σ²/n.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float, optional
        Ignored.
    rss : float or array of shape (replicates,), optional
        The residual sum of squares.
    residual_df : int
        Its degrees of freedom.
    n : int, optional
        y has variance σ²/n.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> isotonic_eb_unknown_sigma([5.1, -3.2, 0.4, 0.9], rss=10, residual_df=10, n=1).mean.round(2)
    array([ 4.92, -2.91,  0.  ,  0.  ])
    """
    p = y.shape[1]
    trailing = max(0, math.ceil((p + residual_df) / 4) - residual_df)
    noise_energy = energy(y, start=p - trailing) + (0 if rss is None else rss / (n or p + residual_df))
    return _above_fitted_noise(y, p - trailing, noise_energy, float(residual_df + trailing))


@estimator(equal_variances=True)
def deaton(
    y: Array,
    noise_var: float | None = None,
    *,
    rss: Array,
    residual_df: Count,
    n: Count | None = None,
    gamma: DeatonShape = 2.0,
    prior_scale: Positive = 5.0,
) -> Estimate:
    """Deaton's rule: the maximiser of eq. 14 under its order constraint. It ignores `noise_var`.

    With θ̂ = √n·y, a = (2γ − 1, …, n̄) and W = (θ̂², …, rss + 2/β), 1/κ is the antitonic fit of W/a with
    weights a, where n̄ = residual_df + 2(γ − 1) and β = `prior_scale`. n defaults to p + residual_df.
    The result's `fitted_noise_var` is σ̂²/n, which is biased low.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float, optional
        Ignored.
    rss : float or array of shape (replicates,)
        The residual sum of squares.
    residual_df : int
        Its degrees of freedom.
    n : int, optional
        y has variance σ²/n.
    gamma : float
        The shape γ of the prior.
    prior_scale : float
        Its scale β.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> deaton([5.1, -3.2, 0.4, 0.9], rss=10, residual_df=10, n=1).mean.round(2)
    array([ 4.73, -2.61,  0.  ,  0.  ])
    """
    p = y.shape[1]
    shape = 2 * gamma - 1
    # Dividing W by n and a by 2γ − 1 leaves an unweighted fit of y² with one final entry.
    final_sum = (rss + 2 / prior_scale) / (n or p + residual_df)
    return _above_fitted_noise(y, p, final_sum, (residual_df + 2 * (gamma - 1)) / shape, 1 / shape)
