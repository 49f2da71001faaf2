"""The horseshoe posterior (Section 2.1).

Its integrals are smooth in asinh(z/4) and in log τ. They are found once by quadrature on a grid of
both, and read off by six-point interpolation, which keeps about seven digits.
"""

import math
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.estimators.contract import Estimate, NoiseVar, estimator
from simstudy.estimators.horseshoe_marginals import HorseshoeMarginals
from simstudy.theory.horseshoe import moments
from simstudy.validation import Array, Range

_NODES_PER_UNIT = 256
_LOG_TAU_STEP = 0.1
_MARGIN = 2  # Nodes before the first cell of either grid; three more follow the last.
_UNSHRUNK = 1e7  # Past this z (times τ, if τ > 1) the posterior is N(z, 1) to 13 digits.


@estimator()
def horseshoe(
    y: Array, noise_var: NoiseVar, *, tau: Literal["mmle"] | Annotated[float, Range(1e-12, 1e8)] = "mmle"
) -> Estimate:
    """The posterior mean and variance under θᵢ ~ N(0, λτ²λᵢ²) with half-Cauchy λᵢ.

    This is the horseshoe prior of Carvalho, Polson and Scott (Section 2.1).
    `mmle` maximises the marginal likelihood over τ in [1/p, 1]. The result's `tau` is the τ used.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    tau : "mmle" or float
        The global scale τ.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> horseshoe([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.69, -2.46,  0.14,  0.33])
    """
    low, high = (-math.log(y.shape[1]), 0.0) if isinstance(tau, str) else (math.log(tau),) * 2
    largest_z = _UNSHRUNK * math.exp(max(high, 0))
    position = np.arcsinh(np.minimum(np.abs(y) / (4 * np.sqrt(noise_var)), largest_z / 4)) * _NODES_PER_UNIT
    cells = math.ceil((high - low) / _LOG_TAU_STEP)
    nodes = 512 * math.ceil((position.max() + 7) / 512)
    log_marginal, log_kept, log_variance = _tables(low, high, cells, nodes, largest_z)
    best = _most_likely(position, log_marginal, cells) if cells else np.zeros(len(y))
    weights = np.minimum(np.exp(_read_off(log_kept, position, best)), 1)
    log_tau = low + best * (high - low) / max(cells, 1)
    return Estimate(
        weights * y,
        lambda: np.exp(_read_off(log_variance, position, best)) * noise_var,
        weights,
        marginals=HorseshoeMarginals(y, noise_var, log_tau),
        tau=np.exp(log_tau),
    )


@lru_cache(maxsize=16)
def _tables(low: float, high: float, cells: int, nodes: int, largest_z: float) -> tuple[Array, Array, Array]:
    """The log marginal by (z, τ); the log kept fraction and log variance by (τ, z)."""
    z = 4 * np.sinh((np.arange(nodes) - _MARGIN) / _NODES_PER_UNIT)
    log_tau = low + (np.arange(cells + 6) - _MARGIN) * (high - low) / max(cells, 1)
    marginal, kept, variance = moments(z, log_tau, 10 * largest_z)
    return np.log(marginal), np.log(kept).T.copy(), np.log(variance).T.copy()


@kernel
def _stencil(position: float) -> tuple[int, tuple[float, ...]]:
    """The first of the six nodes around `position`, and their Lagrange weights."""
    first = int(position)
    c = position - first
    a, b, d, e, f = c + 2, c + 1, c - 1, c - 2, c - 3
    ab, cd, ef = a * b, c * d, e * f
    return first, (
        b * cd * ef * (-1 / 120),
        a * cd * ef * (1 / 24),
        ab * d * ef * (-1 / 12),
        ab * c * ef * (1 / 12),
        ab * cd * f * (-1 / 24),
        ab * cd * e * (1 / 120),
    )


@kernel
def _interpolate(values: Array, position: float) -> float:
    first, weights = _stencil(position)
    total = 0.0
    for k in range(6):
        total += weights[k] * values[first + k]
    return total


@kernel
def _most_likely(position: Array, log_marginal: Array, cells: int) -> Array:
    """For each row, the position on the grid of τ that maximises the marginal likelihood."""
    best = np.empty(len(position))
    usage, likelihood = np.empty(log_marginal.shape[0]), np.empty(log_marginal.shape[1])
    for row in range(len(position)):
        usage[:] = 0.0
        for point in position[row]:
            first, weights = _stencil(point)
            for k in range(6):
                usage[first + k] += weights[k]
        likelihood[:] = 0.0
        for node in range(len(usage)):
            if usage[node] != 0:
                for t in range(len(likelihood)):
                    likelihood[t] += usage[node] * log_marginal[node, t]
        peak = 0
        for t in range(cells + 1):
            if likelihood[t + _MARGIN] > likelihood[peak + _MARGIN]:
                peak = t
        low, high = max(peak - 1.0, 0.0), min(peak + 1.0, cells)
        for _ in range(36):  # Bisect on the sign of the slope.
            middle = (low + high) / 2
            rising = _interpolate(likelihood, middle + 1e-3) > _interpolate(likelihood, middle - 1e-3)
            low, high = (middle, high) if rising else (low, middle)
        best[row] = high if high == cells else low
    return best


@kernel
def _read_off(table: Array, position: Array, tau_position: Array) -> Array:
    out, at_tau = np.empty_like(position), np.empty(table.shape[1])
    for row in range(len(position)):
        if row == 0 or tau_position[row] != tau_position[row - 1]:
            first, weights = _stencil(tau_position[row])
            at_tau[:] = 0.0
            for k in range(6):
                for node in range(len(at_tau)):
                    at_tau[node] += weights[k] * table[first + k, node]
        for i in range(position.shape[1]):
            out[row, i] = _interpolate(at_tau, position[row, i])
    return out
