"""A piecewise cubic, evaluated without the overhead of SciPy's PPoly."""

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.validation import Array


@kernel
def _cubic(pieces: Array, breaks: Array, x: Array) -> Array:
    values, at, last = np.empty(len(x)), 0, len(breaks) - 2
    for i in range(len(x)):
        if not breaks[at] <= x[i] < breaks[at + 1]:
            at, count = 0, last + 1
            while count > 1:  # A binary search, which the compiler can do without branches.
                half = count // 2
                at = at + half if breaks[at + half] <= x[i] else at
                count -= half
        t = x[i] - breaks[at]
        values[i] = ((pieces[0, at] * t + pieces[1, at]) * t + pieces[2, at]) * t + pieces[3, at]
    return values


def cubic_at(pieces: Array, breaks: Array, x: Array) -> Array:
    """As `PPoly(pieces, breaks)(x)`. A pickled fit names this function; the kernel itself would be stored whole."""
    return _cubic(pieces, breaks, x)
