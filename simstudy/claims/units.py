"""Whether a claim is the same in all units. If so, a ray on which λ moves has the ratios of one on which it rests."""

import math
from collections.abc import Sequence

import numpy as np

from simstudy.claims.measuring import CellValues
from simstudy.claims.search import FollowedRay, RaySearch, WorstAtPoint
from simstudy.claims.statements import Bound

_POWERS = (0, 0.5, 1, 2)  # Of λ, as for a probability, an absolute error, a squared error and its square.


def is_free_of_units(search: RaySearch, rays: Sequence[FollowedRay]) -> bool:
    """Whether the estimator, the rate and the hypotheses all rescale exactly, on the rays where λ rests."""
    noise = len(search.bound.kind.axes) - 1
    resting = [followed for followed in rays if followed.part == "course" and noise not in followed.ray.moved]
    power = None if search.budget.spent else _power_of_quantity(search, resting)
    if power is None:
        return False
    return all(_rescales(search, followed, 4.0**k, power) for followed in resting for k in (-40, 40))


def _power_of_quantity(search: RaySearch, rays: Sequence[FollowedRay]) -> float | None:
    """The power k, if there is one, such that each replicate gives λ^k times its value in other units."""
    samples = [(followed, case) for followed in rays for case in followed.cases[1:5:3] if case.value > 0]
    if not samples:
        return None
    kind, quantity, powers = search.bound.kind, search.bound.quantity, set(_POWERS)
    for factor in (kind.noise_range, 1 / kind.noise_range):
        cells = [_rescaled_cell(search.bound, followed, case, factor) for followed, case in samples]
        for (_, case), outcome in zip(samples, search.simulator.attempt(cells)):
            if not isinstance(outcome, CellValues):
                return None
            new = quantity.values(outcome)
            old = quantity.values(case.outcome)[: len(new)]
            slack = 1e-6 * case.value
            powers = {k for k in powers if np.allclose(new / factor**k, old, rtol=1e-4, atol=slack, equal_nan=True)}
    return min(powers, default=None)


def _rescaled_cell(bound: Bound, followed: FollowedRay, case: WorstAtPoint, factor: float) -> dict[str, object]:
    point = bound.kind.rescaled(followed.ray.point(case.step), factor)
    few = math.ceil(case.outcome.settings["replicates"] / 16)
    return case.outcome.settings | bound.kind.cell(point, case.shape) | {"replicates": few}


def _rescales(search: RaySearch, followed: FollowedRay, factor: float, power: float) -> bool:
    bound, ray = search.bound, followed.ray
    rescaled = bound.kind.rescaled(ray.symbols, factor)
    if any((rule.holds(rescaled) != rule.holds(ray.symbols))[ray.usable].any() for rule in bound.where):
        return False
    if not bound.rate.depends_on_theta:
        return np.allclose(
            (bound.rate(rescaled) / factor**power)[ray.usable], bound.rate(ray.symbols)[ray.usable], 1e-6, 0
        )
    for case in followed.cases[:2]:
        point = bound.kind.rescaled(ray.point(case.step), factor)
        theta = search.simulator.theta(case.outcome) * math.sqrt(factor)
        if not math.isclose(bound.right_side.at_member(point, theta) / factor**power, case.bound, rel_tol=1e-6):
            return False
    return True
