"""The search for seasons: peaks of the periodogram that stand out from a stiff trend, and their harmonics."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from simstudy.regression.spline import Splines
from simstudy.regression.ties import pooled
from simstudy.regression.waves import lasting, waves
from simstudy.validation import Array

MOST_WAVES, MANY_ROWS = 24, 50_000  # More rows get fewer waves and trials, since each costs a pass over them.
_LEAST_CYCLES, _MOST_CYCLES = 2.5, 2**15
_BINS = 4 * _MOST_CYCLES  # Longer data are searched in so many bins.
_LEAST_DF = 4
_HARMONICS = np.arange(1, 9)
_COST_OF_HARMONIC = 1.5
_CLEAR_POWER = 20  # A χ² on 2 degrees of freedom.


def costs_of_search(cycles: Array) -> Array:
    """Minus the log prior probability of each wave. Its frequency has a density like 1/f, unless it is a harmonic."""
    ratios = cycles[:, None] / cycles
    harmonic = np.any((np.abs(ratios - np.rint(ratios)) < 1e-9) & (ratios > 1.5), axis=1)
    return np.where(harmonic, _COST_OF_HARMONIC, np.log(cycles) + 4)


class Swings(NamedTuple):
    """What a stiff trend leaves of y, and the frequency at which that has the most power."""

    x: Array
    y: Array
    weights: Array
    frequency: float


def likely_cycles(splines: Splines, distinct: Array) -> tuple[Array, Swings | None]:
    """Rising frequencies, found one season after another. The trend is the first few of the splines."""
    swings = None
    if len(distinct) < 7 + _LEAST_DF:
        return np.empty(0), swings
    x, y, weights = splines.x, splines.y, splines.weights
    weights = np.minimum(weights, 10 * np.median(weights))  # One heavy row has every frequency.
    if len(x) > _BINS:
        weights, x, y = pooled(np.flatnonzero(np.diff(np.floor(x * _BINS), prepend=-1)), weights, x, y)
    # Past two points a cycle on the finest common step, a wave is an alias of a slower one.
    most = min(0.5 / np.quantile(np.diff(distinct), 0.1), len(distinct) + 500, _MOST_CYCLES)
    cells, length = np.rint(x * (size := int(6 * most))).astype(np.intp), fft.next_fast_len(4 * size, real=True)
    frequencies = np.arange(int(most * length / size) + 3) * size / length
    cycles, terms, width = np.empty(0), 3, max(1, 0.29 / x.std())  # Peaks are wider where x is concentrated.
    for _ in range(2 * MOST_WAVES):
        trend = splines.terms(x, terms + splines.free - 2)
        for _ in range(3 if len(cycles) else 1):
            cycles, residuals = _sharpened(x, y, weights, trend, cycles)
        power = np.abs(fft.rfft(np.bincount(cells, weights * residuals), length)[: len(frequencies)]) ** 2
        lowest, spare = (
            max(_LEAST_CYCLES, 0.75 * terms),
            min(len(distinct), len(x)) - trend.shape[1] - 4 * len(cycles) - _LEAST_DF,
        )
        most_terms = min(len(splines.z) / 2, 1.3 * cycles.min(initial=most), terms + spare - 4, 100)
        if frequencies[power.argmax()] < lowest and 2 * terms <= most_terms:
            terms *= 2  # What stands out most is trend.
            continue
        if (room := min(MOST_WAVES // (1 + (len(splines.x) > MANY_ROWS)) - len(cycles), spare // 4)) < 1:
            break
        shares = 2 * power / weights.sum() / (weights @ residuals**2 + 1e-60)
        if not len(cycles) and len(x) * shares.max() > _CLEAR_POWER and frequencies[power.argmax()] >= lowest:
            swings = Swings(x, residuals, weights, frequencies[power.argmax()])
        for taken in cycles:
            shares[np.abs(frequencies - taken) < 1.5] = 0
        fresh = _next_season(frequencies, shares, lowest, width, cycles, len(x) - terms - 4 * len(cycles))
        if not len(fresh):
            break
        cycles = np.sort(np.append(cycles, fresh[:room]))
    return cycles, swings


def _next_season(frequencies: Array, shares: Array, lowest: float, width: float, cycles: Array, df: int) -> Array:
    """The highest peak, alone or as a harmonic among others, if that is worth its cost. Each has a share of the RSS."""
    heights = np.where(shares[1:-1] >= np.maximum(shares[:-2], shares[2:]), shares[1:-1], 0)
    heights[frequencies[1:-1] < lowest] = 0
    at = 1 + np.argmax(heights >= 0.9 * heights.max())  # Of near aliases, the slowest.
    # Autocorrelated noise raises a whole band of frequencies, and a season must stand out from that too.
    near = np.abs(frequencies - frequencies[at]) < 12 * width**2
    band = np.median(shares[near & (frequencies >= min(lowest, frequencies[at]))])
    if not heights[at - 1] or 1.5 * np.median(shares) < band > shares[at] / 16:
        return np.empty(0)
    before, top, after = shares[at - 1 : at + 2]
    peak = frequencies[at] + frequencies[1] * (after - before) / (4 * top - 2 * (before + after) + 1e-300)
    known = [base * round(peak / base) for base in cycles if abs(peak - round(peak / base) * base) < 0.5]
    cost = _COST_OF_HARMONIC + 3 if known else np.log(frequencies[-1]) + 3
    if -df / 2 * np.log1p(-min(top, 0.999)) > cost:
        return np.array(known[:1] or [peak])
    # A pointed season spreads over many harmonics, and each hides the others. So they are tried together.
    best, most_gain = np.empty(0), cost + 1
    for comb in np.outer(peak / _HARMONICS[peak / _HARMONICS >= lowest * width], _HARMONICS):
        found: Array = np.interp(np.asarray(comb), frequencies, shares, right=0)
        order = np.r_[0, 1 + np.argsort(-found[1:])]
        order = order[found[order] > 0]
        gains = -df / 2 * np.log1p(-np.minimum(np.cumsum(found[order]), 0.999))
        gains -= (_COST_OF_HARMONIC + 3) * np.arange(len(order))
        if gains.max(initial=0) > most_gain:
            best, most_gain = comb[order[: gains.argmax() + 1]], gains.max()
    return best


def _sharpened(x: Array, y: Array, weights: Array, trend: Array, cycles: Array) -> tuple[Array, Array]:
    """A drift in phase is an error in frequency. Returns the frequencies without it, and the residuals."""
    design, count = np.hstack([waves(x, lasting(cycles)), trend]), 4 * len(cycles)
    gram = (weighted := design.T * weights) @ design
    ridge = 1e-9 * np.diag(gram)
    ridge[:count] = 1e-6 * weights.sum()  # With two points a cycle, the sine can be 0 at every x.
    inverse = np.linalg.inv(gram + np.diag(ridge))
    residuals = y - design @ (beta := inverse @ (weighted @ y))
    if not count:
        return cycles, residuals
    cosine, sine = beta[0:count:4], beta[1:count:4]
    slopes = np.c_[sine, -cosine] / (2 * np.pi * (cosine**2 + sine**2 + 1e-60))[:, None]
    drifts = np.arange(count).reshape(-1, 4)[:, 2:]
    variances = np.einsum("ka,kab,kb->k", slopes, inverse[drifts[..., None], drifts[:, None]], slopes)
    variances = variances * (weights @ residuals**2) / (len(x) - len(gram)) + 1e-24
    moves = np.sum(slopes * beta[drifts], axis=1) / (1 + 16 * variances)
    return _in_harmony(cycles + np.clip(moves, -0.25, 0.25), variances), residuals


def _in_harmony(cycles: Array, variances: Array) -> Array:
    """Rising frequencies that are multiples of a lower one, within their errors, become exactly so."""
    free = np.ones(len(cycles), bool)
    for k in range(len(cycles)):
        multiples = np.rint(cycles / cycles[k])
        reach = np.minimum(4 * np.sqrt(variances + multiples**2 * variances[k]), 0.4 + 0.1 * multiples)
        family = free & free[k] & (multiples > 1) & (np.abs(cycles - multiples * cycles[k]) <= reach)
        family[k], precisions = free[k], multiples / variances
        if family.any():
            base = (precisions * cycles)[family].sum() / (precisions * multiples)[family].sum()
            cycles, free = np.where(family, multiples * base, cycles), free & ~family
    return np.unique(cycles)
