"""Estimates of noise that need no fit."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simstudy.validation import Array


def squared_differences(x: Array, y: Array, weights: Array, order: int) -> Array:
    """Divided differences along the strictly rising x, scaled so that on a lower polynomial each estimates σ²."""
    places, values, precisions = (sliding_window_view(column, order + 1) for column in (x, y, weights))
    gaps = (places[:, :, None] - places[:, None]) / np.ptp(places, axis=1)[:, None, None]
    factors = 1 / np.where(np.abs(gaps) > 1e-12, gaps, np.eye(order + 1) + 1e-12 * np.sign(gaps)).prod(axis=2)
    return np.sum(factors * values, axis=1) ** 2 / np.sum(factors**2 / precisions, axis=1)
