"""What the rays say together about one rate, and how much sharper that rate could be."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simstudy.claims.findings import Verdict, overall
from simstudy.claims.growth import FEWEST_POINTS, PRECISE, Curve
from simstudy.claims.rays import T
from simstudy.claims.search import Trace
from simstudy.formulas import Formula
from simstudy.validation import Array


class Judged(NamedTuple):
    trace: Trace
    curve: Curve
    rate: Array
    verdict: Verdict

    @property
    def suspicion(self) -> tuple[int, float]:
        """The plainest counterexample has the most: the one whose ratio is surest to have gone highest."""
        with np.errstate(invalid="ignore"):
            height = np.nan_to_num(self.curve.ratio - 3 * self.curve.se, nan=np.inf).max()
        return ("supported", "inconclusive", "contradicted").index(self.verdict), height


def judge(traces: Sequence[Trace], rate: Formula, lower: bool = False, logs: int = 0) -> list[Judged]:
    """Each ray that has enough points, the most suspect first.

    With `lower`, the ratio is turned over. The rate is multiplied by log t to the power `logs`.
    """
    found = []
    for trace in (each for each in traces if len(each.worst) >= FEWEST_POINTS):
        steps, value, se = (np.array([getattr(each, key) for each in trace.worst]) for key in ("step", "value", "se"))
        bound = rate(trace.ray.symbols)[steps] * np.log(T[steps]) ** logs
        top, bottom = (bound, value) if lower else (value, bound)
        with np.errstate(all="ignore"):
            ratio = np.where(top <= 0, 0, np.where(bottom > 0, top / bottom, np.inf))
            ratio_se = np.nan_to_num(np.where(value > 0, ratio * se / value, 0), posinf=0)
        name = trace.ray.title + " (the loss where θᵢ = 0)" * (trace.only is not None)
        found.append(Judged(trace, Curve(name, T[steps], ratio, ratio_se), bound, "inconclusive"))
    constant = max((_precise(each.curve)[0] for each in found), default=0)

    # A leak can be too small to show in the risk, and still be a steady power of p.
    leaks = [each for each in found if each.trace.only is not None and each.curve.soars(1.5, steps=3)]
    found = [each._replace(verdict=_alone(each, constant)) for each in found if each.trace.only is None]
    others = [each.curve for each in found if each.verdict != "contradicted"]
    ceiling = max(((_precise(curve) - 2 * curve.se).max() for curve in others), default=0)
    found = [each._replace(verdict=_alone(each, constant, ceiling)) for each in found]
    terms = [] if lower or logs else [rest for _, rest in rate.without_each_part()]
    found = [each._replace(verdict="supported") if _is_covered(each, found, terms) else each for each in found]
    found += [each._replace(verdict="contradicted") for each in leaks]
    return sorted(found, key=lambda each: each.suspicion, reverse=True)


def _precise(curve: Curve) -> Array:
    return np.where(curve.errors < 2 * PRECISE, curve.ratio, 0)


def _alone(each: Judged, constant: float, ceiling: float = 0) -> Verdict:
    if each.curve.is_bounded(constant):
        return "inconclusive" if each.trace.cut_short else "supported"
    return "contradicted" if each.curve.grows(constant, ceiling) else "inconclusive"


def _is_covered(each: Judged, others: Sequence[Judged], terms: Sequence[Formula]) -> bool:
    """Whether a slow rise is explained, and so has a limit."""
    ray, curve = each.trace.ray, each.curve
    if each.verdict == "supported" or each.trace.cut_short or np.isinf(curve.ratio).any() or curve.soars(1.5):
        return False
    # The ratio also rises while one term of the rate takes over from another. Against that term alone it does not.
    for term in terms if each.rate.min() > 0 and np.isfinite(each.rate).all() else ():
        share = term(ray.symbols)[[worst.step for worst in each.trace.worst]] / each.rate
        if 0 < share.min() < 0.5 and 0.8 < share[-1] <= 1:
            exponent, se = replace(curve, ratio=curve.ratio / share, se=curve.se / share).exponent(-2)
            if exponent + 2 * se < 0.3:
                return True
    if ray.is_tie:
        # A logarithm stops near 50, where the ratio may still be rising. Powers of t take the same axes further.
        beside = [other for other in others if other.trace.ray.moved <= ray.moved]
        beside = [other for other in beside if not (other.trace.ray.corner or other.trace.ray.is_tie)]
        heights = [_precise(other.curve).max() for other in beside if other.verdict != "contradicted"]
        if (curve.ratio - 2 * curve.se).max() < 1.05 * max(heights, default=0):
            return True
    # A risk of a·log p − b, against the rate log p, looks like growth until p is huge. In a larger class b is smaller.
    middle = curve.middle
    return each.rate[-1] > 1.3 * each.rate[middle] and any(
        other.verdict == "supported"
        and other.trace.ray.speeds == ray.speeds
        and other.trace.worst[middle].value >= each.trace.worst[middle].value
        for other in others
        if len(other.trace.worst) > middle and curve.exponent(middle)[0] < 2
    )


def verdict_of(judged: Sequence[Judged]) -> Verdict:
    return overall(each.verdict for each in judged)


def tighten(traces: Sequence[Trace], rate: Formula, lower: bool) -> tuple[Formula, str, bool]:
    """The sharpest supported rate, a report on its parts, and whether any tighter rate is contradicted."""

    def heading(new: Formula) -> Array:
        """On each ray, by what factor new/rate changes far beyond the simulations."""
        with np.errstate(all="ignore"):
            ratios = np.array([(new(trace.ray.symbols) / rate(trace.ray.symbols))[-2:] for trace in traces])
            return np.nan_to_num(ratios[:, 1] / ratios[:, 0], nan=1)

    def tried(new: Formula) -> tuple[Verdict, bool]:
        """Dropping λ also loosens a rate, as λ → 0, so that shows no power."""
        return verdict_of(judge(traces, new)), heading(new).max() < 1.1

    spare = []
    while True:
        trials = [] if lower else [(part, new, *tried(new)) for part, new in rate.without_each_part()]
        if not (sharper := [trial for trial in trials if trial[2:] == ("supported", True)]):
            break
        spare.append(sharper[0][0])
        rate = sharper[0][1]
    needed, open_ = (
        dict.fromkeys(part for part, _, found, _ in trials if found == verdict)
        for verdict in ("contradicted", "inconclusive")
    )
    spare = [f"a second {part}" if part in needed else part for part in spare]
    lists = {"Needed": needed, "Not needed": spare, "Undecided": open_}
    report = [f"{title}: {', '.join(parts)}." for title, parts in lists.items() if parts]
    powerful = any(trial[2:] == ("contradicted", True) for trial in trials)
    if not powerful:
        slower = judge(traces, rate, lower, logs=1 if lower else -1)
        powerful = verdict_of(slower) == "contradicted"
        report.append(
            "A rate that is tighter by log t is contradicted." if powerful else "No tighter rate is contradicted."
        )
    return rate, " ".join([*report, f"Sharpest rate supported: {rate}."] if powerful else report), powerful
