"""How far a ray is followed, and with how many replicates.

Work is counted in coordinates, so that a seed fixes every number. The clock enters only for an estimator that is too
slow for the budget, whose coordinates then count several times.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from simstudy.claims.measuring import UnmeasuredError
from simstudy.validation import Array

_CALL = 1024  # What one call costs, in coordinates.
_POINTS = 600  # A claim costs about as much as this many final estimates.
_POINTS_WITH_CONSTANT = 1500  # A stated constant adds the search for the point where it is tightest.
_WIDEST = 1.001e7  # Coordinates in one replicate.
_FEWEST_REPLICATES = 4
_REPORT_SECONDS = 5


class WorkBudget:
    def __init__(self, replicates: int, seconds: float, say: Callable[[str], None], has_constant: bool) -> None:
        self.seconds, self._say = seconds, say
        self._points = _POINTS_WITH_CONSTANT if has_constant else _POINTS
        self._work = replicates // 16 * _CALL  # For one final estimate.
        self._timings: list[tuple[float, float]] = []
        self._started = self._spoke = time.monotonic()

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.seconds)

    @property
    def spent(self) -> bool:
        return time.monotonic() - self._started > self.seconds

    def ran_out(self) -> UnmeasuredError:
        return UnmeasuredError(f"the budget of {self.seconds:g} s ran out; raise it with budget=SECONDS")

    def progress(self, text: str) -> None:
        if (now := time.monotonic()) > self._spoke + _REPORT_SECONDS:
            self._spoke = now
            allowed = f" of {self.seconds:g}" if self.is_timed else ""
            self._say(f"{text}, after {now - self._started:.0f} s{allowed}")

    def time(self, widths: Array, seconds_at: Callable[[int], float | None]) -> None:
        """Time ever wider replicates, until one is slow enough to tell how the rest would go."""
        for index, width in enumerate(widths):
            if (seconds := seconds_at(index)) is None:
                break
            self._timings.append((width, seconds))
            share = 1 / 50 if index == 0 else 1 / 1000  # The first call may have loaded a library.
            if seconds > share * self.seconds:
                break

    def slowdown(self, width: Any) -> Any:
        """1 for an estimator that is fast enough, and otherwise a power of 2."""
        if not self._timings:
            return np.ones_like(width)
        x, y = np.log(np.maximum(self._timings, 1e-9)).T
        slope = (y[-1] - y[-2]) / (x[-1] - x[-2]) if len(x) > 1 else 1
        slope = slope if slope > 1.4 else 1  # Less than that is the cache, or noise in the clock.
        seconds = np.exp(np.interp(np.log(width), x, y) + slope * np.maximum(np.log(width) - x[-1], 0))
        excess = seconds / (width + _CALL) / (self.seconds / (self._points * self._work))
        return np.where(excess > 1.5, 2 ** np.ceil(np.log2(excess)), 1)

    def cost(self, width: Any) -> Any:
        return (width + _CALL) * self.slowdown(width)

    def affordable(self, widths: Array, stage: int, pooled: bool) -> Array:
        """Which of a ray's points can be measured at stage 0, 1 or 2."""
        # A ray that starts wide, or whose every call is slow, must still go somewhere.
        narrowest = widths.min()
        least = max(min(_WIDEST, 300 * narrowest), 2 * self.cost(narrowest))
        return self.cost(widths) <= max(self._dearest(stage, pooled), least)

    def widest(self, stage: int, pooled: bool) -> float:
        """About the greatest width that can be measured at this stage."""
        widths = 10 ** (np.arange(7 * 16 + 1) / 16)
        return float(widths[self.cost(widths) <= self._dearest(stage, pooled)].max(initial=1))

    def _dearest(self, stage: int, pooled: bool) -> float:
        at_first = min(2e5, max(3e4, self._work / 20))
        return (at_first, _WIDEST / 10, _WIDEST)[stage] / (10 if pooled else 1)

    def share(self, width: float) -> float:
        """The replicates that the work of one final estimate pays for."""
        return self._work / float(self.cost(width))

    def replicates(self, width: float, effort: int) -> int:
        return max(_FEWEST_REPLICATES * 2**effort, round(self.share(width) * 4**effort))

    def replicates_to_confirm(self, width: float) -> int:
        """Twice the usual number, except in the widest classes, where the fewest replicates already cost more."""
        return max(_FEWEST_REPLICATES, round(2 * self.share(width)))
