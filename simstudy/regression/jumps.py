"""Where a curve may jump: a smooth one would ring there, and fit the noise elsewhere."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from simstudy.regression.differences import local_noise, squared_differences
from simstudy.regression.ties import pooled
from simstudy.validation import Array

_WIDTHS = 3, 6, 12  # Distinct x on either side.
_MOST_JUMPS = 200


def likely_jumps(x: Array, y: Array, weights: Array, starts: Array, has_runs: bool) -> Array:
    """The first rows after jumps, clearest first. They are among the `starts` of runs of tied rows."""
    if len(starts) < 10:
        return np.empty(0, int)
    totals, x, y = pooled(starts, weights, x, y)
    noise = local_noise(x, y, totals)
    if has_runs:  # Most differences may be 0, and the noise is then in the few others.
        noise = np.maximum(noise, squared_differences(x, y, totals, 2).mean())
    # Among many steps of a random walk, some are large by chance.
    steep = np.diff(y) ** 2 > max(7, 3 * np.log(len(x)) - 5) * noise[1:] * (1 / totals[1:] + 1 / totals[:-1])
    after, scores = 1 + np.flatnonzero(steep), np.zeros(len(x))
    for width in _WIDTHS:
        if len(at := after[(after >= width) & (after <= len(x) - width)]):
            rows = at[:, None] + np.arange(-width, width)
            scores[at] = np.maximum(scores[at], _scores(x[rows], y[rows], totals[rows], noise[at]))
    clear = (scores > np.sqrt(2 * np.log(len(x))) + 0.3) & (scores == maximum_filter1d(scores, 2 * _WIDTHS[0] - 1))
    found = np.flatnonzero(clear)
    found = found[np.diff(found, prepend=0) >= _WIDTHS[0]]
    return starts[found[np.argsort(-scores[found])] if len(found) <= _MOST_JUMPS else found[:0]]


def recur(places: Array, cycles: Array) -> bool:
    """Whether jumps at these x come again in each cycle of one of the slowest waves."""
    gaps = np.subtract.outer(places, places)[np.triu_indices(len(places), 1)]
    return any(
        len(places) >= max(3, each / 2) and np.mean(np.abs(gaps * each - np.rint(gaps * each)) < 0.05) > 0.3
        for each in cycles[:3]
    )


def _scores(x: Array, y: Array, weights: Array, noise: Array) -> Array:
    """For a jump in the middle of each row: by how many standard errors lines through its two halves stay apart."""
    half = x.shape[1] // 2
    ends, sides = x[:, half - 1 : half + 1], (np.s_[:, :half], np.s_[:, half:])
    left, right = (_lines(x[side], y[side], weights[side], ends) for side in sides)
    gaps, noise = right[0] - left[0], np.maximum((left[2] + right[2]) / (2 * half - 4), noise)
    # An outlier or two can tilt a line, so three rows on either side must stay away from the other.
    moves = np.c_[right[0][:, 1:] - y[:, half - 3 : half], y[:, half : half + 3] - left[0][:, :1]]
    lasting = np.min(moves * np.sign(gaps[:, :1]), axis=1) > 0.3 * np.abs(y[:, half] - y[:, half - 1])
    sudden = (gaps.prod(axis=1) > 0) & (np.ptp(ends, axis=1) < 0.4 * np.ptp(x, axis=1))  # A curve can rise in a gap.
    return lasting * sudden * np.min(np.abs(gaps) / np.sqrt((left[1] + right[1]) * noise[:, None]), axis=1)


def _lines(x: Array, y: Array, weights: Array, places: Array) -> tuple[Array, Array, Array]:
    """A line for each row: its values at the `places`, their variances over σ², and its residual sum of squares."""

    def total(terms: Array | float) -> Array:
        return np.sum(weights * terms, axis=1, keepdims=True)

    centre, level = total(x) / (mass := total(1)), total(y) / mass
    x, places = x - centre, places - centre
    slope = total(x * y) / (spread := total(x**2) + 1e-300)
    return level + slope * places, 1 / mass + places**2 / spread, total((y - level - slope * x) ** 2)[:, 0]
