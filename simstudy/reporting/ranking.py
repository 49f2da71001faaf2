"""Which methods are the best of a setting. They are bold in a table."""

import math
from dataclasses import dataclass

from simstudy.reporting.choices import Statistic
from simstudy.reporting.points import Point
from simstudy.results.results import Results
from simstudy.results.statistics import Measured, mean_and_se, median_and_se, root, shared
from simstudy.validation import Array

_ITS_LEVEL = "nearest to its level"
# A metric that is not here has no best value, unless the user names one.
_BEST: dict[str, str | float] = {
    **dict.fromkeys(("risk", "seconds", "squared_bias", "variance", "interval_length", "posterior_distance"), "lowest"),
    **dict.fromkeys(("profile_loss", "between_variance_loss", "between_variance_negative", "fdr", "type1"), "lowest"),
    **dict.fromkeys(("coverage", "signal_coverage", "ball_coverage"), _ITS_LEVEL),
    "power": "highest",
    "noise_var_ratio": 1,
}


def rule_for_best(results: Results, statistic: Statistic) -> str | float:
    """`lowest`, `highest`, `none`, or the number to be near."""
    if statistic.best is not None:
        return statistic.best
    rule, levels = _BEST.get(statistic.metric, "none"), {record.level for record in results.records}
    if statistic.summary == "rmse" and rule not in ("lowest", "highest"):
        return "none"
    return levels.pop() if rule == _ITS_LEVEL and len(levels) == 1 else rule


def _summarised(values: Array, summary: str) -> Measured:
    if summary == "median":
        return median_and_se(values)
    return root(mean_and_se(values)) if summary == "rmse" else mean_and_se(values)


@dataclass(frozen=True)
class Ranking:
    """It ranks by the metric itself, even where the points are ratios."""

    results: Results
    statistic: Statistic
    rule: str | float

    @property
    def is_by_size(self) -> bool:
        return self.rule in ("lowest", "highest")

    @property
    def target(self) -> float | None:
        return None if isinstance(self.rule, str) else self.rule

    @property
    def aim(self) -> str:
        return str(self.rule) if self.target is None else f"nearest to {self.target:g}"

    def ranked(self, points: list[Point]) -> list[Point]:
        """Those that compete, with the one that sets the standard first.

        A method that was told part of the truth does not compete with one that was not. A mean that leaves out
        failures may leave out the hard cases, so it comes after the others.
        """
        rivals = self._with_values(points)
        fair = [point for point in rivals if not point.record.told] or rivals
        return sorted(fair, key=lambda point: (point.has("failures"), self._shortfall(point)))

    def leaders(self, points: list[Point]) -> list[Point]:
        """The best, then those that a paired comparison cannot separate from it. A lone method does not lead."""
        if self.rule == "none" or len(self._with_values(points)) < 2:
            return []
        best, *others = self.ranked(points)
        return [best, *(point for point in others if not self._falls_short(point, best))]

    def _with_values(self, points: list[Point]) -> list[Point]:
        return [point for point in points if point.value is not None and math.isfinite(self._shortfall(point))]

    def _own(self, point: Point) -> Measured:
        if point.base is None:
            return Measured(point.value, point.se)
        return self.results.estimate(point.record, self.statistic.metric, self.statistic.summary)

    def _aimed_at(self, point: Point) -> float:
        return point.record.level if self.rule == _ITS_LEVEL else self.target or 0

    def _excess(self, point: Point) -> float:
        """How far its value lies above the one that is aimed at."""
        value = self._own(point).value
        if value is None:
            return math.nan
        return value - self._aimed_at(point)

    def _shortfall(self, point: Point) -> float:
        if not self.is_by_size:
            return abs(self._excess(point))
        return self._excess(point) if self.rule == "lowest" else -self._excess(point)

    def _falls_short(self, point: Point, best: Point) -> bool:
        """Whether it is worse than the best by more than two standard errors, on the replicates that they share."""
        if point.record.draws != best.record.draws or self._is_short_under_any_correlation(point, best):
            return True
        pair = self.results.paired(point.record, best.record, self.statistic.metric, self.statistic.summary)
        gap, se = pair["difference"], pair["difference_se"]
        if gap is None or se is None:
            return gap is None
        if abs(gap) <= 1e-12 * abs(self._own(best).value or 0):  # One rule, computed in two ways.
            return False
        if self.is_by_size:
            return (gap if self.rule == "lowest" else -gap) > 2 * se
        # |a − t| > |b − t| just when a − b and a + b − 2t have one sign, so the data must settle the sign of each.
        mirror_gap, mirror_se = self._gap_to_mirror_image(point, best, se)
        return gap * mirror_gap > 0 and abs(gap) > 2 * se and abs(mirror_gap) > 2 * mirror_se

    def _gap_to_mirror_image(self, point: Point, best: Point, difference_se: float) -> tuple[float, float]:
        """a − (2t − b) on the shared replicates, and its standard error, where b is the best and t the target."""
        samples = shared(*(self.results.values(rival.record, self.statistic.metric) for rival in (point, best)))
        estimates = [_summarised(values, self.statistic.summary) for values in samples]
        gap = sum(value or 0 for value, _ in estimates) - 2 * self._aimed_at(best)
        variance = 2 * sum((se or 0) ** 2 for _, se in estimates) - difference_se**2  # The parallelogram law.
        return gap, math.sqrt(max(0, variance))

    def _is_short_under_any_correlation(self, point: Point, best: Point) -> bool:
        """This spares most points the paired comparison."""
        is_partial = point.has("failures", "unfinished") or best.has("failures", "unfinished")
        se, best_se = self._own(point).se, self._own(best).se
        if is_partial or point.record.replicates != best.record.replicates or not (se and best_se):
            return False
        return self._shortfall(point) - self._shortfall(best) > 2 * (se + best_se)
