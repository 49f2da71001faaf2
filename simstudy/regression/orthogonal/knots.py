"""Where a spline's knots go: all along x, and more densely at features that those would miss."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import uniform_filter1d

from simstudy.regression.orthogonal.differences import squared_differences
from simstudy.regression.ties import pooled
from simstudy.validation import Array

_MOST_KNOTS, _MOST_CELLS = 1000, 2**17
# A squared difference must be so many times the noise nearby, of which a lone outlier reaches 8, and the usual one.
_OVER_NEARBY, _OVER_USUAL = 14, 25


def spread_out(apart: Array, most: int) -> Array:
    """Positions among the values `apart`, which rise from 0: half by rank and half by value, to serve a long tail."""
    places = (np.linspace(0, 1, len(apart)) + apart / apart[-1]) / 2
    return np.arange(len(apart)) if len(apart) <= most else np.unique(np.searchsorted(places, np.linspace(0, 1, most)))


def with_fine_features(knots: Array, x: Array, y: Array, weights: Array, starts: Array) -> Array:
    """More positions among the runs of rows that begin at `starts`.

    A feature shows in the fourth differences of means over blocks of its width. They must stand out from those of
    single runs nearby, as an outlier's do not, and from those of other blocks, as correlated noise's do not.
    """
    stride = 1 + len(starts) // _MOST_CELLS
    if (widest := (gaps := np.diff(knots)).max() // stride) < 2:
        return knots
    totals, x, y = pooled(starts[::stride], weights, x, y)
    noise, found = np.pad(squared_differences(x, y, totals, 4), 2, "edge"), []
    for width in 2 ** np.arange(1, int(np.log2(widest)) + 2):
        block_totals, block_x, block_y = pooled(np.arange(0, len(totals), width), totals, x, y)
        squares = squared_differences(block_x, block_y, block_totals, 4)
        middles = width * np.arange(2, len(squares) + 2) + width // 2
        nearby, around = (uniform_filter1d(noise, max(5 * width, least))[middles] for least in (30, 400))
        usual = np.maximum(around, 2.2 * np.median(squares))
        clear = squares > np.maximum(_OVER_NEARBY * nearby, _OVER_USUAL * usual) + 1e-11
        coarse = gaps[np.searchsorted(knots, stride * middles) - 1] > stride * width / 2
        for at in np.flatnonzero(coarse & clear):
            found.append((squares[at], stride * (middles[at] + width // 2 * np.arange(-4, 5))))
    added = [at for _, places in sorted(found, key=lambda feature: -feature[0]) for at in places if at < len(starts)]
    return np.union1d(knots, np.array(list(dict.fromkeys(added))[: _MOST_KNOTS - len(knots)], int))


def well_spaced(knots: Array, x: Array) -> Array:
    """A zigzag over a tight cluster of knots can soar at the other x, or between them, and would swamp their digits."""
    while True:
        zigzag = CubicSpline(knots, np.arange(len(knots)) % 2, bc_type="natural")
        at_rows = np.abs(zigzag(x.clip(max=knots[-1]))).max()
        between = np.abs(zigzag((knots[1:] + knots[:-1]) / 2)).max()
        if at_rows <= 1e4 and between <= 1e7:
            return knots
        knots = knots[np.r_[True, np.diff(knots) > 3 * np.diff(knots).min()]]
