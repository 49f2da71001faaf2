"""Stretches where a curve's residuals are no independent noise: a feature that it missed, or detail too fine for it."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import ndtri

from simstudy.regression.differences import local_noise
from simstudy.regression.ties import pooled
from simstudy.validation import Array

_FALSE_ALARMS = 0.01  # Of a scan at one width.
_LOCAL = 32  # Distinct x over which residuals show their correlation.
_MOST_FEATURES = 50


class Misfit(NamedTuple):
    """At some rising `x`: how much `variance` the curve lacks, and whether the residuals mostly follow `detail`.

    A row of `features` holds the first and last index of a missed rise or dip, and its size in standard errors.
    """

    x: Array
    variance: Array
    detail: Array
    features: Array

    def __call__(self, x: Array) -> Array:
        return np.interp(x, self.x, self.variance)


def misfit(x: Array, residuals: Array, weights: Array, starts: Array, least_var: Array) -> Misfit | None:
    """For the runs of tied rows that begin at `starts`. Their ranks are tested, so any law of noise will do."""
    if (count := len(starts)) < _LOCAL:
        return None
    totals, x, residuals, least_var = pooled(starts, weights, x, residuals, least_var)
    scaled = residuals * np.sqrt(totals / np.maximum(local_noise(x, residuals, totals), least_var))
    scores = np.empty(count)
    scores[np.argsort(scaled)] = ndtri((np.arange(count) + 0.5) / count)
    scores = scores.clip(-np.abs(scaled), np.abs(scaled))  # Along a run of zeros, the ranks only follow the curve.
    scores -= scores.mean()
    variance, features = _shared_variance(scores, residuals), _features(scores, scaled)
    if not len(features) and not variance.any():
        return None
    detail = maximum_filter1d(variance > 0.6 * uniform_filter1d(residuals**2, _LOCAL), _LOCAL)
    for first, last in features[:, :2].astype(int):
        margin = (last - first + 1) // 3
        around = slice(max(first - margin, 0), last + 1 + margin)
        variance[around] = np.maximum(variance[around], np.mean(residuals[first : last + 1]) ** 2)
    return Misfit(x, variance, detail, features)


def _shared_variance(scores: Array, residuals: Array) -> Array:
    """The covariance of neighbouring residuals, in windows where it is clear. Elsewhere 0."""
    signs, products = (np.pad(each[1:] * each[:-1], (0, 1)) for each in (scores, residuals))
    variance, width = np.zeros(len(scores)), _LOCAL
    while width <= len(scores):
        if (clear := uniform_filter1d(signs, width, mode="constant") > 5 / width**0.5).any():
            variance = np.maximum(variance, uniform_filter1d(products, width) * maximum_filter1d(clear, width))
        width *= 4
    return variance


def _features(scores: Array, scaled: Array) -> Array:
    """Windows that do not overlap, whose sums stand out from chance, and from the others if noise is correlated."""
    count, sums = len(scores), np.r_[0, np.cumsum(scores)]
    best, best_width = np.zeros(count), np.zeros(count, int)
    for width in np.unique(np.geomspace(2, count / 8, int(2 * np.log2(count / 8))).astype(int)):
        sizes, bar = np.abs(sums[width:] - sums[:-width]) / width**0.5, -ndtri(_FALSE_ALARMS / count * width**0.5 / 2)
        if sizes.max() > bar:
            sizes /= max(1.48 * np.median(sizes), 1)
            at = np.flatnonzero(sizes > np.maximum(best[: len(sizes)], bar))
            best[at], best_width[at] = sizes[at], width
    found, least = [], 3 * scaled.std()  # Heavy tails leave a mean far less certain than the ranks suggest.
    for _ in range(_MOST_FEATURES):
        if not (width := best_width[first := best.argmax()] * best.any()):
            break
        best[: first + width][np.arange(first + width) + best_width[: first + width] > first] = 0
        if (size := abs(scaled[first : first + width].sum()) / width**0.5) > least:
            found.append((first, first + width - 1, size))
    return np.reshape(found, (-1, 3))
