"""Linear regression, shrunk along the singular vectors of the design (Section 3, Corollary 30)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from simstudy.checks import Array
from simstudy.regression.base import ShrinkageRegressor
from simstudy.regression.shrinkage import Canonical, shrink

_EPSILON = np.finfo(np.float64).eps
_WORST_GRAM_CONDITION = 1e7  # The Gram matrix then still gives nine digits.
_TIE = 1e-7


class SpectralRegressor(ShrinkageRegressor):
    """Isotonic empirical Bayes on the principal components, with nothing to tune.

    It suits designs in which the signal lies mostly along the directions of large singular value.

    Parameters
    ----------
    fit_intercept : add an unpenalised intercept.
    standardize : scale columns to equal length first, so that their units do not matter.
    sigma : the noise standard deviation, if known.

    Attributes
    ----------
    coef_, intercept_ : in the units of the data.
    singular_values_, canonical_coef_, weights_ : d, Uᵀy, and the kept fraction of each.
    sigma_, effective_df_, rank_
    """

    def __init__(self, *, fit_intercept: bool = True, standardize: bool = True, sigma: float | None = None) -> None:
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.sigma = sigma

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        centred = bool(self.fit_intercept)
        design, response, sigma = self._prepare(X, y, centred)
        self._x_mean = design.mean(axis=0) if centred else np.zeros(design.shape[1])
        design = design - self._x_mean
        scale, rounding = self._column_scales(design)
        tolerance = max(design.shape) * _EPSILON + 2 * rounding
        quick = _by_gram(design, scale, response, tolerance, centred)
        d, directions, z = quick or _by_svd(design * scale, response, tolerance, centred)
        # Row j maps a centred observation to its coordinate along the j-th left singular vector.
        self._directions = directions
        self._directions *= scale
        residual = response - design @ (z @ self._directions)

        # Within a tie the singular vectors are arbitrary, so its coordinates are treated alike.
        tie = np.cumsum(np.diff(d, prepend=d[:1]) < -_TIE * d)
        sizes = np.bincount(tie)
        pooled = np.sqrt(np.bincount(tie, z**2) / sizes)[tie]
        shrinkage = shrink(Canonical(pooled, float(residual @ residual), len(design) - centred - len(d)), sigma=sigma)
        shrinkage = shrinkage._replace(weights=(np.bincount(tie, shrinkage.weights) / sizes)[tie])

        self._record(shrinkage, z, centred)
        self.singular_values_, self.rank_ = d, len(d)
        self.coef_ = (self.weights_ * self.canonical_coef_) @ self._directions
        self.intercept_ = self._y_mean - float(self._x_mean @ self.coef_)
        self._intercept_leverage = centred / len(design)
        return self

    def _column_scales(self, centred: Array) -> tuple[Array, float]:
        """What multiplies each column, 0 for a constant one; and the relative rounding error left by centring."""
        with np.errstate(over="ignore", under="ignore"):
            lengths = np.sqrt(np.einsum("ij,ij->j", centred, centred))
        for j in np.flatnonzero((lengths < 1e-140) | (lengths > 1e140)):
            lengths[j] = np.hypot.reduce(centred[:, j])
        offsets = np.abs(self._x_mean) * np.sqrt(len(centred))
        for j in np.flatnonzero(lengths < 1e-8 * offsets):  # Here the mean's own rounding error matters.
            centred[:, j] -= (correction := centred[:, j].mean())
            self._x_mean[j] += correction
            lengths[j] = np.hypot.reduce(centred[:, j])
        varying = lengths > 4 * _EPSILON * offsets
        if not varying.any():
            return np.zeros(len(lengths)), _EPSILON
        scale = np.divide(1, lengths, out=np.zeros(len(lengths)), where=varying) if self.standardize else varying * 1.0
        return scale, _EPSILON * float(np.max(offsets * scale) / np.max(lengths * scale))

    def _mean_and_leverage(self, X: Array, with_leverage: bool) -> tuple[Array, Any]:
        centred = X - self._x_mean
        mean = self._y_mean + centred @ self.coef_
        if not with_leverage:
            return mean, None
        return mean, self._intercept_leverage + (centred @ self._directions.T) ** 2 @ self.weights_

    @property
    def coef_std_(self) -> Array:
        """The posterior standard deviation of each coefficient."""
        return self.sigma_ * np.sqrt(self.weights_ @ self._directions**2)


def _by_gram(
    design: Array, scale: Array, y: Array, tolerance: float, centred: bool
) -> tuple[Array, Array, Array] | None:
    """d, D⁻¹Vᵀ and Uᵀy from the smaller Gram matrix, or None if squaring the condition number loses too much."""
    n, p = design.shape
    varying = np.flatnonzero(scale)
    if not len(varying) or not (scale[varying].min() > 1e-140 and scale.max() < 1e140):
        return None
    wide = len(varying) >= n
    if wide:
        design = design * scale
        values, vectors = np.linalg.eigh(design @ design.T)
        values, vectors = values[centred:], vectors[:, centred:]  # Centring takes one dimension away.
    else:
        values, vectors = np.linalg.eigh(((design.T @ design) * scale * scale[:, None])[np.ix_(varying, varying)])
    clear = values * _WORST_GRAM_CONDITION > values[-1]
    if not clear.all():
        # Duplicated and dummy columns give exact zeros, which the design itself can confirm.
        if (
            wide
            or np.linalg.norm(design @ _spread(vectors.T[~clear] * scale[varying], varying, p).T)
            > tolerance * values[-1] ** 0.5
        ):
            return None
        values, vectors = values[clear], vectors[:, clear]
    d, vectors = np.sqrt(values[::-1]), vectors.T[::-1].copy()
    if wide:
        return d, (vectors / d[:, None] ** 2) @ design, vectors @ y
    directions = _spread(vectors / d[:, None], varying, p)
    return d, directions, directions @ (scale * (y @ design))


def _spread(rows: Array, columns: Array, width: int) -> Array:
    whole = np.zeros((len(rows), width))
    whole[:, columns] = rows
    return whole


def _by_svd(design: Array, y: Array, tolerance: float, centred: bool) -> tuple[Array, Array, Array]:
    n, p = design.shape
    if n > 2 * p:  # The triangle of a QR factorisation holds all that is needed, and U is never formed.
        triangle: Any = np.linalg.qr(np.column_stack([design, y]), mode="r")
        design, y = triangle[:, :-1], triangle[:, -1]
    left, d, right = np.linalg.svd(design, full_matrices=False)
    rank = min(n - centred, int(np.sum(d > d[0] * tolerance)))
    return d[:rank], right[:rank] / d[:rank, None], y @ left[:, :rank]
