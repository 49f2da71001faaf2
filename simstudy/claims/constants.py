"""A stated constant. Unlike a free one, it can fail at a single point."""

from collections.abc import Sequence

from simstudy.claims.allowed import meets_equations
from simstudy.claims.findings import Verdict
from simstudy.claims.judging import JudgedRay
from simstudy.claims.search import FollowedRay, RaySearch, Sighting

_SUSPECTS = 3
_MORE_REPLICATES = (8, 64)
_CLEAR = 2.5  # A ratio that is so many standard errors from 1 is probably on that side of it.
_PRECISE = 0.003  # A standard error that is not worth reducing.
_CLOSE = 1.05  # A ratio that is clearly below this, and not seen to exceed 1, counts as within the bound.


def ray_sightings(search: RaySearch, rays: Sequence[FollowedRay]) -> list[Sighting]:
    """The points that were measured on the rays. Those that only come near an equation count if no others do."""
    sightings = [search.sighting_on(one.ray, case) for one in rays if one.part == "course" for case in one.cases]
    return [sighting for sighting in sightings if meets_equations(search.bound.where, sighting.point)] or sightings


def closest_call(search: RaySearch, peaks: Sequence[Sighting], on_rays: Sequence[Sighting]) -> tuple[Verdict, Sighting]:
    """The verdict at the measured points, and the point that decides it.

    The highest of many estimates is too high. So the peaks are measured again, and so are the points of the rays
    that seem to exceed the bound.
    """
    on_rays = sorted(on_rays, key=lambda sighting: sighting.excess, reverse=True)
    suspects = [sighting for sighting in on_rays[:_SUSPECTS] if sighting.excess > 1]
    confirmed = []
    for suspect in [*peaks, *suspects]:
        confirmed.append(again := _measured_again(search, suspect))
        if again.exceeds:
            # The search finds too little if anything, so it cannot refute a lower bound.
            return "inconclusive" if search.bound.lower else "contradicted", again
    for again in confirmed:
        if again.excess > _CLEAR or again.ratio + _CLEAR * again.ratio_se > _CLOSE:
            return "inconclusive", again
    return "supported", max([*confirmed, *on_rays[len(suspects) :]], key=lambda sighting: sighting.least)


def _measured_again(search: RaySearch, suspect: Sighting) -> Sighting:
    """With ever more replicates, until it exceeds the bound, is clearly within it, or cannot be told from it."""
    for factor in _MORE_REPLICATES:
        again = search.measured_again(suspect, factor)
        is_within = again.excess < (1 if again.ratio_se < _PRECISE else -_CLEAR)
        if again.exceeds or is_within or search.budget.spent:
            break
    return again


def is_closing_in(judged: JudgedRay) -> bool:
    """Whether the ratio still rises at the end of the ray, at a pace that would take it past 1 as log t doubles.

    A short ray is left out, since other rays take its axes further.
    """
    pace = judged.curve.exponent(-3)
    is_rising = pace.least > 0 and judged.curve.ends[-1].value > pace.value / 2
    return is_rising and not judged.followed.ray.is_short and judged.curve.height * 2 ** min(pace.value, 50) > 1
