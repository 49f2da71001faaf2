"""An allowance for effects that go with their standard errors, as where larger units do better.

It widens the intervals, and leaves the estimates. A standard error that was computed from its own estimate, as for a
rate, gives a trend in the noise alone, and shrinking toward that would be wrong.
"""

import math

import numpy as np

from simstudy.validation import Array

_LEAST_ROWS = 10
_LOG_PRIOR_ODDS = math.log(0.1)


def squared_bias(y: Array, noise_var: Array) -> Array:
    """What shrinking toward one centre costs each row if the centre is a line in log se, times the chance of that."""
    if (rows := len(y)) < _LEAST_ROWS:
        return np.zeros(rows)
    x = np.log(noise_var)
    x = x.clip(*np.partition(x, [1, -2])[[1, -2]])  # One useless or exact row must not decide the slope.
    if np.ptp(x) < 0.1:
        return np.zeros(rows)
    spread = 0.0
    for _ in range(12):  # Paule and Mandel's estimate of the effects' variance about the line, by Newton's method.
        weights = 1 / (noise_var + spread)
        x, gaps = (each - np.average(each, weights=weights) for each in (x, y))
        information = np.sum(weights * x * x)
        slope = np.sum(weights * x * gaps) / information
        squares = weights * (gaps - slope * x) ** 2
        step = (squares.sum() / (rows - 2) - 1) * squares.sum() / (np.sum(weights * squares) or np.inf)
        if abs(step := max(step, -spread)) <= 0.01 * spread:
            break
        spread += step
    log_odds = _LOG_PRIOR_ODDS + (slope**2 * information - math.log(rows)) / 2  # By Schwarz's approximation.
    return (noise_var * weights * slope * x) ** 2 / (1 + math.exp(-log_odds))
