"""What every parameter class has: axes along which it changes, and the θ that a search tries in it."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from simstudy.claims.shapes import NEARBY, Factors, tidy
from simstudy.claims.worst_regions import Region
from simstudy.formulas import Symbols, hypotheses
from simstudy.validation import Array, Count, InputError, Positive, checked, unknown

CellSettings = dict[str, Any]
UP, BOTH, FIXED = (1,), (1, -1), ()
SIGNALS = "simstudy.claims.signals"


class ClassAxis(NamedTuple):
    """`name` is its formula. An axis that only goes up is at least 1. At rest it has its `usual` or `corner` value."""

    name: str
    signs: tuple[int, ...]
    usual: float
    corner: float
    extremes: tuple[float, ...] = ()  # Further values of an axis that never moves.


NOISE = ClassAxis("lam", BOTH, 1, 1)


class SignalClass(ABC):
    """A point gives a number to each symbol. A shape names one θ of the class in a way that suits every point."""

    description: str  # It follows "over".
    legend = "p is the length of θ, and lam the variance λ of the noise"
    axes: Sequence[ClassAxis]  # The first adds zero coordinates, and the last is NOISE.
    typed: Sequence[str]  # The symbols from which the others follow.
    requirements: Sequence[str] = ()  # What the class needs in order to have members.
    conditions: Sequence[str] = ("p >= 4",)  # Below this, rates and rules with log p or p − 2 degenerate.
    limits: Sequence[str]  # How far floating point and memory let a ray go.
    usual_shapes: Sequence[Any]  # These are tried at every point.
    further_shapes: Sequence[Any] = ()
    can_pool = True
    noise_range = 4.0**24  # A power of 4 rescales the data without rounding.

    @property
    def shapes(self) -> list[Any]:
        return [*self.usual_shapes, *self.further_shapes]

    @abstractmethod
    def symbols(self, *axes: Array) -> dict[str, Array]:
        """The symbols of a formula, from the value of each axis."""

    @abstractmethod
    def signal(self, point: Symbols, shape: Any) -> CellSettings:
        """The `signal` keys of a cell."""

    def cell(self, point: Symbols, shape: Any) -> CellSettings:
        n = max(1, round(1 / point["lam"]))
        noise = {"noise.n": n, "noise.sigma": tidy(math.sqrt(point["lam"] * n), 12)}
        return self.signal(point, shape) | {"p": round(point["p"])} | noise

    def point(self, values: Mapping[str, Any]) -> Symbols:
        """The point with these values of the typed symbols. A class with no members is refused."""
        for name in values:
            if name not in self.typed:
                raise unknown("symbol", name, self.typed)
        if missing := [name for name in self.typed if name not in values]:
            raise InputError(f"this class needs a value for {' and '.join(missing)}")
        point = {name: checked(name, values[name], Count if name in ("n", "p", "s") else Positive) for name in values}
        for requirement in hypotheses(self.requirements, self.typed):
            if not requirement.holds(point):
                raise InputError(f"the class is not defined at {in_words(point)}: it needs {requirement.text}")
        return point

    def neighbours(self, point: Symbols, shape: Any, factors: Factors = NEARBY) -> list[Any]:
        return []

    def probes(self, start: Symbols) -> list[Symbols]:
        """Points of moderate size, at which a free search looks for shapes that the class does not list."""
        return []

    def region(self, point: Symbols) -> Region:
        """The class at one point, as a set of θ."""
        raise InputError("only the built-in classes can be searched freely")

    def shapes_like(self, point: Symbols, theta: Array) -> list[Any]:
        """Shapes that resemble this member."""
        return []

    def rescaled(self, point: Symbols, factor: float) -> Symbols:
        """The same class in other units, in which λ is `factor` times as large."""
        powers = {"lam": 1, "R": 1, "radius": 0.5}
        return {name: value * factor ** powers.get(name, 0) for name, value in point.items()}

    def width(self, point: Symbols, pooled: bool) -> Any:
        """About how many numbers a replicate handles."""
        return point["p"]


def in_words(point: Symbols) -> str:
    """Such as `p = 1e+06, s = 8, λ = 1`."""
    return ", ".join(f"{greek(name)} = {value:.4g}" for name, value in point.items())


def greek(formula: str) -> str:
    return re.sub(r"\bbeta\b", "β", re.sub(r"\blam\b", "λ", formula))
