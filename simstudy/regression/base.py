"""What the two regressors share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from simstudy.checks import Array, Positive, checked
from simstudy.regression.shrinkage import Shrinkage


class ShrinkageRegressor(RegressorMixin, BaseEstimator):
    sigma: float | None

    def _prepare(self, X: ArrayLike, y: ArrayLike, centred: bool = True) -> tuple[Array, Array, float | None]:
        """X, and then y and the known σ in units that keep squares in range."""
        design, response = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=3)
        response = response.astype(np.float64)
        sigma = checked("sigma", self.sigma, Positive | None)
        self._y_mean = float(response.mean()) if centred else 0.0
        response -= self._y_mean
        self._y_unit = float(np.abs(response).max()) or 1.0
        return design, response / self._y_unit, sigma and sigma / self._y_unit

    def _record(self, shrinkage: Shrinkage, z: Array, centred: bool = True) -> None:
        self.weights_ = shrinkage.weights
        self.canonical_coef_ = self._y_unit * z
        self.sigma_ = self._y_unit * shrinkage.sigma
        self.effective_df_ = centred + float(shrinkage.weights.sum())

    def _mean_and_leverage(self, X: Array, with_leverage: bool) -> tuple[Array, Any]:
        """The posterior mean of the regression function, and its variance over σ²."""
        raise NotImplementedError

    def predict(self, X: ArrayLike, return_std: bool = False, *, include_noise: bool = True) -> Any:
        """The posterior mean, and with `return_std` a standard deviation.

        As in `BayesianRidge`, that is for a new observation. With `include_noise=False` it is for
        the regression function itself.
        """
        check_is_fitted(self)
        mean, leverage = self._mean_and_leverage(validate_data(self, X, dtype=np.float64, reset=False), return_std)
        return (mean, self.sigma_ * np.sqrt(leverage + include_noise)) if return_std else mean
