"""Exact risks and probabilities, to set beside simulations."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from simstudy.validation import (
    AnyNonNegative,
    AnyPositive,
    Array,
    Count,
    InputError,
    NonNegative,
    Positive,
    checked,
    checks_arguments,
    finite_array,
    shared_index,
)

__all__ = ["collapse_probability", "isotonic_null_risk", "isotonic_null_trace", "ridge_risk"]

_SUMMED_TERMS = 1000


def harmonic(m: float) -> float:
    """1 + 1/2 + … + 1/m."""
    return float(special.digamma(m + 1) + np.euler_gamma)


@checks_arguments
def collapse_probability(p: Count, signal_energy: AnyNonNegative = 0.0, noise_var: AnyPositive = 1.0) -> float:
    """The chance that `global_eb` estimates every θᵢ as 0 (Theorem 1).

    It is P(‖y‖² ≤ pλ), where ‖y‖²/λ is χ² with p degrees of freedom and the noncentrality ‖θ‖²/λ.

    Parameters
    ----------
    p : int
        The number of coordinates.
    signal_energy : float
        ‖θ‖².
    noise_var : float
        The noise variance λ.

    Returns
    -------
    float
        P(τ̂² = 0).

    Examples
    --------
    >>> round(collapse_probability(10), 4)
    0.5595
    """
    return float(special.chndtr(p, p, signal_energy / noise_var))


def _stirling_remainder(x: Array) -> Array:
    """log Γ(x) less Stirling's formula. At large x the difference would cancel, so its series is used."""
    difference = special.gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2
    return np.where(x < 100, difference, 1 / (12 * x) - 1 / (360 * x**3))


def _null_sum(h: Callable[[Array], Array], p: int, corners: tuple[float, ...] = (1.0,)) -> float:
    """E Σᵢ h(antitonic(Y²)ᵢ) for p standard normals, which is Σ_{k≤p} E h(χ²_k/k).

    `h` is smooth between `corners` and zero below the first. Terms past the 1,000th are
    summed as an integral over log k, so p may be 10¹⁵.
    """
    nodes, node_weights = np.polynomial.legendre.leggauss(96)

    def expectation(k: Array) -> Array:
        # In x = log(χ²_k/k) the density is proportional to exp(−k/2·(eˣ − 1 − x)).
        shape = k[:, None] / 2
        edges = np.minimum(np.log([*corners, np.inf]), np.log1p(9 / np.sqrt(shape) + 40 / shape))
        stirling = _stirling_remainder(shape)
        total = np.zeros(len(k))
        for low, high in zip(edges.T[:-1, :, None], edges.T[1:, :, None]):
            x = low + (high - low) * (nodes + 1) / 2
            density = np.sqrt(shape / (2 * np.pi)) * np.exp(-shape * (np.expm1(x) - x) - stirling)
            total += (h(np.exp(x)) * density * node_weights * (high - low) / 2).sum(axis=1)
        return total

    summed = min(p, _SUMMED_TERMS)
    total = expectation(np.arange(1.0, summed + 1)).sum()
    if p > summed:
        low, high = np.log(summed + 0.5), np.log(p + 0.5)
        k = np.exp(low + (high - low) * (nodes + 1) / 2)
        total += (expectation(k) * k * node_weights).sum() * (high - low) / 2
    return float(total)


@checks_arguments
def isotonic_null_risk(p: Count, margin: NonNegative = 0.0) -> float:
    """The risk of `isotonic_eb` at θ = 0 and λ = 1.

    It is the sum over k ≤ p of E[(L − 1)²/L; L > 1 + margin], where L is χ² on k degrees of freedom, divided by k.

    Parameters
    ----------
    p : int
        The number of coordinates.
    margin : float
        As in `isotonic_eb`.

    Returns
    -------
    float
        E‖θ̂‖². For another λ, multiply it by λ.

    Examples
    --------
    >>> round(isotonic_null_risk(100), 3)
    3.135
    """
    return _null_sum(lambda level: (level - 1) ** 2 / level, p, (1 + margin,))


@checks_arguments
def isotonic_null_trace(p: Count, margin: NonNegative = 0.0) -> float:
    """The expected sum of `isotonic_eb`'s posterior variances at θ = 0 and λ = 1.

    It is the sum over k ≤ p of E[1 − 1/L; L > 1 + margin], where L is χ² on k degrees of freedom, divided by k.

    Parameters
    ----------
    p : int
        The number of coordinates.
    margin : float
        As in `isotonic_eb`.

    Returns
    -------
    float
        The mean of the metric `posterior_trace`. For another λ, multiply it by λ.

    Examples
    --------
    >>> round(isotonic_null_trace(100), 3)
    7.144
    """
    return _null_sum(lambda level: 1 - 1 / level, p, (1 + margin,))


def ridge_risk(alpha: ArrayLike, d: ArrayLike, penalty: ArrayLike, sigma: float = 1.0) -> Array:
    """The risk of `ridge` in each canonical coordinate (Section 3.1): (σ²d² + k²α²)/(d² + k)².

    Parameters
    ----------
    alpha : array of shape (p,)
        The true coefficients α, in the basis of the design's right singular vectors.
    d : float or array of shape (p,)
        The design's singular values.
    penalty : float or array of shape (p,)
        The penalty k.
    sigma : float
        The noise's standard deviation σ.

    Returns
    -------
    array of shape (p,)
        E(α̂ᵢ − αᵢ)². The first three arguments broadcast to its shape.

    Examples
    --------
    >>> ridge_risk([3.0, 0.0], d=[2.0, 1.0], penalty=1).round(2)
    array([0.52, 0.25])
    """
    given = {"alpha": alpha, "d": d, "penalty": penalty}
    shared_index(given)
    alpha, d, k = (finite_array(name, value) for name, value in given.items())
    if d.min() < 0 or k.min() < 0:
        raise InputError("d and penalty must not be negative")
    if not (d + k).all():
        raise InputError("a coordinate with d = 0 needs a positive penalty")
    return (checked("sigma", sigma, Positive) ** 2 * d**2 + k**2 * alpha**2) / (d**2 + k) ** 2
