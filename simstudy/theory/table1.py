"""The exact risks of Table 1's rules. Each multiplies y by a weight W, which is a function of t² = y²/λ."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simstudy._numerics.compiled import kernel
from simstudy.validation import Array, finite_array, unknown

__all__ = ["risk"]

Weight = Callable[[Any], Any]

CORNERS = (1, np.sqrt(2), 2)  # The values of t at which some weight jumps or bends.
_REACH = 10  # Standard deviations. The normal law has no mass to speak of beyond them.


@kernel
def grn(t2: Array) -> Array:
    """(1 + t⁻²)⁻¹"""
    return t2 / (1 + t2)


@kernel
def gri1(t2: Array) -> Array:
    """{1 + (1 + t⁻²)²/t²}⁻¹"""
    return 1 / (1 + (1 + 1 / t2) ** 2 / t2)


@kernel
def gri(t2: Array) -> Array:
    """(1 + √(1 − 4/t²))/2 for t² > 4. This equals the printed form, and does not cancel for large t."""
    squares = np.asarray(t2).ravel()
    weights = np.empty(len(squares))
    for i in range(len(squares)):  # np.where would be several times slower.
        weights[i] = 0.5 + np.sqrt(0.25 - 1 / squares[i]) if squares[i] > 4 else 0.0
    return weights.reshape(np.shape(t2))


@kernel
def grp(t2: Array) -> Array:
    """1 for t² > 2"""
    return np.asarray(t2 > 2).astype(np.float64)


@kernel
def grc(t2: Array) -> Array:
    """1 − t⁻² for t² > 1"""
    return 1 - 1 / np.maximum(t2, 1.0)


WEIGHTS: dict[str, Weight] = {rule.__name__: rule for rule in (grn, gri1, gri, grp, grc)}


def risk(weight: str | Weight, theta: ArrayLike) -> Array:
    """The risk of one of Table 1's rules in one coordinate: E(W(Y²)·Y − θ)² for Y ~ N(θ, 1), by quadrature.

    Parameters
    ----------
    weight : str or callable
        `grn`, `gri1`, `gri`, `grp` or `grc`, or a function that gives W from t².
    theta : float or array
        The true means.

    Returns
    -------
    array
        The risk at each θ, shaped like `theta`. For another λ, pass θ/√λ and multiply the risk by λ.

    Examples
    --------
    >>> risk("grc", [0, 1, 4]).round(3)
    array([0.333, 0.863, 1.236])
    """
    from scipy.integrate import quad

    if isinstance(weight, str) and weight not in WEIGHTS:
        raise unknown("rule", weight, WEIGHTS)
    weight_at = WEIGHTS[weight] if isinstance(weight, str) else weight

    def risk_at(mean: float) -> float:
        def integrand(y: float) -> float:
            return float((weight_at(y * y) * y - mean) ** 2 * np.exp(-((y - mean) ** 2) / 2))

        corners = [sign * t for t in CORNERS for sign in (-1, 1) if abs(sign * t - mean) < _REACH]
        integral, _ = quad(integrand, mean - _REACH, mean + _REACH, points=corners or None, limit=200)
        return integral / np.sqrt(2 * np.pi)

    return np.vectorize(risk_at, otypes=[float])(finite_array("theta", theta))
