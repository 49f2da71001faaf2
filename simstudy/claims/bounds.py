"""Claims of the form sup over a class ≤ C·rate, with an unnamed constant C."""

import numpy as np

from simstudy.claims.classes import FAMILIES
from simstudy.claims.lab import CellSettings, Lab, mean
from simstudy.claims.rays import FACTORS, QUANTITIES, RATES, Ray, ray
from simstudy.claims.search import Worst, find_worst
from simstudy.claims.verdict import Curve, Finding, growth_verdict, overall
from simstudy.results.records import as_overrides
from simstudy.results.text import plus_minus

_GREATEST_EFFORT = 16  # An undecided ray gets 4 and then 16 times the replicates.


def rate_bound(
    lab: Lab,
    *,
    estimator: CellSettings,
    rate: str,
    rays: list[str],
    family: str = "ordered_sparse",
    quantity: str = "risk",
    noise: str = "gaussian",
    tight: bool = False,
    against: CellSettings | None = None,
) -> Finding:
    """Follow the worst case over the rate along each ray.

    With `tight`, follow the rate over the worst case. With `against`, the worst case of that estimator, which
    is given B1, stands for the rate.
    """
    classes, measure, count = FAMILIES[family], QUANTITIES[quantity], 3 if lab.quick else 5
    common = {"noise": noise, "metrics": measure.metrics, "tail": "pooled"}
    probe = ray(rays[0], count, pooled=True)
    assert probe is not None
    if not lab.allows(classes.cell(probe.points[0]) | common | estimator):
        common["tail"] = "full"
    followed = [each for name in rays if (each := ray(name, count, common["tail"] == "pooled"))]

    def follow(along: Ray, effort: int) -> tuple[Curve, list[Worst]]:
        cases = find_worst(lab, classes, along.points, common | estimator, measure.of, effort)
        top = np.array([(case.value, case.se) for case in cases]).T
        bottom = np.array([(RATES[rate](point), 0) for point in along.points]).T
        if against:
            others = find_worst(lab, classes, along.points, common | against, measure.of, effort, stage="reference")
            bottom = np.array([(case.value, case.se) for case in others]).T
        top, bottom = (bottom, top) if tight else (top, bottom)
        ratio = top[0] / bottom[0]
        curve = Curve(along.title, along.t, list(ratio), list(np.hypot(top[1], ratio * bottom[1]) / bottom[0]))
        if growth_verdict(curve) == "inconclusive" and effort < _GREATEST_EFFORT:
            return follow(along, 4 * effort)
        return curve, cases

    curves, worst = map(list, zip(*(follow(along, 1) for along in followed)))
    scale = "conditional risk" if against else "rate"
    finding = along_rays(curves, f"{scale}/{measure.name}" if tight else f"{measure.name}/{scale}")

    peak = _deciding(curves)
    case = worst[peak][-1 if finding.verdict == "contradicted" else int(np.argmax(curves[peak].ratio))]
    finding.worst_theta = " ".join(as_overrides(classes.cell(case.point) | case.theta))
    finding.estimator = case.outcome.label
    finding.exponents = "; ".join(_exponent(each, cases) for each, cases in zip(followed, worst) if each.factor)
    if finding.verdict == "contradicted":
        finding.counterexample = case.outcome.command
        if quantity == "posterior_radius":
            outside = case.outcome["posterior_distance"] > 100 * RATES[rate](case.point)
            mass = plus_minus(*mean(outside))
            finding.evidence += f" There the expected posterior mass beyond 10ε is {mass}."
    return finding


def _deciding(curves: list[Curve]) -> int:
    """The curve that settles the overall verdict: of those that share it, the one that goes highest."""
    verdicts = [growth_verdict(curve) for curve in curves]
    sharing = [i for i, verdict in enumerate(verdicts) if verdict == overall(verdicts)]
    return max(sharing, key=lambda i: max(curves[i].ratio))


def along_rays(curves: list[Curve], ratio_name: str) -> Finding:
    verdicts = [growth_verdict(curve) for curve in curves]
    verdict, curve = overall(verdicts), curves[_deciding(curves)]
    where = f"{verdicts.count(verdict)} of {len(curves)} rays" if len(curves) > 1 else "its one ray"
    if verdict == "supported":
        top = int(np.argmax(curve.ratio))
        constant = float(curve.ratio[top]), float(curve.se[top])
        evidence = f"{ratio_name} stays bounded on {where}; its largest value is {plus_minus(*constant)}."
        return Finding(verdict, evidence, curves=curves, ratio_name=ratio_name, constant=constant)
    course = " to ".join(plus_minus(curve.ratio[i], curve.se[i]) for i in (0, len(curve.t) // 2, -1))
    outcome = "keeps growing" if verdict == "contradicted" else "neither settles nor clearly grows"
    evidence = (
        f"{ratio_name} {outcome} on {where}. "
        f"On {curve.name}, as t goes from {curve.t[0]:g} to {curve.t[-1]:g}, it goes from {course}."
    )
    return Finding(verdict, evidence, curves=curves, ratio_name=ratio_name)


def _exponent(along: Ray, cases: list[Worst]) -> str:
    """The slope of log(worst case) on log(factor) over the ray's far half, with a 95% Monte Carlo interval."""
    far = cases[len(cases) // 2 :]
    if along.factor is None or min(case.value for case in far) <= 0:
        return f"{along.factor}: undefined"
    x = np.log([FACTORS[along.factor](case.point) for case in far])
    contrast = (x - x.mean()) / np.sum((x - x.mean()) ** 2)
    slope = contrast @ np.log([case.value for case in far])
    reach = 1.96 * np.linalg.norm(contrast * [case.se / case.value for case in far])
    return f"{along.factor}: {slope:.3f} [{slope - reach:.3f}, {slope + reach:.3f}]"
