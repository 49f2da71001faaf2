"""What the rays say together about one rate, and how much sharper that rate could be."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simstudy.claims.findings import Verdict, overall
from simstudy.claims.growth import FEWEST_POINTS, RatioCurve
from simstudy.claims.rays import T
from simstudy.claims.search import LAST_STAGE, FollowedRay
from simstudy.formulas import Formula
from simstudy.validation import Array


class JudgedRay(NamedTuple):
    followed: FollowedRay
    bounds: Array  # The rate at each point.
    curve: RatioCurve  # The ratio to the whole rate, which is shown.
    trend: RatioCurve  # The ratio to the rate's leading terms, whose growth is judged.
    verdict: Verdict = "inconclusive"

    @property
    def suspicion(self) -> tuple[int, float]:
        """The plainest counterexample has the most: the one whose ratio is surest to have gone highest."""
        return ("supported", "inconclusive", "contradicted").index(self.verdict), self.curve.height


def judge(rays: Sequence[FollowedRay], rate: Formula, lower: bool = False, logs: int = 0) -> list[JudgedRay]:
    """Each ray that has enough points, the most suspect first.

    With `lower`, the ratio is turned over. The rate is multiplied by log t to the power `logs`.
    """
    curves = [_curves(followed, rate, lower, logs) for followed in rays if len(followed.cases) >= FEWEST_POINTS]
    courses = [judged for judged in curves if judged.followed.part == "course"]
    found = [judged._replace(verdict=_verdict(judged, courses)) for judged in courses]
    # A leak can be too small to show in the risk, and still be a steady power of p.
    leaks = [judged for judged in curves if judged.followed.part == "leak" and judged.trend.soars(1.5, steps=3)]
    found += [judged._replace(verdict="contradicted") for judged in leaks]
    return sorted(found, key=lambda judged: judged.suspicion, reverse=True)


def _verdict(judged: JudgedRay, courses: list[JudgedRay]) -> Verdict:
    """A rise that stays below the ceiling may be on its way to that height."""
    trend, ceiling = judged.trend, _ceiling(judged, courses)
    if trend.levels_off or _is_harmless(judged, ceiling) or any(_covers(other, judged) for other in courses):
        return "inconclusive" if judged.followed.cut_short else "supported"
    if trend.grows and (trend.soars(1.5) or judged.curve.height > ceiling):
        return "contradicted"
    return "inconclusive"


def _ceiling(judged: JudgedRay, courses: list[JudgedRay]) -> float:
    """The highest ratio on any other ray that does not grow. Two rays to one limit may differ a little."""
    level = [1.05 * other.curve.height for other in courses if other.trend.levels_off]
    undecided = [other.curve.height for other in courses if other is not judged and not other.trend.grows]
    return max([0, *level, *undecided])


def _is_harmless(judged: JudgedRay, ceiling: float) -> bool:
    """Whether it is low, and either shows no clear growth or is too short to pass the ceiling."""
    followed, trend, height = judged.followed, judged.trend, judged.curve.height
    if height > ceiling:
        return False
    if not (trend.grows or trend.turns_up or trend.soars(1.5)):
        return True
    if followed.stage < LAST_STAGE:  # The later stages make log t about half as long again.
        height *= 1.5 ** min(max(trend.late.value, 0), 50)
    return followed.ray.is_short and height <= ceiling


def _covers(larger: JudgedRay, judged: JudgedRay) -> bool:
    """Whether a parallel ray that levels off has larger values, under a rate that grows.

    A risk of a·log p − b, against the rate log p, looks like growth until p is huge. In a larger class b is smaller.
    """
    middle = judged.trend.middle
    own, others = judged.followed.cases, larger.followed.cases
    return (
        larger.trend.levels_off
        and larger.followed.ray.speeds == judged.followed.ray.speeds
        and judged.bounds[-1] > 1.3 * judged.bounds[middle]
        and judged.trend.late.value < 2
        and not (judged.trend.is_infinite or judged.trend.soars(1.5))
        and len(others) > middle
        and others[middle].value >= own[middle].value
    )


def _curves(followed: FollowedRay, rate: Formula, lower: bool, logs: int) -> JudgedRay:
    ray, steps = followed.ray, [case.step for case in followed.cases]
    if rate.depends_on_theta:
        whole = leading = np.array([case.bound for case in followed.cases])
    else:
        whole, leading = rate(ray.symbols)[steps], rate.leading_part(ray.far)(ray.symbols)[steps]
    if lower or not ((leading > 0) & (leading <= whole)).all():
        leading = whole
    extra = np.log(T[steps]) ** logs
    curve, trend = (_ratio_curve(followed, bounds * extra, lower) for bounds in (whole, leading))
    return JudgedRay(followed, whole * extra, curve, trend)


def _ratio_curve(followed: FollowedRay, bounds: Array, lower: bool) -> RatioCurve:
    """The measured values over the bounds, or with `lower` the bounds over the values."""
    values, errors = np.array([(case.value, case.se) for case in followed.cases]).T
    top, bottom = (bounds, values) if lower else (values, bounds)
    with np.errstate(all="ignore"):
        ratio = np.where(top <= 0, 0, np.where(bottom > 0, top / bottom, np.inf))
        se = np.nan_to_num(np.where(values > 0, ratio * errors / values, 0), posinf=0)
    name = followed.ray.title + " (the loss where θᵢ = 0)" if followed.part == "leak" else followed.ray.title
    return RatioCurve(name, T[[case.step for case in followed.cases]], ratio, se)


def verdict_of(judged: Sequence[JudgedRay]) -> Verdict:
    return overall(ray.verdict for ray in judged)
