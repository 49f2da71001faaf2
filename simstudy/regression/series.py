"""Smoothing on one predictor by an ordered, shrunk orthogonal series (Section 2.6)."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from simstudy.checks import Array, InputError, Natural, checked
from simstudy.regression.base import ShrinkageRegressor
from simstudy.regression.bases import Grouped, Polynomials, RankCosines, half_turn, straight
from simstudy.regression.shrinkage import Rule, shrink

Basis = Literal["cosine", "polynomial"]
_MOST_TERMS = {"cosine": 256, "polynomial": 64}
_USUAL_STORAGE, _MOST_STORAGE = 4 * 10**7, 10**8  # Terms times distinct values of x.


class SeriesRegressor(ShrinkageRegressor):
    """A smoother for one predictor, with nothing to tune.

    Cosines are tried both in x and in its rank, and generalised cross-validation picks one. Between
    data points a term is used only if the data pin it down there; later terms are interpolated
    linearly. Beyond the data the prediction is constant.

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

        best = np.inf
        for index, series in enumerate(self._candidates(data)):
            shrinkage = shrink(series.canonical, self.rule, sigma)
            at_knots = series.at_knots(shrinkage.weights)
            rss = data.rss(at_knots.fitted)
            score = rss / max(data.size - 1 - shrinkage.stein_df, 0.5) ** 2
            if index == 0 or score < best * (1 - 1e-9):
                best, self._at_knots, self._recurrence, self.axis_ = score, at_knots, series.recurrence, series.axis
                self._record(shrinkage, series.canonical.z)
                self.rss_ = rss * self._y_unit**2
        self._knots = data.x
        self._unexplained = float(np.var(response)) * (self._y_unit / self.sigma_) ** 2 if self.sigma_ else 1.0
        self.intercept_, self.coef_ = self._y_mean, self.weights_ * self.canonical_coef_
        return self

    def _on_unit_interval(self, X: Array) -> Array:
        low, high = self._ends
        return (np.clip(X[:, 0], low, high) / 2 - low / 2) / ((high / 2 - low / 2) or 1)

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
        x = self._on_unit_interval(X)
        mean = self._y_unit * np.interp(x, self._knots, self._at_knots.fitted)
        leverage = np.interp(x, self._knots, self._at_knots.leverage)
        if self._recurrence is not None:
            above = np.searchsorted(self._knots, x)
            between = np.flatnonzero(self._knots[above] != x)
            points = np.array([x[between], self._knots[above[between] - 1], self._knots[above[between]]])
            share = (points[0] - points[1]) / (points[2] - points[1])
            bend, own = self._recurrence.bend(points, share, self.coef_, self.weights_)
            mean[between] += bend
            leverage[between] = np.minimum(own, max(self._unexplained, 1))
        return self._y_mean + mean, leverage


def _grouped(x: Array, y: Array) -> Grouped:
    distinct, group, counts = np.unique(x, return_inverse=True, return_counts=True)
    means = np.bincount(group, y) / counts
    return Grouped(distinct, counts.astype(np.float64), means, float(np.sum((y - means[group]) ** 2)))
