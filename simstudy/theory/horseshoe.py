"""The integrals behind `estimators.horseshoe`, for z ~ N(θ, 1), θ ~ N(0, a²), a = τλ and half-Cauchy λ.

In u = log a the prior is sech(u − log τ)/π, and every integrand is analytic and dies off
exponentially. So the trapezoid rule converges geometrically: a step of 0.2 gives ten digits.
"""

from typing import NamedTuple

import numpy as np

from simstudy.validation import Array

STEP = 0.2


class HorseshoeMoments(NamedTuple):
    """Arrays with a row for each z and a column for each τ."""

    marginal: Array
    kept: Array
    variance: Array


def log_scales(log_tau: Array, largest_z: float) -> Array:
    """Nodes u that cover all but 10⁻¹² of each integral."""
    return np.arange(min(log_tau.min(), 0) - 28, max(log_tau.max(), np.log(largest_z), 0) + 14, STEP)


def half_cauchy_masses(log_value: Array, log_scale: Array) -> Array:
    """Quadrature weights of a half-Cauchy law at nodes `log_value`, with a row for each scale."""
    return STEP / (np.pi * np.cosh(log_value - log_scale[:, None]))


def density_given_scale(z: Array, u: Array) -> Array:
    """N(z; 0, 1 + a²), with a row for each z and a column for each u = log a."""
    removed = 1 / (1 + np.exp(2 * u))
    return np.sqrt(removed / (2 * np.pi)) * np.exp(-0.5 * removed * z[:, None] ** 2)


def moments(z: Array, log_tau: Array, largest_z: float) -> HorseshoeMoments:
    """The marginal density of z, the kept fraction E(θ | z)/z, and Var(θ | z), for |z| ≤ `largest_z`."""
    u = log_scales(log_tau, largest_z)
    density, prior = density_given_scale(z, u), half_cauchy_masses(u, log_tau)
    kept, removed = 1 / (1 + np.exp(-2 * u)), 1 / (1 + np.exp(2 * u))
    marginal = np.einsum("zu,tu->zt", density, prior)

    def posterior_mean(values: Array) -> Array:
        return np.einsum("zu,tu->zt", density, prior * values) / marginal

    mean_kept, square_kept = posterior_mean(kept), posterior_mean(kept**2)
    mean_removed, square_removed = posterior_mean(removed), posterior_mean(removed**2)
    # Both fractions have the same variance; the smaller one gives it without cancellation.
    spread = np.where(mean_kept < 0.5, square_kept - mean_kept**2, square_removed - mean_removed**2)
    return HorseshoeMoments(marginal, mean_kept, mean_kept + z[:, None] ** 2 * spread)
