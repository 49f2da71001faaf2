"""The classes that have a radius: Sobolev ellipsoids, ℓq balls and weak ℓq balls.

In each, the symbol `sn` is about how many coordinates can be as large as the noise together.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simstudy.claims.shapes import (
    LEVELS,
    NEARBY,
    TOP,
    Factors,
    Level,
    Profile,
    Step,
    flat,
    read_level,
    read_place,
    read_signs,
    tidy,
    typical_square,
)
from simstudy.claims.signal_class import BOTH, FIXED, NOISE, SIGNALS, CellSettings, ClassAxis, SignalClass
from simstudy.claims.worst_regions import EllipsoidRegion, LpRegion, Region, WeakLpRegion
from simstudy.formulas import Symbols
from simstudy.validation import Array

_SIZE_AXES = (ClassAxis("p/max(sn, 1)", BOTH, 4, 1), ClassAxis("sn", BOTH, 8, 1))
_ZERO = Profile(form="zero")
_BLOCK_LEVELS = [level for level in LEVELS if level.size < 100]


class _RadiusClass(SignalClass):
    """The third axis is an exponent, which does not move along a ray. So the constant may depend on it."""

    limits = ("p <= 1e12", "1e-20 <= radius**2/lam <= 1e20", "1e-15 <= lam <= 1e15")

    @property
    def exponent(self) -> str:
        return self.axes[2].name

    def radius_power(self, exponent: Any) -> Any:
        """The power of sn that is radius/√λ."""
        return 1 / exponent

    def symbols(self, *axes: Array) -> dict[str, Array]:
        ratio, sn, exponent, lam = axes
        radius = sn ** self.radius_power(exponent) * np.sqrt(lam)
        p = np.round(ratio * np.maximum(sn, 1))
        return {"p": p, "sn": sn, self.exponent: exponent, "radius": radius, "lam": lam}

    def point(self, values: Mapping[str, Any]) -> Symbols:
        point = super().point(values)
        return {**point, "sn": _top(point) ** (0.5 / self.radius_power(point[self.exponent]))}

    def probes(self, start: Symbols) -> list[Symbols]:
        symbols = self.symbols(*np.array([4.0, 32.0, start[self.exponent], 1.0]))
        return [{name: tidy(float(value)) for name, value in symbols.items()}]

    def neighbours(self, point: Symbols, shape: Any, factors: Factors = NEARBY) -> list[Any]:
        return shape.neighbours(point["p"], _top(point), factors) if isinstance(shape, Profile) else []


def _top(point: Symbols) -> float:
    """The largest θᵢ²/λ of any member."""
    return float(point["radius"] ** 2 / point["lam"])


def _count(point: Symbols, wanted: float) -> int:
    return round(min(point["p"], max(1, wanted)))


class Spike(NamedTuple):
    """One nonzero entry, at the position multiple·sn^power."""

    multiple: float
    power: float


class Sobolev(_RadiusClass):
    """A shape is Pinsker's least favourable θ with either sign, a spike, or a flat block of leading coordinates."""

    description = "all θ with Σ i^(2β)·θᵢ² ≤ radius²"
    legend = "p is the length of θ, lam the variance λ of the noise, and sn = (radius²/λ)^(1/(2β + 1))"
    axes = (*_SIZE_AXES, ClassAxis("beta", FIXED, 1, 2, (0.6, 3.5)), NOISE)
    typed = ("p", "beta", "radius", "lam")
    requirements = ("0.5 < beta <= 10", "radius > 0", "lam > 0")
    conditions = ("p >= 4", "0.51 <= beta <= 10")
    usual_shapes = ("positive", "negative", Spike(1, 0), Spike(2, 0), Spike(1, 1))
    further_shapes = (
        *(Spike(3, 0), Spike(1, 0.5), Spike(0.25, 1), Spike(0.5, 1), Spike(2, 1)),
        *map(flat, _BLOCK_LEVELS),
    )

    def radius_power(self, exponent: Any) -> Any:
        return exponent + 0.5

    def signal(self, point: Symbols, shape: str | Spike | Profile) -> CellSettings:
        keys = {"signal": "sobolev", "signal.beta": point["beta"], "signal.radius": point["radius"]}
        if isinstance(shape, Spike):
            position = _count(point, shape.multiple * point["sn"] ** shape.power)
            return keys | {"signal.shape": "spike", "signal.position": position}
        if isinstance(shape, Profile):
            # A block of k entries at a level spends about level·k^order/order of radius²/λ = sn^order.
            order, level = 2 * point["beta"] + 1, shape.steps[0].level.at(point["p"], _top(point))
            count = _count(point, point["sn"] * (order / max(level, 0.1)) ** (1 / order) - 0.5)
            return keys | {"signal": f"{SIGNALS}.sobolev_block", "signal.count": count, "signal.signs": shape.signs}
        return keys | {"signal": f"{SIGNALS}.negative_sobolev"} if shape == "negative" else keys

    def neighbours(self, point: Symbols, shape: Any, factors: Factors = NEARBY) -> list[Any]:
        if isinstance(shape, Spike):
            return [Spike(shape.multiple * factor**0.8, shape.power) for factor in factors]
        return super().neighbours(point, shape, factors)

    def region(self, point: Symbols) -> EllipsoidRegion:
        return EllipsoidRegion(round(point["p"]), math.sqrt(point["lam"]), point["beta"], point["radius"])

    def shapes_like(self, point: Symbols, theta: Array) -> list[Any]:
        squares = theta**2 / point["lam"]
        costs = squares * np.arange(1.0, len(theta) + 1) ** (2 * point["beta"])
        level = read_level(typical_square(squares, costs), point["p"], _top(point))
        costliest = int(np.argmax(costs)) + 1
        return [flat(level, signs=read_signs(theta)), Spike(tidy(costliest / point["sn"]), 1)]

    def width(self, point: Symbols, pooled: bool) -> Any:
        return np.minimum(point["p"], 2 * point["sn"]) if pooled else point["p"]


class LpBall(_RadiusClass):
    """A shape has as many entries at each of its levels as an equal share of Σ |θᵢ|^q allows."""

    description = "all θ with Σ |θᵢ|^q ≤ radius^q"
    legend = "p is the length of θ, lam the variance λ of the noise, and sn = (radius²/λ)^(q/2)"
    axes = (*_SIZE_AXES, ClassAxis("q", FIXED, 1, 0.5, (1.5, 2, 4)), NOISE)
    typed = ("p", "q", "radius", "lam")
    requirements = ("0.1 <= q <= 10", "radius > 0", "lam > 0")
    conditions = ("p >= 4", "0.1 <= q <= 10")
    can_pool = False  # A member need have no zeros.
    usual_shapes: Sequence[Profile] = (
        flat(TOP),
        _ZERO,
        flat(Level(1, "noise")),
        flat(Level(0, "noise")),
        flat(Level(1.4, "threshold"), signs="alternating"),
    )
    further_shapes = (
        *map(flat, _BLOCK_LEVELS),
        flat(Level(1, "between")),
        flat(TOP, signs="negative", place="first"),
        flat(Level(1.4, "threshold"), place="first"),
        flat(Level(1.4, "threshold"), place="last"),
        Profile((Step(TOP), Step(Level(2.4, "threshold")))),
    )

    def signal(self, point: Symbols, shape: Profile) -> CellSettings:
        keys = {"signal.q": point["q"], "signal.radius": point["radius"]}
        if shape.form == "zero":
            return keys | {"signal": f"{SIGNALS}.weak_lp_envelope", "signal.count": 1, "signal.height": 0}
        arrangement = {"signal.signs": shape.signs, "signal.place": shape.place or "spread"}
        return self._sizes(point, shape) | keys | arrangement

    def _sizes(self, point: Symbols, shape: Profile) -> CellSettings:
        groups = len(shape.steps)
        counts = [_count(point, _room(point, step.level) / groups) for step in shape.steps]
        counts = [min(count, int(point["p"]) // groups) for count in counts]
        return {"signal": f"{SIGNALS}.lp_steps", "signal.counts": counts}

    def region(self, point: Symbols) -> Region:
        return LpRegion(round(point["p"]), math.sqrt(point["lam"]), point["q"], point["radius"])

    def shapes_like(self, point: Symbols, theta: Array) -> list[Profile]:
        squares = theta**2 / point["lam"]
        level = read_level(typical_square(squares, squares ** (point["q"] / 2)), point["p"], _top(point))
        return [flat(level, signs=read_signs(theta), place=read_place(squares))]


class WeakLpBall(LpBall):
    """A shape follows the largest sizes that the class allows, cut off at its lowest level."""

    description = "all θ whose kth largest |θᵢ| is at most radius·k^(−1/q)"

    def _sizes(self, point: Symbols, shape: Profile) -> CellSettings:
        level = shape.steps[-1].level
        square = level.at(point["p"], _top(point))
        if square == 0:  # The largest θ whose entries are all equal.
            return _envelope(round(point["p"]), tidy(point["p"] ** (-2 / point["q"])))
        # With p entries there is no room to spread them, so a shape that names no place keeps only its flat part.
        count = round(point["p"]) if shape.place or level == TOP else _count(point, _room(point, level))
        return _envelope(count, tidy(square / _top(point)))

    def region(self, point: Symbols) -> Region:
        return WeakLpRegion(round(point["p"]), math.sqrt(point["lam"]), point["q"], point["radius"])


def _room(point: Symbols, level: Level) -> float:
    """How many entries at this level have Σ |θᵢ|^q = radius^q."""
    square = level.at(point["p"], _top(point))
    return float(point["sn"] / square ** (point["q"] / 2)) if square else math.inf


def _envelope(count: int, height: float) -> CellSettings:
    return {"signal": f"{SIGNALS}.weak_lp_envelope", "signal.count": count, "signal.height": height}
