"""Whether a ratio stays bounded along one ray.

Growth is measured by the exponent a in ratio ∝ (log t)^a. It is 1 for a missing logarithm, ½ for its root, and large
for a power of t. For a ratio that climbs to a limit it falls to 0, by half or more each time log t doubles.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simstudy.validation import Array

FEWEST_POINTS = 4
PRECISE = 0.1  # A relative standard error.
_SEARCH_ERROR = 0.015  # The worst θ is found on a grid, so even an exact ratio is this rough.
_SLOWEST_GROWTH = 0.38  # Exponents below this count as none. The slowest growth to be found is √(log t).


class Exponent(NamedTuple):
    value: float
    se: float

    @property
    def least(self) -> float:
        return self.value - 2.5 * self.se

    @property
    def most(self) -> float:
        return self.value + 2.5 * self.se


@dataclass(frozen=True)
class RatioCurve:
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

    @property
    def is_infinite(self) -> bool:
        return bool(np.isinf(self.ratio).any())

    @property
    def is_exact(self) -> bool:
        """Whether more replicates would add nothing."""
        return bool(self.errors.max() < 1.5 * _SEARCH_ERROR)

    @cached_property
    def height(self) -> float:
        """A value that it surely reaches."""
        return float((self.ratio - 2 * self.se).max())

    @cached_property
    def middle(self) -> int:
        """Where the far half starts: at half the log t of the last precise point."""
        return self._halfway(max([FEWEST_POINTS - 1, *np.flatnonzero(self.errors <= PRECISE)]))

    def _halfway(self, last: int) -> int:
        return max(1, int(np.sum(np.log(self.t) <= 0.56 * math.log(self.t[last]))) - 1)

    def exponent(self, start: int, stop: int | None = None) -> Exponent:
        """The weighted least-squares exponent over these points."""
        x, weights = np.log(np.log(self.t[start:stop])), self.errors[start:stop] ** -2.0
        x = x - np.average(x, weights=weights)
        information = float(weights @ x**2)
        return Exponent(float(weights * x @ self._logs[start:stop]) / information, information**-0.5)

    @cached_property
    def early(self) -> Exponent:
        return self.exponent(0, self.middle + 1)

    @cached_property
    def late(self) -> Exponent:
        return self.exponent(self.middle)

    @cached_property
    def eventual(self) -> Exponent:
        """Where the exponent is heading, if its changes halve each time that log t doubles."""
        return Exponent(2 * self.late.value - self.early.value, math.hypot(2 * self.late.se, self.early.se))

    @cached_property
    def ends(self) -> list[Exponent]:
        """Over the far half, and over each shorter stretch that ends with the ray."""
        return [self.exponent(start) for start in range(self.middle, len(self.t) - 1)]

    def soars(self, factor: float, steps: int = 1) -> bool:
        """Whether each of the last steps multiplies it by more than `factor`."""
        gains = np.diff(self._logs) - 3 * np.hypot(self.errors[1:], self.errors[:-1])
        return bool((gains[-steps:] > math.log(factor)).all())

    @property
    def turns_up(self) -> bool:
        """Whether it ends by growing faster than √(log t), which a fit through earlier points could hide."""
        return any(end.least > 0.5 for end in self.ends[-2:])

    @cached_property
    def levels_off(self) -> bool:
        if self.is_infinite or self.turns_up:
            return False
        # The mean of a few skewed losses is often low, so a vague end must not pass for a level one.
        level = any(end.most < _SLOWEST_GROWTH for end in self.ends if end.se < 0.2 or end is self.ends[0])
        # A steep start can make steady growth seem to slow, so the last points must be slow themselves.
        last = self.exponent(-3)
        return level or max(self.eventual.most, last.value + last.se) < _SLOWEST_GROWTH

    @cached_property
    def grows(self) -> bool:
        if self.is_infinite:
            return True
        # The mean of a few very skewed losses is erratic, so a rise must be well measured, or else be vast.
        risen = (self.ratio > self.ratio[[0, self.middle]].min()) & (self.errors < 3 * PRECISE)
        if not (risen[self.middle + 1 :].any() or self.ratio[-1] > 1e6 * self.ratio[0]):
            return False
        late = self.late
        keeps_its_pace = late.least > 0.9 or self.eventual.value > _SLOWEST_GROWTH
        lasts = all(end.most > 0.65 * late.value for end in self.ends)
        # It may level off beyond the precise points, so the far half of the whole ray must show growth too.
        is_clear = min(late.least, self.exponent(self._halfway(-1)).least) > 0.33
        return self.soars(2) or (is_clear and keeps_its_pace and lasts)
