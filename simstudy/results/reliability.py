"""Whether a standard error can be believed, judged from the values themselves."""

import math

import numpy as np

from simstudy.validation import Array

HEAVY_TAILS, HEAVY_NOISE, RARE_EVENTS, COARSE = "heavy tails", "heavy-tailed noise", "rare events", "few values"
NO_VARIATION = "no variation"  # The extreme of rare events, as the reader is told it.
_FEWEST_EVENTS = 10  # The usual floor for a normal approximation to a count.
# Each doubt in words. The first sentence is for a paper's readers, and the rest for its author.
EXPLANATIONS = {
    HEAVY_TAILS: "a few replicates dominate the mean, so the standard error is not usable. "
    "Use more replicates, a loss with lighter tails such as loss=absolute, or the median",
    HEAVY_NOISE: "the squares of this noise have no variance, so the standard error is not usable. "
    "More replicates do not help: use loss=absolute, or the median",
    RARE_EVENTS: "fewer than 10 replicates differ from the rest, so the standard error is not usable. "
    "Use more replicates",
    NO_VARIATION: "every replicate gave the same value, which is exact unless a rare one would differ. "
    "No standard error can tell",
    COARSE: "few distinct values lie near the median, so its standard error is not usable. "
    "Use more replicates, or the mean",
}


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
        if heavy_noise and (skewness > 0.5 or count < 300):
            return HEAVY_NOISE
        if abs(skewness) > 3 and _rests_on_a_few(np.sign(skewness) * deviations):
            return HEAVY_TAILS
    return None


def _rests_on_a_few(deviations: Array) -> bool:
    """Whether a few replicates decide the variance. The deviations are skewed upward, and the largest in size is 1."""
    squares = deviations * deviations
    if squares.sum() ** 2 / (squares * squares).sum() < _FEWEST_EVENTS:  # The effective number behind the variance.
        return True
    # A bounded jump would pass for a Pareto tail. It is a count of events, and sound once enough have been met.
    is_a_jump = np.count_nonzero(deviations >= 0.5) >= _FEWEST_EVENTS
    return not is_a_jump and tail_shape(deviations) > 0.5


def doubt_of_median(values: Array) -> str | None:
    """A median minds no tail. It is far from normal where it can only jump between a few values."""
    ordered = np.sort(values[~np.isnan(values)])
    count = len(ordered)
    if count < 2:
        return None
    reach = math.ceil(math.sqrt(count))  # Two standard deviations of the median's rank.
    distinct = len(np.unique(ordered[max(count // 2 - reach, 0) : count // 2 + reach + 1]))
    return COARSE if count < _FEWEST_EVENTS or 1 < distinct < 5 else None
