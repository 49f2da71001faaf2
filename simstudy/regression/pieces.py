"""A piecewise cubic, evaluated without the overhead of SciPy's PPoly."""

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.validation import Array

_GROUP = 32  # Points whose pieces are searched for together.


@kernel
def _find_pieces(breaks: Array, x: Array, found: Array) -> None:
    """A binary search for all of x in step. Without branches, the searches do not wait for each other."""
    found[:] = 0
    count = len(breaks) - 1
    while count > 1:
        half = np.uint64(count // 2)
        for i in range(len(x)):
            found[i] += half * np.uint64(breaks[found[i] + half] <= x[i])
        count -= count // 2


@kernel
def _cubic(pieces: Array, breaks: Array, x: Array) -> Array:
    values, found = np.empty(len(x)), np.zeros(_GROUP, np.uint64)
    for first in range(0, len(x), _GROUP):
        group = x[first : first + _GROUP]
        still_inside = 0  # Sorted points mostly lie in the pieces of the group before.
        for i in range(len(group)):
            still_inside += (breaks[found[i]] <= group[i]) & (group[i] < breaks[found[i] + np.uint64(1)])
        if still_inside < len(group):
            _find_pieces(breaks, group, found)
        for i in range(len(group)):
            at = found[i]
            t = group[i] - breaks[at]
            values[first + i] = ((pieces[0, at] * t + pieces[1, at]) * t + pieces[2, at]) * t + pieces[3, at]
    return values


def cubic_at(pieces: Array, breaks: Array, x: Array) -> Array:
    """As `PPoly(pieces, breaks)(x)`. A pickled fit names this function; the kernel itself would be stored whole."""
    return _cubic(pieces, breaks, x)
