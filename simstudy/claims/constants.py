"""A stated constant. Unlike a free one, it can fail at a single point."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from simstudy.claims.findings import Verdict
from simstudy.claims.judging import JudgedRay
from simstudy.claims.search import FollowedRay, RaySearch, WorstAtPoint

_SUSPECTS = 3
_MORE_REPLICATES = (8, 64)
_STANDARD_ERRORS = 4  # Under 0.001 for all the fresh estimates together, with room for their skew.
_ROUNDING = 1e-4
_CLOSE = 0.05  # A ratio that is known this well, and not seen to exceed 1, counts as within the bound.


class Sighting(NamedTuple):
    """The two sides at one point, as a ratio that the claim says is at most 1."""

    followed: FollowedRay
    case: WorstAtPoint
    ratio: float
    se: float

    @property
    def least(self) -> float:
        return self.ratio - _STANDARD_ERRORS * self.se

    @property
    def excess(self) -> float:
        """In standard errors."""
        return (self.ratio - 1 - _ROUNDING) / max(self.se, 1e-9)


def closest_call(search: RaySearch, rays: Sequence[FollowedRay]) -> tuple[Verdict, Sighting]:
    """The verdict at the measured points, and the point that decides it.

    The highest of many estimates is too high, so the points that seem to pass the bound are measured again.
    """
    sightings = [
        _sighting(followed, case, search.bound.lower)
        for followed in rays
        if followed.part != "leak"
        for case in followed.cases
    ]
    sightings.sort(key=lambda sighting: sighting.excess, reverse=True)
    suspects = [sighting for sighting in sightings[:_SUSPECTS] if sighting.excess > 1]
    confirmed = []
    for suspect in suspects:
        confirmed.append(again := _measured_again(search, suspect))
        if again.excess > _STANDARD_ERRORS:
            # The search finds too little if anything, so it cannot refute a lower bound.
            return "inconclusive" if search.bound.lower else "contradicted", again
    for again in confirmed:
        if again.excess > 1 and again.se > _CLOSE:
            return "inconclusive", again
    return "supported", max([*confirmed, *sightings[len(suspects) :]], key=lambda sighting: sighting.least)


def _sighting(followed: FollowedRay, case: WorstAtPoint, lower: bool) -> Sighting:
    top, bottom = (case.bound, case.value) if lower else (case.value, case.bound)
    if top <= 0:
        return Sighting(followed, case, 0, 0)
    if bottom <= 0:
        return Sighting(followed, case, math.inf, 0)
    return Sighting(followed, case, top / bottom, top / bottom * case.se / case.value)


def _measured_again(search: RaySearch, suspect: Sighting) -> Sighting:
    """With ever more replicates, until it is clear or close."""
    for factor in _MORE_REPLICATES:
        case = search.measured_again(suspect.followed, suspect.case, factor)
        again = _sighting(suspect.followed, case, search.bound.lower)
        if not 1 < again.excess <= _STANDARD_ERRORS or search.budget.spent:
            break
    return again


def is_closing_in(judged: JudgedRay) -> bool:
    """Whether the ratio still rises at the end of the ray, at a pace that would take it past 1 as log t doubles.

    A short ray is left out, since other rays take its axes further.
    """
    pace = judged.curve.exponent(-3)
    is_rising = pace.least > 0 and judged.curve.ends[-1].value > pace.value / 2
    return is_rising and not judged.followed.ray.is_short and judged.curve.height * 2 ** min(pace.value, 50) > 1
