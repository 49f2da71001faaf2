"""Rules that estimate one prior variance from many coordinates."""

import math

import numpy as np

from simstudy._numerics.sums import energy
from simstudy.estimators.contract import Estimate, NoiseVar, dimension, estimator, shrunk, standardised
from simstudy.estimators.marginals import NO_POSTERIOR
from simstudy.validation import Array, Count, NonNegative


def _positive_part(threshold: float | Array, observed: Array) -> Array:
    """(1 − threshold/observed)₊, and 1 where the threshold is 0."""
    return 1 - threshold / np.maximum(np.maximum(observed, threshold), 5e-324)


@estimator()
def james_stein(y: Array, noise_var: NoiseVar, *, t: NonNegative = 1.0, counts: Array | None = None) -> Estimate:
    """Takada's rule (Section 2.5): (1 − t(p − 2)λ/‖y‖²)₊·y. With t = 1 it is Stein's positive part.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    t : float
        The multiple of Stein's constant.
    counts : array like y, optional
        For a pooled tail, how many coordinates each entry stands for.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> james_stein([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.83, -3.03,  0.38,  0.85])
    """
    z, unit = standardised(y, noise_var)
    threshold = t * max(dimension(y, counts) - 2, 0) * unit
    return shrunk(y, _positive_part(threshold, energy(z, counts))[:, None], noise_var)


@estimator()
def global_eb(y: Array, noise_var: NoiseVar, *, counts: Array | None = None) -> Estimate:
    """Type-II maximum likelihood for θᵢ ~ N(0, τ²λ) (Theorem 1): τ̂² = (‖y‖²/(pλ) − 1)₊, the result's `tau2`.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    counts : array like y, optional
        For a pooled tail, how many coordinates each entry stands for.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> global_eb([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.55, -2.86,  0.36,  0.8 ])
    """
    z, unit = standardised(y, noise_var)
    tau2 = np.maximum(energy(z, counts) / (dimension(y, counts) * unit) - 1, 0)
    return shrunk(y, (tau2 / (1 + tau2))[:, None], noise_var, tau2=tau2)


@estimator()
def block_james_stein(
    y: Array, noise_var: NoiseVar, *, length: Count | None = None, threshold: NonNegative = 4.50524
) -> Estimate:
    """Cai's BlockJS: (1 − threshold·Lλ/‖y_B‖²)₊ on consecutive blocks B of length L, ⌊log p⌋ by default.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    length : int, optional
        The length L of a block.
    threshold : float
        The mean t² up to which a block is set to 0.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and no interval.

    Examples
    --------
    >>> block_james_stein([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.22, -1.79,  0.  ,  0.  ])
    """
    z, unit = standardised(y, noise_var)
    p = y.shape[1]
    length = min(p, length or max(1, int(math.log(p))))
    whole = p - p % length
    energies = energy(z[:, :whole].reshape(-1, length)).reshape(len(y), -1)
    weights = np.empty_like(y)
    weights[:, :whole] = np.repeat(_positive_part(threshold * length * unit, energies), length, axis=1)
    weights[:, whole:] = _positive_part(threshold * (p - whole) * unit, energy(z, start=whole))[:, None]
    return shrunk(y, weights, noise_var, NO_POSTERIOR)


@estimator()
def mackay(y: Array, noise_var: NoiseVar) -> Estimate:
    """Evidence maximisation (Section 2.4) for θᵢ ~ N(0, 1/α): α‖θ̂‖² = γ, the effective number of parameters.

    With equal noise variances this is `global_eb`. The result has `alpha` and `gamma`.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> mackay([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.55, -2.86,  0.36,  0.8 ])
    """
    if isinstance(noise_var, np.ndarray):
        prior_var = np.array([_most_evident_variance(row**2, noise_var) for row in y])
    else:
        prior_var = noise_var * global_eb.core(y, noise_var).tau2  # type: ignore[attr-defined]
    weights = prior_var[:, None] / (prior_var[:, None] + noise_var)
    shape = y.shape
    return shrunk(
        y,
        weights,
        noise_var,
        alpha=lambda: np.divide(1, prior_var, out=np.full(shape[0], np.inf), where=prior_var > 0),
        gamma=lambda: np.broadcast_to(weights, shape).sum(axis=1),
    )


def _most_evident_variance(squares: Array, noise_var: Array) -> float:
    """The global maximiser. With unequal variances the evidence can have several peaks, so all are compared."""
    from scipy.optimize import brentq

    def slope(prior_var: float) -> float:
        precision = 1 / (prior_var + noise_var)
        return float(((squares * precision - 1) * precision).sum())

    def evidence(prior_var: float) -> float:
        return -float((np.log(prior_var + noise_var) + squares / (prior_var + noise_var)).sum())

    # Every term falls beyond `largest`, and none changes much within half a unit of log(v + min λ).
    smallest, largest = noise_var.min(), 2 * max((squares - noise_var).max(), 0)
    grid = smallest * np.expm1(np.arange(0, np.log1p(largest / smallest) + 0.5, 0.5))
    slopes = np.array([slope(point) for point in grid])
    crossings = np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))
    peaks = [brentq(slope, grid[i], grid[i + 1], xtol=1e-14 * smallest) for i in crossings]
    return max([0.0, *peaks], key=evidence)
