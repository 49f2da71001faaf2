"""The noise variance: its logarithm is a few cosines in the rank of x, plus a multiple of the log of the curve."""

from typing import NamedTuple

import numpy as np

from simstudy.regression.smoother import prior
from simstudy.validation import Array

_RANKS = 500  # Places at which the rank is tabulated.


class NoiseLevel(NamedTuple):
    """The posterior of the coefficients of `_regressors`. `cost` is what their freedom takes from the log evidence."""

    places: Array
    cosines: int
    mean: Array
    covariance: Array
    cost: float
    gain: float = 0.0  # In log evidence, from the cosines.

    def __call__(self, u: Array, log_levels: Array | None) -> Array:
        return np.exp(self.mean @ _regressors(self.places, self.cosines, u, log_levels))

    def doubt(self, u: Array, log_levels: Array | None) -> Array:
        """The mean of the variance over its median. The doubt in the overall level is left to σ."""
        regressors = _regressors(self.places, self.cosines, u, log_levels)
        variance = np.einsum("ki,ki->i", self.covariance @ regressors, regressors)
        return np.exp(np.minimum(variance - 1 / np.linalg.inv(self.covariance)[0, 0], 2) / 2)


def _regressors(places: Array, cosines: int, u: Array, log_levels: Array | None) -> Array:
    ranks = np.interp(u, places, np.linspace(0, 1, len(places)))
    rows = np.polynomial.chebyshev.chebvander(np.cos(np.pi * ranks), cosines).T
    return rows if log_levels is None else np.vstack([rows, log_levels])


def fit_noise(u: Array, squares: Array, df: Array, log_levels: Array | None) -> NoiseLevel:
    """From each cell's sum of `squares` on `df` degrees of freedom: with cosines or without, whichever is likelier."""
    places = u[np.unique(np.linspace(0, len(u) - 1, _RANKS).astype(int))]
    most = min(prior.NOISE_COSINES, int(df.sum() / prior.DF_PER_COSINE))
    changing = _gamma_regression(places, most, u, squares, df, log_levels, 1.0)[0]
    # Under heavy tails the squares scatter more than a χ² does, and say less about the variance.
    expected = df * changing(u, log_levels)
    dispersion = max(np.sum(df * (squares / expected - 1) ** 2 * np.minimum(df, 1)) / np.minimum(df, 1).sum() / 2, 1)
    (steady, theirs), (changing, ours) = [
        _gamma_regression(places, cosines, u, squares, df, log_levels, dispersion) for cosines in (0, most)
    ]
    return changing._replace(gain=ours - theirs) if ours > theirs else steady


def _gamma_regression(
    places: Array, cosines: int, u: Array, squares: Array, df: Array, log_levels: Array | None, dispersion: float
) -> tuple[NoiseLevel, float]:
    """The posterior by Laplace's method, and its log evidence."""
    regressors = _regressors(places, cosines, u, log_levels)
    centre, precisions = np.zeros(cosines + 1), (np.arange(cosines + 1) / prior.NOISE_SD) ** 2
    if log_levels is not None:
        power, sd = prior.POWER_OF_LEVEL
        centre, precisions = np.r_[centre, power], np.r_[precisions, sd**-2]
    mean = centre.copy()
    mean[0] = np.log(squares @ np.exp(-centre @ regressors) / df.sum())
    for _ in range(50):
        scaled = squares * np.exp(-mean @ regressors)
        slope = regressors @ (scaled - df) / (2 * dispersion) - precisions * (mean - centre)
        curvature = regressors * scaled @ regressors.T / (2 * dispersion) + np.diag(precisions)
        step = np.linalg.solve(curvature, slope)
        mean += step / max(np.abs(step @ regressors).max() / 2, 1)  # Newton's step, by at most 2 in any log variance.
        if step @ slope < 1e-4:
            break

    information = regressors * df @ regressors.T / (2 * dispersion) + np.diag(precisions)
    occam = np.linalg.slogdet(information)[1] - np.log(information[0, 0]) - np.log(precisions[1:]).sum()
    cost = (precisions @ (mean - centre) ** 2 + occam) / 2
    if cosines:
        cost += prior.COST_OF_CHANGING_NOISE
    logs = mean @ regressors
    log_likelihood = -(df @ logs + squares @ np.exp(-logs)) / (2 * dispersion)
    return NoiseLevel(places, cosines, mean, np.linalg.inv(information), float(cost)), float(log_likelihood - cost)
