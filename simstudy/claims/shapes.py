"""Shapes: descriptions of a θ that make sense at every size of a class, and how to read one off a particular θ."""

import math
from typing import Literal, NamedTuple

import numpy as np

from simstudy.claims.signals import Place, Signs
from simstudy.validation import Array

_NEGLIGIBLE = 0.05  # An entry with a smaller θᵢ²/λ counts as 0.
_DISTINCT = 3  # Two levels differ by this factor in θᵢ², at least.
_MOST_STEPS = 3

Factors = tuple[float, float]  # By which a shape is raised and lowered.
NEARBY: Factors = (1.4, 0.7)


class Level(NamedTuple):
    """A value of θᵢ²/λ, in a unit that says how it changes with the class.

    `noise` stays as it is. `threshold` grows like log p, as thresholds do. `top` is a share of the most that the
    class allows, and `between` a multiple of the square root of that.
    """

    size: float
    unit: Literal["noise", "threshold", "between", "top"]

    def at(self, p: float, top: float) -> float:
        units = {"noise": 1, "threshold": math.log(p), "between": math.sqrt(top), "top": top}
        return min(top, self.size * units[self.unit])

    def neighbours(self, p: float, top: float, factors: Factors) -> list["Level"]:
        """Its multiples. A level that the class cuts off is lowered from where it is cut."""
        size = self.size
        if self.unit in ("noise", "threshold"):
            size = min(size, top / Level(1, self.unit).at(p, math.inf))
        return [Level(tidy(size * factor), self.unit) for factor in factors]


TOP = Level(1, "top")
# Just under 2, 6 and 14, θᵢ² + 2λ is about to cross a power of 2, which is hard for rules that bin it.
LEVELS = [Level(size, "noise") for size in (0.4, 1, 1.998, 3.5, 5.994, 13.99, 100, 1e4)]
LEVELS += [Level(size, "threshold") for size in (1.4, 2.4, 4.5)]


class Step(NamedTuple):
    """A run of equal entries. It has this share of the entries that the class allows, and at least one."""

    level: Level
    share: float = 1


class Profile(NamedTuple):
    """Falling steps. The other forms start at the first step's level."""

    steps: tuple[Step, ...] = (Step(TOP),)
    form: Literal["steps", "zero", "linear", "geometric"] = "steps"
    signs: Signs = "positive"
    place: Place | None = None  # The class's usual place.

    def neighbours(self, p: float, top: float, factors: Factors) -> list["Profile"]:
        """The same, with its lowest step higher or lower."""
        if self.form == "zero":
            return []
        *upper, lowest = self.steps
        levels = lowest.level.neighbours(p, top, factors)
        return [self._replace(steps=(*upper, Step(level, lowest.share))) for level in levels]


def flat(level: Level, share: float = 1, signs: Signs = "positive", place: Place | None = None) -> Profile:
    return Profile((Step(level, share),), signs=signs, place=place)


def tidy(value: float, digits: int = 6) -> float:
    return float(f"{value:.{digits}g}")


def read_level(square: float, p: float, top: float) -> Level:
    """The likeliest unit for an entry with this θᵢ²/λ."""
    if square > 0.9 * top:
        return TOP
    if square < math.log(p):
        return Level(tidy(square, 2), "noise")
    if square < 10 * math.log(p):
        return Level(tidy(square / math.log(p), 2), "threshold")
    return Level(tidy(square / top, 2), "top")


def read_steps(squares: Array, top: float, allowed: int) -> tuple[Step, ...]:
    """The entries with these θᵢ²/λ as a few steps, split at the widest gaps. The class allows so many entries."""
    falling = np.sort(squares[squares > _NEGLIGIBLE])[::-1]
    if len(falling) == 0:
        return ()
    gaps = falling[:-1] / falling[1:]
    cuts = sorted(index + 1 for index in np.argsort(-gaps)[: _MOST_STEPS - 1] if gaps[index] > _DISTINCT)
    return tuple(
        Step(read_level(float(np.median(run)), len(squares), top), 0 if len(run) == 1 else len(run) / allowed)
        for run in np.split(falling, cuts)
    )


def read_signs(theta: Array) -> Signs:
    negative_share = np.sum(theta[theta < 0] ** 2) / np.sum(theta**2)
    if negative_share < 0.1:
        return "positive"
    return "negative" if negative_share > 0.9 else "alternating"


def read_place(squares: Array) -> Place:
    """Entries that fill half of their span or more lie together."""
    positions = np.flatnonzero(squares >= min(_NEGLIGIBLE, squares.max()))
    if np.ptp(positions) >= 2 * len(positions):
        return "spread"
    return "first" if positions.mean() < len(squares) / 2 else "last"


def typical_square(squares: Array, costs: Array) -> float:
    """The θᵢ²/λ at which half of a ball's allowance is spent, where `costs` is what each entry spends."""
    order = np.argsort(squares)
    return float(squares[order][np.searchsorted(np.cumsum(costs[order]), costs.sum() / 2)])
