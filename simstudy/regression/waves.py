"""Sine waves, compiled. A frequency is a number of cycles over the range of x, which is from 0 to 1.

A table of waves has a row for each: its frequency, and the x between which it lasts.
"""

import math

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.validation import Array

ENDLESS = 1e300
_TAYLOR = tuple(1 / math.factorial(n) for n in range(22))


def lasting(cycles: Array, start: float = -ENDLESS, end: float = ENDLESS) -> Array:
    return np.column_stack(np.broadcast_arrays(cycles, start, end))


@kernel
def _cos_and_sin(turns: float) -> tuple[float, float]:
    """From Taylor series at half the angle. Unlike the C library's, this compiles to vector instructions."""
    half = np.pi * (turns - np.rint(turns))
    cos = sin = 0.0
    for n in range(20, -1, -2):
        cos, sin = _TAYLOR[n] - half * half * cos, _TAYLOR[n + 1] - half * half * sin
    sin *= half
    return cos * cos - sin * sin, 2 * sin * cos


@kernel
def waves(x: Array, table: Array) -> Array:
    """Four columns a wave: its cosine and sine, and both times x, with which its size and phase can drift."""
    rows = np.empty((4 * len(table), len(x)))
    for k in range(len(table)):
        frequency, start, end = table[k]
        for i in range(len(x)):
            cos, sin = _cos_and_sin(frequency * (x[i] - 0.5))
            on = (start < x[i]) * (x[i] <= end)
            rows[4 * k, i], rows[4 * k + 1, i] = on * cos, on * sin
            rows[4 * k + 2, i], rows[4 * k + 3, i] = on * cos * (x[i] - 0.5), on * sin * (x[i] - 0.5)
    return rows.T


@kernel
def add_waves(total: Array, x: Array, table: Array, beta: Array) -> None:
    """Add `waves(x, table) @ beta`, without forming the columns."""
    for k in range(len(table)):
        (frequency, start, end), (a, b, c, d) = table[k], beta[4 * k : 4 * k + 4]
        for i in range(len(x)):
            cos, sin = _cos_and_sin(frequency * (x[i] - 0.5))
            total[i] += (start < x[i]) * (x[i] <= end) * (a * cos + b * sin + (x[i] - 0.5) * (c * cos + d * sin))
