"""The worst θ of a class: a grid over the hard families, a refinement, and a fresh estimate of the winner."""

from collections.abc import Callable
from typing import NamedTuple

from simstudy.claims.classes import Family, Point, Theta
from simstudy.claims.lab import CellSettings, Lab, Outcome

Quantity = Callable[[Outcome], tuple[float, float]]
_POOLED_ENTRIES = 64
_FREE_WIDTH = 256  # Wider replicates are fewer in proportion, down to a floor.


class Worst(NamedTuple):
    """A lower bound on the supremum, free of the search's selection bias."""

    point: Point
    theta: Theta
    outcome: Outcome
    value: float
    se: float


def find_worst(
    lab: Lab,
    family: Family,
    points: list[Point],
    common: CellSettings,
    quantity: Quantity,
    effort: int = 1,
    stage: str = "final",
) -> list[Worst]:
    """`effort` multiplies the replicates of the fresh estimate, and `stage` names its draws."""

    def cell(point: Point, theta: Theta, stage: str) -> CellSettings:
        settings = family.cell(point) | common | theta
        width = family.head(point) + _POOLED_ENTRIES if settings["tail"] == "pooled" else point.p
        share = max(1 / 16, min(1, _FREE_WIDTH / width))
        replicates = lab.replicates * share * (1 / 24 if stage == "search" else effort)
        return settings | {"replicates": max(8, round(replicates)), "seed": lab.seed_for(stage, point)}

    def leaders(candidates: list[list[Theta]]) -> list[Theta]:
        # Candidates at one point share their noise, so their differences are sharp.
        unique = [list({repr(theta): theta for theta in each}.values()) for each in candidates]
        cells = [cell(point, theta, "search") for point, each in zip(points, unique) for theta in each]
        scores = iter([quantity(outcome)[0] for outcome in lab.measure(cells, reported=False)])
        return [max(each, key=lambda _: next(scores)) for each in unique]

    winners = leaders([family.candidates(point) for point in points])
    winners = leaders([[theta, *family.neighbours(point, theta)] for point, theta in zip(points, winners)])
    outcomes = lab.measure([cell(point, theta, stage) for point, theta in zip(points, winners)])
    return [Worst(*found, *quantity(found[2])) for found in zip(points, winners, outcomes)]
