"""Whether the standard error of a mean can be believed, judged from the values themselves."""

import math

import numpy as np

from simstudy.validation import Array

HEAVY_TAILS, RARE_EVENTS = "heavy tails", "rare events"
_FEWEST_EVENTS = 10  # The usual floor for a normal approximation to a count.


def events(values: Array) -> int:
    """How many values differ from the typical one."""
    typical = np.partition(values, len(values) // 2)[len(values) // 2]
    return int(np.count_nonzero(np.abs(values - typical) > 1e-9 * abs(typical)))


def tail_shape(values: Array) -> float:
    """The shape k of a generalised Pareto law fitted to the upper tail. With k ≥ ½ there is no variance.

    The fit is Zhang and Stephens' (2009), on the min(n/5, 3√n) largest values.
    """
    count = int(min(len(values) / 5, 3 * math.sqrt(len(values))))
    largest = np.sort(np.partition(values, len(values) - count - 1)[-count - 1 :])
    excess = largest[largest > largest[0]] - largest[0]
    if len(excess) < 5:
        return 0.0
    points = 30 + int(math.sqrt(len(excess)))
    rates = 1 / excess[-1] + (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * excess[(len(excess) + 2) // 4 - 1])
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    log_likelihood = len(excess) * (np.log(-rates / shapes) - shapes)
    weights = np.exp(log_likelihood - np.nanmax(log_likelihood))
    return float(np.log1p(-np.nansum(weights * rates) / np.nansum(weights) * excess).mean())


def doubt(values: Array, heavy_noise: bool = False) -> str | None:
    """Why the standard error of their mean is not usable, if it is not. NaN marks a replicate with no value.

    With `heavy_noise` the tails are expected, and a sample that has not met them yet gets less benefit of the doubt.
    """
    values = values[~np.isnan(values)]
    count = len(values)
    if count < 2:
        return None
    if count < _FEWEST_EVENTS / 2 or events(values) < min(_FEWEST_EVENTS, count / 2):
        return RARE_EVENTS
    with np.errstate(all="ignore"):
        deviations = values - values.sum() / count
        deviations /= np.abs(deviations).max()
        squares = deviations * deviations
        skewness = float((squares * deviations).sum() / count / (squares.sum() / count) ** 1.5)
        # A t statistic's error grows with skewness²/n, which Cochran's rule keeps below 1/25.
        strain = skewness**2 / count
        if (heavy_noise and (skewness > 0.5 or count < 300)) or (abs(skewness) > 4 and strain > 1 / 4):
            return HEAVY_TAILS
        if abs(skewness) > 3 and tail_shape(np.sign(skewness) * deviations) > (0.4 if strain > 1 / 25 else 0.55):
            return HEAVY_TAILS
    return None
