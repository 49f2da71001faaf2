"""The noise level as a function of x, from residuals."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, expit, polygamma

from simstudy.checks import Array
from simstudy.regression.posterior import Canonical, posterior
from simstudy.regression.spline import SMOOTH, Splines

_MOST_BINS, _LEAST_DF = 60, 4
_LOG_ODDS_OF_CHANGE = -2.0


class NoiseProfile(NamedTuple):
    """The posterior mean and variance of the log noise variance at some x, up to a constant."""

    x: Array
    mean: Array
    variance: Array

    def __call__(self, x: Array, doubt: float = 0.0) -> Array:
        return np.exp(np.interp(x, self.x, self.mean + doubt * self.variance))


def noise_profile(x: Array, squares: Array, df: Array, groups: Array) -> NoiseProfile | None:
    """Smooth the log mean square in bins of the rising x. None, unless a changing level is more likely than not."""
    by_group = np.bincount(groups, df)
    count = min(_MOST_BINS, int(by_group.sum() / _LEAST_DF))
    if count < 2 or not squares.any():
        return None
    rank = (np.cumsum(by_group) - by_group / 2) / by_group.sum()
    bins = np.unique((count * rank).astype(int), return_inverse=True)[1][groups]
    shape = np.bincount(bins, df) / 2
    if len(shape) < 2:
        return None
    centres = np.bincount(bins, df * rank[groups]) / (2 * shape)
    # The logarithm of a χ² has this bias and variance.
    logs = np.log(np.bincount(bins, squares + 1e-6 * squares.mean())) - digamma(shape)
    precision = 1 / polygamma(1, shape)
    logs -= np.average(logs, weights=precision)

    splines = Splines(centres, logs, precision, centres)
    data = Canonical(splines.z[1:], np.r_[4 * splines.d[:1] if len(splines.d) else 1, splines.d], 0.0, 0)
    # Heavy tails scatter the bins more than that, which the roughest terms show.
    rough = data.z[max(3, len(data.z) // 3) :]
    scatter = max(1.0, (rough @ rough + 4) / (len(rough) + 4))
    fit = posterior(data, SMOOTH._replace(weakest=2), scatter**0.5)
    constant = -(len(data.z) * np.log(scatter) + data.z @ data.z / scatter) / 2
    if expit(fit.log_evidence - constant + _LOG_ODDS_OF_CHANGE) < 0.5:
        return None
    curve = splines.curve(fit.after_unshrunk(1))
    shown = np.unique(np.linspace(0, len(x) - 1, 8 * count).astype(int))
    return NoiseProfile(x[shown], curve.mean(rank[groups[shown]]), curve.variance(rank[groups[shown]]))
