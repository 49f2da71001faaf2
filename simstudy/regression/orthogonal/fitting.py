"""From a sample to a shrunk series. Under the rule "bayes", the noise may change along x and have outliers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simstudy.regression.axes import Axis, linear_axis, logarithmic_if_crowded
from simstudy.regression.base import Sample
from simstudy.regression.description import Description
from simstudy.regression.orthogonal.bases import Basis, Expansion, SeriesPlan, plan_for
from simstudy.regression.orthogonal.noise import NoiseProfile, noise_profile
from simstudy.regression.orthogonal.outliers import spikes
from simstudy.regression.orthogonal.shared_errors import groups_along, log_odds_along
from simstudy.regression.orthogonal.splines import MeanAndVariance
from simstudy.regression.posterior import RatioPrior
from simstudy.regression.shrinkage import LeastSquares, Rule, ShrunkFit, shrink
from simstudy.regression.ties import group_means
from simstudy.validation import Array

SMOOTH = RatioPrior((0.5, 0.3, 0.2), powers={1: 0.05, 1.5: 0.15, 2: 0.4, 3: 0.2, 4: 0.2}, weakest=-2, strongest=-5)
_STIFF = SMOOTH._replace(shares=(1.0,), powers={2: 0.5, 3: 0.25, 4: 0.25})  # Where y is mostly one value.
_CLEAR_GAIN = 2.0  # In log marginal likelihood, for another kind of fit to replace a plain one.
_EXACT = 1e-12  # A σ below this is rounding error.
_LONG_TAIL = 20  # So many standard deviations out, a row may still belong to skewed noise.
_UNSEEN_STEPS = 8  # The least noise variance is as if so many rows were off by one step of y.


@dataclass(frozen=True)
class _ShrunkSeries:
    """`series` was fitted with weights that follow the `noise`."""

    series: Expansion
    shrinkage: ShrunkFit
    noise: NoiseProfile | None

    @cached_property
    def log_evidence(self) -> float:
        cost = self.noise.log_cost if self.noise else 0
        return self.shrinkage.posterior.log_evidence + float(np.log(self.series.weights).sum()) / 2 - cost

    @cached_property
    def curve(self) -> MeanAndVariance:
        return self.series.curve(self.shrinkage.posterior)

    def beats(self, other: "_ShrunkSeries") -> bool:
        return self.log_evidence > other.log_evidence + _CLEAR_GAIN


@dataclass(frozen=True)
class _Fitter:
    """The sample's x rises from 0 to 1."""

    sample: Sample
    plan: SeriesPlan
    rule: Rule
    prior: RatioPrior
    groups: Array
    recorded: Array  # y before outliers were cut, in which copies show.
    least_noise: float  # It bounds a changing noise variance, and a constant one if y `has_runs` of equal values.
    has_runs: bool

    @cached_property
    def plain(self) -> _ShrunkSeries:
        return self.with_weights(self.sample.weights, None)

    def with_weights(self, weights: Array, noise: NoiseProfile | None, wary: bool = False) -> _ShrunkSeries:
        """In x, unless its rank is clearly better. A `wary` fit is quicker to think that ties share errors."""
        fits = [self._shrunk(series, noise, wary) for series in self.plan.expansions(self.sample.y, weights)]
        return fits[-1] if fits[-1].beats(fits[0]) else fits[0]

    def _shrunk(self, series: Expansion, noise: NoiseProfile | None, wary: bool) -> _ShrunkSeries:
        y, weights = series.y, series.weights
        sharing = log_odds_along(self.sample.X, y, weights, self.groups, wary)
        fit = LeastSquares(series.z, series.d, self.recorded, y - series.fitted, weights, self.groups, sharing)
        sigma = noise.sigma if noise else self.sample.sigma
        shrinkage = shrink(fit, self.rule, self.prior, sigma)
        bounded = self.has_runs and not (sigma or noise or self.rule == "none")
        if bounded and shrinkage.posterior.sigma**2 < self.least_noise:
            shrinkage = shrink(fit, self.rule, self.prior, self.least_noise**0.5)
        return _ShrunkSeries(series, shrinkage, noise)

    def following_noise(self, fit: _ShrunkSeries) -> _ShrunkSeries:
        """Fitted again with the weights that its residuals suggest."""
        (x, y, weights, _), groups, (posterior, design_effect, _) = self.sample, self.groups, fit.shrinkage
        if posterior.sigma < _EXACT:
            return fit
        residuals, share = y - fit.curve.mean(x), np.ones(len(x))
        if design_effect**2 > len(x) / (groups[-1] + 1):  # Tied rows are then more like one row than like many.
            residuals, share = group_means(residuals, weights, groups), 1 / np.bincount(groups)[groups]
        df = np.maximum(share - fit.curve.variance(x) * fit.series.weights / posterior.noise_var, 0.1 * share)
        noise = noise_profile(x, np.sqrt(weights * share) * residuals, df, groups, self.least_noise)
        if noise:
            weights = weights / noise(x)
        if np.abs(np.log(weights / fit.series.weights)).max() < 0.2 and bool(noise) == bool(fit.noise):
            return fit
        return self.with_weights(weights, noise)


@dataclass(frozen=True)
class SeriesCurve:
    axis: Axis
    curve: MeanAndVariance
    noise: NoiseProfile | None
    sigma: float
    noise_var: float  # σ², widened for the doubt in it.

    def mean(self, x: Array) -> Array:
        return self.curve.mean(self.axis(x))

    def variance(self, x: Array) -> Array:
        u = self.axis(x)
        variance = np.maximum(self.curve.variance(u), 0)
        return variance * self.noise(u, doubt=0.5) / self.noise(u) if self.noise else variance

    def noise_variance(self, x: Array) -> Array:
        return self.sigma**2 * (self.noise(self.axis(x)) if self.noise else np.ones(len(x)))

    def new_noise_variance(self, x: Array) -> Array:
        return self.noise_var * (self.noise(self.axis(x), doubt=0.5) if self.noise else np.ones(len(x)))


def fit_series(
    sample: Sample, basis: Basis, rule: Rule, degree: int | None, heteroscedastic: bool
) -> tuple[SeriesCurve, Description]:
    """The sample's x rises."""
    axis, fitter = _on_best_axis(sample, basis, rule, degree)
    x, y, weights, sigma = fitter.sample
    learns_noise = rule == "bayes" and not sigma
    excess = spikes(x, y, weights) if learns_noise and fitter.prior is not _STIFF else np.zeros(len(y))
    if excess.any():
        fitter = replace(fitter, sample=fitter.sample._replace(y=y - excess))
    fit = _with_free_noise(fitter) if learns_noise and heteroscedastic else fitter.plain

    # Where ties may well share errors, the curve still believes them, and σ and the intervals do not.
    if not sigma and not fit.shrinkage.shared_errors and fitter.groups[-1] < 0.75 * len(y):
        doubt = fitter.with_weights(fit.series.weights, None, wary=True).shrinkage
        fit = replace(fit, shrinkage=fit.shrinkage.allowing_for(doubt))
    if excess.any():
        fit = _with_outliers(fit, x, excess)

    posterior, design_effect, _ = fit.shrinkage
    sigma = posterior.sigma / design_effect**0.5
    curve = SeriesCurve(axis, fit.curve, fit.noise, sigma, posterior.noise_var / design_effect)
    return curve, _described(fit, curve, rule)


def _described(fit: _ShrunkSeries, curve: SeriesCurve, rule: Rule) -> Description:
    posterior, z = fit.shrinkage.posterior, fit.series.z
    return Description(
        constant=z[0] / fit.series.weights.sum() ** 0.5,
        coordinates=z[1:],
        kept=posterior.weights[1:],
        sd=np.sqrt(posterior.variance_of(np.eye(len(z))))[1:],
        sigma=curve.sigma,
        effective_df=float(posterior.weights.sum()),
        axis="log x" if curve.axis.knee else fit.series.axis,
        heteroscedastic=bool(fit.noise),
        at_rows=fit.series.fitted if rule == "none" else None,
    )


def _on_best_axis(sample: Sample, basis: Basis, rule: Rule, degree: int | None) -> tuple[Axis, _Fitter]:
    """Over doses that rise tenfold, a spline in x itself swings wide between the highest."""
    linear = linear_axis(sample.X)
    fitter = _fitter(sample._replace(X=linear(sample.X)), basis, rule, degree)
    logarithmic = logarithmic_if_crowded(linear, sample.X) if basis == "spline" and rule != "none" else None
    if not logarithmic:
        return linear, fitter
    rival = _fitter(sample._replace(X=logarithmic(sample.X)), basis, rule, degree)
    swings = np.ptp(fitter.plain.curve.mean(np.linspace(0, 1, 200))) > 1.25 * np.ptp(sample.y)
    return (logarithmic, rival) if swings or rival.plain.beats(fitter.plain) else (linear, fitter)


def _fitter(sample: Sample, basis: Basis, rule: Rule, degree: int | None) -> _Fitter:
    x, y, weights, _ = sample
    # Runs of equal counts look free of noise. Yet the next could differ by a step, and a lone one is no peak.
    values, counts = np.unique(y, return_counts=True)
    has_runs, step = bool(max(3, len(x) / 10) < counts.max() < len(x)), np.diff(values).min(initial=2)
    if has_runs:  # A rate's step is one count, over the exposure that is its weight.
        steps = np.abs(y - values[counts.argmax()]) * weights
        step = max(step, steps[steps > 0].min())
    return _Fitter(
        sample,
        plan_for(x, y, weights, basis, degree, may_use_rank=rule != "none"),
        rule,
        prior=_STIFF if counts.max() > max(len(x) / 3, 5) else SMOOTH,
        groups=groups_along(x),
        recorded=y,
        least_noise=_UNSEEN_STEPS / len(x) * step**2,
        has_runs=has_runs,
    )


def _with_free_noise(fitter: _Fitter) -> _ShrunkSeries:
    plain, weights = fitter.plain, fitter.sample.weights
    if plain.shrinkage.posterior.sigma < _EXACT:
        return plain
    fit = fitter.following_noise(plain)
    if weights.max() > 30 * weights.min():
        # Under weights that are no precisions, the fit follows the heavy rows so closely that no residual shows it.
        even = fitter.with_weights(np.ones(len(weights)), None)
        if even.beats(plain):
            fit = max(fit, fitter.following_noise(even), key=lambda rival: rival.log_evidence)
    if not fit.noise:
        return fitter.following_noise(fit) if fit.beats(plain) else fit
    fit = fitter.following_noise(fit)
    return plain if _runs_off(fit, fitter.sample) else fit


def _runs_off(fit: _ShrunkSeries, sample: Sample) -> bool:
    """Whether a fit took a rise for noise, and misses it by far. Its residuals keep to one side, or go in runs."""
    residuals = sample.y - fit.curve.mean(sample.X)
    sizes = np.abs(residuals)
    together = min(abs(residuals @ sizes) / 0.85, residuals[1:] @ residuals[:-1] / 0.35)
    misses_a_rise = abs(residuals.sum()) > 0.6 * sizes.sum() or together > residuals @ residuals
    return bool(misses_a_rise and sizes.max() > 2 * np.ptp(sample.y))


def _with_outliers(fit: _ShrunkSeries, x: Array, excess: Array) -> _ShrunkSeries:
    """What was cut off them counts towards the constant and σ. A gross one counts no more for a quiet stretch."""
    series, weights = fit.series, fit.series.weights
    if fit.noise:
        quiet = np.sqrt(np.minimum(fit.noise(x), 1))
        limit = quiet * np.maximum(np.abs(excess), _LONG_TAIL * fit.shrinkage.posterior.sigma)
        excess = excess.clip(-limit, limit)
    constant = series.z[0] + np.average(excess, weights=weights) * weights.sum() ** 0.5
    shrinkage = fit.shrinkage.with_more_noise(weights @ excess**2 / len(excess))
    return _ShrunkSeries(replace(series, z=np.r_[constant, series.z[1:]]), shrinkage, fit.noise)
