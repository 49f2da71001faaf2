"""Rival splines for a sample: with jumps, or with room for what a fit missed."""

from dataclasses import replace
from functools import partial

import numpy as np

from simstudy.regression.jumps import likely_jumps
from simstudy.regression.knots import MOST_KNOTS, parted
from simstudy.regression.misfit import Misfit
from simstudy.regression.spline import Splines
from simstudy.regression.steps import CLEAR_GAIN, Fit, Fitter, Series
from simstudy.validation import Array

_BEND = 20  # The variance of f″ in a peak, over its squared height, times the cube of its width.


def _splines(x: Array, knots: Array, jumps: Array, intensity: Array | None, y: Array, weights: Array) -> list[Series]:
    return [Splines(x, y, weights, knots, jumps, intensity)]


def jumps_of(fitter: Fitter) -> Array:
    x, y, weights, _ = fitter.sample
    return likely_jumps(x, y, weights, fitter.starts, fitter.has_runs) if fitter.knots_for else np.empty(0, int)


def with_jumps(fitter: Fitter, rows: Array) -> Fitter | None:
    """Before the clearest of the `rows`, unless a plain fit does better without."""
    if not len(rows) or not fitter.knots_for:
        return None
    x, y, _, _ = fitter.sample
    knots = fitter.knots_for(y - np.cumsum(np.bincount(rows, y[rows] - y[rows - 1], len(y))))
    best, most = None, fitter.plain.log_evidence - CLEAR_GAIN
    for count in range(len(rows), 0, -1)[:4]:
        trial = replace(fitter, bases=partial(_splines, x, *parted(knots, x, np.sort(rows[:count])), None))
        if trial.plain.log_evidence > most:
            best, most = trial, trial.plain.log_evidence
        elif best:
            break
    return best


def with_room_for(missed: Misfit, fitter: Fitter, fit: Fit) -> Fitter | None:
    """More knots at fine detail. At each feature, also as much local roughness as it takes."""
    x, series = fitter.sample.X, fit.series
    if not isinstance(series, Splines) or not len(series.d):
        return None
    places, old = x[fitter.starts], series.knots
    around = [np.linspace(1.5 * a - b / 2 - 1, 1.5 * b - a / 2 + 1, 11).round() for a, b, _ in missed.features]
    at = np.ravel(around).clip(0, len(places) - 1).astype(int)
    at = np.r_[at, _finer(np.searchsorted(places, old), missed.detail, MOST_KNOTS - len(old) - len(at))]
    if not len(at) or len(knots := np.union1d(old, places[at])) > MOST_KNOTS + 100:
        return None
    knots, jumps = parted(knots, x, fit.rows_after_jumps)
    # The fit's own roughness, in units of σ², is that of the term that it keeps half of.
    kept = fit.kept[series.free :].clip(0.01, 0.99)
    half = np.abs(kept - 0.5).argmin()
    intensity = kept[half] / (1 - kept[half]) / series.d[half] ** 2 * series.intensity
    intensity = intensity[np.searchsorted(old, knots[:-1], "right").clip(max=len(old) - 1) - 1]
    for first, last, size in missed.features:
        low, high = missed.x[[max(int(first) - 1, 0), min(int(last) + 1, len(places) - 1)]]
        weight = series.weights[slice(*np.searchsorted(x, [low, high]))].sum()
        intensity[(knots[1:] > low) & (knots[:-1] < high)] += _BEND * size**2 / weight / (high - low) ** 3
    return replace(fitter, bases=partial(_splines, x, knots, jumps, intensity / intensity.max()))


def _finer(knots: Array, detail: Array, most: int) -> Array:
    """Up to three more positions between each pair of `knots` that lies in `detail`."""
    coarse = np.flatnonzero((np.diff(knots) > 1) & detail[knots[:-1].clip(max=len(detail) - 1)])
    if len(coarse) < 4:
        return np.empty(0, int)
    parts = min(most // len(coarse), 3) + 1
    return (knots[coarse, None] + np.diff(knots)[coarse, None] * np.arange(1, parts) // max(parts, 1)).ravel()
