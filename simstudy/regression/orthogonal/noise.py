"""The noise level as a function of x, from the residuals of a series."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from simstudy.regression.orthogonal.splines import splines_for
from simstudy.regression.posterior import Canonical, Posterior, RatioPrior, posterior
from simstudy.validation import Array

_MOST_BINS, _LEAST_DF = 60, 3
_PRIOR = RatioPrior((1.0,), powers={1: 0.2, 2: 0.8}, weakest=2, strongest=-5)
_LOG_ODDS_OF_CONSTANT = 1.5


class NoiseProfile(NamedTuple):
    """The posterior mean and variance of the log noise variance at some x.

    `sigma` is its unit, where it rests on the least noise allowed. Residuals would then understate σ.
    `log_cost` is what a marginal likelihood loses by the freedom of the profile.
    """

    x: Array
    mean: Array
    variance: Array
    sigma: float | None
    log_cost: float

    def __call__(self, x: Array, doubt: float = 0.0) -> Array:
        return np.exp(np.interp(x, self.x, self.mean + doubt * self.variance))


def _scatter_if_skewed(residuals: Array) -> float:
    """How much more their squares vary than a normal's, or 1 if they are not clearly skewed.

    Skewed noise looks quiet wherever its few large values happen not to fall, and a fit would then ignore those.
    """
    squares = residuals**2
    cubes = np.mean(squares * residuals)
    skewed = abs(cubes) > squares.mean() ** 1.5 and np.mean(residuals * np.sign(cubes) < 0) > 0.58
    return max(np.var(squares) / squares.mean() ** 2 / 2, 1) if skewed else 1.0


def noise_profile(x: Array, residuals: Array, df: Array, groups: Array, least: float) -> NoiseProfile | None:
    """A gamma regression of mean squares in bins on their rank, scaled to mean 1. None if a constant is more likely.

    No mean square counts as less than `least`, or than a quarter of their mean if that is lower.
    """
    squares, by_group = residuals**2, np.bincount(groups, df)
    ranks = ((np.cumsum(by_group) - by_group / 2) / by_group.sum())[groups]
    bins = np.unique((min(_MOST_BINS, df.sum() // _LEAST_DF) * ranks).astype(int), return_inverse=True)[1]
    if len(shape := np.bincount(bins, df) / 2) < 2 or not squares.any():
        return None
    centres, means = np.bincount(bins, df * ranks) / (2 * shape), np.bincount(bins, squares) / (2 * shape)
    means = np.maximum(means, least := min(least, means.mean() / 4))
    # Scoring starts from a running mean and falls by at most 1 a step, so exact zeros cannot get infinite weight.
    level = np.log(gaussian_filter1d(means, len(means) / 20) + 1e-4 * means.mean())
    splines = splines_for(centres, level, shape, centres)
    d = np.r_[4 * splines.d[:1] if len(splines.d) else 1, splines.d]  # Here the line is shrunk too.
    if (least_scatter := _scatter_if_skewed(residuals)) > 1:  # Koenker's score test holds for any law.
        data = Canonical(splines.coordinates(means / np.average(means, weights=shape))[1:], d, 0.0, 0)
        if _gain(data, least_scatter)[1] < _LOG_ODDS_OF_CONSTANT:
            return None
    for step in range(3):
        splines = splines.fitted_to(level + np.minimum(means / np.exp(level), 6) - 1)
        data = Canonical(splines.z[1:], d, 0.0, 0)
        # Heavy tails scatter the bins more than a χ² would, which the roughest terms show.
        rough = data.z[max(3, len(data.z) // 3) :]
        scatter = max(least_scatter, (rough @ rough + 4) / (len(rough) + 4))
        fit, gain = _gain(data, scatter)
        if step < 2 and gain < _LOG_ODDS_OF_CONSTANT:
            return None
        level = splines.at_knots @ (np.r_[1, fit.weights] * splines.z)
    curve = splines.curve(fit.after_unshrunk(1))
    shown = np.unique(np.linspace(0, len(x) - 1, 500).astype(int))
    level = curve.mean(ranks[shown])
    unit = np.exp(level).mean()
    sigma = unit**0.5 if np.exp(level.min()) < 2 * least else None
    left = (1 - fit.weights) * data.z
    log_cost = _LOG_ODDS_OF_CONSTANT - (len(left) * np.log(scatter) + left @ left / scatter) / 2 - fit.log_evidence
    return NoiseProfile(x[shown], level - np.log(unit), curve.variance(ranks[shown]), sigma, log_cost)


def _gain(data: Canonical, scatter: float) -> tuple[Posterior, float]:
    """The posterior, and its log Bayes factor against a constant."""
    fit = posterior(data, _PRIOR, scatter**0.5)
    return fit, fit.log_evidence + (len(data.z) * np.log(scatter) + data.z @ data.z / scatter) / 2
