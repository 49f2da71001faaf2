"""What the two regressors share: their input, and their intervals."""

from datetime import UTC, date
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from simstudy.regression.blocks import in_blocks
from simstudy.regression.shrinkage import Rule
from simstudy.regression.ties import with_copies_aligned
from simstudy.validation import Array, InputError, Positive, checked, finite_array

_TINY = 1e-5  # Of the weights that a fifth of the rows exceed. Such rows are first left out, to learn σ.


class Sample(NamedTuple):
    """y is centred and of size 1, so that squares stay in range. The weights have mean 1, and σ is in these units."""

    X: Array
    y: Array
    weights: Array
    sigma: float | None


class ShrinkageRegressor(RegressorMixin, BaseEstimator):
    rule: Rule
    sigma: float | None
    sigma_: float

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (rows, predictors)
            Dates count as days since 1970.
        y : array-like of shape (rows,)
            The response.
        sample_weight : array-like of shape (rows,), optional
            Row i has the noise variance σ²/sample_weight[i]. Rows of weight 0 are left out.

        Returns
        -------
        self
        """
        checked("rule", self.rule, Rule)
        design, response = validate_data(
            self, _dates_as_days(X), _dates_as_days(y), dtype=np.float64, y_numeric=True, ensure_min_samples=3
        )
        response = response.astype(np.float64)
        if sample_weight is None:
            self._fit(design, response, np.ones(len(design)))
            return self
        weights = _checked_weights(sample_weight, len(design))
        if (count := np.count_nonzero(used := weights > 0)) < 3:
            raise InputError(f"a fit needs 3 rows whose weight is above zero, and there are {count}")
        # A row cannot be far noisier than y is wide. Its tiny weight stands for 0, and would pull σ down.
        doubted, width = self.rule != "none" and not self.sigma, np.ptp(response[used] / 2)
        if doubted and np.count_nonzero(heavy := weights > _TINY * np.quantile(weights[used], 0.8)) >= 10:
            used = heavy
        self._fit(design[used], response[used], weights[used])
        heard = np.sqrt(weights) * width > self.sigma_ / 4
        if doubted and np.count_nonzero(heard) >= 3 and np.any(heard != used):
            self._fit(design[heard], response[heard], weights[heard])
        return self

    def _fit(self, X: Array, y: Array, weights: Array) -> None:
        raise NotImplementedError

    def _sample(self, design: Array, response: Array, weights: Array, centred: bool = True) -> Sample:
        sigma = checked("sigma", self.sigma, Positive | None)
        if self.rule != "none":
            design = with_copies_aligned(design, response)
        if not any(_has_three_different(np.c_[design[:rows], response[:rows]]) for rows in (100, None)):
            raise InputError("a fit needs 3 different rows, since copies say nothing of the noise")
        self._mean_weight = float(weights.mean())
        weights = weights / self._mean_weight
        self._y_mean = float(np.average(response, weights=weights)) if centred else 0.0
        response = response - self._y_mean
        self._y_unit = float(np.abs(response).max()) or 1.0
        self._sigma_unit = self._y_unit * self._mean_weight**0.5
        return Sample(design, response / self._y_unit, weights, sigma and sigma / self._sigma_unit)

    def _new_rows(self, X: Any) -> Array:
        # scikit-learn's checks take as long as a spline at 5,000 points, so a plain array goes without them.
        unnamed = hasattr(self, "sigma_") and not hasattr(self, "feature_names_in_")
        plain = unnamed and type(X) is np.ndarray and X.dtype == np.float64 and X.shape[1:] == (self.n_features_in_,)
        if plain and len(X) and np.count_nonzero(np.isfinite(X)) == X.size:
            return X
        check_is_fitted(self)
        return validate_data(self, _dates_as_days(X), dtype=np.float64, reset=False)

    def _mean(self, X: Array) -> Array:
        raise NotImplementedError

    def _variance(self, X: Array) -> Array:
        """Of the regression function, in the units of `Sample`."""
        raise NotImplementedError

    def _new_noise_variance(self, X: Array) -> Array | float:
        """Of a row of weight 1, in the same units."""
        raise NotImplementedError

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        *,
        include_noise: bool = True,
        sample_weight: ArrayLike | None = None,
    ) -> Any:
        """The posterior mean, and on request a standard deviation. Mean ± 1.96·sd is a 95% interval.

        Parameters
        ----------
        X : array-like of shape (rows, predictors)
            Where to predict.
        return_std : bool
            Also return the standard deviation. As in `BayesianRidge`, it is that of a new observation.
        include_noise : bool
            If False, the standard deviation is that of the regression function itself.
        sample_weight : array-like of shape (rows,), optional
            The weights of the new observations. The default is the mean weight in the fit.

        Returns
        -------
        mean : ndarray of shape (rows,)
        sd : ndarray of shape (rows,)
            Only with `return_std`.
        """
        rows = self._new_rows(X)
        if not return_std:
            return in_blocks(self._mean, rows)
        variance = in_blocks(self._variance, rows)
        if include_noise:
            weights = 1 if sample_weight is None else _checked_weights(sample_weight, len(rows)) / self._mean_weight
            with np.errstate(divide="ignore"):
                variance += self._new_noise_variance(rows) / weights
        return in_blocks(self._mean, rows), self._y_unit * np.sqrt(variance)


def _has_three_different(rows: Array) -> bool:
    others = rows[(rows != rows[0]).any(axis=1)]
    return bool((others != others[:1]).any())


def _in_utc(cell: Any) -> Any:
    """A date that NumPy can read. A missing one is unequal to itself."""
    if cell != cell:
        return None
    return cell.astimezone(UTC).replace(tzinfo=None) if getattr(cell, "tzinfo", None) else cell


def _checked_weights(sample_weight: ArrayLike, rows: int) -> Array:
    weights = finite_array("sample_weight", sample_weight)
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has shape {weights.shape}, and there are {rows} rows")
    if weights.min() < 0:
        raise InputError(f"sample_weight is negative at index {weights.argmin()}")
    return np.broadcast_to(weights, rows)


def _holds_date_objects(array: Any) -> bool:
    if array.dtype != object or array.ndim not in (1, 2):
        return False
    return any(isinstance(cell, np.datetime64 | date) for cell in np.asarray(array)[:1].flat)


def _dates_as_days(values: Any) -> Any:
    """Days since 1970, whatever the dates' resolution. A missing date becomes NaN, which a plain cast would hide."""
    if hasattr(values, "iloc") and values.ndim == 2:
        dated = any(dtype.kind in "mMO" for dtype in values.dtypes)
        return values.apply(_dates_as_days) if dated else values
    array = values if hasattr(getattr(values, "dtype", None), "kind") else np.asarray(values)
    if _holds_date_objects(array):
        cells = np.asarray(array)
        if cells.ndim == 2:
            return np.column_stack([_dates_as_days(column) for column in cells.T])
        array = np.array([_in_utc(cell) for cell in cells], "datetime64[us]")
    if array.dtype.kind == "M":
        array = np.asarray(array, "datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(array) / np.timedelta64(1, "D") if array.dtype.kind == "m" else values
