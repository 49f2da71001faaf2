"""Where a bound with a stated constant is tightest: a search over the allowed points of the class, and over θ at each.

A race among corners, scattered points and the best points of the rays picks the starts. A climb with ever smaller
steps follows. The estimates that it returns were selected for being high, so they must be measured again.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from simstudy.claims.allowed import AllowedPoints
from simstudy.claims.measuring import NotApplicableError, UnmeasuredError
from simstudy.claims.search import LAST_STAGE, RaySearch, Sighting
from simstudy.formulas import Symbols

# Work is counted in the final estimates of a ray's points.
_OPENING_WORK = 300
_FAR_WORK = 250
_FAR_FACTOR = 1.3
# Each step of the climb: the factor by which it moves, how many points climb, and the work for each.
_STEPS = ((10, 3, 25), (4, 3, 25), (2.5, 2, 40), (1.7, 2, 40), (1.35, 1, 80), (1.2, 1, 80), (1.1, 1, 80), (1.05, 1, 80))
_MOST_CLIMBERS = 3
_CROSSING = (2, 30)  # The factor by which θ moves, and the work.
_SCATTERED = 24
_FROM_THE_RAYS = 12
_MOST_CORNERS = 100
_HEATS = 4
_FEWEST_REPLICATES = 2
_SETTLED = 0.002  # A race is over once every ratio in it has this relative standard error.


class _Trial(NamedTuple):
    point: Symbols
    shape: Any


def find_peaks(search: RaySearch, on_rays: Sequence[Sighting], moves_noise: bool) -> list[Sighting]:
    """The highest ratio in the classes that are cheap to simulate, and the highest in some wider corners."""
    if not moves_noise:  # The other values of λ only repeat the ratios, in less plain units.
        on_rays = [sighting for sighting in on_rays if sighting.point["lam"] == 1] or on_rays
    narrowest = min(search.width(sighting.point) for sighting in on_rays)
    widest = max(search.budget.widest(0, search.pooled), 2 * narrowest)
    near = AllowedPoints(search.bound, search.width, widest, moves_noise)

    cheap = [sighting for sighting in on_rays if search.width(sighting.point) <= widest]
    leaders = _race(search, _openers(search, near, cheap), _OPENING_WORK, "opening")
    # A ratio is often flat over a vast range, as of R, which no step would cross.
    leaders = _winners([_step(search, at, near.across(at.point), *_CROSSING) for at in leaders[:_MOST_CLIMBERS]])
    for factor, climbers, work in _STEPS:
        search.budget.progress("searching for the point at which the bound is tightest")
        climbing = leaders[:climbers]
        leaders = _winners([_step(search, at, near.neighbours(at.point, factor), factor, work) for at in climbing])
    if not leaders:
        return []
    return [leaders[0], *_far_peaks(search, leaders[0], widest, moves_noise)]


def _openers(search: RaySearch, allowed: AllowedPoints, on_rays: Sequence[Sighting]) -> list[_Trial]:
    start, best = search.bound.start, sorted(on_rays, key=lambda sighting: sighting.least)[::-1][:_FROM_THE_RAYS]
    points = [
        *(sighting.point for sighting in best),
        *allowed.corners(start)[:_MOST_CORNERS],
        *allowed.scattered(start, _SCATTERED, search.simulator.rng("points"))[: 2 * _SCATTERED],
    ]
    return _trials(search, points, [*(sighting.shape for sighting in best), *search.shapes])


def _step(search: RaySearch, at: Sighting, around: Sequence[Symbols], factor: float, work: float) -> list[Sighting]:
    """The present point and θ meet other θ at that point, and the same shape at the points around it."""
    similar = [at.shape, *search.bound.kind.neighbours(at.point, at.shape, (factor**0.75, factor**-0.75))]
    # Under a lower bound a point would win by having a mild θ, so each point must have its worst.
    shapes = [*similar, *search.shapes] if search.bound.lower else [at.shape]
    trials = [
        *(_Trial(at.point, shape) for shape in [*similar, *search.shapes]),
        *_trials(search, around, shapes),
    ]
    return _race(search, trials, work, f"step {factor}")


def _far_peaks(search: RaySearch, at: Sighting, near: float, moves_noise: bool) -> list[Sighting]:
    """The peaks among the corners that are wider than `near`. They are too dear for more than one step of a climb.

    A race on so few replicates may lose the best corner. So those that one axis leads to need not win it.
    """
    widest = search.budget.widest(LAST_STAGE, search.pooled)
    allowed = AllowedPoints(search.bound, search.width, widest, moves_noise)
    if any(search.width(ray.far)[-1] > 1.01 * search.width(ray.far)[0] for ray in search.bound.rays()):
        widest /= 2  # Where only the budget stops a class from widening, the rays have gone.

    def far(points: list[Symbols]) -> list[Symbols]:
        return [point for point in points if near < search.width(point) <= widest]

    shapes = [at.shape, *search.bound.kind.usual_shapes[:2]]
    winners = _race(search, _trials(search, far(allowed.corners(at.point)), shapes), _FAR_WORK, "far")[:1]
    points = [*far(allowed.ends(at.point)), *(winner.point for winner in winners)]
    peaks = []
    for point in {repr(point): point for point in points}.values():
        found = _race(search, _trials(search, [point], [*shapes, *search.shapes]), _FAR_WORK, "far shapes")
        if found:
            around = [one for one in allowed.neighbours(point, _FAR_FACTOR) if search.width(one) == search.width(point)]
            peaks += _step(search, found[0], around, _FAR_FACTOR, _FAR_WORK)[:1]
    return peaks


def _trials(search: RaySearch, points: Sequence[Symbols], shapes: Sequence[Any]) -> list[_Trial]:
    """Each shape at each point, in the order in which they are most needed if the work does not allow them all."""
    if search.bound.lower:
        return [_Trial(point, shape) for point in points for shape in shapes]
    return [_Trial(point, shape) for shape in shapes for point in points]


def _race(search: RaySearch, trials: Sequence[_Trial], work: float, draws: str) -> list[Sighting]:
    """The best points first, each with its worst θ.

    Each heat keeps the hopeful points, and a third of the θ at each. The first trial runs in every heat, so that
    a climb gives up its place only on the closest measurement.
    """
    trials = _affordable(search, trials, work)
    ranked: list[list[Sighting]] = []
    for _ in range(_HEATS):
        ranked = _heat(search, trials, work / _HEATS, draws)
        kept = [sighting for at_point in _hopeful(ranked) for sighting in _better_third(at_point)]
        if all(sighting.ratio_se <= _SETTLED * sighting.ratio for sighting in kept):
            break
        trials = _affordable(search, [trials[0], *(_Trial(one.point, one.shape) for one in kept)], work)
        if len(trials) == 1:
            break
    return [at_point[0] for at_point in ranked]


def _affordable(search: RaySearch, trials: Sequence[_Trial], work: float) -> list[_Trial]:
    """The first of the different trials, for as long as the work allows each its fewest replicates."""
    distinct: dict[str, _Trial] = {}
    for trial in trials:
        distinct.setdefault(repr(search.bound.kind.cell(*trial)), trial)
    costs = (_FEWEST_REPLICATES / search.budget.share(search.width(trial.point)) for trial in distinct.values())
    count = sum(total <= work for total in itertools.accumulate(costs))
    return list(distinct.values())[: max(count, 2)]


def _heat(search: RaySearch, trials: Sequence[_Trial], work: float, draws: str) -> list[list[Sighting]]:
    """For each point, the best first, its θ from worst to mildest. All share their noise and have equal work."""
    if search.budget.spent:
        raise search.budget.ran_out()
    seed, cells = search.simulator.seed_for("peak", draws), []
    for point, shape in trials:
        replicates = max(_FEWEST_REPLICATES, round(work / len(trials) * search.budget.share(search.width(point))))
        cells.append(search.cell(point, shape, draws, replicates, search.bound.quantity) | {"seed": seed})
    by_point: dict[str, list[Sighting]] = {}
    for (point, shape), outcome in zip(trials, search.simulator.attempt(cells)):
        if isinstance(outcome, NotApplicableError):
            continue
        if isinstance(outcome, UnmeasuredError):
            raise outcome
        by_point.setdefault(repr(point), []).append(search.sighting(point, shape, outcome))
    search.points_off_rays += [found[0].point for found in by_point.values()]
    at_points = [sorted(found, key=lambda one: one.severity, reverse=True) for found in by_point.values()]
    return [
        next(found for found in at_points if found[0] is worst) for worst in _best_first([one[0] for one in at_points])
    ]


def _winners(races: Sequence[list[Sighting]]) -> list[Sighting]:
    return _best_first([ranked[0] for ranked in races if ranked])


def _best_first(sightings: Sequence[Sighting]) -> list[Sighting]:
    """Points with the same numbers on the same noise differ in nothing that matters, so the plainest is kept."""
    distinct: dict[str, Sighting] = {}
    for sighting in sorted(sightings, key=lambda one: sum(abs(math.log(value)) for value in one.point.values())):
        distinct.setdefault(f"{sighting.ratio:.5g} {sighting.ratio_se:.3g}", sighting)
    return sorted(distinct.values(), key=lambda sighting: sighting.ratio, reverse=True)


def _hopeful(ranked: list[list[Sighting]]) -> list[list[Sighting]]:
    """The better third of the points, and those that would be among them if their errors were in their favour."""
    at_best = sorted(ranked, key=lambda found: found[0].ratio + 2 * found[0].ratio_se, reverse=True)
    return [*_better_third(ranked), *_better_third(at_best)]


def _better_third(ranked: list[Any]) -> list[Any]:
    return ranked[: math.ceil(len(ranked) / 3)]
