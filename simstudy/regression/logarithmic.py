"""A curve exp(spline) by quasi-likelihood, for a y of one sign whose noise grows with it, such as counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from simstudy.regression.base import Sample
from simstudy.regression.noise import noise_by_level
from simstudy.regression.seasonal import or_seasonal
from simstudy.regression.spline import Curve
from simstudy.regression.steps import CLEAR_GAIN, Fit, Fitter
from simstudy.validation import Array

_MOST_STEPS = 12
_HIGHEST = np.array(100.0)  # Of the log curve, so that a far forecast stays finite.
_FEW_ROWS = 12
_MOST_DOUBT = 0.25  # A variance of the log curve.


@dataclass(frozen=True, kw_only=True)
class LogFit(Fit):
    """`series` was fitted to the working response. y is `zero` + `sign`·exp of its curve, give or take `floor`."""

    zero: float
    floor: float
    log_jacobian: float

    @property
    def sign(self) -> float:
        """That of y, whose mean is at 0."""
        return -np.sign(self.zero)

    @cached_property
    def log_evidence(self) -> float:
        return super().log_evidence + self.log_jacobian

    @cached_property
    def curve(self) -> Curve:
        logs, rows = self.linear_predictor, np.unique(self.series.x)
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, 2000).astype(int))]
        dip, top = partial(_dip, self.trend.mean, rows, self.trend.mean(rows)), _level(logs.mean(rows).max())
        return Curve(partial(_mean, logs.mean, self.zero), partial(_variance, logs, dip, self.floor, top))

    @cached_property
    def trend(self) -> Curve:
        """Beyond the data it levels off once its slope is in doubt, which would otherwise grow exponentially."""
        trend, reaches = self.series.curve(self.shrinkage.posterior), np.geomspace(1e-4, 1e3, 100)
        ends = []
        for end, places in ((0.0, -reaches), (1.0, 1 + reaches)):
            sure = trend.variance(places) < trend.variance(np.array([end])) + _MOST_DOUBT
            ends.append(places[np.cumprod(sure).sum() - 1] if sure[0] else end)
        return Curve(partial(_within, trend.mean, np.array(ends[0]), np.array(ends[1])), trend.variance)

    def _as_fitted(self, excess: Array) -> tuple[Array, float]:
        levels = _level(self.linear_predictor.mean(self.series.x)) + self.floor
        excess, shift = super()._as_fitted(self.sign * excess / levels)
        return excess, np.log1p(max(shift, -0.5))


def _level(logs: Array) -> Array:
    return np.exp(np.minimum(logs, _HIGHEST))


def _mean(logs: Callable[[Array], Array], zero: float, x: Array) -> Array:
    return zero - _level(logs(x)) if zero > 0 else zero + _level(logs(x))


def _within(mean: Callable[[Array], Array], low: Array, high: Array, x: Array) -> Array:
    return mean(np.minimum(np.maximum(x, low), high))


def _dip(trend: Callable[[Array], Array], rows: Array, at_rows: Array, x: Array) -> Array:
    """How far the trend falls below its values at the nearest rows. Its intervals must not shrink with it."""
    return np.maximum(np.interp(x, rows, at_rows) - trend(x), 0)


def _variance(logs: Curve, dip: Callable[[Array], Array], floor: float, top: Array, x: Array) -> Array:
    """More than the delta method's, as the doubt reaches further up than down. Near the data, their `top` bounds it."""
    doubt, level = np.minimum(logs.variance(x), 1e50), _level(logs.mean(x) + dip(x))
    most = np.maximum(level, top) * (1 + 10 * np.abs(x - x.clip(0, 1)))
    return np.minimum(level**2 * doubt * (1 + doubt), most**2) + floor**2


def log_fit(fitter: Fitter, plain: Fit, zero: float) -> LogFit | None:
    """`zero` is where y is 0, before it was centred."""
    heights = (zero - fitter.sample.y) * np.sign(zero)
    heights[np.abs(heights) < 1e-14] = 0
    if len(heights) < _FEW_ROWS or heights.min() < 0 or heights.max() <= 3 * heights.min():
        return None
    # The freer priors would take skewed noise for signal.
    fitter = replace(fitter, prior=fitter.prior._replace(shares=(1.0,)), has_runs=False)
    if not (first := _first_fit(fitter, plain, heights)):
        return None
    # A smooth fit that misses a few high rows finds them noisy, and so goes on missing them.
    starts = (False, True) if np.sum(heights > heights.max() / 4) < _FEW_ROWS else (False,)
    best = max((_scored(fitter, first, heights, zero, start) for start in starts), key=lambda fit: fit.log_evidence)
    soars = best.trend.mean(np.linspace(0, 1, 100)).max() > np.log(4 * heights.max())  # In a gap.
    return None if soars else best


def _least_steps(heights: Array, weights: Array) -> Array:
    """The least y above 0 that each row could show, if y is a count over an exposure that is its weight."""
    return np.minimum((heights * weights)[heights > 0].min() / weights, heights.max())


def _first_fit(fitter: Fitter, plain: Fit, heights: Array) -> Fit | None:
    """Of log y, unless Box and Cox's comparison rules out both that and the root of y."""
    logs = np.log(heights if heights.all() else heights + _least_steps(heights, fitter.sample.weights) / 2)
    evidences, weights = [], fitter.sample.weights
    for power in (1, 0.5, 0):
        transformed = replace(fitter, sample=fitter.sample._replace(y=np.exp(power * logs) / power if power else logs))
        fit = transformed.again(plain, None)
        evidences.append(fit.log_evidence + (power - 1) * logs.mean() * (len(logs) - fit.free))
    # Very unequal weights suit only one of the scales, so the comparison is then unfair.
    ruled_out = max(evidences[1:]) < evidences[0] - CLEAR_GAIN and weights.max() < 30 * weights.min()
    return None if ruled_out else or_seasonal(transformed, fit)


def _scored(fitter: Fitter, fit: Fit, heights: Array, zero: float, as_counts: bool) -> LogFit:
    """Fisher scoring, which estimates the noise at each step. `as_counts`, it first follows the high rows closely."""
    x, _, weights, _ = fitter.sample
    steps, least, adapted = _least_steps(heights, weights), heights[heights > 0].min(), False
    logs, move = fit.curve.mean(x), np.zeros(len(x))
    for step in range(_MOST_STEPS):
        logs = logs + np.minimum(move, np.log1p(np.abs(move)))  # Upwards, a whole step would overshoot.
        levels = np.exp(logs := logs.clip(*np.log([least / len(x), 3 * heights.max()])))
        leverage = fit.curve.variance(x) * fit.series.weights / fit.shrinkage.posterior.noise_var
        df = np.maximum(1 - leverage, 0.01) * ((heights > 0) | (levels > steps / 3))  # Zeros show no noise.
        noise = noise_by_level(logs, weights * (heights - levels) ** 2, df, fitter.least_noise)
        own, starting = weights / noise(logs), as_counts and not step
        precisions = weights * levels if starting else own * levels**2
        precisions = np.maximum(precisions, 1e-8 * precisions.max())
        working = logs + heights / levels - 1
        scoring = replace(fitter, sample=Sample(x, working, precisions, None if starting else noise.sigma))
        fit = scoring.again(fit, None, weights=precisions)
        moved = precisions @ (move := fit.curve.mean(x) - logs) ** 2
        moved /= min(fit.shrinkage.posterior.noise_var, 0.005 * precisions.sum())
        if starting or (moved < 2 and not adapted):
            even, fit, adapted = fit, scoring.adapted(fit), not starting
            if starting or fit is not even:
                move, moved = fit.curve.mean(x) - logs, np.inf
        if moved < 0.5:
            break
    # Short of convergence, the working response flatters the fit.
    flattery = own @ (heights - _level(logs := fit.curve.mean(x))) ** 2 - precisions @ (working - logs) ** 2
    final = LogFit(
        fit.series,
        fit.shrinkage,
        None,
        fit.seasons,
        zero=zero,
        floor=least / len(x) * (not heights.all()),
        log_jacobian=(np.log(own / precisions).sum() - max(flattery, 0) / fit.sigma**2) / 2,
    )
    return replace(final, noise=noise._replace(along=final.linear_predictor.mean))
