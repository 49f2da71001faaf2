"""The search for a curve: its noise level along x, its seasons, and where it is rough."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simstudy.checks import Array
from simstudy.regression.base import Sample
from simstudy.regression.bases import Polynomials
from simstudy.regression.noise import NoiseProfile, noise_profile, spikes
from simstudy.regression.periods import likely_cycles
from simstudy.regression.posterior import Prior
from simstudy.regression.seasons import Seasons, WaveDesign
from simstudy.regression.shrinkage import LeastSquares, Rule, Shrinkage, shrink
from simstudy.regression.spline import STIFF, Curve, Splines
from simstudy.regression.ties import group_means, log_odds_along

Series = Splines | Polynomials
_ADAPTATIONS, _LEAST_GAIN = 4, 0.3  # The most steps of local roughness, and the gain that earns another.
_CLEAR_GAIN = 2.0  # In log marginal likelihood, for another kind of fit to replace a plain one.
_NOISE_FIRST = (
    5.0  # The same, for roughness to replace noise. Its freedom is not counted, and its intervals are shorter.
)
_SLOW = 8  # Cycles.
_EXACT = 1e-12  # A σ below this is rounding error.


@dataclass(frozen=True)
class Fit:
    """`series` was fitted to what the `seasons` leave of y, with weights that follow the `noise`."""

    series: Series
    shrinkage: Shrinkage
    noise: NoiseProfile | None
    seasons: Seasons | None = None

    @property
    def kept(self) -> Array:
        return self.shrinkage.posterior.weights

    @property
    def cycles(self) -> Array:
        return self.seasons.cycles if self.seasons else np.empty(0)

    @cached_property
    def log_evidence(self) -> float:
        costs = sum(part.log_cost for part in (self.seasons, self.noise) if part)
        return self.shrinkage.posterior.log_evidence + float(np.log(self.series.weights).sum()) / 2 - costs

    @cached_property
    def curve(self) -> Curve:
        curve = self.series.curve(self.shrinkage.posterior)
        if self.seasons and isinstance(self.series, Splines):
            return self.seasons.added_to(curve, self.series, self.kept)
        return curve


@dataclass
class Search:
    """x rises. `bases` gives the rival series for some y and weights, and `least_noise` bounds the noise variance:
    that of a profile, and a constant one if y `has_runs` of equal values."""

    sample: Sample
    groups: Array
    bases: Callable[[Array, Array], list[Series]]
    rule: Rule
    prior: Prior
    least_noise: float
    has_runs: bool
    level_noise: NoiseProfile | None
    heteroscedastic: bool
    seasonal: bool
    growth: float  # A rate at which seasons may grow.
    wary: bool = False

    def best(self) -> Fit:
        x, y, weights, sigma = self.sample
        # A lone outlier would pass for a peak. It is noise, which could as well have fallen on any row.
        excess = spikes(x, y, weights) if self.rule == "bayes" and not sigma else np.zeros(len(y))
        if excess.any() and (seasons := self._seasonal(self._plain()).seasons):  # Unless it comes every season.
            excess = spikes(x, y - seasons.at(x), weights)
        calm = replace(self, sample=self.sample._replace(y=y - excess + np.average(excess, weights=weights)))
        fit = calm._likeliest()
        # An outlier beside another row can pass for a slope, which throws the curve far beyond all y.
        if self.rule == "bayes" and (overshoot := _overshoot(fit)) > np.ptp(fit.series.y) / 4:
            stiff = replace(calm, prior=STIFF)._plain()
            fit = stiff if _overshoot(stiff) < overshoot / 2 else fit
        shrinkage = fit.shrinkage
        # Where ties may well share errors, the curve still believes them, and σ and the intervals do not.
        if not sigma and not shrinkage.shared_errors and self.groups[-1] < 0.75 * len(y):
            even = self.bases(fit.series.y, fit.series.weights)  # Local roughness may have followed those errors.
            shrinkage = shrinkage.allowing_for(replace(calm, wary=True)._better(even, None).shrinkage)
        if excess.any():
            shrinkage = shrinkage.with_more_noise(float(weights @ excess**2) / len(y))
        return fit if shrinkage is fit.shrinkage else replace(fit, shrinkage=shrinkage)

    def _plain(self) -> Fit:
        return self._better(self.bases(self.sample.y, self.sample.weights), None)

    def _likeliest(self) -> Fit:
        """Noise, seasons and roughness can pass for one another, so none has the first claim on the residuals."""
        plain = self._plain()
        if self.rule != "bayes" or plain.shrinkage.posterior.sigma < _EXACT:
            return plain
        best = self._with_free_noise(plain)
        if noise := self.level_noise:
            rough = {"intensity": best.series.intensity} if isinstance(best.series, Splines) else {}
            rival = self._refined(
                self._again(plain, noise, weights=self.sample.weights / noise(self.sample.X), **rough)
            )
            doubtful = best.noise or best.kept.sum() > len(self.groups) / 3  # Few residuals vouch for constant noise.
            if rival.log_evidence - best.log_evidence > (
                -_NOISE_FIRST if doubtful else _CLEAR_GAIN
            ) and not self._misses_a_rise(rival):
                return rival
        return best

    def _with_free_noise(self, plain: Fit) -> Fit:
        noisy = self._following_noise(plain)
        best = self._refined(noisy)
        if noisy.noise:
            best = self._following_noise(best)
            missed = self._misses_a_rise(best)
            bar = best.log_evidence + (-2 if missed else 1) * _NOISE_FIRST
            rough = self._adapted(plain, bar) if missed or not self.has_runs else plain
            wild = missed and np.abs(best.curve.mean(self.sample.X) - self.sample.y).max() > 2 * np.ptp(self.sample.y)
            if not wild and (rough is plain or rough.log_evidence < bar):
                return best
            best = rough
        return self._following_noise(best) if best.log_evidence > plain.log_evidence + _CLEAR_GAIN else best

    def _misses_a_rise(self, fit: Fit) -> bool:
        """What is left on one side of the curve is no noise."""
        residuals = self.sample.y - fit.curve.mean(self.sample.X)
        return bool(abs(residuals.sum()) > 0.6 * np.abs(residuals).sum())

    def _refined(self, fit: Fit) -> Fit:
        """With seasons or local roughness, or both."""
        seasonal = self._seasonal(fit)
        if self.has_runs and not fit.noise:  # σ looks like 0 along them, so all other noise would pass for roughness.
            return seasonal
        best = self._adapted(seasonal)
        if seasonal is fit:
            return best
        return max(best, self._adapted(fit, best.log_evidence), key=lambda each: each.log_evidence)

    def _seasonal(self, fit: Fit) -> Fit:
        if not self.seasonal or not isinstance(fit.series, Splines):
            return fit
        best, bar, distinct = fit, fit.log_evidence + _CLEAR_GAIN, self.sample.X[np.diff(self.groups, prepend=-1) > 0]
        for growth in dict.fromkeys([0.0, self.growth]):
            seasonal = self._with_seasons(fit.series, fit.noise, likely_cycles(fit.series, distinct, growth), growth)
            while seasonal and len(cycles := seasonal.cycles) > 1 and cycles[0] < _SLOW:  # It may be mere trend.
                fewer = self._with_seasons(fit.series, fit.noise, cycles[1:], growth)
                if not fewer or fewer.log_evidence < seasonal.log_evidence - _CLEAR_GAIN:
                    break
                seasonal = fewer
            if seasonal and seasonal.log_evidence > bar:
                best, bar = seasonal, seasonal.log_evidence
        return best

    def _shrunk(self, series: Series, noise: NoiseProfile | None, prior: Prior, penalty: float = 0.0) -> Fit:
        x, y, weights = series.x, series.y, series.weights
        sharing = log_odds_along(x, y, weights, self.groups, self.wary)
        fit = LeastSquares(series.z, series.d, self.sample.y, y - series.fitted, weights, self.groups, sharing, penalty)
        shrinkage = shrink(fit, self.rule, prior, sigma := noise.sigma if noise else self.sample.sigma)
        if (
            self.has_runs
            and not (sigma or noise or self.rule == "none")
            and shrinkage.posterior.sigma**2 < self.least_noise
        ):
            shrinkage = shrink(fit, self.rule, prior, self.least_noise**0.5)
        return Fit(series, shrinkage, noise)

    def _better(self, rivals: list[Series], noise: NoiseProfile | None) -> Fit:
        fits = [self._shrunk(series, noise, self.prior) for series in rivals]
        return fits[-1] if fits[-1].log_evidence > fits[0].log_evidence + _CLEAR_GAIN else fits[0]

    def _with_seasons(self, splines: Splines, noise: NoiseProfile | None, cycles: Array, growth: float) -> Fit | None:
        """The waves and the spline take turns. Waves that are not clear are dropped, and there may be none left."""
        if not len(cycles):
            return None
        design, quick = WaveDesign(splines, cycles, growth), self.prior._replace(shares=(1.0,))
        kept, noise_var = 1.0 * (np.arange(len(splines.z)) < cycles.min()), 1e-6
        for prior in (quick, quick, self.prior):
            seasons = design.given(kept, noise_var)
            if prior is not quick and not (clear := seasons.clear).all():
                return self._with_seasons(splines, noise, cycles[clear], growth)
            # β's prior joins the residuals, as in ridge regression. Otherwise σ would not count the waves' terms.
            penalty = noise_var * float(np.sum(seasons.beta**2 / seasons.prior_var))
            fit = self._shrunk(splines.but(y=splines.y - design.columns @ seasons.beta), noise, prior, penalty)
            kept, noise_var = fit.kept, max(fit.shrinkage.posterior.sigma, _EXACT) ** 2
        return replace(fit, seasons=seasons)

    def _again(self, fit: Fit, noise: NoiseProfile | None, **changes: Array) -> Fit:
        """For the sample's own y, with other `weights` or another `intensity`."""
        if not isinstance(fit.series, Splines):
            return self._better(self.bases(self.sample.y, changes.get("weights", fit.series.weights)), noise)
        splines = fit.series.but(y=self.sample.y, **changes)
        seasonal = fit.seasons and self._with_seasons(splines, noise, fit.cycles, fit.seasons.growth)
        return seasonal or self._shrunk(splines, noise, self.prior)

    def _adapted(self, fit: Fit, rival: float = -np.inf) -> Fit:
        """With local roughness. It gives up once it is unlikely to reach the `rival`'s log evidence."""
        for _ in range(_ADAPTATIONS):
            if not isinstance(fit.series, Splines) or fit.kept.sum() < 4 or fit.shrinkage.posterior.sigma < _EXACT:
                break
            trial = self._again(fit, fit.noise, intensity=fit.series.local_intensity(fit.kept))
            if (gain := trial.log_evidence - fit.log_evidence) > 0:
                fit = trial
            if gain < _LEAST_GAIN or fit.log_evidence + 5 * gain < rival:
                break
        return fit

    def _following_noise(self, fit: Fit) -> Fit:
        (x, y, weights, sigma), groups, (posterior, design_effect, _) = self.sample, self.groups, fit.shrinkage
        if not self.heteroscedastic or sigma or posterior.sigma < _EXACT:
            return fit
        residuals, share = y - fit.curve.mean(x), np.ones(len(x))
        if design_effect**2 > len(x) / (groups[-1] + 1):  # Tied rows are then more like one row than like many.
            residuals, share = group_means(residuals, weights, groups), 1 / np.bincount(groups)[groups]
        df = np.maximum(share - fit.curve.variance(x) * fit.series.weights / posterior.noise_var, 0.1 * share)
        if noise := noise_profile(x, weights * share * residuals**2, df, groups, self.least_noise):
            weights = weights / noise(x)
        if np.abs(np.log(weights / fit.series.weights)).max() < 0.2 and bool(noise) == bool(fit.noise):
            return fit
        return self._again(fit, noise, weights=weights)


def _overshoot(fit: Fit) -> float:
    """How far a spline leaves the range of y between its knots, if a few outliers make most of that range."""
    y, few = np.sort(fit.series.y), 1 + len(fit.series.y) // 20
    if not isinstance(fit.series, Splines) or fit.seasons or y[-1 - few] - y[few] > np.ptp(y) / 2:
        return 0.0
    knots = fit.series.knots
    between = fit.curve.mean((knots[1:] + knots[:-1]) / 2)
    return float(np.abs(between - between.clip(y.min(), y.max())).max())
