"""The noise level as a function of x: from residuals, or from the level of y."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import log_softmax, logsumexp, softmax

from simstudy.regression.posterior import Canonical, Posterior, Prior, posterior, widening
from simstudy.regression.spline import Splines
from simstudy.validation import Array

_MOST_BINS, _LEAST_DF = 60, 3
_PRIOR = Prior((1.0,), powers={1: 0.2, 2: 0.8}, weakest=2, strongest=-5)
_LOG_ODDS_OF_CONSTANT = 1.5
_LEVELS = 200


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
    along: Callable[[Array], Array] | None = None  # If set, `x` holds values of this function of x.

    def __call__(self, x: Array, doubt: float = 0.0) -> Array:
        return np.exp(np.interp(self.along(x) if self.along else x, self.x, self.mean + doubt * self.variance))


def scatter_if_skewed(residuals: Array) -> float:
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
    splines = Splines(centres, level, shape, centres)
    d = np.r_[4 * splines.d[:1] if len(splines.d) else 1, splines.d]  # Here the line is shrunk too.
    if (least_scatter := scatter_if_skewed(residuals)) > 1:  # Koenker's score test holds for any law.
        data = Canonical(splines.coordinates(means / np.average(means, weights=shape))[1:], d, 0.0, 0)
        if _gain(data, least_scatter)[1] < _LOG_ODDS_OF_CONSTANT:
            return None
    for step in range(3):
        splines = splines.but(y=level + np.minimum(means / np.exp(level), 6) - 1)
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


def noise_by_level(logs: Array, squares: Array, df: Array, least: float) -> NoiseProfile:
    """A variance like (μ + a)(μ + b) along the log of the level μ, averaged over a and b, and scaled to mean 1.

    That runs from a constant, through the variance of counts, to an error in percent. Where some rows have
    no degrees of freedom, the profile also gives σ.
    """
    seen = df > 0
    grid = np.r_[np.linspace(low := logs.min(), high := logs.max() + 1e-9, _LEVELS), high + 2.0 ** np.arange(-2, 8)]
    bins = np.rint((logs[seen] - low) / (grid[1] - low)).astype(int)
    sums, counts = (np.bincount(bins, each[seen], len(grid)) for each in (squares, df))
    knees = np.r_[-np.inf, np.linspace(logs[seen].min(), high, 4), high + 200]
    first, second = np.triu_indices(len(knees))
    shapes = np.logaddexp(grid, knees[first, None]) + np.logaddexp(grid, knees[second, None])
    shapes -= shapes[:, _LEVELS - 1, None]
    shapes += np.log(np.exp(-shapes) @ sums / df.sum() + 1e-60)[:, None]
    pure = np.isin(first, [0, len(knees) - 1]) & np.isin(second, [0, len(knees) - 1])
    log_prior = log_softmax(2.0 * pure + (first == 0))
    chances = softmax(log_joint := log_prior - shapes @ counts / 2)
    mean, doubt = chances @ shapes, chances @ (shapes - chances @ shapes) ** 2
    log_cost = (df.sum() - mean @ counts - np.exp(-mean) @ sums) / 2 - logsumexp(log_joint)
    # Weights that span more would cost a fit all its digits.
    mean = np.maximum(mean, np.log(least + 1e-20 * np.exp(mean[_LEVELS - 1]) + 1e-60))
    unit = np.exp(np.interp(logs, grid, mean)).mean()
    sigma = None if seen.all() else (unit * widening(max(round(df.sum()), 2))) ** 0.5
    return NoiseProfile(grid, mean - np.log(unit), np.minimum(2 * doubt, 3), sigma, log_cost)
