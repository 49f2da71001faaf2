"""The prior odds that rows at one x share their error."""

import numpy as np

from simstudy.regression.orthogonal.differences import squared_differences
from simstudy.regression.ties import PLANNED, starts_of_ties
from simstudy.validation import Array

_HAPHAZARD = -6.0  # The log odds where x is uneven.


def groups_along(x: Array) -> Array:
    """A number for each of the rising x. Where most ties are exact, near ones are chance, and would dilute them."""
    exact, near = np.r_[True, x[1:] > x[:-1]], starts_of_ties(x)
    return np.cumsum(exact if 2 * np.sum(~exact) > np.sum(~near) else near) - 1


def log_odds_along(x: Array, y: Array, weights: Array, groups: Array, wary: bool) -> float:
    """Shared errors would set most groups off from their neighbours. Sharp peaks set off only a few.

    The `wary` odds are for intervals. They are about even from a dozen groups on; among fewer, one peak sets off most.
    """
    if not 2 < groups[-1] + 1 < len(y):
        return -np.inf
    totals = np.bincount(groups, weights)
    means = np.bincount(groups, weights * y) / totals
    within = weights @ (y - means[groups]) ** 2 / (len(y) - len(means))
    steps = np.diff(places := x[np.diff(groups, prepend=-1) > 0])
    offset = np.median(np.diff(means, 2) ** 2 / np.convolve(1 / totals, [1, 4, 1], "valid"))
    if offset <= within:  # That is twice the median for sound ties.
        return -np.inf
    # Planned replicates come at steps that are even, or grow evenly.
    haphazard = 5 < len(steps) < len(x) / 1.5 and np.abs(np.diff(np.log(steps), 2)).mean() > 1
    log_odds = _HAPHAZARD if haphazard else PLANNED
    if not wary:
        return log_odds
    if (len(means) < 12 and not haphazard) or offset <= 4 * within:
        return -np.inf
    smooth = np.median(squared_differences(places, means, totals, 4)) <= 4 * within  # Though it may be steep.
    return -np.inf if smooth else min(log_odds + 2 * len(means) - 10, 1)
