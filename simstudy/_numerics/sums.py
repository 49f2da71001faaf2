"""Row sums in a fixed order. BLAS is avoided: its thread count changes the last bits."""

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.validation import Array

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
def _stretch(point: Array, factor: float, centre: Array, first: int, last: int) -> float:
    """Σ (factor·pointᵢ − centreᵢ)² over first:last, with `centre` padded by zeros."""
    u = np.uint64  # Unsigned indices spare numba its test for negative ones.
    i, known, end = u(first), u(min(last, len(centre))), u(last)
    a = b = c = d = 0.0  # Four running sums, so that one addition need not wait for the last.
    while i + u(4) <= known:
        a += (factor * point[i] - centre[i]) ** 2
        b += (factor * point[i + u(1)] - centre[i + u(1)]) ** 2
        c += (factor * point[i + u(2)] - centre[i + u(2)]) ** 2
        d += (factor * point[i + u(3)] - centre[i + u(3)]) ** 2
        i += u(4)
    while i < known:
        a += (factor * point[i] - centre[i]) ** 2
        i += u(1)
    total = (a + b) + (c + d)
    end = end if factor else i  # Not an early return, with which numba counts references at every call.
    a = b = c = d = 0.0
    while i + u(4) <= end:
        a += point[i] ** 2
        b += point[i + u(1)] ** 2
        c += point[i + u(2)] ** 2
        d += point[i + u(3)] ** 2
        i += u(4)
    while i < end:
        a += point[i] ** 2
        i += u(1)
    return total + factor * factor * ((a + b) + (c + d))


@kernel
def _squared_distance(points: Array, centre: Array, start: int) -> Array:
    totals = np.empty(len(points))
    for row in range(len(points)):
        totals[row] = _stretch(points[row], 1.0, centre[min(row, len(centre) - 1)], start, points.shape[1])
    return totals


@kernel
def block_energies(y: Array, ends: Array) -> Array:
    """Σ yᵢ² over each block `ends[b - 1]:ends[b]` of each row."""
    totals = np.empty((len(y), len(ends)))
    for row in range(len(y)):
        for block in range(len(ends)):
            totals[row, block] = _stretch(y[row], 1.0, y[row, :0], ends[block - 1] if block else 0, ends[block])
    return totals


@kernel
def stepwise_distance(
    y: Array, factors: Array, ends: Array, starts: Array, mean_squares: Array, centre: Array
) -> Array:
    """`squared_distance` of y times a step function that ends in zeros, without forming that product.

    `mean_squares` has the mean of y² in each block, or is empty.
    """
    totals = np.empty(len(y))
    for row in range(len(y)):
        point, middle = y[row], centre[min(row, len(centre) - 1)]
        total, first = 0.0, np.int64(0)  # With a literal 0, numba would compile _stretch twice.
        for block in range(starts[row], starts[row + 1]):
            if first >= len(middle) and len(mean_squares):
                total += factors[block] ** 2 * mean_squares[block] * (ends[block] - first)
            elif ends[block] == first + 1:
                total += (factors[block] * point[first] - (middle[first] if first < len(middle) else 0.0)) ** 2
            else:
                total += _stretch(point, factors[block], middle, first, ends[block])
            first = ends[block]
        # Where the estimate is 0, the distance is the energy of the centre.
        totals[row] = total + _stretch(middle, 1.0, middle[:0], first, len(middle))
    return totals


@kernel
def all_within(values: Array, limit: float) -> bool:
    """Whether every entry of a vector is at most `limit` in size, and so is not NaN."""
    within = True
    for i in range(len(values)):
        within &= abs(values[i]) <= limit
    return within


@kernel
def count_flags(flags: Array, among: Array) -> tuple[Array, Array]:
    """For each row, how many flags are set, and how many of those are set in `among` too, which has 1 row or all.

    Both are boolean arrays viewed as bytes.
    """
    every, both = np.empty(len(flags)), np.empty(len(flags))
    for row in range(len(flags)):
        own, other = flags[row], among[min(row, len(among) - 1)]
        count = shared = np.uint32(0)  # Narrow counters fit more to a vector instruction.
        for i in range(len(own)):
            count = np.uint32(count + own[i])
            shared = np.uint32(shared + (own[i] & other[i]))
        every[row], both[row] = count, shared
    return every, both
