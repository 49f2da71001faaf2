"""Pinsker's linear minimax rule for the ellipsoid Σ i^(2β)·θᵢ² ≤ R²."""

import numpy as np

from simstudy.validation import Array, InputError

_LONGEST_SUPPORT = 2**24


def weights(p: int, beta: float, radius: float, noise_var: float | Array) -> Array:
    """The positive weights 1 − i^β/μ, where Σ λᵢ·i^β·(μ − i^β)₊ = R². All later ones are 0."""
    return _solve(p, beta, radius, noise_var)[0]


def least_favourable(p: int, beta: float, radius: float, noise_var: float) -> Array:
    """The nonzero θᵢ = √(λ(μ/i^β − 1)) at which the rule's risk is largest."""
    kept, removed = _solve(p, beta, radius, noise_var)
    return np.sqrt(noise_var * kept / removed)


def minimax_risk(p: int, beta: float, radius: float, noise_var: float | Array) -> float:
    """The exact linear minimax risk, Σ λᵢ·wᵢ."""
    kept = weights(p, beta, radius, noise_var)
    return float(np.sum(_leading(noise_var, len(kept)) * kept))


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
