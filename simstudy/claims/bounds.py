"""Checking that the supremum over a class is at most C·rate, for some constant C."""

from collections.abc import Sequence

import numpy as np

from simstudy.claims.budget import Budget
from simstudy.claims.findings import Finding
from simstudy.claims.growth import PRECISE
from simstudy.claims.judging import Judged, judge, tighten, verdict_of
from simstudy.claims.measuring import CellSettings, Lab
from simstudy.claims.rays import Ray
from simstudy.claims.search import LAST_STAGE, Quantity, Search, Trace
from simstudy.claims.statements import Bound
from simstudy.formulas import formula
from simstudy.results.records import as_overrides
from simstudy.results.text import plus_minus
from simstudy.validation import Array

_NULL_LOSS = Quantity(["simstudy.claims.components.null_loss"])
_GREATEST_EFFORT = 3
_LEAST_REACH = 5000  # An estimator that the budget keeps below this p has not been tested.


def check_bound(lab: Lab, bound: Bound, estimator: CellSettings, budget: Budget) -> Finding:
    search = Search(lab, bound.kind, bound.settings | estimator, budget, bound.start)
    if budget.is_timed:
        search.time(bound.rays)
    noise = len(bound.kind.axes) - 1
    # The corner's single axes go as far as the estimator can.
    traces = [Trace(ray, bound.quantity, LAST_STAGE * (ray.corner and len(ray.moved) == 1)) for ray in bound.rays]
    joint = any(noise in ray.moved for ray in bound.rays)
    if bound.quantity == Quantity(["risk"]) and not bound.lower and "loss" not in bound.settings:
        traces += [Trace(ray, _NULL_LOSS, only=bound.kind.shapes[0]) for ray in bound.rays if ray.moved == {0}][:1]
    _follow(search, traces)
    judged, skipped = _refined(search, traces, bound), ""
    if joint and verdict_of(judged) == "contradicted":
        skipped = "λ together with other parameters, since the claim had already failed"
    elif joint and _is_free_of_units(search, [each for each in traces if noise not in each.ray.moved], bound):
        skipped = "λ together with other parameters, since the estimator, rate and hypotheses all rescale exactly"
    elif joint:
        _follow(search, more := [Trace(ray, bound.quantity) for ray in bound.find_rays(joint_noise=True)])
        traces += more
        judged = _refined(search, traces, bound)

    for each in (worst for trace in traces for worst in trace.worst):
        lab.report(each.outcome)
    finding = _finding(judged, bound)
    finding.reach = _reach(traces, bound)
    short = [each for each in traces if each.cut_short and each.only is None]
    reasons = {each.cut_short.partition(", in replicate")[0]: each.cut_short for each in reversed(short)}
    lists = [
        f"{'; '.join(each.ray.title for each in short if each.cut_short.startswith(reason))}: {first}"
        for reason, first in reversed(reasons.items())
    ]
    finding.not_followed = ". ".join([*lists, *[skipped] * bool(skipped)])
    if short and finding.verdict != "contradicted":
        evidence = (
            f"{len(short)} of {len(traces)} rays were cut short, such as {short[0].ray.title}: {short[0].cut_short}."
        )
        finding.verdict, finding.evidence, finding.constant = "inconclusive", evidence, None
    if finding.verdict == "supported":
        _require_power(finding, search, traces, bound)
    return finding


def _follow(search: Search, traces: list[Trace]) -> None:
    """A slow estimator takes one ray at a time, so that it has whole rays to show if the budget runs out."""
    slow = search.budget.slowdown(np.array([10.0, 1e4])).max() > 1
    for group in [[each] for each in traces] if slow else [traces]:
        search.follow(group)


def _refined(search: Search, traces: list[Trace], bound: Bound) -> list[Judged]:
    """Follow a growing ray to its end before citing it, and give undecided ones more replicates and more length."""
    while True:
        judged = judge(traces, bound.rate, bound.lower)
        suspects = [each for each in judged if each.verdict != "supported"]
        chosen = [each for each in suspects if not each.trace.cut_short][:4]
        if not chosen or search.budget.spent:
            return judged
        if suspects[0].verdict == "contradicted":
            chosen = suspects[:1]
            if chosen[0].trace.stage == LAST_STAGE or chosen[0].trace.cut_short:
                return judged
            chosen[0].trace.stage = LAST_STAGE
        elif not all(map(_raised, chosen)):
            return judged
        search.follow([each.trace for each in chosen])


def _raised(each: Judged) -> bool:
    """Ask for more length if the ratio rises, and otherwise for more replicates. False if neither can help."""
    trace, curve = each.trace, each.curve
    exponent, se = curve.exponent(curve.middle)
    if trace.stage < LAST_STAGE and (exponent > 3 * se or curve.turns_up or curve.is_exact):
        trace.stage += 1
    elif trace.effort < _GREATEST_EFFORT and not curve.is_exact:
        trace.effort += 1
    else:
        return False
    return True


def _is_free_of_units(search: Search, traces: Sequence[Trace], bound: Bound) -> bool:
    """If so, a ray on which λ moves has the very ratios of the one on which it rests."""
    power = None if search.budget.spent else search.scaling(traces)

    def rescales(ray: Ray, factor: float) -> bool:
        symbols = bound.kind.rescaled(ray.symbols, factor)
        same = np.isclose(bound.rate(symbols) / factor ** (power or 0), bound.rate(ray.symbols), 1e-6, 0)
        allowed = [each.holds(symbols) == each.holds(ray.symbols) for each in bound.where]
        return bool(np.all([same, *allowed], axis=0)[ray.usable].all())

    return power is not None and all(rescales(each.ray, 4.0**k) for each in traces for k in (-40, 40))


def _finding(judged: list[Judged], bound: Bound) -> Finding:
    name = f"rate/{bound.quantity}" if bound.lower else f"{bound.quantity}/rate"
    verdict = verdict_of(judged)
    finding = Finding(verdict, "No ray could be followed.", ratio_name=name)
    if not judged:
        return finding
    trace, curve, *_ = judged[0]
    finding.curves, finding.ray = [(each.curve, each.verdict) for each in judged], trace.ray
    where = f"{[each.verdict for each in judged].count(verdict)} of {len(judged)} rays"
    at = -1
    if verdict == "supported":
        at = int(np.argmax(curve.ratio - 3 * curve.se))
        finding.constant = float(curve.ratio[at]), float(curve.se[at])
        largest = f"its largest well-measured value is {plus_minus(*finding.constant)}"
        finding.evidence = f"{name} stays bounded on {where}; {largest}."
    elif np.isinf(curve.ratio).any():
        at = int(np.flatnonzero(np.isinf(curve.ratio))[-1])
        finding.evidence = (
            f"{name} is infinite on {curve.name}, at t = {curve.t[at]:.3g}: its denominator is not positive."
        )
    else:
        shown = sorted({0, curve.middle, int(np.flatnonzero(np.append(1, curve.errors[1:] < 3 * PRECISE))[-1])})
        shown = [*shown, -1] if len(shown) < 3 or (curve.soars(2) and shown[-1] < len(curve.t) - 1) else shown
        course = ", ".join(f"{plus_minus(curve.ratio[i], curve.se[i])} at t = {curve.t[i]:.3g}" for i in shown)
        outcome = "keeps growing" if verdict == "contradicted" else "neither settles nor clearly grows"
        finding.evidence, at = f"{name} {outcome} on {where}. On {curve.name}, it is {course}.", shown[-1]
    worst = trace.worst[at]
    finding.worst_theta = " ".join(as_overrides(bound.kind.cell(trace.ray.point(worst.step), worst.shape)))
    finding.counterexample = worst.outcome.command if verdict == "contradicted" else ""
    return finding


def _seen(traces: Sequence[Trace], text: str) -> Array:
    """The values of a formula at every point that was measured."""
    read = formula(text, traces[0].ray.symbols)
    return np.concatenate([read(trace.ray.symbols)[[each.step for each in trace.worst]] for trace in traces])


def _reach(traces: Sequence[Trace], bound: Bound) -> str:
    seen = {name.replace("lam", "λ"): _seen(traces, name) for name in ("p", *(axis.name for axis in bound.kind.axes))}
    return ", ".join(f"{name} {values.min():.3g} to {values.max():.3g}" for name, values in seen.items() if len(values))


def _require_power(finding: Finding, search: Search, traces: list[Trace], bound: Bound) -> None:
    sharpest, finding.power, powerful = tighten(traces, bound.rate, bound.lower)
    furthest = _seen(traces, "p").max()
    if furthest < _LEAST_REACH and search.budget.slowdown(search.width({**bound.start, "p": 2 * furthest})) > 1:
        powerful = False
        finding.evidence += f" But the budget took p only to {furthest:.0f}; raise it with budget=SECONDS."
    elif not powerful:
        finding.evidence += " But the check had no power, since no tighter rate is contradicted."
    finding.verdict, finding.sharpest_rate = ("supported", str(sharpest)) if powerful else ("inconclusive", "")
