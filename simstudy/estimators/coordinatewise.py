"""Rules whose weight for a coordinate is a function of its own t² = y²/λ."""

import math
from typing import Literal

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.estimators.contract import Estimate, Estimator, NoiseVar, estimator, shrunk
from simstudy.estimators.marginals import NO_POSTERIOR
from simstudy.theory import table1
from simstudy.validation import Array, NonNegative, Positive


@kernel
def _t_squared(y: Array, noise_var: NoiseVar) -> Array:
    return y * y / noise_var


def _from_table1(weight: table1.Weight, source: str) -> Estimator:
    def rule(y: Array, noise_var: NoiseVar) -> Estimate:
        return shrunk(y, weight(_t_squared(y, noise_var)), noise_var, NO_POSTERIOR)

    rule.__name__ = rule.__qualname__ = weight.__name__
    rule.__doc__ = f"""Table 1's {weight.__name__.upper()} ({source}): weight {weight.__doc__}.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and no interval.

    Examples
    --------
    >>> fit = {weight.__name__}([5.1, -3.2, 0.4, 0.9], 1.0)
    >>> fit.mean.shape
    (4,)
    """
    return estimator()(rule)


grn = _from_table1(table1.grn, "Hoerl and Kennard")
gri1 = _from_table1(table1.gri1, "Hoerl and Kennard")
gri = _from_table1(table1.gri, "Hemmerle")
grp = _from_table1(table1.grp, "Mallows")
grc = _from_table1(table1.grc, "Mallows")


@estimator()
def garotte(y: Array, noise_var: NoiseVar, *, penalty: Positive = 1.0) -> Estimate:
    """Breiman's nonnegative garotte: (1 − penalty/t²)₊·y. Section 3.1.1's marginal likelihood gives penalty 1.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    penalty : float
        The t² up to which the estimate is 0.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and no interval.

    Examples
    --------
    >>> garotte([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.9 , -2.89,  0.  ,  0.  ])
    """
    return shrunk(y, table1.grc(_t_squared(y, penalty * noise_var)), noise_var, NO_POSTERIOR)


def _universal(p: int) -> float:
    return math.sqrt(2 * math.log(p))


@estimator()
def hard_threshold(
    y: Array, noise_var: NoiseVar, *, threshold: Literal["universal"] | NonNegative = "universal"
) -> Estimate:
    """Donoho and Johnstone's hard threshold: keep y where |t| exceeds `threshold`, √(2 log p) by default.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    threshold : "universal" or float
        In standard deviations of the noise.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and no interval.

    Examples
    --------
    >>> hard_threshold([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 5.1, -3.2,  0. ,  0. ])
    """
    level = _universal(y.shape[1]) if isinstance(threshold, str) else threshold
    kept = np.abs(y) > level * np.sqrt(noise_var)
    return Estimate(
        np.where(kept, y, 0.0),
        lambda: np.where(kept, noise_var, 0.0),
        lambda: kept.astype(np.float64),
        marginals=NO_POSTERIOR,
    )


@estimator()
def soft_threshold(
    y: Array, noise_var: NoiseVar, *, threshold: Literal["universal", "sure"] | NonNegative = "universal"
) -> Estimate:
    """Move t toward 0 by `threshold`: √(2 log p), a number, or the minimiser of SURE up to √(2 log p).

    This is Donoho and Johnstone's soft threshold, θ̂ = sign(y)·(|y| − threshold·√λ)₊, with t = y/√λ.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    threshold : "universal", "sure" or float
        In standard deviations of the noise.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and no interval.

    Examples
    --------
    >>> soft_threshold([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 3.43, -1.53,  0.  ,  0.  ])
    """
    if threshold == "sure":
        level = _sure_threshold(_t_squared(y, noise_var))
        cut = level[:, None] * np.sqrt(noise_var)
    else:
        level = np.full(len(y), _universal(y.shape[1]) if isinstance(threshold, str) else threshold)
        cut = level[0] * np.sqrt(noise_var)
    mean = np.clip(y, -cut, cut)
    np.subtract(y, mean, out=mean)

    def weights() -> Array:
        return np.abs(mean) / np.maximum(np.abs(mean) + cut, 5e-324)

    return Estimate(mean, lambda: weights() * noise_var, weights, marginals=NO_POSTERIOR, threshold=level)


def _sure_threshold(t2: Array) -> Array:
    """The minimiser of p − 2·#{|t| ≤ c} + Σ min(t², c²), which is 0 or one of the |t|."""
    rows, p = t2.shape
    t2.sort(axis=1)
    below = np.arange(1.0, p + 1)
    change = np.cumsum(t2, axis=1)
    change += (p - below) * t2
    change -= 2 * below
    change[t2 > _universal(p) ** 2] = np.inf
    best = np.arange(rows), change.argmin(axis=1)
    return np.where(change[best] < 0, np.sqrt(t2[best]), 0.0)
