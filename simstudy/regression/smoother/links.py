"""The link g, between the mean of y and the sum of line, trend and atoms. That sum is called the predictor."""

from typing import NamedTuple

import numpy as np

from simstudy.regression.smoother import prior
from simstudy.validation import Array


class LogLink(NamedTuple):
    """The mean is `zero` + `sign`·height, and the predictor is `typical`·log(height/`typical`), in the units of y.

    `least` is added to a height wherever 0 would not do. Above the height `most` the link follows its tangent.
    """

    zero: float
    sign: float
    typical: float
    least: float
    most: float

    def predictor(self, y: Array) -> Array:
        return self.typical * np.log((self.heights_of(y) + self.least) / self.typical)

    def heights_of(self, y: Array) -> Array:
        return np.maximum(self.sign * (y - self.zero), 0)

    def slope(self, predictor: Array) -> Array:
        """Of the height."""
        return np.exp(np.clip(predictor / self.typical, -100, np.log(self.most / self.typical)))

    def heights(self, predictor: Array) -> Array:
        beyond = np.maximum(predictor - self.typical * np.log(self.most / self.typical), 0)
        return self.slope(predictor) * (self.typical + beyond)

    def mean(self, predictor: Array) -> Array:
        return self.zero + self.sign * self.heights(predictor)

    def log_levels(self, predictor: Array) -> Array:
        """What the log of the noise variance follows."""
        return np.log((self.heights(predictor) + self.least) / self.typical)


def log_link_for(y: Array, weights: Array, zero: float) -> LogLink | None:
    """None unless y keeps to one side of `zero`, and varies enough for the link to matter."""
    sign = -float(np.sign(zero))  # y is centred.
    heights = sign * (y - zero)
    heights[np.abs(heights) < 1e-14] = 0
    if not sign or heights.min() < 0 or heights.max() <= prior.LEAST_SPAN_FOR_LOG * heights.min():
        return None
    least = heights[heights > 0].min() / 4 if heights.min() == 0 else 0.0
    return LogLink(zero, sign, np.average(heights, weights=weights), least, prior.EXPONENTIAL_UP_TO * heights.max())
