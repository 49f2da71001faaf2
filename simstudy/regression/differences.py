"""Estimates of noise that need no fit."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import median_filter

from simstudy.validation import Array

_MEDIAN_SQUARE = 0.455  # Of a standard normal.
_WINDOW = 61


def squared_differences(x: Array, y: Array, weights: Array, order: int) -> Array:
    """Divided differences along the strictly rising x, scaled so that on a lower polynomial each estimates σ²."""
    places, values, precisions = (sliding_window_view(each, order + 1) for each in (x, y, weights))
    gaps = (places[:, :, None] - places[:, None]) / np.ptp(places, axis=1)[:, None, None]
    factors = 1 / np.where(np.abs(gaps) > 1e-12, gaps, np.eye(order + 1) + 1e-12 * np.sign(gaps)).prod(axis=2)
    return np.sum(factors * values, axis=1) ** 2 / np.sum(factors**2 / precisions, axis=1)


def local_noise(x: Array, y: Array, weights: Array) -> Array:
    """σ² near each of the strictly rising x. A few jumps, peaks or outliers leave it as it is."""
    squares = squared_differences(x, y, weights, 2) / _MEDIAN_SQUARE + 1e-26
    if len(squares) <= _WINDOW:
        return np.full(len(x), np.median(squares))
    return np.pad(median_filter(squares, _WINDOW), 1, "edge")
