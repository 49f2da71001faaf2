"""A curve exp(spline) by quasi-likelihood, for a y of one sign whose noise grows with it, such as counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from simstudy.checks import Array
from simstudy.regression.base import Sample
from simstudy.regression.noise import noise_by_level
from simstudy.regression.spline import Curve
from simstudy.regression.steps import CLEAR_GAIN, Fit, Fitter

_MOST_STEPS = 12
_HIGHEST = 100.0  # Of the log curve, so that a far forecast stays finite.
_FEW_ROWS = 12


@dataclass(frozen=True, kw_only=True)
class LogFit(Fit):
    """`series` was fitted to the working response. y is `zero` + `sign`·exp of its curve, give or take `floor`."""

    zero: float
    sign: float
    floor: float
    log_jacobian: float

    @cached_property
    def log_evidence(self) -> float:
        return super().log_evidence + self.log_jacobian

    @cached_property
    def curve(self) -> Curve:
        logs = self.linear_predictor
        return Curve(partial(_mean, logs.mean, self.zero, self.sign), partial(_variance, logs, self.floor))

    def _as_fitted(self, excess: Array) -> tuple[Array, float]:
        levels = _level(self.linear_predictor.mean(self.series.x)) + self.floor
        excess, shift = super()._as_fitted(self.sign * excess / levels)
        return excess, np.log1p(max(shift, -0.5))


def _level(logs: Array) -> Array:
    return np.exp(np.minimum(logs, _HIGHEST))


def _mean(logs: Callable[[Array], Array], zero: float, sign: float, x: Array) -> Array:
    return zero + sign * _level(logs(x))


def _variance(logs: Curve, floor: float, x: Array) -> Array:
    """More than the delta method's, since the doubt reaches further up than down."""
    doubt = np.minimum(logs.variance(x), 1e50)
    return _level(logs.mean(x)) ** 2 * doubt * (1 + doubt) + floor**2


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
    starts = (False, True) if np.sum(heights > heights.max() / 2) < _FEW_ROWS else (False,)
    return max((_scored(fitter, first, heights, zero, start) for start in starts), key=lambda fit: fit.log_evidence)


def _first_fit(fitter: Fitter, plain: Fit, heights: Array) -> Fit | None:
    """Of log y, unless Box and Cox's comparison rules out both that and the root of y."""
    logs = np.log(heights if heights.all() else heights + heights[heights > 0].min() / 2)
    evidences, weights = [], fitter.sample.weights
    for power in (1, 0.5, 0):
        transformed = replace(fitter, sample=fitter.sample._replace(y=np.exp(power * logs) / power if power else logs))
        fit = transformed.again(plain, None)
        evidences.append(fit.log_evidence + (power - 1) * logs.mean() * (len(logs) - 2))
    # Very unequal weights suit only one of the scales, so the comparison is then unfair.
    ruled_out = max(evidences[1:]) < evidences[0] - CLEAR_GAIN and weights.max() < 30 * weights.min()
    return None if ruled_out else transformed.seasonal(fit)


def _scored(fitter: Fitter, fit: Fit, heights: Array, zero: float, as_counts: bool) -> LogFit:
    """Fisher scoring, which estimates the noise at each step. `as_counts`, it first follows the high rows closely."""
    x, _, weights, _ = fitter.sample
    least, adapted = heights[heights > 0].min(), False
    for step in range(_MOST_STEPS):
        levels = np.exp(logs := fit.curve.mean(x).clip(*np.log([least / len(x), 3 * heights.max()])))
        leverage = fit.curve.variance(x) * fit.series.weights / fit.shrinkage.posterior.noise_var
        df = np.maximum(1 - leverage, 0.01) * ((heights > 0) | (levels > least / 3))  # Zeros show no noise.
        noise = noise_by_level(logs, weights * (heights - levels) ** 2, df, fitter.least_noise)
        own, starting = weights / noise(logs), as_counts and not step
        precisions = weights * levels if starting else own * levels**2
        precisions = np.maximum(precisions, 1e-8 * precisions.max())
        working = logs + np.minimum(heights / levels - 1, 2 + 3 * step)  # Early steps could overshoot.
        scoring = replace(fitter, sample=Sample(x, working, precisions, None if starting else noise.sigma))
        fit = scoring.again(fit, None, weights=precisions)
        moved = precisions @ (fit.curve.mean(x) - logs) ** 2 / fit.shrinkage.posterior.noise_var
        if starting or (moved < 2 and not adapted):
            even, fit, adapted = fit, scoring.adapted(fit), not starting
            if starting or fit is not even:
                continue
        if moved < 0.5:
            break
    # Short of convergence, the working response flatters the fit.
    flattery = own @ (heights - _level(logs := fit.curve.mean(x))) ** 2 - precisions @ (working - logs) ** 2
    return LogFit(
        fit.series,
        fit.shrinkage,
        noise._replace(along=fit.curve.mean),
        fit.seasons,
        zero=zero,
        sign=-np.sign(zero),
        floor=least / len(x) * (not heights.all()),
        log_jacobian=(np.log(own / precisions).sum() - max(flattery, 0) / fit.shrinkage.posterior.sigma**2) / 2,
    )
