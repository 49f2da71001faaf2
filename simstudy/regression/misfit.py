"""Stretches where a curve's residuals are no independent noise: a feature that it missed, or detail too fine for it."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import ndtri

from simstudy.checks import Array
from simstudy.regression.differences import local_noise
from simstudy.regression.ties import pooled

_FALSE_ALARMS = 0.01  # Of a scan at one width.
_LOCAL = 32  # Distinct x over which residuals show their correlation.
_MOST_STRETCHES = 50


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
    widths = np.unique(np.geomspace(2, count / 8, int(2 * np.log2(count / 8))).astype(int))
    features = _stretches(scores, widths, count, alone=True)
    rough = _stretches(
        scores[1:] * scores[:-1], _LOCAL * 4 ** np.arange(np.log(count / _LOCAL) // np.log(4) + 1), count
    )
    rough = [(first, last) for first, last, size in rough if size > 5]
    if not features and not rough:
        return None
    variance, found = np.zeros(count), []
    shared = np.maximum(uniform_filter1d(np.pad(residuals[1:] * residuals[:-1], (0, 1)), _LOCAL), 0)
    for first, last in rough:
        variance[first : last + 2] = shared[first : last + 2]
    detail = maximum_filter1d(variance > 0.6 * uniform_filter1d(residuals**2, _LOCAL), _LOCAL)
    for first, last, _ in features:
        rows, margin = slice(first, last + 1), (last - first + 1) // 3
        around = slice(max(first - margin, 0), last + 1 + margin)
        variance[around] = np.maximum(variance[around], np.mean(residuals[rows]) ** 2)
        found.append((first, last, abs(scaled[rows].sum()) / (last - first + 1) ** 0.5))
    return Misfit(x, variance, detail, np.reshape(found, (-1, 3)))


def _stretches(scores: Array, widths: Array, count: int, alone: bool = False) -> list[tuple[int, int, float]]:
    """The first and last index and the standardised sum of windows that stand out, and do not overlap.

    To stand out `alone`, a window is measured by the others, which correlated noise raises too.
    """
    sums, best, best_width = np.r_[0, np.cumsum(scores)], np.zeros(len(scores)), np.zeros(len(scores), int)
    for width in widths[widths < len(scores)].astype(int):
        sizes, bar = (sums[width:] - sums[:-width]) / width**0.5, -ndtri(_FALSE_ALARMS / count * width**0.5 / 2)
        if np.abs(sizes).max() > bar:
            sizes = sizes if not alone else np.abs(sizes) / max(1.48 * np.median(np.abs(sizes)), 1)
            at = np.flatnonzero(sizes > np.maximum(best[: len(sizes)], bar))
            best[at], best_width[at] = sizes[at], width
    found: list[tuple[int, int, float]] = []
    while best.any() and len(found) < _MOST_STRETCHES:
        first = int(best.argmax())
        found.append((first, last := int(first + best_width[first] - 1), best[first]))
        best[: last + 1][np.arange(last + 1) + best_width[: last + 1] > first] = 0
    return found
