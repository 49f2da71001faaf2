"""Rows that stand far out of a curve."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from simstudy.regression.ties import pooled
from simstudy.validation import Array

_MOST_SPIKES = 10  # Many would be a skewed law of the noise, whose mean counts where it is.


def spikes(x: Array, y: Array, weights: Array) -> Array:
    """How far each of the few rows that stand far out of a calm stretch of the rising x does so. Otherwise 0.

    At an end, or among few rows, one row may well be all that shows a rise. A tied row is judged by its ties.
    """
    excess, starts = np.zeros(len(y)), np.flatnonzero(np.diff(x, prepend=-1))
    if len(starts) < 10:
        return excess
    totals, means = pooled(starts, weights, y)
    scales = np.sqrt(2 / (1 / totals[1:] + 1 / totals[:-1]))
    sizes = np.abs(np.diff(means)) * scales
    window = 21 if len(sizes) < 400 else 51
    usual = (median_filter(sizes, window) if len(sizes) > window else np.median(sizes)) / scales  # About σ.
    usual, heights = np.maximum(usual[1:], usual[:-1]), (means - median_filter(means, 5, mode="mirror"))[1:-1]
    out = np.pad((np.abs(heights) > 5 * usual) & (usual > 0) & (np.diff(starts)[1:] == 1), 1)
    # A row that stands on two raised shoulders is the top of a peak.
    raised, sides = means - median_filter(means, 11, mode="mirror"), np.sign(heights)
    out[1:-1] &= np.minimum(raised[:-2] * sides, raised[2:] * sides) < 5 * usual
    if not out.any():
        return excess
    calm = np.interp(np.arange(len(out)), np.flatnonzero(~out), means[~out])
    around = maximum_filter1d(np.abs(np.diff(calm, append=calm[-1])), 4)
    found = np.flatnonzero(out & (np.abs(means - calm) > 3 * around))
    lone = np.convolve(out, np.ones(5), "same")[found] == 1
    if not lone.any():  # Some together are a peak, unless others are lone.
        return excess
    found = found[np.argsort(np.abs(means - calm)[found])[-_MOST_SPIKES:]]
    excess[starts[found]] = (means - calm)[found]
    return excess
