"""Checking that the supremum over a class is at most C·rate, where C is free or stated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simstudy.claims import wording
from simstudy.claims.budget import WorkBudget
from simstudy.claims.constants import closest_call, is_closing_in, ray_sightings
from simstudy.claims.findings import Finding, Verdict
from simstudy.claims.judging import JudgedRay, judge, verdict_of
from simstudy.claims.measuring import Simulator, UnmeasuredError
from simstudy.claims.peaks import find_peaks
from simstudy.claims.quantities import RISK
from simstudy.claims.search import LAST_STAGE, FollowedRay, RaySearch, Sighting, WorstAtPoint
from simstudy.claims.sharpening import sharpen
from simstudy.claims.signal_class import CellSettings, greek
from simstudy.claims.statements import Bound
from simstudy.claims.units import is_free_of_units
from simstudy.formulas import formula
from simstudy.results.records import as_overrides
from simstudy.validation import Array

_GREATEST_EFFORT = 3
_REFINED_AT_ONCE = 4
_SURELY_EXCEEDED = 1.05
_LEAST_REACH = 5000  # An estimator that the budget keeps below this p has not been tested.


def check_bound(simulator: Simulator, bound: Bound, estimator: CellSettings, budget: WorkBudget) -> Finding:
    """Follow the class to infinity in every direction, and judge the ratio of the worst case to the bound."""
    search = RaySearch(simulator, bound, estimator, budget)
    if budget.is_timed:
        search.time_the_estimator()
    search.learn_shapes()
    rays = _first_rays(bound)
    _follow(search, rays)
    judged = _refined(search, rays)
    skipped = _why_noise_rests(search, rays, judged)
    if skipped is None:
        joint = [FollowedRay(ray) for ray in bound.rays(joint_noise=True) if not ray.is_cramped]
        _follow(search, joint)
        rays += joint
        judged = _refined(search, rays)
    for followed in rays:
        for case in followed.cases:
            simulator.report(case.outcome)

    at_points = _at_the_points(search, rays, judged, moves_noise=not skipped)
    finding = _conclusion(search, rays, judged, at_points)
    return replace(
        finding,
        curves=[(ray.curve, ray.verdict) for ray in judged],
        ratio_name=wording.ratio_name(bound),
        limit=None if bound.constant is None else 1,
        reach=_reach(search, rays),
        not_followed=". ".join(filter(None, [*_why_cut_short(rays, bound), _on_cramped_rays(bound), skipped])),
    )


def _first_rays(bound: Bound) -> list[FollowedRay]:
    """The corner's single axes go as far as the estimator can from the outset."""
    roomy = [ray for ray in bound.rays() if not ray.is_cramped]
    rays = [FollowedRay(ray, stage=LAST_STAGE if ray.corner and len(ray.moved) == 1 else 0) for ray in roomy]
    is_squared_risk = bound.quantity == RISK and "loss" not in bound.settings
    adding_zeros = [ray for ray in bound.rays() if ray.moved == {0}]
    if is_squared_risk and adding_zeros and not bound.lower:
        rays.append(FollowedRay(adding_zeros[0], "leak"))
    return rays


def _follow(search: RaySearch, rays: list[FollowedRay]) -> None:
    """Single axes go first, and a slow estimator takes one ray at a time: the budget may run out on the way."""
    if search.budget.slowdown(np.array([10.0, 1e4])).max() > 1:
        for followed in rays:
            search.follow([followed])
    else:
        search.follow([followed for followed in rays if len(followed.ray.moved) == 1])
        search.follow([followed for followed in rays if len(followed.ray.moved) > 1])


def _refined(search: RaySearch, rays: list[FollowedRay]) -> list[JudgedRay]:
    """Judge the rays, after following the doubtful ones further or with more replicates for as long as that helps."""
    while True:
        judged = judge(rays, search.bound.right_side, search.bound.lower)
        raised = [] if search.budget.spent else _raise_doubtful(judged, search.bound)
        if not raised:
            return judged
        search.follow(raised)


def _raise_doubtful(judged: list[JudgedRay], bound: Bound) -> list[FollowedRay]:
    """Ask more of the rays that could change the verdict, and return them."""
    if verdict_of(judged) == "contradicted":  # A growing ray is followed to its end before it is cited.
        cited = judged[0].followed
        if cited.stage == LAST_STAGE or cited.cut_short:
            return []
        cited.stage = LAST_STAGE
        return [cited]
    return [ray.followed for ray in _doubtful(judged, bound)[:_REFINED_AT_ONCE] if _raise(ray)]


def _doubtful(judged: list[JudgedRay], bound: Bound) -> list[JudgedRay]:
    """The undecided rays. If there are none, those that may yet exceed a stated constant that no ray has exceeded."""
    going = [ray for ray in judged if not ray.followed.cut_short]
    if undecided := [ray for ray in going if ray.verdict != "supported"]:
        return undecided
    if bound.constant is None or any(ray.curve.height > _SURELY_EXCEEDED for ray in judged):
        return []
    return [ray for ray in going if is_closing_in(ray) and ray.followed.stage < LAST_STAGE]


def _raise(judged: JudgedRay) -> bool:
    """Ask for more length if the ratio rises, and otherwise for more replicates. False if neither can help."""
    followed, trend = judged.followed, judged.trend
    if followed.stage < LAST_STAGE and (trend.is_exact or any(end.least > 0 for end in trend.ends)):
        followed.stage += 1
    elif followed.effort < _GREATEST_EFFORT and not trend.is_exact:
        followed.effort += 1
    else:
        return False
    return True


def _why_noise_rests(search: RaySearch, rays: list[FollowedRay], judged: list[JudgedRay]) -> str | None:
    """Why λ need not move together with other parameters. None if it must, and empty if it cannot."""
    noise = len(search.bound.kind.axes) - 1
    if not any(noise in followed.ray.moved for followed in rays):
        return ""
    if verdict_of(judged) == "contradicted":
        return "λ together with other parameters, since the claim had already failed"
    if is_free_of_units(search, rays):
        return "λ together with other parameters, since the estimator, rate and hypotheses all rescale exactly"
    return None


def _conclusion(
    search: RaySearch, rays: list[FollowedRay], judged: list[JudgedRay], at_points: Finding | None
) -> Finding:
    """One failure stands, whatever else was cut short. Support needs every ray."""
    bound, verdict = search.bound, verdict_of(judged)
    if at_points and at_points.verdict == "contradicted":
        return at_points
    short = _cut_short(rays)
    if short and verdict != "contradicted":
        where = wording.directions(len(short), sum(followed.part == "course" for followed in rays))
        example = f"As {wording.heading(bound, short[0].ray)}: {short[0].cut_short}."
        return Finding("inconclusive", f"The check stopped early in {where}. {example}")
    if verdict != "supported":
        return _unbounded(search, judged)
    if at_points is None:
        return _with_power(_bounded(search, judged), search, rays)
    rising = next(filter(is_closing_in, judged), None)
    if rising and at_points.verdict == "supported":
        evidence = f"{wording.course(bound, rising)} It is still rising, and may exceed the bound in larger classes."
        return _cite(Finding("inconclusive", evidence), search, rising.followed, rising.followed.cases[-1])
    return at_points


def _cut_short(rays: Sequence[FollowedRay]) -> list[FollowedRay]:
    """A leak is a mere extra."""
    return [followed for followed in rays if followed.cut_short and followed.part == "course"]


def _why_cut_short(rays: Sequence[FollowedRay], bound: Bound) -> list[str]:
    """For each cause, how many rays it stopped, and the first of them."""
    by_cause: dict[str, list[FollowedRay]] = {}
    for followed in rays:
        if followed.cut_short and followed.part == "course":
            by_cause.setdefault(followed.cut_short.cause, []).append(followed)
    return [
        f"{len(group)} of the directions, the first as {wording.heading(bound, group[0].ray)}: {group[0].cut_short}"
        for group in by_cause.values()
    ]


def _on_cramped_rays(bound: Bound) -> str:
    count = sum(ray.is_cramped for ray in bound.rays())
    return (
        f"{count} of the directions in which several parameters move, which soon pass the largest size" if count else ""
    )


def _cite(finding: Finding, search: RaySearch, followed: FollowedRay, case: WorstAtPoint) -> Finding:
    """The finding, with the ray and the θ that decide it."""
    return _with_theta(replace(finding, ray=followed.ray), search, search.sighting_on(followed.ray, case))


def _with_theta(finding: Finding, search: RaySearch, sighting: Sighting) -> Finding:
    outcome = sighting.outcome
    theta = " ".join(as_overrides(search.bound.kind.cell(sighting.point, sighting.shape)))
    command = outcome.command if finding.verdict == "contradicted" else ""
    words = "" if outcome.row.job.offer.random else wording.theta_in_words(search.simulator.theta(outcome))
    return replace(finding, worst_theta=theta, theta_in_words=words, counterexample=command)


def _unbounded(search: RaySearch, judged: list[JudgedRay]) -> Finding:
    bound, deciding = search.bound, judged[0]
    where = wording.directions(sum(ray.verdict == deciding.verdict for ray in judged), len(judged))
    outcome = "has no limit" if deciding.verdict == "contradicted" else "neither settles nor clearly grows"
    finding = Finding(deciding.verdict, f"{wording.course(bound, deciding)} The ratio {outcome} in {where}.")
    return _cite(finding, search, deciding.followed, deciding.followed.cases[wording.cited_points(deciding)[-1]])


def _bounded(search: RaySearch, judged: list[JudgedRay]) -> Finding:
    bound, followed, curve = search.bound, judged[0].followed, judged[0].curve
    highest = int(np.argmax(curve.ratio - 3 * curve.se))
    ratio, se, case = float(curve.ratio[highest]), float(curve.se[highest]), followed.cases[highest]
    evidence = (
        f"The ratio stays bounded in {wording.directions(len(judged), len(judged))}. At its highest, "
        f"{wording.times(bound, wording.number(ratio, se))}, at {wording.place(bound, followed.ray.point(case.step))}."
    )
    return _cite(Finding("supported", evidence, constant=(ratio, se)), search, followed, case)


def _at_the_points(
    search: RaySearch, rays: list[FollowedRay], judged: list[JudgedRay], moves_noise: bool
) -> Finding | None:
    """The finding on a stated constant, if there is one. Support needs the whole search."""
    on_rays = [] if search.bound.constant is None else ray_sightings(search, rays)
    if not on_rays:
        return None
    peaks, failure = [], None
    if verdict_of(judged) != "contradicted":  # A ratio that grows without limit has no peak.
        try:
            peaks = find_peaks(search, on_rays, moves_noise)
        except UnmeasuredError as error:
            failure = error
    verdict, closest = closest_call(search, peaks, on_rays)
    if failure and verdict != "contradicted":
        return Finding("inconclusive", f"The search for the tightest point stopped early: {failure}.")
    return _with_theta(_on_the_constant(search.bound, verdict, closest), search, closest)


def _on_the_constant(bound: Bound, verdict: Verdict, closest: Sighting) -> Finding:
    assert bound.constant is not None
    finding = Finding(verdict, wording.at_point(bound, closest))
    if verdict == "inconclusive" and bound.lower and closest.exceeds:
        finding.evidence += " No θ was found there that reaches the bound."
    elif verdict == "inconclusive":
        finding.evidence += " That is too uncertain to tell."
    elif verdict == "supported":
        finding.evidence = f"The bound holds at every point tried, and is tightest here. {finding.evidence}"
        scale = 1 / bound.constant if bound.lower else bound.constant
        finding.constant = closest.ratio * scale, closest.ratio_se * scale
        if closest.least > 0 and not bound.lower:
            finding.power = f"A constant below {closest.least * scale:.3g} would fail there."
    return finding


def _with_power(finding: Finding, search: RaySearch, rays: list[FollowedRay]) -> Finding:
    """A free constant is supported only if the same measurements contradict some tighter rate."""
    bound = search.bound
    sharpened = sharpen(rays, bound.rate, bound.lower)
    finding = replace(finding, power=sharpened.report)
    furthest = _seen(rays, "p").max()
    if furthest < _LEAST_REACH and search.budget.slowdown(search.width({**bound.start, "p": 2 * furthest})) > 1:
        doubt = f"But the budget took p only to {furthest:.0f}; raise it with budget=SECONDS."
    elif not sharpened.has_power:
        doubt = "But the check had no power, since no tighter rate is contradicted."
    else:
        return replace(finding, sharpest_rate=str(sharpened.rate))
    return replace(finding, verdict="inconclusive", evidence=f"{finding.evidence} {doubt}")


def _seen(rays: Sequence[FollowedRay], text: str) -> Array:
    """The values of a formula at every point that was measured."""
    read = formula(text, rays[0].ray.symbols)
    return np.concatenate([read(one.ray.symbols)[[case.step for case in one.cases]] for one in rays])


def _reach(search: RaySearch, rays: Sequence[FollowedRay]) -> str:
    if not any(followed.cases for followed in rays):
        return ""
    bound = search.bound
    off_rays = {symbol: np.array([point[symbol] for point in search.points_off_rays]) for symbol in bound.start}
    names = ("p", *(axis.name for axis in bound.kind.axes))
    seen = {name: np.append(_seen(rays, name), formula(name, off_rays)(off_rays)) for name in names}
    ends = {name: dict.fromkeys([f"{values.min():.3g}", f"{values.max():.3g}"]) for name, values in seen.items()}
    return ", ".join(f"{greek(name)} {' to '.join(shown)}" for name, shown in ends.items())
