"""Smoothing on one predictor by an ordered, shrunk orthogonal series (Section 2.6)."""

from dataclasses import replace
from functools import partial
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from simstudy.blas import one_blas_thread
from simstudy.checks import Array, InputError, Natural, checked
from simstudy.regression.base import Sample, ShrinkageRegressor
from simstudy.regression.bases import Polynomials
from simstudy.regression.knots import spread_out, well_spaced, with_fine_features
from simstudy.regression.logarithmic import LogFit
from simstudy.regression.search import best_fit
from simstudy.regression.shrinkage import Rule
from simstudy.regression.spline import SMOOTH, STIFF, Splines
from simstudy.regression.steps import CLEAR_GAIN, Fitter, Series
from simstudy.regression.ties import groups_along, starts_of_ties

Basis = Literal["spline", "cosine", "polynomial"]
_USUAL_TERMS = {"spline": 399, "cosine": 256, "polynomial": 64}
_MOST_TERMS = 2000
_USUAL_STORAGE, _MOST_STORAGE = 4 * 10**7, 10**8  # Polynomials times distinct values of x.
_UNSEEN_STEPS = 8  # The least noise variance is as if so many rows were off by one step of y.
_CROWDED = 0.008, 0.04  # If the lower quartile and the median of the distinct x are so low, log x may suit better.


def _stretched(x: Array, knee: float) -> Array:
    """Like log x above the knee, but defined everywhere. It keeps 0 and 1."""
    return np.arcsinh(x / knee) / np.arcsinh(1 / knee)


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
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Row i has noise variance σ²/sample_weight[i]."""
        checked("basis", self.basis, Basis)
        if self.rule == "none" and self.degree is None:
            raise InputError('rule="none" needs a degree: with every term, least squares interpolates the noise')
        design, response, weights, sigma = self._prepare(X, y, sample_weight)
        if design.shape[1] != 1:
            raise InputError(f"SeriesRegressor takes one predictor, and X has {design.shape[1]}; use SpectralRegressor")
        low, high = float(design.min()) / 2, float(design.max()) / 2
        width = (high - low) or np.inf
        # NumPy takes arrays sooner than floats, which counts in a short prediction.
        self._x_map = tuple(map(np.array, (0.5, low, -1e50 * width, 1e50 * width, width)))
        self._y_map = np.array(self._y_mean), np.array(self._y_unit)
        self._knee = 0.0
        order = np.argsort(x := self._on_unit_interval(design))
        fitter = self._on_best_axis(Sample(x[order], response[order], weights[order], sigma))
        x, response, weights, _ = fitter.sample
        may_be_log = self.heteroscedastic and self.basis == "spline" and not sigma
        fit = best_fit(fitter, -self._y_mean / self._y_unit if may_be_log else None)

        self._record(fit.shrinkage, fit.series.z)
        self._curve, self._noise, self.axis_ = fit.curve, fit.noise, "log x" if self._knee else fit.series.axis
        self.periods_ = 2 * width / fit.cycles
        self.link_ = "log" if (logarithmic := isinstance(fit, LogFit)) else "identity"
        self.heteroscedastic_ = bool(fit.noise and not (fit.noise.along and np.ptp(np.log(fit.noise(x))) < 1))
        self.effective_df_ += fit.seasons.df if fit.seasons else 0
        constant = fit.series.z[0] / fit.series.weights.sum() ** 0.5
        self.intercept_ = constant + np.log(self._y_unit) if logarithmic else self._y_mean + self._y_unit * constant
        self.coef_ = self.weights_ * self.canonical_coef_
        self.coef_std_ = self._y_unit * np.sqrt(self._posterior.variance_of(np.eye(len(fit.series.z))))[1:]
        fitted = fit.series.fitted if self.rule == "none" else fit.curve.mean(x)
        self.rss_ = float(weights @ (response - fitted) ** 2) * self._sigma_unit * self._sigma_unit
        return self

    def noise_std(self, X: ArrayLike) -> Array:
        """The noise standard deviation at each x, for a row of weight 1."""
        x = self._on_unit_interval(self._new_rows(X))
        return self.sigma_ * np.sqrt(self._noise(x) if self._noise else np.ones(len(x)))

    def _on_best_axis(self, sample: Sample) -> Fitter:
        """Over doses that rise tenfold, a spline in x itself swings wide between the highest."""
        fitter, distinct = self._fitter(sample), np.unique(sample.X)
        crowded = len(distinct) > 3 and np.all(distinct[[len(distinct) // 4, (len(distinct) - 1) // 2]] <= _CROWDED)
        if self.basis != "spline" or self.rule == "none" or not crowded:
            return fitter
        knee = max(distinct[1 + len(distinct) // 20] / 2, 1e-100)
        rival = replace(self._fitter(sample._replace(X=_stretched(sample.X, knee))), seeks_seasons=False)
        own = fitter.seasonal(fitter.plain())
        swings = np.ptp(own.curve.mean(np.linspace(0, 1, 200))) > 1.5 * np.ptp(sample.y)
        if not swings and rival.plain().log_evidence <= own.log_evidence + CLEAR_GAIN:
            return fitter
        self._knee = knee
        return rival

    def _fitter(self, sample: Sample) -> Fitter:
        x, y, weights, _ = sample
        # Runs of equal counts look free of noise. Yet the next could differ by a step, and a lone one is no peak.
        values, counts = np.unique(y, return_counts=True)
        has_runs, step = bool(max(3, len(x) / 10) < counts.max() < len(x)), np.diff(values).min(initial=2)
        if has_runs:  # A rate's step is one count, over the exposure that is its weight.
            steps = np.abs(y - values[counts.argmax()]) * weights
            step = max(step, steps[steps > 0].min())
        given = self._y_mean + self._y_unit * values
        return Fitter(
            sample,
            groups_along(x),
            partial(self._bases, x, *self._terms_and_knots(sample)),
            self.rule,
            prior=STIFF if counts.max() > max(len(x) / 3, 5) else SMOOTH,
            least_noise=_UNSEEN_STEPS / len(x) * step**2,
            has_runs=has_runs,
            counts=np.allclose(given, given.round(), 0, 1e-9 * min(self._y_unit, 1e6)),
            heteroscedastic=self.heteroscedastic,
            seeks_seasons=self.seasonal,
            recorded=y,
        )

    def _bases(self, x: Array, terms: int, knots: Array, y: Array, weights: Array) -> list[Series]:
        if len(knots):
            return [Splines(x, y, weights, knots)]
        axes = ("x", "rank") if self.rule != "none" and terms > 1 else ("x",)
        cosine, bounded = self.basis == "cosine", self.degree is None
        return [Polynomials(x, y, weights, cosine, axis, terms, bounded) for axis in axes]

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

    def _on_unit_interval(self, X: Array) -> Array:
        """Halving first, and stopping 10⁵⁰ ranges away, keeps every step finite."""
        half, low, least, most, width = self._x_map
        x = np.minimum(np.maximum(X[:, 0] * half - low, least), most) / width
        return _stretched(x, self._knee) if self._knee else x

    def _mean(self, X: Array) -> Array:
        return self._y_map[0] + self._y_map[1] * self._curve.mean(self._on_unit_interval(X))

    def _variance(self, X: Array) -> Array:
        variance = np.maximum(self._curve.variance(x := self._on_unit_interval(X)), 0)
        return variance * self._noise(x, doubt=0.5) / self._noise(x) if self._noise else variance

    def _relative_noise(self, X: Array) -> Array | float:
        return self._noise(self._on_unit_interval(X), doubt=0.5) if self._noise else 1.0
