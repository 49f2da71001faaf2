"""Smoothing on one predictor by an ordered, shrunk orthogonal series (Section 2.6)."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from simstudy._numerics.blas import one_blas_thread
from simstudy.regression.axes import Axis, logarithmic_if_crowded
from simstudy.regression.base import Sample, ShrinkageRegressor
from simstudy.regression.bases import Polynomials
from simstudy.regression.knots import spread_out, well_spaced, with_fine_features
from simstudy.regression.logarithmic import LogFit
from simstudy.regression.search import best_fit
from simstudy.regression.seasonal import or_seasonal
from simstudy.regression.shrinkage import Rule
from simstudy.regression.spline import SMOOTH, STIFF, Splines
from simstudy.regression.steps import CLEAR_GAIN, Fitter, Series
from simstudy.regression.ties import groups_along, starts_of_ties
from simstudy.validation import Array, InputError, Natural, checked

Basis = Literal["spline", "cosine", "polynomial"]
_USUAL_TERMS = {"spline": 399, "cosine": 256, "polynomial": 64}
_MOST_TERMS = 2000
_USUAL_STORAGE, _MOST_STORAGE = 4 * 10**7, 10**8  # Polynomials times distinct values of x.
_UNSEEN_STEPS = 8  # The least noise variance is as if so many rows were off by one step of y.


class SeriesRegressor(ShrinkageRegressor):
    """A smoother for one predictor, with nothing to tune.

    Parameters
    ----------
    basis : "spline", "cosine" or "polynomial". Each is made orthonormal over the observations.
    rule : "bayes" integrates over the weights and σ. "isotonic" and "deaton" are the paper's rules, which
        plug them in. "none" is least squares, and needs a `degree`.
    degree : the number of terms after the constant; for splines, at most that many.
    sigma : the noise standard deviation of a row of weight 1, if known.
    heteroscedastic : let the noise level change along x, where the data show that it does.
        It applies to the rule "bayes" when σ is unknown.
    seasonal : add sine waves to a spline, where the data show them. It applies to the rule "bayes".

    Attributes
    ----------
    intercept_, coef_, coef_std_ : the mean of y, and the posterior mean and sd of each orthonormal term.
    canonical_coef_, weights_ : the least-squares coefficients, and the kept fraction of each.
    axis_ : "x", "log x" or "rank", the scale on which the series runs.
    link_ : "identity", or "log" if the curve is exp of a spline. `intercept_` is then the mean of the log curve.
    heteroscedastic_ : whether the noise level was found to change. `sigma_` is then its root mean square.
    periods_ : those of the sine waves, longest first and in the unit of x. `coef_` is then the trend's.
    jumps_ : where the curve jumps or its season changes, each midway between two neighbouring x.
    sigma_, effective_df_, rss_
    """

    def __init__(
        self,
        basis: Basis = "spline",
        *,
        rule: Rule = "bayes",
        degree: int | None = None,
        sigma: float | None = None,
        heteroscedastic: bool = True,
        seasonal: bool = True,
    ) -> None:
        self.basis = basis
        self.rule = rule
        self.degree = degree
        self.sigma = sigma
        self.heteroscedastic = heteroscedastic
        self.seasonal = seasonal

    @one_blas_thread()  # On these small matrices, NumPy's and SciPy's threads only get in each other's way.
    def _fit(self, X: Array, y: Array, weights: Array) -> None:
        checked("basis", self.basis, Basis)
        if self.rule == "none" and self.degree is None:
            raise InputError('rule="none" needs a degree: with every term, least squares interpolates the noise')
        design, response, weights, sigma = self._sample(X, y, weights)
        if design.shape[1] != 1:
            raise InputError(f"SeriesRegressor takes one predictor, and X has {design.shape[1]}; use SpectralRegressor")
        self._y_map = np.array(self._y_mean), np.array(self._y_unit)
        given = design[order := np.argsort(design[:, 0]), 0]
        self._axis, fitter = self._on_best_axis(Sample(given, response[order], weights[order], sigma))
        x, response, weights, _ = fitter.sample
        may_be_log = self.heteroscedastic and self.basis == "spline" and not sigma
        fit = best_fit(fitter, -self._y_mean / self._y_unit if may_be_log else None)

        self._record(fit.shrinkage, fit.series.z)
        self._curve, self._noise, self._missed = fit.curve, fit.noise, fit.missed
        self.axis_ = "log x" if self._axis.knee else fit.series.axis
        self.periods_ = 2 * self._axis.half_range / fit.cycles
        after = np.union1d(fit.rows_after_jumps, np.searchsorted(x, fit.seasons.changes if fit.seasons else []))
        self.jumps_ = given[after - 1] / 2 + given[after] / 2
        self.link_ = "log" if (logarithmic := isinstance(fit, LogFit)) else "identity"
        self.heteroscedastic_ = bool(fit.noise and not (fit.noise.along and np.ptp(np.log(fit.noise(x))) < 1))
        self.effective_df_ += fit.seasons.df if fit.seasons else 0
        constant = fit.series.z[0] / fit.series.weights.sum() ** 0.5
        self.intercept_ = constant + np.log(self._y_unit) if logarithmic else self._y_mean + self._y_unit * constant
        self.coef_ = self.weights_ * self.canonical_coef_
        self.coef_std_ = self._y_unit * np.sqrt(self._posterior.variance_of(np.eye(len(fit.series.z))))[1:]
        fitted = fit.series.fitted if self.rule == "none" else fit.curve.mean(x)
        self.rss_ = float(weights @ (response - fitted) ** 2) * self._sigma_unit * self._sigma_unit

    def noise_std(self, X: ArrayLike) -> Array:
        """The noise standard deviation at each x, for a row of weight 1."""
        x = self._axis(self._new_rows(X)[:, 0])
        return self.sigma_ * np.sqrt(self._noise(x) if self._noise else np.ones(len(x)))

    def _on_best_axis(self, sample: Sample) -> tuple[Axis, Fitter]:
        """Over doses that rise tenfold, a spline in x itself swings wide between the highest."""
        linear = Axis.linear(sample.X)
        fitter = self._fitter(sample._replace(X=linear(sample.X)))
        if self.basis != "spline" or self.rule == "none" or not (axis := logarithmic_if_crowded(linear, sample.X)):
            return linear, fitter
        rival = replace(self._fitter(sample._replace(X=axis(sample.X))), seeks_seasons=False)
        own = or_seasonal(fitter, fitter.plain)
        swings = np.ptp(own.curve.mean(np.linspace(0, 1, 200))) > 1.25 * np.ptp(sample.y)
        return (axis, rival) if swings or rival.plain.log_evidence > own.log_evidence + CLEAR_GAIN else (linear, fitter)

    def _fitter(self, sample: Sample) -> Fitter:
        x, y, weights, _ = sample
        # Runs of equal counts look free of noise. Yet the next could differ by a step, and a lone one is no peak.
        values, counts = np.unique(y, return_counts=True)
        has_runs, step = bool(max(3, len(x) / 10) < counts.max() < len(x)), np.diff(values).min(initial=2)
        if has_runs:  # A rate's step is one count, over the exposure that is its weight.
            steps = np.abs(y - values[counts.argmax()]) * weights
            step = max(step, steps[steps > 0].min())
        given = self._y_mean + self._y_unit * values
        (terms, knots), free = self._terms_and_knots(sample), self.rule == "bayes" and self.degree is None
        return Fitter(
            sample,
            groups_along(x),
            partial(self._bases, x, terms, knots),
            self.rule,
            prior=STIFF if counts.max() > max(len(x) / 3, 5) else SMOOTH,
            least_noise=_UNSEEN_STEPS / len(x) * step**2,
            has_runs=has_runs,
            counts=np.allclose(given, given.round(), 0, 1e-9 * min(self._y_unit, 1e6)),
            heteroscedastic=self.heteroscedastic,
            seeks_seasons=self.seasonal,
            recorded=y,
            knots_for=partial(self._knots_for, sample) if free and len(knots) else None,
        )

    def _bases(self, x: Array, terms: int, knots: Array, y: Array, weights: Array) -> list[Series]:
        if len(knots):
            return [Splines(x, y, weights, knots)]
        axes = ("x", "rank") if self.rule != "none" and terms > 1 else ("x",)
        cosine, bounded = self.basis == "cosine", self.degree is None
        return [Polynomials(x, y, weights, cosine, axis, terms, bounded) for axis in axes]

    def _knots_for(self, sample: Sample, y: Array) -> Array:
        return self._terms_and_knots(sample._replace(y=y))[1]

    def _terms_and_knots(self, sample: Sample) -> tuple[int, Array]:
        """Only splines have knots."""
        x, y, weights, _ = sample
        apart = x[starts := np.flatnonzero(starts_of_ties(x))]
        distinct, spline = 1 + int(np.count_nonzero(np.diff(x))), self.basis == "spline"
        degree = checked("degree", self.degree, Natural | None)
        most = min(distinct - 1, _MOST_TERMS, _MOST_TERMS if spline else _MOST_STORAGE // distinct)
        if degree is not None and degree > most:
            raise InputError(f"degree={degree} is not allowed: with {distinct} distinct x it can be at most {most}")
        terms = min(len(apart) - 1, _USUAL_TERMS[self.basis]) if degree is None else degree
        if spline and terms:
            at = spread_out(apart, terms + 1)
            return terms, well_spaced(apart[at if degree else with_fine_features(at, x, y, weights, starts)], x)
        return min(terms, _USUAL_STORAGE // distinct) if degree is None else terms, np.empty(0)

    def _mean(self, X: Array) -> Array:
        return self._y_map[0] + self._y_map[1] * self._curve.mean(self._axis(X[:, 0]))

    def _variance(self, X: Array) -> Array:
        variance = np.maximum(self._curve.variance(x := self._axis(X[:, 0])), 0)
        variance = variance * self._noise(x, doubt=0.5) / self._noise(x) if self._noise else variance
        return variance + self._missed(x) if self._missed else variance

    def _relative_noise(self, X: Array) -> Array | float:
        if not (self._noise or self._missed):
            return 1.0
        x = self._axis(X[:, 0])
        noise = self._noise(x, doubt=0.5) if self._noise else 1.0
        # What the curve missed went into σ too, and must not count twice.
        return np.maximum(noise - self._missed(x) / self._noise_var, 0.1 * noise) if self._missed else noise
