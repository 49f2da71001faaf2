"""Smoothing on one predictor by an ordered, shrunk orthogonal series (Section 2.6)."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from simstudy.checks import Array, InputError, Natural, checked
from simstudy.regression.base import ShrinkageRegressor
from simstudy.regression.bases import AtKnots, Grouped, Polynomials, RankCosines, half_turn, straight
from simstudy.regression.curve import Curve, StrongTerms
from simstudy.regression.shrinkage import Rule, Shrinkage, shrink

Basis = Literal["cosine", "polynomial"]
_MOST_TERMS = {"cosine": 256, "polynomial": 64}
_USUAL_STORAGE, _MOST_STORAGE = 4 * 10**7, 10**8  # Terms times distinct values of x.


class SeriesRegressor(ShrinkageRegressor):
    """A smoother for one predictor, with nothing to tune.

    Cosines are tried both in x and in its rank, and generalised cross-validation picks one. Between
    data points the series is used only where the data pin it down; elsewhere the fitted values are
    interpolated. Beyond the data a clear trend is continued a short way, and then held.

    Parameters
    ----------
    basis : "cosine", or "polynomial" for polynomials orthonormal over the design points.
    rule : "isotonic" empirical Bayes, "deaton", or "none" for least squares, which needs a `degree`.
    degree : the number of terms after the constant. By default, as many as the data allow.
    sigma : the noise standard deviation, if known.

    Attributes
    ----------
    intercept_, coef_ : the mean of y, and the shrunk coefficient of each orthonormal term.
    canonical_coef_, weights_ : the least-squares coefficients, and the kept fraction of each.
    axis_ : "x" or "rank", the scale on which the series runs.
    sigma_, effective_df_, rss_
    """

    def __init__(
        self, basis: Basis = "cosine", *, rule: Rule = "isotonic", degree: int | None = None, sigma: float | None = None
    ) -> None:
        self.basis = basis
        self.rule = rule
        self.degree = degree
        self.sigma = sigma

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        checked("basis", self.basis, Basis)
        if checked("rule", self.rule, Rule) == "none" and self.degree is None:
            raise InputError('rule="none" needs a degree: with every term, least squares interpolates the noise')
        design, response, sigma = self._prepare(X, y)
        if design.shape[1] != 1:
            raise InputError(f"SeriesRegressor takes one predictor, and X has {design.shape[1]}; use SpectralRegressor")
        self._ends = design.min(), design.max()
        data = _grouped(self._on_unit_interval(design), response)

        fits = [_Fit.of(series, data, self.rule, sigma) for series in self._candidates(data)]
        series, shrinkage, at_knots, rss, _ = fits[-1] if fits[-1].score < fits[0].score * (1 - 1e-9) else fits[0]
        self._record(shrinkage, series.canonical.z)
        self.axis_, self.rss_ = series.axis, rss * self._y_unit**2
        self.intercept_, self.coef_ = self._y_mean, self.weights_ * self.canonical_coef_

        strong = None
        if series.recurrence is not None:
            weights = self.weights_ * (self.weights_ >= 0.5)
            strong = StrongTerms(series.recurrence, weights * series.canonical.z, weights, series.at_knots(weights))
        ceiling = max(1.0, float(np.var(response)) / max(shrinkage.sigma**2, 1e-200))
        self._curve = Curve(data.x, at_knots, strong, shrinkage.sigma, ceiling)
        return self

    def _on_unit_interval(self, X: Array) -> Array:
        low, high = self._ends
        with np.errstate(over="ignore"):
            return np.clip((X[:, 0] / 2 - low / 2) / ((high / 2 - low / 2) or 1), -1, 2)

    def _candidates(self, data: Grouped) -> Iterator[Polynomials | RankCosines]:
        k = len(data.x)
        degree = checked("degree", self.degree, Natural | None)
        if degree is not None and degree > (most := min(k - 1, _MOST_STORAGE // k)):
            raise InputError(f"degree={degree} is not allowed: with {k} distinct values of x it can be at most {most}")
        usual = min(k - 1, _MOST_TERMS[self.basis], _USUAL_STORAGE // k)
        yield Polynomials(data, half_turn if self.basis == "cosine" else straight, usual if degree is None else degree)
        if self.basis == "cosine" and self.rule != "none" and k > 2:
            yield RankCosines(data, k - 1 if degree is None else degree)

    def _mean_and_leverage(self, X: Array, with_leverage: bool) -> tuple[Array, Any]:
        values, leverage = self._curve(self._on_unit_interval(X))
        return self._y_mean + self._y_unit * values, leverage


class _Fit(NamedTuple):
    series: Polynomials | RankCosines
    shrinkage: Shrinkage
    at_knots: AtKnots
    rss: float
    score: float  # Of generalised cross-validation.

    @classmethod
    def of(cls, series: Polynomials | RankCosines, data: Grouped, rule: Rule, sigma: float | None) -> "_Fit":
        shrinkage = shrink(series.canonical, rule, sigma)
        at_knots = series.at_knots(shrinkage.weights)
        rss = data.rss(at_knots.fitted)
        return cls(series, shrinkage, at_knots, rss, rss / max(data.size - 1 - shrinkage.stein_df, 0.5) ** 2)


def _grouped(x: Array, y: Array) -> Grouped:
    distinct, group, counts = np.unique(x, return_inverse=True, return_counts=True)
    means = np.bincount(group, y) / counts
    return Grouped(distinct, counts.astype(np.float64), means, float(np.sum((y - means[group]) ** 2)))
