"""Parameter classes: the axes along which one can change, and the θ that a search tries in it."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simstudy.formulas import Symbols
from simstudy.validation import Array, InputError, unknown

Cell = dict[str, Any]
UP, BOTH = (1,), (1, -1)
_MOST_KEYS, _MOST_SHAPES = 4, 64


class Axis(NamedTuple):
    """`name` is its formula. An axis that only goes up is at least 1. At rest it has its `usual` or `corner` value."""

    name: str
    signs: tuple[int, ...]
    usual: float
    corner: float
    extremes: tuple[float, ...] = ()  # Further values of an axis that never moves.


NOISE = Axis("lam", BOTH, 1, 1)


class SignalClass:
    """A point gives a number to each symbol. A shape names one θ of the class in a way that suits every point."""

    axes: Sequence[Axis]  # The first adds zero coordinates, and the last is NOISE.
    conditions: Sequence[str] = ("p >= 4",)  # Below this, rates and rules with log p or p − 2 degenerate.
    limits: Sequence[str]  # How far floating point lets a ray go.
    shapes: Sequence[Any]
    essential: int  # So many of the first shapes are tried at every point.
    noise_range = 4.0**24  # A power of 4 rescales the data without rounding.

    def symbols(self, *axes: Array) -> dict[str, Array]:
        raise NotImplementedError

    def signal(self, point: Symbols, shape: Any) -> Cell:
        raise NotImplementedError

    def neighbours(self, point: Symbols, shape: Any) -> list[Any]:
        return []

    def rescaled(self, point: Symbols, factor: float) -> Symbols:
        """The same class in other units, in which λ is `factor` times as large."""
        powers = {"lam": 1, "R": 1, "radius": 0.5}
        return {name: value * factor ** powers.get(name, 0) for name, value in point.items()}

    def width(self, point: Symbols, pooled: bool) -> Any:
        """About how many numbers a replicate handles."""
        return point["p"]

    def cell(self, point: Symbols, shape: Any) -> Cell:
        n = max(1, round(1 / point["lam"]))
        noise = {"noise.n": n, "noise.sigma": tidy(math.sqrt(point["lam"] * n), 12)}
        return self.signal(point, shape) | {"p": round(point["p"])} | noise


def tidy(value: float, digits: int = 6) -> float:
    return float(f"{value:.{digits}g}")


class Profile(NamedTuple):
    shape: str
    level: float = math.inf  # θ₁²/λ, unless R/λ is less.
    signs: str = "positive"
    place: str = ""


class Sparse(SignalClass):
    """At most s nonzero θᵢ, with θᵢ² ≤ R."""

    axes: Sequence[Axis] = (Axis("p/s", UP, 4, 1), Axis("s", UP, 8, 1), Axis("R/lam", BOTH, 8, 1), NOISE)
    limits: Sequence[str] = ("p <= 1e12", "1e-12 <= R/lam <= 1e16", "1e-15 <= lam <= 1e15")

    def __init__(self, *, ordered: bool, signed: bool = True) -> None:
        self.place = "first" if ordered else "spread"
        self.shapes = [Profile(shape) for shape in ("flat", "zero", "spike", "linear")]
        self.shapes += [Profile("flat", signs="alternating")] * signed
        self.shapes += [Profile("flat", place=place) for place in ("first", "last") if not ordered]
        self.essential = len(self.shapes)
        # Just under 2, 6 and 14, θᵢ² + 2λ is about to cross a power of 2, which is hard for rules that bin it.
        self.shapes += [Profile("flat", level) for level in (0.4, 1, 1.998, 3.5, 5.994, 13.99, 30, 100, 1e4)]
        self.shapes += [Profile("spike", 4), Profile("spike", 16), Profile("linear", 100), Profile("geometric")]

    def symbols(self, *axes: Array) -> dict[str, Array]:
        ratio, s, strength, lam = axes
        return {"p": np.round(np.round(s) * ratio), "s": np.round(s), "R": strength * lam, "lam": lam}

    def signal(self, point: Symbols, shape: Profile) -> Cell:
        s, strength = round(point["s"]), point["R"] / point["lam"]
        kind = "flat" if s == 1 and shape.shape != "zero" else shape.shape
        cell = {"signal": "ordered_sparse", "signal.s": s, "signal.R": point["R"], "signal.shape": kind}
        cell["signal.height"] = tidy(min(1, shape.level / strength))
        if kind == "geometric":  # It falls from R to 5λ.
            cell["signal.ratio"] = tidy(min(1, 5 / strength) ** (1 / (s - 1)))
        if (place := shape.place or self.place) != "first" or shape.signs != "positive":
            cell |= {"signal": "simstudy.claims.components.sparse", "signal.signs": shape.signs, "signal.place": place}
        return cell

    def neighbours(self, point: Symbols, shape: Profile) -> list[Profile]:
        level = min(shape.level, point["R"] / point["lam"])
        return [] if shape.shape == "zero" else [shape._replace(level=tidy(level * step)) for step in (1.4, 0.7)]

    def width(self, point: Symbols, pooled: bool) -> Any:
        return point["s" if pooled else "p"]


class Regression(Sparse):
    """y = Xβ + ε on n ≥ p rows of a fixed design of rank p, where the canonical means DVᵀβ are ordered and sparse."""

    axes = (*Sparse.axes[:2], Axis("n/p", UP, 2, 1), *Sparse.axes[2:])
    limits = ("n*p**2 <= 2e7", "n*p <= 2e5", *Sparse.limits)  # Each cell costs an SVD.

    def symbols(self, *axes: Array) -> dict[str, Array]:
        symbols = super().symbols(*axes[:2], *axes[3:])
        return {"n": np.round(symbols["p"] * axes[2]), **symbols}

    def width(self, point: Symbols, pooled: bool) -> Any:
        return point["n"] * point["p"] / 2

    def cell(self, point: Symbols, shape: Profile) -> Cell:
        # Singular values just under √n keep their order, and leave θ = Dβ all but the shape that is asked for.
        model = {"model": "regression", "model.rows": round(point["n"]), "model.basis": "singular"}
        model |= {"model.design": "spectral", "model.decay": 0.01}
        signal = self.signal(point, shape) | {"signal.R": point["R"] / point["n"]}
        return model | signal | {"p": round(point["p"]), "noise.sigma": math.sqrt(point["lam"])}


class Sobolev(SignalClass):
    """Σ i^(2β)·θᵢ² ≤ radius². The constant may depend on β, which does not move along a ray."""

    axes = (Axis("p/max(sn, 1)", BOTH, 4, 1), Axis("sn", BOTH, 8, 1), Axis("beta", (), 1, 2, (0.6, 3.5)), NOISE)
    conditions = ("p >= 4", "0.51 <= beta <= 10")
    limits = ("p <= 1e12", "1e-20 <= radius**2/lam <= 1e20", "1e-15 <= lam <= 1e15")
    # Pinsker's least favourable θ with either sign, or a spike at a·sₙ^b.
    shapes = ("positive", "negative", (1, 0), (2, 0), (1, 1), (3, 0), (1, 0.5), (0.25, 1), (0.5, 1), (2, 1))
    essential = 5

    def symbols(self, *axes: Array) -> dict[str, Array]:
        ratio, sn, beta, lam = axes
        radius = sn ** (beta + 0.5) * np.sqrt(lam)
        return {"p": np.round(ratio * np.maximum(sn, 1)), "sn": sn, "beta": beta, "radius": radius, "lam": lam}

    def signal(self, point: Symbols, shape: Any) -> Cell:
        name = "simstudy.claims.components.negative_sobolev" if shape == "negative" else "sobolev"
        cell = {"signal": name, "signal.beta": point["beta"], "signal.radius": point["radius"]}
        if isinstance(shape, str):
            return cell
        position = min(point["p"], max(1, shape[0] * point["sn"] ** shape[1]))
        return cell | {"signal.shape": "spike", "signal.position": round(position)}

    def neighbours(self, point: Symbols, shape: Any) -> list[Any]:
        return [] if isinstance(shape, str) else [(shape[0] * step, shape[1]) for step in (1.3, 0.75)]

    def width(self, point: Symbols, pooled: bool) -> Any:
        return np.minimum(point["p"], 2 * point["sn"]) if pooled else point["p"]


class Own(SignalClass):
    """A user's signal. Keys in `grow` are whole numbers from 1 up, and those in `vary` are any positive number."""

    noise_range = 4.0**12

    def __init__(self, keys: Mapping[str, Any]) -> None:
        for key in keys.keys() - {"signal", "grow", "vary", "search"}:
            raise unknown("key of class:", key, ["signal", "grow", "vary", "search"])
        self.name, search = keys.get("signal"), keys.get("search") or {}
        self.whole, free = ([key for key in listed(keys.get(kind)) if key != "p"] for kind in ("grow", "vary"))
        names = [*self.whole, *free]
        if not (isinstance(self.name, str) and isinstance(search, Mapping)):
            raise InputError("a class of your own needs `signal: FILE.py:FUNCTION`, and `search` maps keys to lists")
        if not all(str(name).isidentifier() and [*names, *search, "lam"].count(name) == 1 for name in names):
            raise InputError(f"grow and vary must name keys of the signal, once and not in search; they have {names}")
        values = [[(f"signal.{key}", value) for value in listed(each)] for key, each in search.items()]
        if len(names) > _MOST_KEYS or not 0 < math.prod(map(len, values)) <= _MOST_SHAPES:
            raise InputError(f"a class may move {_MOST_KEYS} keys, and search 1 to {_MOST_SHAPES} combinations")
        self.shapes = list(itertools.product(*values))
        self.essential = len(self.shapes)
        moving = [Axis(name, UP if name in self.whole else BOTH, 8, 1) for name in names]
        self.axes = [Axis("p", UP, 32, 4), *moving, NOISE]
        self.limits = [*(f"1e-12 <= {name} <= 1e7" for name in names), "1e-7 <= lam <= 1e8"]

    def symbols(self, *axes: Array) -> dict[str, Array]:
        return {axis.name: np.round(value) if axis.signs == UP else value for axis, value in zip(self.axes, axes)}

    def signal(self, point: Symbols, shape: Any) -> Cell:
        keys = {name: round(point[name]) if name in self.whole else point[name] for name, *_ in self.axes[1:-1]}
        return {"signal": self.name, **{f"signal.{name}": value for name, value in keys.items()}, **dict(shape)}

    def rescaled(self, point: Symbols, factor: float) -> Symbols:
        return {**point, "lam": point["lam"] * factor}


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


CLASSES = {
    "ordered_sparse": Sparse(ordered=True),
    "monotone": Sparse(ordered=True, signed=False),
    "sparse": Sparse(ordered=False),
    "sobolev": Sobolev(),
    "regression": Regression(ordered=True),
}


def signal_class(described: Any) -> SignalClass:
    if isinstance(described, Mapping):
        return Own(described)
    if str(described) not in CLASSES:
        raise unknown("class", str(described), CLASSES)
    return CLASSES[described]
