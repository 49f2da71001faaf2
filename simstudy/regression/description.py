"""What a fitted curve tells `SeriesRegressor`, whichever way it was fitted. y and σ are in the units of `Sample`."""

from typing import NamedTuple, Protocol

import numpy as np

from simstudy.validation import Array


class FittedCurve(Protocol):
    def mean(self, x: Array) -> Array: ...

    def variance(self, x: Array) -> Array:
        """Of the regression function."""

    def noise_variance(self, x: Array) -> Array:
        """Of a row of weight 1."""

    def new_noise_variance(self, x: Array) -> Array:
        """The same, widened for the doubt in it."""


class Description(NamedTuple):
    """`coordinates`, `kept` and `sd` belong to the terms after the constant. Under the log link, they describe logs."""

    constant: float
    coordinates: Array
    kept: Array
    sd: Array
    sigma: float
    effective_df: float
    axis: str
    heteroscedastic: bool
    link: str = "identity"
    periods: Array = np.empty(0)
    jumps: Array = np.empty(0)
    at_rows: Array | None = None  # The fitted values, where they have more digits than the curve gives.
