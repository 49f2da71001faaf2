"""Ordered shrinkage for regression, as scikit-learn estimators."""

from simstudy.regression.series import SeriesRegressor
from simstudy.regression.spectral import SpectralRegressor

__all__ = ["SeriesRegressor", "SpectralRegressor"]
