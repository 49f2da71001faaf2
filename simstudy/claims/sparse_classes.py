"""The classes with at most s nonzero θᵢ: observed directly, or through a design."""

import math
from collections.abc import Sequence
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
    read_place,
    read_signs,
    read_steps,
    tidy,
)
from simstudy.claims.signal_class import BOTH, NOISE, SIGNALS, UP, CellSettings, ClassAxis, SignalClass
from simstudy.claims.signals import Place
from simstudy.claims.worst_regions import SparseRegion
from simstudy.formulas import Symbols
from simstudy.validation import Array

_ZEROS = ClassAxis("p/s", UP, 4, 1)
_SPARSITY = ClassAxis("s", UP, 8, 1)
_STRENGTH = ClassAxis("R/lam", BOTH, 8, 1)
_NOISE_LIMIT = "1e-15 <= lam <= 1e15"

_TWO_LEVELS = [
    Profile((Step(TOP, share), Step(lower)))
    for share in (0, 0.5)
    for lower in (Level(2.4, "threshold"), Level(1, "between"))
]
_FURTHER_SHAPES = [
    *map(flat, LEVELS),
    flat(Level(4, "noise"), share=0),
    flat(Level(16, "noise"), share=0),
    Profile((Step(Level(100, "noise")),), "linear"),
    Profile(form="geometric"),
    *_TWO_LEVELS,
]


class LoneEntry(NamedTuple):
    """One entry with θᵢ² = R, at the position of_s·s + of_p·p + offset."""

    of_s: float
    of_p: float
    offset: int


# The last coordinate is tried with the other shapes. A rule or a rate that is off by one fails at these.
_LONE_ENTRIES = [LoneEntry(0, 0, 1), LoneEntry(0, 0, 2), LoneEntry(1, 0, 0), LoneEntry(1, 0, 1), LoneEntry(0, 0.5, 1)]


class Sparse(SignalClass):
    """At most s nonzero θᵢ, with θᵢ² ≤ R."""

    axes: Sequence[ClassAxis] = (_ZEROS, _SPARSITY, _STRENGTH, NOISE)
    typed: Sequence[str] = ("p", "s", "R", "lam")
    requirements: Sequence[str] = ("1 <= s <= p", "R > 0", "lam > 0")
    limits: Sequence[str] = ("p <= 1e12", "1e-12 <= R/lam <= 1e16", _NOISE_LIMIT)

    def __init__(self, description: str, *, ordered: bool, signed: bool = True) -> None:
        self.description, self.ordered, self.signed = description, ordered, signed

    @property
    def usual_shapes(self) -> list[Profile]:  # type: ignore[override]
        shapes = [flat(TOP), Profile(form="zero"), flat(TOP, share=0), Profile(form="linear")]
        if self.signed:
            shapes.append(flat(TOP, signs="alternating"))
        if not self.ordered:
            shapes += [flat(TOP, place="first"), flat(TOP, place="last")]
        return shapes

    @property
    def further_shapes(self) -> Sequence[Profile | LoneEntry]:  # type: ignore[override]
        return _FURTHER_SHAPES if self.ordered else [*_FURTHER_SHAPES, *_LONE_ENTRIES]

    def symbols(self, *axes: Array) -> dict[str, Array]:
        ratio, s, strength, lam = axes
        return {"p": np.round(np.round(s) * ratio), "s": np.round(s), "R": strength * lam, "lam": lam}

    def strength(self, point: Symbols) -> float:
        """The largest θᵢ², in units of the variance with which one coordinate is observed."""
        return float(point["R"] / point["lam"])

    def largest_square(self, point: Symbols) -> float:
        """The key `signal.R`."""
        return float(point["R"])

    def signal(self, point: Symbols, shape: Profile | LoneEntry) -> CellSettings:
        """Shapes that give the same θ at this point get the same keys, so that it is measured once."""
        s = round(point["s"])
        keys = {"signal": "ordered_sparse", "signal.s": s, "signal.R": self.largest_square(point)}
        if isinstance(shape, LoneEntry):
            position = min(point["p"], shape.of_s * s + shape.of_p * point["p"] + shape.offset)
            return keys | {"signal": f"{SIGNALS}.sparse_spike", "signal.position": int(position)}
        if shape.form == "zero":
            return keys | {"signal.shape": "zero"}
        keys |= self._profile_keys(point, shape)
        place: Place = shape.place or ("first" if self.ordered else "spread")
        if "signal.counts" in keys:
            return keys | {"signal": f"{SIGNALS}.sparse_steps", "signal.signs": shape.signs, "signal.place": place}
        if (place, shape.signs) != ("first", "positive"):
            return keys | {"signal": f"{SIGNALS}.sparse", "signal.signs": shape.signs, "signal.place": place}
        return keys

    def _profile_keys(self, point: Symbols, shape: Profile) -> CellSettings:
        s, strength = round(point["s"]), self.strength(point)
        counts = self._counts_by_height(point, shape)
        height = max(counts)
        if shape.form == "geometric" and s > 1:  # It falls from R to 5λ.
            ratio = tidy(min(1, 5 / strength) ** (1 / (s - 1)))
            return {"signal.shape": "geometric", "signal.height": height, "signal.ratio": ratio}
        if shape.form == "linear" and s > 1:
            return {"signal.shape": "linear", "signal.height": height}
        if counts == {height: s}:
            return {"signal.shape": "flat", "signal.height": height}
        if counts == {height: 1}:
            return {"signal.shape": "spike", "signal.height": height}
        heights = sorted(counts, reverse=True)
        return {"signal.heights": heights, "signal.counts": [counts[height] for height in heights]}

    def _counts_by_height(self, point: Symbols, shape: Profile) -> dict[float, int]:
        """How many entries have each θᵢ²/R. The steps take their shares in turn, while entries are left."""
        s, strength = round(point["s"]), self.strength(point)
        counts: dict[float, int] = {}
        for step in shape.steps:
            count = min(max(1, round(step.share * s)), s - sum(counts.values()))
            if count:
                height = tidy(step.level.at(point["p"], strength) / strength)
                counts[height] = counts.get(height, 0) + count
        return counts

    def neighbours(self, point: Symbols, shape: Profile | LoneEntry, factors: Factors = NEARBY) -> list[Profile]:
        return [] if isinstance(shape, LoneEntry) else shape.neighbours(point["p"], self.strength(point), factors)

    def probes(self, start: Symbols) -> list[Symbols]:
        return [{"p": 128, "s": 8, "R": strength, "lam": 1.0} for strength in (40.0, 1e4)]

    def region(self, point: Symbols) -> SparseRegion:
        largest = self.largest_square(point)
        sd = math.sqrt(largest / self.strength(point))
        return SparseRegion(round(point["p"]), sd, round(point["s"]), largest, self.ordered, self.signed)

    def shapes_like(self, point: Symbols, theta: Array) -> list[Profile | LoneEntry]:
        squares = (theta / self.region(point).sd) ** 2
        steps = read_steps(squares, self.strength(point), round(point["s"]))
        if not steps:
            return []
        if self.ordered:
            return [Profile(steps, signs=read_signs(theta))]
        shapes: list[Profile | LoneEntry] = [Profile(steps, signs=read_signs(theta), place=read_place(squares))]
        if squares.max() > squares.sum() / 2:  # Its place may be what matters.
            of_s, offset = divmod(int(np.argmax(squares)) + 1, round(point["s"]))
            shapes.append(LoneEntry(of_s, 0, offset))
        return shapes

    def width(self, point: Symbols, pooled: bool) -> Any:
        return point["s" if pooled else "p"]


class Regression(Sparse):
    """y = Xβ + ε on n ≥ p rows of a fixed design of rank p, where the canonical means DVᵀβ are ordered and sparse."""

    axes = (_ZEROS, _SPARSITY, ClassAxis("n/p", UP, 2, 1), _STRENGTH, NOISE)
    typed = ("n", *Sparse.typed)
    legend = "p is the number of columns, and lam the variance λ of the noise"
    requirements = (*Sparse.requirements, "n >= p")
    limits = ("n*p**2 <= 2e7", "n*p <= 2e5", *Sparse.limits)  # Each cell costs an SVD.

    def symbols(self, *axes: Array) -> dict[str, Array]:
        zeros, s, rows_per_column, strength, lam = axes
        symbols = super().symbols(zeros, s, strength, lam)
        return {"n": np.round(symbols["p"] * rows_per_column), **symbols}

    def largest_square(self, point: Symbols) -> float:
        return float(point["R"] / point["n"])

    def cell(self, point: Symbols, shape: Profile) -> CellSettings:
        # Singular values just under √n keep their order, and leave θ = Dβ all but the shape that is asked for.
        design = {"model.design": "spectral", "model.decay": 0.01, "model.basis": "singular"}
        return _regression_keys(point) | design | self.signal(point, shape)

    def probes(self, start: Symbols) -> list[Symbols]:
        return [{"n": 64, "p": 32, "s": 8, "R": 1e4, "lam": 1.0}]

    def width(self, point: Symbols, pooled: bool) -> Any:
        return point["n"] * point["p"] / 2


class SparseRegression(Sparse):
    """y = Xβ + ε with p > n, where X is drawn anew with standard normal entries, and β is sparse with βᵢ² ≤ R."""

    axes = (
        ClassAxis("p/n", UP, 2, 1),
        ClassAxis("n/s", UP, 4, 1),
        ClassAxis("s", UP, 2, 1),
        ClassAxis("R*n/lam", BOTH, 64, 1),
        NOISE,
    )
    typed = ("n", *Sparse.typed)
    legend = "p is the number of columns, and lam the variance λ of the noise"
    requirements = ("1 <= s <= n < p", "R > 0", "lam > 0")
    conditions = ("n >= 4",)
    # Iterative solvers stop at an error that is relative to ‖y‖, which would swamp the noise in stronger signals.
    limits = ("n*p <= 1e6", "1e-12 <= R*n/lam <= 1e4", _NOISE_LIMIT)

    @property
    def usual_shapes(self) -> list[Profile]:  # type: ignore[override]
        """The columns are alike, so the places of the entries matter little."""
        return [shape for shape in super().usual_shapes if shape.place is None]

    @property
    def further_shapes(self) -> Sequence[Profile]:  # type: ignore[override]
        return _FURTHER_SHAPES

    def symbols(self, *axes: Array) -> dict[str, Array]:
        columns_per_row, rows_per_entry, s, strength, lam = axes
        n = np.round(np.round(s) * rows_per_entry)
        p = np.maximum(np.round(n * columns_per_row), n + 1)
        return {"n": n, "p": p, "s": np.round(s), "R": strength * lam / n, "lam": lam}

    def strength(self, point: Symbols) -> float:
        return float(point["R"] * point["n"] / point["lam"])

    def cell(self, point: Symbols, shape: Profile) -> CellSettings:
        return _regression_keys(point) | {"model.design": "gaussian"} | self.signal(point, shape)

    def probes(self, start: Symbols) -> list[Symbols]:
        return [{"n": 48, "p": 64, "s": 3, "R": 1e4 / 48, "lam": 1.0}]

    def width(self, point: Symbols, pooled: bool) -> Any:
        return point["n"] * point["p"] / 2


def _regression_keys(point: Symbols) -> CellSettings:
    size = {"model.rows": round(point["n"]), "p": round(point["p"])}
    return {"model": "regression", **size, "noise.sigma": math.sqrt(point["lam"])}
