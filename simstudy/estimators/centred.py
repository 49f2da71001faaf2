"""Linear shrinkage toward a fitted centre μ: θ̂ᵢ = yᵢ − Bᵢ(yᵢ − μ), with Bᵢ = λᵢ/(λᵢ + A)."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy._numerics.sums import energy
from simstudy.estimators.contract import Estimate, NoiseVar, estimator
from simstudy.estimators.marginals import NORMAL
from simstudy.validation import Array

_Pooling = tuple[Array, Array]  # λᵢ + A, and each observation's share in μ.


@estimator()
def efron_morris(y: Array, noise_var: NoiseVar) -> Estimate:
    """Efron and Morris's shrinkage toward a fitted centre μ: θ̂ᵢ = yᵢ − Bᵢ(yᵢ − μ), with Bᵢ = λᵢ/(λᵢ + A).

    μ is the mean weighted by 1/(λᵢ + A), and A ≥ 0 solves Σ(yᵢ − μ)²/(λᵢ + A) = p − 3. With equal variances
    B = min(1, (p − 3)λ/Σ(y − ȳ)²). The result's `centre` is μ, and its `weights` are the 1 − Bᵢ.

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
    >>> efron_morris([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.98, -3.08,  0.41,  0.9 ])
    """
    if y.shape[1] <= 3:
        shape = y.shape
        return Estimate(
            y.copy(), lambda: np.full(shape, noise_var), lambda: np.ones(shape), marginals=NORMAL, centre=y.mean(axis=1)
        )
    return _toward_centre(y, noise_var, y.shape[1] - 3, _matching_variance)


@estimator()
def sure_centre(y: Array, noise_var: NoiseVar) -> Estimate:
    """Xie, Kou and Brown's shrinkage toward a fitted centre μ: θ̂ᵢ = yᵢ − Bᵢ(yᵢ − μ), with Bᵢ = λᵢ/(λᵢ + A).

    μ and A ≥ 0 minimise Stein's unbiased risk estimate, ΣBᵢ²(yᵢ − μ)² + λᵢ(1 − 2Bᵢ). With equal variances
    B = min(1, pλ/Σ(y − ȳ)²). The result's `centre` is μ, and its `weights` are the 1 − Bᵢ.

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
    >>> sure_centre([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.6 , -2.74,  0.45,  0.89])
    """
    return _toward_centre(y, noise_var, y.shape[1], _least_risky_variance)


def _toward_centre(y: Array, noise_var: NoiseVar, df: int, solve: Callable[[Array, Array], _Pooling]) -> Estimate:
    """`solve` is for unequal variances. With equal ones μ = ȳ, and λ + A is Σ(y − ȳ)²/df."""
    if isinstance(noise_var, np.ndarray):
        total_var, shares = map(np.array, zip(*(solve(row, noise_var) for row in y)))
        centre = (shares * y).sum(axis=1, keepdims=True)
        centre_var = (shares**2 * total_var).sum(axis=1, keepdims=True)
        residual = y - centre
    else:
        centre = y.mean(axis=1, keepdims=True)
        residual = y - centre
        total_var = np.maximum(energy(residual) / df, noise_var)[:, None]
        centre_var = total_var / y.shape[1]
    removed = noise_var / total_var
    return Estimate(
        _pulled(centre[:, 0], residual, 1 - removed),
        lambda: _morris_variance((1 - removed) * noise_var, removed**2, centre_var[:, 0], residual, df),
        lambda: np.broadcast_to(1 - removed, residual.shape).copy(),
        marginals=NORMAL,
        centre=centre[:, 0],
    )


@kernel
def _pulled(centre: Array, residual: Array, kept: Array) -> Array:
    """centre + kept·residual in one pass, where `kept` has one column or all."""
    mean, shared = np.empty_like(residual), kept.shape[1] == 1
    for row in range(len(mean)):
        for i in range(mean.shape[1]):
            mean[row, i] = centre[row] + (kept[row, 0] if shared else kept[row, i]) * residual[row, i]
    return mean


@kernel
def _morris_variance(plug_in: Array, removed_squared: Array, centre_var: Array, residual: Array, df: int) -> Array:
    """The plug-in variance, and after Morris (1983) a term for the error in μ and in A."""
    variance, shared = np.empty_like(residual), plug_in.shape[1] == 1
    for row in range(len(variance)):
        for i in range(variance.shape[1]):
            column = 0 if shared else i
            error = centre_var[row] + 2 / df * residual[row, i] ** 2
            variance[row, i] = plug_in[row, column] + removed_squared[row, column] * error
    return variance


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import brentq

    return brentq(function, low, high, xtol=1e-14)


def _matching_variance(y: Array, noise_var: Array) -> _Pooling:
    unit = noise_var.min()

    def fit(level: float) -> _Pooling:
        """The level is log(1 + A/min λ)."""
        total_var = noise_var + unit * np.expm1(level)
        return total_var, 1 / total_var / (1 / total_var).sum()

    def excess(level: float) -> float:
        total_var, shares = fit(level)
        return float(((y - (shares * y).sum()) ** 2 / total_var).sum()) - (len(y) - 3)

    return fit(_root(excess, 0, np.log1p(5 * y.var() / unit)) if excess(0) > 0 else 0.0)


def _least_risky_variance(y: Array, noise_var: Array) -> _Pooling:
    """The global minimiser. With unequal variances the risk estimate can have several dips, so all are compared."""
    unit = noise_var.min()

    def fit(level: float) -> _Pooling:
        total_var = noise_var + unit * np.expm1(level)
        removed = noise_var / total_var
        shares = (removed / removed.max()) ** 2
        return total_var, shares / shares.sum()

    def risk(level: float) -> float:
        total_var, shares = fit(level)
        removed = noise_var / total_var
        return float(((removed * (y - (shares * y).sum())) ** 2 - 2 * removed * noise_var).sum())

    def slope(level: float) -> float:
        total_var, shares = fit(level)
        return 1 - float((shares * (y - (shares * y).sum()) ** 2 / total_var).sum())

    # Every term rises once A passes the squared range of y, and none changes much within half a level.
    levels = np.arange(0, np.log1p(np.ptp(y) ** 2 / unit) + 1, 0.5)
    steps = pairwise((level, slope(level)) for level in levels)
    dips = [_root(slope, low, high) for (low, before), (high, after) in steps if before < 0 <= after]
    return fit(min([0.0, *dips], key=risk))
