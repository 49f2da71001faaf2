"""Row sums in a fixed order. BLAS is avoided: its thread count changes the last bits."""

import numpy as np

from simstudy.checks import Array
from simstudy.compiled import kernel

_NO_CENTRE = np.zeros((1, 0))


def energy(y: Array, counts: Array | None = None, start: int = 0) -> Array:
    """Σ countsᵢ·yᵢ² over the columns from `start` on, for each row."""
    return squared_distance(y, _NO_CENTRE, counts, start)


def squared_distance(points: Array, centre: Array, counts: Array | None = None, start: int = 0) -> Array:
    """Σ countsᵢ·(pointsᵢ − centreᵢ)² for each row. `centre` has 1 row or all, and is padded with zeros."""
    if counts is not None:
        gap = np.array(points)
        gap[:, : centre.shape[1]] -= centre
        return (counts * gap * gap)[:, start:].sum(axis=1)
    return _squared_distance(np.ascontiguousarray(points), centre, start)


@kernel
def _squared_distance(points: Array, centre: Array, start: int) -> Array:
    totals = np.empty(points.shape[0])
    known = centre.shape[1]
    for row in range(points.shape[0]):
        head, middle = points[row, start:known], centre[min(row, centre.shape[0] - 1), start:]
        tail = points[row, max(start, known) :]
        a = b = c = d = 0.0  # Four running sums, so that one addition need not wait for the last.
        for i in range(len(head) // 4):
            a += (head[4 * i] - middle[4 * i]) ** 2
            b += (head[4 * i + 1] - middle[4 * i + 1]) ** 2
            c += (head[4 * i + 2] - middle[4 * i + 2]) ** 2
            d += (head[4 * i + 3] - middle[4 * i + 3]) ** 2
        for i in range(len(head) // 4 * 4, len(head)):
            a += (head[i] - middle[i]) ** 2
        for i in range(len(tail) // 4):
            a += tail[4 * i] ** 2
            b += tail[4 * i + 1] ** 2
            c += tail[4 * i + 2] ** 2
            d += tail[4 * i + 3] ** 2
        for i in range(len(tail) // 4 * 4, len(tail)):
            b += tail[i] ** 2
        totals[row] = (a + b) + (c + d)
    return totals


@kernel
def all_within(values: Array, limit: float) -> bool:
    """Whether every entry of a vector is at most `limit` in size, and so is not NaN."""
    within = True
    for i in range(len(values)):
        within &= abs(values[i]) <= limit
    return within
