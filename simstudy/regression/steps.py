"""One fit of a curve, and the steps from one fit to another: to seasons, to local roughness, or to changing noise."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simstudy.regression.base import Sample
from simstudy.regression.bases import Polynomials
from simstudy.regression.misfit import Misfit
from simstudy.regression.noise import NoiseProfile, noise_profile
from simstudy.regression.posterior import Prior, widening
from simstudy.regression.seasons import Seasons, WaveDesign
from simstudy.regression.shrinkage import LeastSquares, Rule, Shrinkage, shrink
from simstudy.regression.spline import Curve, Splines
from simstudy.regression.ties import group_means, log_odds_along
from simstudy.validation import Array

Series = Splines | Polynomials
CLEAR_GAIN = 2.0  # In log marginal likelihood, for another kind of fit to replace a plain one.
EXACT = 1e-12  # A σ below this is rounding error.
_LEAST_GAINS = (0.3, 0.3, 0.3, 5, 5, 5, 5, np.inf)  # What each step of local roughness must gain to earn another.
_LONG_TAIL = 20  # So many standard deviations out, a row may still belong to skewed noise.
_COST_OF_TERM = 1.5


@dataclass(frozen=True)
class Fit:
    """`series` was fitted to what the `seasons` leave of y, with weights that follow the `noise`."""

    series: Series
    shrinkage: Shrinkage
    noise: NoiseProfile | None
    seasons: Seasons | None = None
    missed: Misfit | None = None

    @property
    def kept(self) -> Array:
        return self.shrinkage.posterior.weights

    @property
    def sigma(self) -> float:
        return self.shrinkage.posterior.sigma

    @property
    def cycles(self) -> Array:
        """Without the harmonics that were shrunk to next to nothing."""
        if not self.seasons:
            return np.empty(0)
        return np.sort(self.seasons.table[(squares := self.seasons.squares) >= min(6, squares.max()), 0])

    @property
    def rows_after_jumps(self) -> Array:
        series = self.series
        return np.searchsorted(series.x, series.knots[series.jumps + 1] if isinstance(series, Splines) else [])

    @property
    def free(self) -> int:
        """How many terms are not shrunk."""
        return len(self.series.z) - len(self.series.d)

    @cached_property
    def log_evidence(self) -> float:
        costs = sum(part.log_cost for part in (self.seasons, self.noise) if part)
        if len(of_jumps := self.series.z[2 : self.free]):  # A jump has two terms of any size, and may be at any row.
            sizes = np.hypot(of_jumps, 3 * self.sigma)
            costs += np.sum(np.log(sizes) + _COST_OF_TERM + np.log(len(self.series.x)) / 2)
        return self.shrinkage.posterior.log_evidence + float(np.log(self.series.weights).sum()) / 2 - costs

    @property
    def curve(self) -> Curve:
        return self.linear_predictor

    @cached_property
    def linear_predictor(self) -> Curve:
        if self.seasons and isinstance(self.series, Splines):
            return self.seasons.added_to(self.trend, self.series, self.kept)
        return self.trend

    @cached_property
    def trend(self) -> Curve:
        return self.series.curve(self.shrinkage.posterior)

    def with_outliers(self, excess: Array) -> "Fit":
        """What was cut off them counts towards the constant and σ. A gross one counts no more for a quiet stretch."""
        weights, series = self.series.weights, copy(self.series)
        if self.noise:
            quiet = np.sqrt(np.minimum(self.noise(series.x), 1))
            limit = quiet * np.maximum(np.abs(excess), _LONG_TAIL * self.sigma)
            excess = excess.clip(-limit, limit)
        excess, shift = self._as_fitted(excess)
        series.z = np.r_[series.z[0] + shift * weights.sum() ** 0.5, series.z[1:]]
        return replace(self, series=series, shrinkage=self.shrinkage.with_more_noise(weights @ excess**2 / len(excess)))

    def _as_fitted(self, excess: Array) -> tuple[Array, float]:
        """On the scale of the linear predictor, and how far that rises with it."""
        return excess, np.average(excess, weights=self.series.weights)


@dataclass
class Fitter:
    """The sample's x rises."""

    sample: Sample
    groups: Array
    bases: Callable[[Array, Array], list[Series]]  # The rival series for some y and weights.
    rule: Rule
    prior: Prior
    least_noise: float  # It bounds a changing noise variance, and a constant one if y `has_runs` of equal values.
    has_runs: bool
    counts: bool  # Whether y is in whole numbers.
    heteroscedastic: bool
    seeks_seasons: bool
    recorded: Array  # y before any change, in which copies show.
    knots_for: Callable[[Array], Array] | None  # For some y, if the search may choose them.
    wary: bool = False  # Of ties.

    @cached_property
    def starts(self) -> Array:
        """The first rows of ties. Near ties count only where they are common, since a jump may lie in a chance one."""
        tied = self.groups if self.groups[-1] < 0.75 * len(self.groups) else self.sample.X
        return np.flatnonzero(np.diff(tied, prepend=-1))

    @cached_property
    def plain(self) -> Fit:
        return self.better(self.bases(self.sample.y, self.sample.weights), None)

    def _shrunk(self, series: Series, noise: NoiseProfile | None, prior: Prior, penalty: float = 0.0) -> Fit:
        x, y, weights = series.x, series.y, series.weights
        if isinstance(series, Splines) and series.intensity.min() < 1:
            # Low powers would leave the calm stretches rough enough to take up their noise, and σ would fall to 0.
            prior = prior._replace(powers={power: chance for power, chance in prior.powers.items() if power >= 2})
        sharing = log_odds_along(x, y, weights, self.groups, self.wary)
        fit = LeastSquares(series.z, series.d, self.recorded, y - series.fitted, weights, self.groups, sharing, penalty)
        shrinkage = shrink(fit, self.rule, prior, sigma := noise.sigma if noise else self.sample.sigma)
        bounded = self.has_runs and not (sigma or noise or self.rule == "none")
        if bounded and shrinkage.posterior.sigma**2 < self.least_noise:
            shrinkage = shrink(fit, self.rule, prior, self.least_noise**0.5)
        return Fit(series, shrinkage, noise)

    def better(self, rivals: list[Series], noise: NoiseProfile | None) -> Fit:
        fits = [self._shrunk(series, noise, self.prior) for series in rivals]
        return fits[-1] if fits[-1].log_evidence > fits[0].log_evidence + CLEAR_GAIN else fits[0]

    def with_seasons(
        self, splines: Splines, noise: NoiseProfile | None, table: Array, steady: float = 0.0
    ) -> Fit | None:
        """The waves and the spline take turns. Waves that are not clear are dropped, and there may be none left."""
        if not len(table):
            return None
        design, quick = WaveDesign(splines, table), self.prior._replace(shares=(1.0,))
        kept, noise_var = 1.0 * (np.arange(len(splines.z)) < table[:, 0].min() + splines.free - 2), 1e-6
        for prior in (quick, quick, self.prior):
            seasons = design.given(kept, noise_var, steady)
            if prior is not quick and not (clear := seasons.clear).all():
                return self.with_seasons(splines, noise, table[clear])
            # β's prior joins the residuals, as in ridge regression. Otherwise σ would not count the waves' terms.
            penalty = noise_var * float(np.sum(seasons.beta**2 / seasons.prior_var))
            fit = self._shrunk(splines.but(y=splines.y - seasons.at(splines.x)), noise, prior, penalty)
            # Where the waves take most of the rows, σ² would need many turns to settle.
            rows = len(splines.x) / fit.shrinkage.design_effect - fit.free
            settled = (rows * fit.sigma**2 - penalty) / max(rows - seasons.df, rows / 8)
            known = noise.sigma if noise else self.sample.sigma
            kept, noise_var = fit.kept, max(fit.sigma**2 if known else max(settled, fit.sigma**2 / 4), EXACT**2)
        wider = 1 if known else widening(max(round(rows - seasons.df), 3))
        shrinkage = fit.shrinkage.with_noise_at_least(noise_var, wider)
        return replace(fit, seasons=seasons._replace(widening=wider), shrinkage=shrinkage)

    def again(self, fit: Fit, noise: NoiseProfile | None, **changes: Array) -> Fit:
        """For the sample's own y, with other `weights` or another `intensity`."""
        if not isinstance(fit.series, Splines):
            return self.better(self.bases(self.sample.y, changes.get("weights", fit.series.weights)), noise)
        splines = fit.series.but(y=self.sample.y, **changes)
        seasonal = fit.seasons and self.with_seasons(splines, noise, fit.seasons.table, fit.seasons.steady)
        return seasonal or self._shrunk(splines, noise, self.prior)

    def adapted(self, fit: Fit, rival: float = -np.inf) -> Fit:
        """With local roughness. It gives up once it is unlikely to reach the `rival`'s log evidence."""
        for least_gain in _LEAST_GAINS:
            if not isinstance(fit.series, Splines) or fit.kept[fit.free :].sum() < 2 or fit.sigma < EXACT:
                break
            trial = self.again(fit, fit.noise, intensity=fit.series.local_intensity(fit.kept))
            if (gain := trial.log_evidence - fit.log_evidence) > 0:
                fit = trial
            if gain < least_gain or fit.log_evidence + 5 * gain < rival:
                break
        return fit

    def following_noise(self, fit: Fit) -> Fit:
        (x, y, weights, sigma), groups, (posterior, design_effect, _) = self.sample, self.groups, fit.shrinkage
        if not self.heteroscedastic or sigma or posterior.sigma < EXACT:
            return fit
        residuals, share = y - fit.curve.mean(x), np.ones(len(x))
        if design_effect**2 > len(x) / (groups[-1] + 1):  # Tied rows are then more like one row than like many.
            residuals, share = group_means(residuals, weights, groups), 1 / np.bincount(groups)[groups]
        df = np.maximum(share - fit.curve.variance(x) * fit.series.weights / posterior.noise_var, 0.1 * share)
        if noise := noise_profile(x, np.sqrt(weights * share) * residuals, df, groups, self.least_noise):
            weights = weights / noise(x)
        if np.abs(np.log(weights / fit.series.weights)).max() < 0.2 and bool(noise) == bool(fit.noise):
            return fit
        return self.again(fit, noise, weights=weights)
