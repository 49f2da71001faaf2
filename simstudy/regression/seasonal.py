"""The step from a fit to one with seasons, which may change abruptly."""

from typing import NamedTuple

import numpy as np

from simstudy.regression.calendar import whole_periods
from simstudy.regression.changes import likely_change, sharpened, waves_between
from simstudy.regression.periods import MANY_ROWS, Swings, likely_cycles
from simstudy.regression.spline import Splines
from simstudy.regression.steps import CLEAR_GAIN, Fit, Fitter
from simstudy.regression.waves import lasting
from simstudy.validation import Array

_SLOW = 8  # A wave with fewer cycles may be mere trend.
_MOST_CHANGES = 3


class _Trial(NamedTuple):
    fit: Fit
    changes: list[float]
    further: list[float]


def or_seasonal(fitter: Fitter, fit: Fit) -> Fit:
    """The `fit` itself, unless seasons clearly gain."""
    if not fitter.seeks_seasons or not isinstance(splines := fit.series, Splines):
        return fit
    cycles, swings = likely_cycles(splines, distinct := splines.x[np.diff(fitter.groups, prepend=-1) > 0])
    best = fitter.with_seasons(splines, fit.noise, lasting(cycles)) or fit
    while best.seasons and len(cycles := best.seasons.table[:, 0]) > 1 and cycles[0] < _SLOW:
        fewer = fitter.with_seasons(splines, fit.noise, lasting(cycles[1:]))
        if not fewer or fewer.log_evidence < best.log_evidence - CLEAR_GAIN:
            break
        best = fewer
    for whole, cost in whole_periods(splines, distinct):
        # A smooth season needs few harmonics, and each pays for its own size. Only a long series can show a drift.
        kinds = [(whole[:count], cost + count) for count in {1, 2, len(whole)} if count <= len(whole)]
        for cycles, steady in kinds + [(whole, 0)] * (len(distinct) > 8 * len(whole)):
            rival = fitter.with_seasons(splines, fit.noise, lasting(cycles), steady)
            best = max(best, rival or fit, key=lambda each: each.log_evidence)
    if changes := likely_change(swings):
        best = max(best, _with_changes(fitter, fit, splines, changes), key=lambda each: each.log_evidence)
    return best if best.log_evidence > fit.log_evidence + CLEAR_GAIN else fit


def _long_enough(changes: list[float], x: Array, cycles: float) -> bool:
    """A wave of their own would fit anything in a few rows, or in half a cycle, such as a shift in level."""
    return bool(
        np.diff([0, *changes, 1]).min() * cycles > 0.7 and np.diff([0, *np.searchsorted(x, changes), len(x)]).min() >= 8
    )


def _with_changes(fitter: Fitter, fit: Fit, splines: Splines, changes: list[float]) -> Fit:
    """Changes are added, and then dropped, while that gains."""

    def better(*trials: _Trial) -> _Trial:
        return max(trials, key=lambda trial: trial.fit.log_evidence)

    def tried(changes: list[float], moves: int = 2) -> _Trial:
        table, further = waves_between(changes, splines)
        if not len(table) or not _long_enough(changes, splines.x, table[:, 0].min()):
            return _Trial(fit, changes, [])
        trial = _Trial(fitter.with_seasons(splines, fit.noise, table) or fit, changes, further)
        if not moves or not trial.fit.seasons:
            return trial
        swings = Swings(splines.x, splines.y - trial.fit.trend.mean(splines.x), splines.weights, 0)
        moved = sharpened(changes, swings, trial.fit.seasons)
        return trial if moved == changes else better(trial, tried(moved, moves - 1))

    if len(splines.x) > MANY_ROWS:
        return tried(changes, moves=1).fit
    best = tried(changes)
    while best.fit.log_evidence > fit.log_evidence and best.further and len(best.changes) < _MOST_CHANGES:
        if best is (best := better(best, tried(sorted([*best.changes, best.further[0]])))):
            break
    if len(all_ := best.changes) > 1:
        best = better(best, *(tried([each for each in all_ if each != dropped]) for dropped in all_))
    return best.fit
