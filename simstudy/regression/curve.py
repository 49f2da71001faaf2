"""A fitted series as a function of any x. A plain series is safe only at the data points themselves."""

from typing import NamedTuple

import numpy as np

from simstudy.checks import Array
from simstudy.regression.bases import AtKnots, Recurrence

_REACH = 0.1  # How far a trend is continued, as a share of the range of x and of the knots.


class StrongTerms(NamedTuple):
    """The leading terms, in which signal outweighs noise, and their part of the fit at the knots."""

    recurrence: Recurrence
    coefficients: Array
    weights: Array
    at_knots: AtKnots


class Curve(NamedTuple):
    """On knots that span [0, 1]. A leverage is a posterior variance over σ²; `ceiling` is that of ignorance."""

    knots: Array
    at_knots: AtKnots
    strong: StrongTerms | None
    sigma: float
    ceiling: float

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """The value and the leverage at each x."""
        inside = np.clip(x, 0, self.knots[-1])
        values, leverage = self._inside(inside)
        if (beyond := np.flatnonzero(x != inside)).size:
            # The curve is reflected through its end point, which continues a straight line and stays bounded.
            near = int(np.ceil(_REACH * (len(self.knots) - 1)))
            reach = -min(_REACH, self.knots[near]), min(_REACH, self.knots[-1] - self.knots[-1 - near])
            mirrored, its_leverage = self._inside(inside[beyond] - np.clip((x - inside)[beyond], *reach))
            rise = values[beyond] - mirrored
            noise = 4 * self.sigma**2 * (leverage[beyond] + its_leverage)  # A rise within two deviations is ignored.
            kept = 1 - np.divide(noise, rise**2, out=np.ones_like(rise), where=rise**2 > noise)
            values[beyond] += kept * rise
            leverage[beyond] = (1 + kept) ** 2 * leverage[beyond] + kept**2 * its_leverage
        return values, leverage

    def _inside(self, x: Array) -> tuple[Array, Array]:
        above = np.searchsorted(self.knots, x)
        values, leverage = self.at_knots.fitted[above], self.at_knots.leverage[above]
        if (between := np.flatnonzero(self.knots[above] != x)).size:
            values[between], leverage[between] = self._between(x[between])
        return values, leverage

    def _interpolated(self, part: AtKnots, x: Array) -> tuple[Array, Array]:
        from scipy.interpolate import PchipInterpolator

        # This cubic never leaves the range of its two neighbours.
        return PchipInterpolator(self.knots, part.fitted)(x), np.interp(x, self.knots, part.leverage)

    def _between(self, x: Array) -> tuple[Array, Array]:
        values, leverage = self._interpolated(self.at_knots, x)
        if self.strong is None:
            return values, leverage
        recurrence, coefficients, weights, at_knots = self.strong
        series, own = recurrence.evaluate(x, coefficients, weights)
        own = np.nan_to_num(own, nan=np.inf)
        guess, guessed_leverage = self._interpolated(at_knots, x)
        # At a data point the leverage is at most 1. In a gap it soars, and the series gives way to interpolation.
        trust = 2 - np.clip(own, 1, 2)
        values += trust * np.where(trust > 0, series - guess, 0)
        return values, leverage - guessed_leverage + np.minimum(own, self.ceiling)
