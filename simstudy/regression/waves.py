"""Sine waves, compiled. A frequency is a number of cycles over the range of x, which is from 0 to 1."""

import math

import numpy as np

from simstudy.checks import Array
from simstudy.compiled import kernel

_TAYLOR = tuple(1 / math.factorial(n) for n in range(22))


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
def waves(x: Array, cycles: Array) -> Array:
    """Four columns a wave: its cosine and sine, and both times x, with which its size and phase can drift."""
    rows = np.empty((4 * len(cycles), len(x)))
    for k in range(len(cycles)):
        for i in range(len(x)):
            cos, sin = _cos_and_sin(cycles[k] * (x[i] - 0.5))
            rows[4 * k, i], rows[4 * k + 1, i] = cos, sin
            rows[4 * k + 2, i], rows[4 * k + 3, i] = cos * (x[i] - 0.5), sin * (x[i] - 0.5)
    return rows.T


@kernel
def add_waves(total: Array, x: Array, cycles: Array, beta: Array) -> None:
    """Add `waves(x, cycles) @ beta`, without forming the columns."""
    for k in range(len(cycles)):
        frequency, a, b, c, d = cycles[k], beta[4 * k], beta[4 * k + 1], beta[4 * k + 2], beta[4 * k + 3]
        for i in range(len(x)):
            cos, sin = _cos_and_sin(frequency * (x[i] - 0.5))
            total[i] += a * cos + b * sin + (x[i] - 0.5) * (c * cos + d * sin)
