"""Pinsker's rule, which is minimax among linear rules on the ellipsoid Σ i^(2β)·θᵢ² ≤ radius²."""

import numpy as np

from simstudy.validation import AnyPositive, Array, Count, InputError, checked, checks_arguments, finite_array

__all__ = ["least_favourable", "minimax_risk", "weights"]

_LONGEST_SUPPORT = 2**24


@checks_arguments
def weights(p: Count, beta: AnyPositive, radius: AnyPositive, noise_var: float | Array) -> Array:
    """The rule's positive weights wᵢ = 1 − i^β/μ, where μ solves Σ λᵢ·i^β·(μ − i^β)₊ = radius².

    Parameters
    ----------
    p : int
        The number of coordinates.
    beta : float
        The smoothness β of the ellipsoid Σ i^(2β)·θᵢ² ≤ radius².
    radius : float
        The ellipsoid's radius.
    noise_var : float or array of shape (p,)
        The noise variance λ, or one for each coordinate.

    Returns
    -------
    array of shape (k,)
        The first k ≤ p weights. All later ones are 0.

    Examples
    --------
    >>> weights(p=100, beta=1, radius=4, noise_var=1).round(2)
    array([0.78, 0.57, 0.35, 0.13])
    """
    return _solve(p, beta, radius, _checked_noise_var(noise_var, p))[0]


@checks_arguments
def least_favourable(p: Count, beta: AnyPositive, radius: AnyPositive, noise_var: AnyPositive) -> Array:
    """A θ of the ellipsoid at which the rule's risk is largest: θᵢ = √(λ(μ/i^β − 1)₊), with μ as in `weights`.

    Parameters
    ----------
    p : int
        The number of coordinates.
    beta : float
        The smoothness β of the ellipsoid Σ i^(2β)·θᵢ² ≤ radius².
    radius : float
        The ellipsoid's radius.
    noise_var : float
        The noise variance λ.

    Returns
    -------
    array of shape (k,)
        The first k ≤ p entries. All later ones are 0.

    Examples
    --------
    >>> least_favourable(p=100, beta=1, radius=4, noise_var=1).round(2)
    array([1.9 , 1.14, 0.73, 0.39])
    """
    kept, removed = _solve(p, beta, radius, noise_var)
    return np.sqrt(noise_var * kept / removed)


def minimax_risk(p: int, beta: float, radius: float, noise_var: float | Array) -> float:
    """The rule's largest risk on the ellipsoid: Σ λᵢ·wᵢ, with the wᵢ of `weights`.

    Parameters
    ----------
    p : int
        The number of coordinates.
    beta : float
        The smoothness β of the ellipsoid Σ i^(2β)·θᵢ² ≤ radius².
    radius : float
        The ellipsoid's radius.
    noise_var : float or array of shape (p,)
        The noise variance λ, or one for each coordinate.

    Returns
    -------
    float
        The exact minimax risk among linear rules.

    Examples
    --------
    >>> round(minimax_risk(p=100, beta=1, radius=4, noise_var=1), 2)
    1.83
    """
    kept = weights(p, beta, radius, noise_var)
    return float(np.sum(_leading(_checked_noise_var(noise_var, p), len(kept)) * kept))


def _checked_noise_var(noise_var: float | Array, p: int) -> float | Array:
    if np.ndim(noise_var) == 0:
        return checked("noise_var", noise_var, AnyPositive)
    variances = finite_array("noise_var", noise_var)
    if variances.shape != (p,) or variances.min() <= 0:
        raise InputError(f"noise_var must be one positive number, or {p} of them")
    return variances


def _leading(noise_var: float | Array, size: int) -> float | Array:
    return noise_var[:size] if isinstance(noise_var, np.ndarray) else noise_var


def _solve(p: int, beta: float, radius: float, noise_var: float | Array) -> tuple[Array, Array]:
    size = min(p, 64)
    while True:  # p may be 10¹⁵, so look no further than the support reaches.
        axes = np.arange(1.0, size + 1) ** beta
        first_moment = np.cumsum(_leading(noise_var, size) * axes)
        # What the constraint has spent when μ reaches each axis; differences keep a tiny R² from cancelling.
        spent = np.concatenate([[0.0], np.cumsum(first_moment[:-1] * np.diff(axes))])
        support = int(np.searchsorted(spent, radius**2))
        if support < size or size == p:
            break
        if size >= _LONGEST_SUPPORT:
            raise InputError(f"Pinsker's rule has more than {_LONGEST_SUPPORT} nonzero weights; lower the radius or n")
        size = min(p, 4 * size)
    last = axes[support - 1]
    beyond_last = (radius**2 - spent[support - 1]) / first_moment[support - 1]
    mu = last + beyond_last
    return (last - axes[:support] + beyond_last) / mu, axes[:support] / mu
