"""The isotonic blocks of a pure-noise tail, drawn directly with their exact law.

The faces of the concave majorant of a random walk have the lengths of the cycles of a uniform
permutation, and independent increments given those lengths. So about log m draws replace m.
"""

import numpy as np
from numpy.random import Generator

from simstudy.validation import Array


def chi_square(rng: Generator, df: Array) -> Array:
    """χ² variates, 0 where df = 0.

    NumPy's rejection step subtracts numbers of size df, and is inexact long before df = 10¹⁵.
    Past 10⁹ its proposal, Wilson and Hilferty's cube, is within 10⁻¹⁰ of the law, and is used as drawn.
    """
    huge = df > 1e9
    values = 2 * rng.standard_gamma(np.where(huge, 0, df) / 2)
    spread = 2 / (9 * df[huge])
    values[huge] = df[huge] * (1 - spread + np.sqrt(spread) * rng.standard_normal(len(spread))) ** 3
    return values


def tail_blocks(rng: Generator, rows: int, length: int) -> tuple[Array, Array]:
    """The root mean square and the count of each block of `length` standard normals, falling.

    Rows with fewer blocks than the longest end in zeros.
    """
    left = np.full(rows, length, dtype=np.int64)
    columns = []
    while left.any():
        columns.append(np.minimum(rng.integers(np.maximum(left, 1)) + 1, left))
        left -= columns[-1]
    counts = np.array(columns, dtype=np.float64).reshape(-1, rows).T
    mean_squares = chi_square(rng, counts) / np.maximum(counts, 1)
    order = np.argsort(-mean_squares, axis=1)
    return np.sqrt(np.take_along_axis(mean_squares, order, 1)), np.take_along_axis(counts, order, 1)
