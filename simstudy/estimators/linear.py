"""Rules whose weights do not depend on the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simstudy.estimators.contract import Estimate, NoiseVar, distinct_rows, estimator, shrunk
from simstudy.estimators.marginals import NO_POSTERIOR
from simstudy.models.signals import Smoothness
from simstudy.theory import pinsker as pinsker_theory
from simstudy.validation import Array, Count, Natural, NonNegative, Positive


@estimator()
def mle(y: Array, noise_var: NoiseVar, *, counts: Array | None = None) -> Estimate:
    """The maximum-likelihood estimate, with no shrinkage: θ̂ = y.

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
    >>> mle([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 5.1, -3.2,  0.4,  0.9])
    """
    return shrunk(y, 1.0, noise_var)


@estimator()
def oracle(
    y: Array, noise_var: NoiseVar, *, theta: Array, prior_var: Array | None = None, counts: Array | None = None
) -> Estimate:
    """The best linear rule given the truth: θ²/(θ² + λ)·y, with `prior_var` for θ² when θ is random.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    theta : array like y
        The true means.
    prior_var : array of shape (p,), optional
        The variances of a random θ.
    counts : array like y, optional
        For a pooled tail, how many coordinates each entry stands for.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> oracle([5.1, -3.2, 0.4, 0.9], 1.0, theta=[5, -3, 0, 0]).mean.round(2)
    array([ 4.9 , -2.88,  0.  ,  0.  ])
    """
    if prior_var is None:
        prior_var = distinct_rows(theta) ** 2
    return shrunk(y, prior_var / (prior_var + noise_var), noise_var)


def _wrong_number_of_penalties(arguments: Mapping[str, Any]) -> str | None:
    penalty, p = arguments["penalty"], arguments["p"]
    if isinstance(penalty, list) and len(penalty) != p:
        return f"has {len(penalty)} penalties for p={p:g} coordinates"
    return None


@estimator(unmet=_wrong_number_of_penalties)
def ridge(
    y: Array, noise_var: NoiseVar, *, penalty: NonNegative | list[NonNegative] = 1.0, d: Array | None = None
) -> Estimate:
    """Ridge regression in canonical coordinates (eq. 15): dᵢ²/(dᵢ² + kᵢ)·y, with one penalty k or one for each.

    `d` are the singular values, 1 by default.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    penalty : float or list of p floats
        The penalty k.
    d : array of shape (p,), optional
        The singular values.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> ridge([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 2.55, -1.6 ,  0.2 ,  0.45])
    """
    squares = 1.0 if d is None else d**2
    return shrunk(y, squares / (squares + np.asarray(penalty)), noise_var)


@estimator()
def pcr(y: Array, noise_var: NoiseVar, *, components: Natural = 10, d: Array | None = None) -> Estimate:
    """Principal components regression: keep the `components` coordinates of largest singular value `d`.

    θ̂ᵢ is yᵢ on those coordinates, and 0 on the others. Without `d` the coordinates are taken to be in that order.
    Ties go to the earlier one.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    components : int
        How many coordinates to keep.
    d : array of shape (p,), optional
        The singular values.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and no interval.

    Examples
    --------
    >>> pcr([5.1, -3.2, 0.4, 0.9], 1.0, components=2).mean.round(2)
    array([ 5.1, -3.2,  0. ,  0. ])
    """
    weights = np.zeros(y.shape[1])
    weights[slice(components) if d is None else np.argsort(-d, kind="stable")[:components]] = 1
    return shrunk(y, weights, noise_var, NO_POSTERIOR)


@estimator()
def g_prior(
    y: Array, noise_var: NoiseVar, *, g: NonNegative | None = None, n: Count = 1, counts: Array | None = None
) -> Estimate:
    """Zellner's g-prior: g/(1 + g)·y. By default g = n, the unit-information prior.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    g : float, optional
        The prior variance over λ. By default it is n.
    n : int
        The sample size.
    counts : array like y, optional
        For a pooled tail, how many coordinates each entry stands for.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> g_prior([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 2.55, -1.6 ,  0.2 ,  0.45])
    """
    g = n if g is None else g
    return shrunk(y, g / (1 + g), noise_var)


@estimator()
def pinsker(y: Array, noise_var: NoiseVar, *, beta: Smoothness, radius: Positive) -> Estimate:
    """Pinsker's linear minimax rule (1 − i^β/μ)₊·y for the ellipsoid Σ i^(2β)·θᵢ² ≤ radius².

    μ solves Σ λᵢ·i^β·(μ − i^β)₊ = radius². The result's `minimax_risk` is the exact linear minimax risk.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    beta : float
        The ellipsoid's smoothness.
    radius : float
        The ellipsoid's radius.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> pinsker([5.1, -3.2, 0.4, 0.9], 1.0, beta=1, radius=8).mean.round(2)
    array([ 4.56, -2.52,  0.27,  0.52])
    """
    rows, p = y.shape
    weights = np.zeros(p)
    kept = pinsker_theory.weights(p, beta, radius, noise_var)
    weights[: len(kept)] = kept
    return shrunk(
        y,
        weights,
        noise_var,
        minimax_risk=lambda: np.full(rows, pinsker_theory.minimax_risk(p, beta, radius, noise_var)),
    )
