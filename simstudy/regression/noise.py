"""The noise level as a function of x: from residuals, or from the level of y."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from simstudy.checks import Array
from simstudy.regression.differences import squared_differences
from simstudy.regression.posterior import Canonical, Prior, posterior, widening
from simstudy.regression.spline import Splines
from simstudy.regression.ties import pooled

_MOST_BINS, _LEAST_DF = 60, 3
_PRIOR = Prior((1.0,), powers={1: 0.2, 2: 0.8}, weakest=2, strongest=-5)
_LOG_ODDS_OF_CONSTANT = 1.5
_MOST_LEVELS = 1600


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


def noise_profile(x: Array, squares: Array, df: Array, groups: Array, least: float) -> NoiseProfile | None:
    """A gamma regression of mean squares in bins on their rank, scaled to mean 1. None if a constant is more likely.

    No mean square counts as less than `least`, or than a quarter of their mean if that is lower.
    """
    by_group = np.bincount(groups, df)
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
    for step in range(3):
        splines = splines.but(y=level + np.minimum(means / np.exp(level), 6) - 1)
        data = Canonical(splines.z[1:], d, 0.0, 0)
        # Heavy tails scatter the bins more than a χ² would, which the roughest terms show.
        rough = data.z[max(3, len(data.z) // 3) :]
        scatter = max(1.0, (rough @ rough + 4) / (len(rough) + 4))
        fit = posterior(data, _PRIOR, scatter**0.5)
        constant = -(len(data.z) * np.log(scatter) + data.z @ data.z / scatter) / 2
        if step < 2 and fit.log_evidence < constant + _LOG_ODDS_OF_CONSTANT:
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


def _running_means(values: Array) -> tuple[Array, Array]:
    """With each value, and without it, since a weight that follows its own y would bias the fit.

    They are as wide as best foretells each value's root from the others.
    """

    def both(values: Array, width: float) -> tuple[Array, Array]:
        means, own = gaussian_filter1d(values, width, mode="nearest"), 1 / (width * np.sqrt(2 * np.pi))
        return means, (means - own * values) / (1 - own)

    roots, widths = np.sqrt(values), max(0.7, len(values) / 400) * 2.0 ** np.arange(4)
    return both(values, min(widths, key=lambda width: np.abs(roots - both(roots, width)[1]).mean()))


def noise_by_level(x: Array, heights: Array, weights: Array, least: float) -> NoiseProfile | None:
    """A variance like a power of the mean, as of counts or of errors in percent, where y is never negative.

    Where the curve is steep it can follow every row, and leave no residuals. So this reads differences of log y.
    """
    starts = np.flatnonzero(np.diff(x, prepend=-1))
    if heights.min() < 0 or len(starts) < 12:
        return None
    starts = starts[:: 1 + len(starts) // _MOST_LEVELS]
    totals, places, means = pooled(starts, weights, x, heights)
    levels, others = _running_means(means)
    usable = sliding_window_view(means > 0, 4).all(axis=1)
    if usable.sum() < 5 or levels.max() < 10 * levels.min():
        return None
    squares = squared_differences(places, np.log(np.where(means > 0, means, 1)), totals, 3)[usable]
    powers = np.array([0, 1, 1.5, 2])
    shapes = np.sqrt(levels[1:-2] * levels[2:-1])[usable] ** (powers[:, None] - 2)
    factors = np.mean(squares / shapes, axis=1) + 1e-30
    # Where the data leave it open, a low power is safer: it gives the high values more weight.
    misfits = np.log(factors[:, None] * shapes).sum(axis=1) + 6 * np.maximum(powers - 1, 0)
    if misfits[best := 1 + misfits[1:].argmin()] > misfits[0] + 8:  # Clearly, the noise is constant.
        return None
    variances = factors[best] * widening(usable.sum() // 2) * np.maximum(others, levels / 3) ** powers[best]
    floor = max(least, 1e-8 * variances.max())
    logs = np.log(np.maximum(variances, floor))
    unit = np.exp(logs).mean()
    sigma = unit**0.5 if variances.min() < floor else None
    doubt = np.full(len(logs), 4 / usable.sum())
    return NoiseProfile(x[starts], logs - np.log(unit), doubt, sigma, _LOG_ODDS_OF_CONSTANT)
