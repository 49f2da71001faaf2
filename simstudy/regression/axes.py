"""The scale on which a curve runs: x itself, or its logarithm where the values crowd together."""

from typing import NamedTuple

import numpy as np

from simstudy.validation import Array

CROWDED = 30  # Times as dense as even x. Among few values less will do.
_HALF = np.array(0.5)  # NumPy takes arrays sooner than floats, which counts in a short prediction.


class Axis(NamedTuple):
    """It maps the data's x to the interval from 0 to 1. Halving first, and stopping 10⁵⁰ ranges away, keeps it finite.

    A `knee` makes it like the log of the distance from the origin, but straight within that share of the range.
    """

    half_origin: Array
    half_range: Array
    least: Array
    most: Array
    knee: float = 0.0
    start: float = 0.0
    length: float = 1.0

    def __call__(self, x: Array) -> Array:
        x = np.minimum(np.maximum(x * _HALF - self.half_origin, self.least), self.most) / self.half_range
        return (np.arcsinh(x / self.knee) - self.start) / self.length if self.knee else x


def linear_axis(x: Array) -> Axis:
    low = float(x.min()) / 2
    half_range = (float(x.max()) / 2 - low) or np.inf
    return Axis(np.array(low), np.array(half_range), np.array(-1e50 * half_range), np.array(1e50 * half_range))


def logarithmic_if_crowded(linear: Axis, x: Array, times: float = CROWDED) -> Axis | None:
    """About an end of the rising x, or about 0, if a few distinct values or more crowd there `times` as densely."""
    distinct, best = x[np.r_[True, x[1:] > x[:-1]]], None
    most = crowded = min(times, len(distinct) * (len(distinct) - 1) / 2)
    if len(distinct) < 3:
        return None
    origins = [distinct[0], distinct[-1]]
    if distinct[0] < 0 < distinct[-1]:
        origins.append(0.0)
    for origin in origins:
        axis = linear._replace(half_origin=np.array(origin / 2))
        distances = np.sort(np.abs(axis(distinct)))
        # By chance, the first few of many may be close.
        ranks = np.arange(min(len(distinct) // 4, 3), len(distinct))
        density = ranks / len(distinct) / np.maximum(distances[ranks], 1e-300)
        if density.max() > most:
            crowd = 4 * ranks[density > crowded].max()
            knee = max(distances[1 + min(crowd, len(distinct)) // 20] / 2, 1e-100)
            best, most = axis._replace(knee=knee), density.max()
    if not best:
        return None
    start, end = best(distinct[[0, -1]])
    return best._replace(start=start, length=end - start)
