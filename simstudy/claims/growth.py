"""Whether a ratio stays bounded along one ray.

Growth is measured by the exponent a in ratio ∝ (log t)^a. It is 1 for a missing logarithm, ½ for its root, and large
for a power of t. For a ratio that climbs to a limit it falls to 0, by half or more each time log t doubles.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.validation import Array

FEWEST_POINTS = 4
PRECISE = 0.1  # A relative standard error.
_SEARCH_ERROR = 0.015  # The worst θ is found on a grid, so even an exact ratio is this rough.


@dataclass(frozen=True)
class Curve:
    """A ratio at rising values of t > 1, with independent errors."""

    name: str
    t: Array
    ratio: Array
    se: Array

    @cached_property
    def errors(self) -> Array:
        """Of log ratio. A ratio of 0 says next to nothing about its logarithm."""
        known = (self.ratio > 0) & np.isfinite(self.ratio)
        return np.hypot(np.divide(self.se, self.ratio, out=np.full(len(self.t), 1e3), where=known), _SEARCH_ERROR)

    @cached_property
    def _logs(self) -> Array:
        return np.log(np.clip(self.ratio, 1e-300, 1e300))

    @cached_property
    def middle(self) -> int:
        """Where the far part starts: at half the log t of the last precise point."""
        return self._halfway(max([FEWEST_POINTS - 1, *np.flatnonzero(self.errors <= PRECISE)]))

    def _halfway(self, last: int) -> int:
        return max(1, int(np.sum(np.log(self.t) <= 0.56 * math.log(self.t[last]))) - 1)

    def exponent(self, start: int, stop: int | None = None) -> tuple[float, float]:
        """The weighted least-squares exponent over these points, and its standard error."""
        x, weights = np.log(np.log(self.t[start:stop])), self.errors[start:stop] ** -2.0
        x = x - np.average(x, weights=weights)
        information = float(weights @ x**2)
        return float(weights * x @ self._logs[start:stop]) / information, information**-0.5

    @property
    def is_exact(self) -> bool:
        """Whether more replicates would add nothing."""
        return bool(self.errors.max() < 1.5 * _SEARCH_ERROR)

    def soars(self, factor: float, steps: int = 1) -> bool:
        """Whether each of the last steps multiplies it by more than `factor`."""
        gains = np.diff(self._logs) - 3 * np.hypot(self.errors[1:], self.errors[:-1])
        return bool((gains[-steps:] > math.log(factor)).all())

    @cached_property
    def turns_up(self) -> bool:
        """Whether it ends by growing faster than √(log t), which a fit through earlier points could hide."""
        return any(a - 2.5 * se > 0.5 for a, se in map(self.exponent, (-2, -3)))

    def is_bounded(self, constant: float) -> bool:
        """`constant` is a value that the ratio is known to reach elsewhere."""
        if np.isinf(self.ratio).any() or self.turns_up:
            return False
        (early, early_se), (late, late_se) = self.exponent(0, self.middle + 1), self.exponent(self.middle)
        # The mean of a few skewed losses is often low, so a vague end must not pass for a level one.
        ends = [fit for fit in map(self.exponent, range(self.middle + 1, len(self.t) - 1)) if fit[1] < 0.2]
        level = any(a < 0.25 and a + 2.5 * se < 0.42 for a, se in [(late, late_se), *ends])
        slowing = late + 2 * late_se < 0.7 and 0.65 * early - late > 2 * math.hypot(0.65 * early_se, late_se)
        negligible = late < late_se and (self.ratio + 3 * self.se)[self.middle :].max() <= constant / 4
        return level or slowing or negligible

    def grows(self, constant: float, ceiling: float = 0) -> bool:
        """`ceiling` is the highest value on any ray that is not seen to grow."""
        if np.isinf(self.ratio).any():
            return True
        # The mean of a few very skewed losses is erratic, so a rise must be well measured, or else be vast.
        higher = self.ratio > self.ratio[[0, self.middle]].min()
        if not ((higher & (self.errors < 0.3))[self.middle + 1 :].any() or self.ratio[-1] > 1e6 * self.ratio[0]):
            return False
        if self.soars(2):
            return True
        (early, _), (late, late_se) = self.exponent(0, self.middle + 1), self.exponent(self.middle)
        (last, last_se), (far, far_se) = self.exponent(-2), self.exponent(self._halfway(-1))
        # For a while, a climb to a limit passes for √(log t). A ray that has climbed further shows it slowing.
        steady = late - 3 * late_se > 0.33 and late > 0.85 * early and (self.ratio + 2 * self.se)[-1] > ceiling
        fast = late - 3 * late_se > 0.9 or steady
        # It may level off beyond the precise points, so the far half of the whole ray must show growth too.
        lasting = last + 2 * last_se > 0.6 * late and far - 2 * far_se > 0.33
        # Below a value that the ratio takes anyway, slow growth may be on its way to that value.
        return fast and lasting and (self.ratio - 2 * self.se)[self.middle :].max() > constant
