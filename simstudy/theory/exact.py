"""Exact risks and probabilities, to set beside simulations."""

from collections.abc import Callable

import numpy as np
from scipy import special

from simstudy.validation import Array

_SUMMED_TERMS = 1000


def harmonic(m: float) -> float:
    """1 + 1/2 + … + 1/m."""
    return float(special.digamma(m + 1) + np.euler_gamma)


def collapse_probability(p: int, signal_energy: float = 0.0, noise_var: float = 1.0) -> float:
    """Theorem 1: P(τ̂² = 0) for `global_eb`, where `signal_energy` is ‖θ‖²."""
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


def isotonic_null_risk(p: int, margin: float = 0.0) -> float:
    """The risk of `isotonic_eb` at θ = 0 and λ = 1."""
    return _null_sum(lambda level: (level - 1) ** 2 / level, p, (1 + margin,))


def isotonic_null_trace(p: int, margin: float = 0.0) -> float:
    """The expected posterior trace of `isotonic_eb` at θ = 0 and λ = 1."""
    return _null_sum(lambda level: 1 - 1 / level, p, (1 + margin,))


def ridge_risk(alpha: Array, d: Array, penalty: float | Array, sigma: float = 1.0) -> Array:
    """The risk of each canonical ridge coefficient: (σ²d² + k²α²)/(d² + k)²."""
    return (sigma**2 * d**2 + penalty**2 * alpha**2) / (d**2 + penalty) ** 2
