"""A claim and its evidence in sentences."""

import math
from collections.abc import Sequence

import numpy as np

from simstudy.claims.growth import PRECISE
from simstudy.claims.judging import JudgedRay
from simstudy.claims.rays import Ray
from simstudy.claims.search import Sighting, WorstAtPoint
from simstudy.claims.signal_class import FIXED, greek, in_words
from simstudy.claims.statements import Bound
from simstudy.formulas import Symbols
from simstudy.results.text import plus_minus
from simstudy.validation import Array

_BEYOND_REPAIR = "which no constant can mend"


def claim_sentence(bound: Bound) -> str:
    relation = "at least" if bound.lower else "at most"
    side = f"C times {bound.rate}" if bound.constant is None else str(bound.right_side)
    sentence = f"Over {bound.kind.description}, the {bound.quantity} is {relation} {side}"
    if bound.lower:
        sentence += " at some θ"
    if bound.where:
        sentence += f", wherever {listing([hypothesis.text for hypothesis in bound.where])}"
    return f"{sentence}. Here {bound.kind.legend}."


def constant_sentence(bound: Bound) -> str:
    if bound.constant is not None:
        return f"The constant is fixed at {bound.constant:g}, so one point can contradict the claim."
    sentence = "The constant C is free, so only a ratio that grows without limit contradicts the claim."
    for axis in bound.kind.axes:
        if axis.signs == FIXED:
            values = sorted({float(ray.far[axis.name][-1]) for ray in bound.rays()})
            sentence += f" It is checked separately at {greek(axis.name)} = {listing([f'{x:.3g}' for x in values])}."
    return sentence


def ratio_name(bound: Bound) -> str:
    return f"bound / {bound.quantity}" if bound.lower else f"{bound.quantity} / bound"


def listing(parts: Sequence[str], conjunction: str = "and") -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} {conjunction} {parts[-1]}"


def heading(bound: Bound, ray: Ray) -> str:
    """Such as `p grows and R falls`."""
    far = {name: ray.far[name] for name in bound.kind.typed}
    growing = [greek(name) for name, (near, further) in far.items() if further > 1.01 * near]
    falling = [greek(name) for name, (near, further) in far.items() if further < 0.99 * near]
    clauses = [
        f"{listing(names)} {verb}s" if len(names) == 1 else f"{listing(names)} {verb}"
        for names, verb in ((growing, "grow"), (falling, "fall"))
        if names
    ]
    return " and ".join(clauses)


def place(bound: Bound, point: Symbols) -> str:
    return in_words({name: point[name] for name in bound.kind.typed})


def number(value: float, se: float) -> str:
    """With its standard error, unless that lies beyond the fourth figure."""
    return plus_minus(value, se) if se > 1e-4 * value else f"{value:.4g}"


def times(bound: Bound, values: str, quantity: str | None = None) -> str:
    quantity = quantity or str(bound.quantity)
    if bound.lower:
        return f"the bound is {values} times the {quantity}"
    return f"the {quantity} is {values} times the bound"


def cited_points(judged: JudgedRay) -> list[int]:
    """The first point, one halfway, and the last that is well measured, unless the ratio soars after that."""
    curve, last = judged.curve, len(judged.curve.t) - 1
    if curve.is_infinite:
        return [int(np.flatnonzero(np.isinf(curve.ratio))[0])]
    well_measured = max([0, *np.flatnonzero(curve.errors < 3 * PRECISE)])
    if curve.soars(2) or well_measured <= curve.middle:
        return [0, curve.middle, last]
    return [0, curve.middle, int(well_measured)]


def course(bound: Bound, judged: JudgedRay) -> str:
    """Such as `As p grows and R falls, the risk is 0.6, 7 and then 1985 times the bound.`, and where."""
    followed, curve, points = judged.followed, judged.curve, cited_points(judged)
    case = followed.cases[points[-1]]
    point = followed.ray.point(case.step)
    if curve.is_infinite:
        return f"{_sides(bound, point, case)}, {_BEYOND_REPAIR}."
    first, middle, last = (number(curve.ratio[index], curve.se[index]) for index in points)
    quantity = "squared error where θᵢ = 0" if followed.part == "leak" else None
    return (
        f"As {heading(bound, followed.ray)}, {times(bound, f'{first}, {middle} and then {last}', quantity)}. "
        f"The last of these is at {place(bound, point)}."
    )


def at_point(bound: Bound, sighting: Sighting) -> str:
    sides = _sides(bound, sighting.point, sighting)
    if math.isinf(sighting.ratio):
        return f"{sides}, {_BEYOND_REPAIR}."
    return f"{sides}. So {times(bound, number(sighting.ratio, sighting.ratio_se))}."


def _sides(bound: Bound, point: Symbols, case: Sighting | WorstAtPoint) -> str:
    measured = number(case.value, case.se)
    return f"At {place(bound, point)}, the {bound.quantity} is {measured} and the bound is {case.bound:.4g}"


def directions(count: int, total: int) -> str:
    if total == 1:
        return "the one direction in which the class can grow"
    return f"all {total} directions tried" if count == total else f"{count} of the {total} directions tried"


def theta_in_words(theta: Array) -> str:
    """Such as `Its one nonzero entry is 2.83, at coordinate 1.`."""
    positions = np.flatnonzero(theta) + 1
    if len(positions) == 0:
        return "θ = 0."
    if len(positions) == 1:
        return f"Its one nonzero entry is {theta[positions[0] - 1]:.4g}, at coordinate {positions[0]}."
    entries = theta[positions - 1]
    largest, least = (f"{size:.4g}" for size in (np.abs(entries).max(), np.abs(entries).min()))
    sizes = f"the size {largest}" if largest == least else f"sizes from {largest} down to {least}"
    signs = "are positive" if entries.min() > 0 else "are negative" if entries.max() < 0 else "have both signs"
    span = "are at" if np.ptp(positions) < len(positions) else "are spread over"
    where = f"{span} coordinates {positions[0]} to {positions[-1]}"
    return f"Its {len(positions)} nonzero entries have {sizes}, {signs}, and {where}."
