"""Smoothing on one predictor by an ordered, shrunk orthogonal series (Section 2.6)."""

from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from simstudy.checks import Array, InputError, Natural, checked
from simstudy.regression.base import Sample, ShrinkageRegressor
from simstudy.regression.bases import Polynomials
from simstudy.regression.noise import NoiseProfile, noise_profile
from simstudy.regression.shrinkage import LeastSquares, Rule, Shrinkage, shrink
from simstudy.regression.spline import SMOOTH, Curve, Splines, density, knots_among, starts_of_ties

Basis = Literal["spline", "cosine", "polynomial"]
_USUAL_TERMS = {"spline": 399, "cosine": 256, "polynomial": 64}
_MOST_TERMS = 2000
_USUAL_STORAGE, _MOST_STORAGE = 4 * 10**7, 10**8  # Polynomials times distinct values of x.
_REWEIGHTINGS = 2
_LOG_ODDS_OF_X = 1.0  # Against its rank.


class _Fit(NamedTuple):
    series: Splines | Polynomials
    least_squares: LeastSquares
    shrinkage: Shrinkage
    curve: Curve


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

    Attributes
    ----------
    intercept_, coef_, coef_std_ : the mean of y, and the posterior mean and sd of each orthonormal term.
    canonical_coef_, weights_ : the least-squares coefficients, and the kept fraction of each.
    axis_ : "x" or "rank", the scale on which the series runs.
    heteroscedastic_ : whether the noise level was found to change. `sigma_` is then its root mean square.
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
    ) -> None:
        self.basis = basis
        self.rule = rule
        self.degree = degree
        self.sigma = sigma
        self.heteroscedastic = heteroscedastic

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Row i has noise variance σ²/sample_weight[i]."""
        checked("basis", self.basis, Basis)
        if self.rule == "none" and self.degree is None:
            raise InputError('rule="none" needs a degree: with every term, least squares interpolates the noise')
        design, response, weights, sigma = self._prepare(X, y, sample_weight)
        if design.shape[1] != 1:
            raise InputError(f"SeriesRegressor takes one predictor, and X has {design.shape[1]}; use SpectralRegressor")
        self._ends = design.min(), design.max()
        order = np.argsort(x := self._on_unit_interval(design))
        x, response, weights = x[order], response[order], weights[order]
        sample, starts = Sample(x, response, weights, sigma), starts_of_ties(x)

        fit = self._fit_once(sample, starts)
        self._noise: NoiseProfile | None = None
        for _ in range(_REWEIGHTINGS if self.heteroscedastic and self.rule == "bayes" and not sigma else 0):
            if (noise := _noise_left_by(fit, x, weights)) is None:
                break
            self._noise = noise
            fit = self._fit_once(sample._replace(weights=weights / noise(x)), starts)

        self._record(fit.shrinkage, fit.series.z)
        self._curve, self.axis_, self.heteroscedastic_ = fit.curve, fit.series.axis, self._noise is not None
        self.intercept_ = self._y_mean + self._y_unit * np.average(response, weights=fit.least_squares.weights)
        self.coef_ = self.weights_ * self.canonical_coef_
        self.coef_std_ = self._y_unit * np.sqrt(self._posterior.variance_of(np.eye(len(fit.series.z))))[1:]
        fitted = fit.series.fitted if self.rule == "none" else fit.curve.mean(x)
        self.rss_ = float(weights @ (response - fitted) ** 2) * self._sigma_unit * self._sigma_unit
        return self

    def noise_std(self, X: ArrayLike) -> Array:
        """The noise standard deviation at each x, for a row of weight 1."""
        x = self._on_unit_interval(self._new_rows(X))
        return self.sigma_ * np.sqrt(self._noise(x) if self._noise else np.ones(len(x)))

    def _fit_once(self, sample: Sample, starts: Array) -> _Fit:
        fits = []
        for series in self._candidates(sample, starts):
            fit = LeastSquares(series.z, series.d, sample.y - series.fitted, sample.weights, np.cumsum(starts) - 1)
            shrinkage = shrink(fit, self.rule, SMOOTH, sample.sigma)
            fits.append(_Fit(series, fit, shrinkage, series.curve(shrinkage.posterior)))
        return max(fits, key=lambda fit: fit.shrinkage.posterior.log_evidence + _LOG_ODDS_OF_X * (fit.series.axis == "x"))

    def _candidates(self, sample: Sample, starts: Array) -> list[Splines | Polynomials]:
        x, y, weights, _ = sample
        distinct, spline = 1 + int(np.count_nonzero(np.diff(x))), self.basis == "spline"
        degree = checked("degree", self.degree, Natural | None)
        most = min(distinct - 1, _MOST_TERMS, _MOST_TERMS if spline else _MOST_STORAGE // distinct)
        if degree is not None and degree > most:
            raise InputError(f"degree={degree} is not allowed: with {distinct} distinct x it can be at most {most}")
        terms = min(most, _USUAL_TERMS[self.basis]) if degree is None else degree
        axes = ("x", "rank") if self.rule != "none" and terms > 1 else ("x",)
        if spline and terms:
            knots = knots_among(x[starts], terms + 1)
            return [Splines(x, y, weights, knots, axis) for axis in axes if axis == "x" or density(x, knots).min() < 0.15]
        if degree is None:
            terms = min(terms, _USUAL_STORAGE // distinct, int(starts.sum()) - 1)
        return [Polynomials(x, y, weights, self.basis == "cosine", axis, terms, degree is None) for axis in axes]

    def _on_unit_interval(self, X: Array) -> Array:
        low, high = self._ends
        with np.errstate(over="ignore"):
            return np.clip((X[:, 0] / 2 - low / 2) / ((high / 2 - low / 2) or np.inf), -1e50, 1e50)

    def _mean(self, X: Array) -> Array:
        return self._y_mean + self._y_unit * self._curve.mean(self._on_unit_interval(X))

    def _variance(self, X: Array) -> Array:
        return np.maximum(self._curve.variance(self._on_unit_interval(X)), 0)

    def _relative_noise(self, X: Array) -> Array | float:
        return self._noise(self._on_unit_interval(X), doubt=0.5) if self._noise else 1.0


def _noise_left_by(fit: _Fit, x: Array, weights: Array) -> NoiseProfile | None:
    (posterior, design_effect), rows = fit.shrinkage, fit.least_squares
    if posterior.sigma < 1e-12:
        return None
    rows = rows._replace(residuals=rows.residuals + fit.series.fitted - fit.curve.mean(x))
    leverage = fit.curve.variance(x) * rows.weights / posterior.noise_var
    residuals, share = rows.residuals, np.ones(len(x))
    if design_effect > 1:  # Tied rows then count as one.
        residuals, share = rows.group_residuals(), 1 / np.bincount(rows.groups)[rows.groups]
    return noise_profile(x, weights * share * residuals**2, np.maximum(share - leverage, 0.1 * share), rows.groups)
