"""A function of many rows, worked out a block at a time."""

from collections.abc import Callable

import numpy as np

from simstudy.validation import Array

_ROWS_IN_A_BLOCK = 8000


def in_blocks(function: Callable[[Array], Array], rows: Array) -> Array:
    """`function(rows)`, with working copies that are small enough to stay in the processor's cache."""
    if len(rows) <= _ROWS_IN_A_BLOCK:
        return function(rows)
    starts = range(0, len(rows), _ROWS_IN_A_BLOCK)
    return np.concatenate([function(rows[start : start + _ROWS_IN_A_BLOCK]) for start in starts])
