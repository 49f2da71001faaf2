"""Rules whose weight for a coordinate is a function of its own t² = y²/λ."""

import math
from typing import Literal

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.estimators.contract import Estimate, NoiseVar, estimator, shrunk
from simstudy.estimators.marginals import NO_POSTERIOR
from simstudy.theory import table1
from simstudy.validation import Array, NonNegative, Positive


@kernel
def _t_squared(y: Array, noise_var: NoiseVar) -> Array:
    return y * y / noise_var


@estimator()
def grn(y: Array, noise_var: NoiseVar) -> Estimate:
    """Table 1's GRN (Hoerl and Kennard, 1970): θ̂ = W·y with t = y/√λ and W = (1 + t⁻²)⁻¹.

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
    >>> grn([5.1, -3.2, 1.5, 0.9], 1.0).mean.round(2)
    array([ 4.91, -2.92,  1.04,  0.4 ])
    """
    return shrunk(y, table1.grn(_t_squared(y, noise_var)), noise_var, NO_POSTERIOR)


@estimator()
def gri1(y: Array, noise_var: NoiseVar) -> Estimate:
    """Table 1's GRI1 (Hoerl and Kennard, 1970): θ̂ = W·y with t = y/√λ and W = {1 + (1 + t⁻²)²/t²}⁻¹.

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
    >>> gri1([5.1, -3.2, 1.5, 0.9], 1.0).mean.round(2)
    array([ 4.9 , -2.86,  0.78,  0.13])
    """
    return shrunk(y, table1.gri1(_t_squared(y, noise_var)), noise_var, NO_POSTERIOR)


@estimator()
def gri(y: Array, noise_var: NoiseVar) -> Estimate:
    """Table 1's GRI (Hemmerle, 1975): θ̂ = W·y with t = y/√λ and W = (1 + √(1 − 4/t²))/2 for t² > 4, and else 0.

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
    >>> gri([5.1, -3.2, 1.5, 0.9], 1.0).mean.round(2)
    array([ 4.9 , -2.85,  0.  ,  0.  ])
    """
    return shrunk(y, table1.gri(_t_squared(y, noise_var)), noise_var, NO_POSTERIOR)


@estimator()
def grp(y: Array, noise_var: NoiseVar) -> Estimate:
    """Table 1's GRP (Mallows, 1973): θ̂ = W·y with t = y/√λ and W = 1 for t² > 2, and else 0.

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
    >>> grp([5.1, -3.2, 1.5, 0.9], 1.0).mean.round(2)
    array([ 5.1, -3.2,  1.5,  0. ])
    """
    return shrunk(y, table1.grp(_t_squared(y, noise_var)), noise_var, NO_POSTERIOR)


@estimator()
def grc(y: Array, noise_var: NoiseVar) -> Estimate:
    """Table 1's GRC (Mallows, 1973): θ̂ = W·y with t = y/√λ and W = (1 − t⁻²)₊.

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
    >>> grc([5.1, -3.2, 1.5, 0.9], 1.0).mean.round(2)
    array([ 4.9 , -2.89,  0.83,  0.  ])
    """
    return shrunk(y, table1.grc(_t_squared(y, noise_var)), noise_var, NO_POSTERIOR)


@estimator()
def garotte(y: Array, noise_var: NoiseVar, *, penalty: Positive = 1.0) -> Estimate:
    """Breiman's nonnegative garotte: θ̂ = (1 − penalty/t²)₊·y with t = y/√λ.

    Section 3.1.1's marginal likelihood gives penalty 1.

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
    """Donoho and Johnstone's hard threshold: keep y where |y|/√λ exceeds `threshold`, √(2 log p) by default.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    threshold : "universal" or float
        In standard deviations of the noise. `universal` is √(2 log p).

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
    """Donoho and Johnstone's soft threshold: θ̂ = sign(y)·(|y| − threshold·√λ)₊.

    The result's `threshold` is the one used.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    threshold : "universal", "sure" or float
        In standard deviations of the noise. `universal` is √(2 log p). `sure` minimises Stein's unbiased risk
        estimate, up to that value.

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
