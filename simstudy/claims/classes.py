"""The parameter classes by name, and a user's own."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.claims.ball_classes import LpBall, Sobolev, WeakLpBall
from simstudy.claims.signal_class import BOTH, NOISE, UP, CellSettings, ClassAxis, SignalClass
from simstudy.claims.sparse_classes import Regression, Sparse, SparseRegression
from simstudy.formulas import Symbols
from simstudy.validation import Array, InputError, unknown

_OWN_KEYS = ("signal", "grow", "vary", "search")
_MOST_MOVING_KEYS = 4
_MOST_SHAPES = 64

_ORDERED = "with R ≥ θ₁² ≥ θ₂² ≥ … and zeros after coordinate s"
CLASSES: dict[str, SignalClass] = {
    "ordered_sparse": Sparse(f"all θ {_ORDERED}", ordered=True),
    "monotone": Sparse(f"all nonnegative θ {_ORDERED}", ordered=True, signed=False),
    "sparse": Sparse("all θ with at most s nonzero entries and every θᵢ² ≤ R", ordered=False),
    "sobolev": Sobolev(),
    "lp_ball": LpBall(),
    "weak_lp": WeakLpBall(),
    "regression": Regression(f"regressions on n ≥ p rows whose canonical means are a θ {_ORDERED}", ordered=True),
    "sparse_regression": SparseRegression(
        "regressions on n < p Gaussian rows, with at most s nonzero coefficients and every βᵢ² ≤ R", ordered=False
    ),
}


@dataclass(eq=False)
class OwnClass(SignalClass):
    """A user's signal. A shape gives a value to each key that is searched."""

    name: str
    axes: list[ClassAxis]
    typed: list[str]
    limits: list[str]
    usual_shapes: list[CellSettings]
    description: str

    noise_range = 4.0**12

    def symbols(self, *axes: Array) -> dict[str, Array]:
        return {axis.name: np.round(value) if axis.signs == UP else value for axis, value in zip(self.axes, axes)}

    def signal(self, point: Symbols, shape: CellSettings) -> CellSettings:
        keys: CellSettings = {"signal": self.name}
        for axis in self.axes[1:-1]:
            keys[f"signal.{axis.name}"] = round(point[axis.name]) if axis.signs == UP else point[axis.name]
        return keys | shape

    def rescaled(self, point: Symbols, factor: float) -> Symbols:
        return {**point, "lam": point["lam"] * factor}


def signal_class(described: Any) -> SignalClass:
    """The class with this name, or the one that these keys describe."""
    if isinstance(described, Mapping):
        return _own_class(described)
    if str(described) not in CLASSES:
        raise unknown("class", str(described), CLASSES)
    return CLASSES[described]


def _own_class(keys: Mapping[str, Any]) -> OwnClass:
    """Keys in `grow` are whole numbers from 1 up, and those in `vary` are any positive number."""
    for key in keys:
        if key not in _OWN_KEYS:
            raise unknown("key of class:", key, _OWN_KEYS)
    signal, search = keys.get("signal"), keys.get("search") or {}
    if not (isinstance(signal, str) and isinstance(search, Mapping)):
        raise InputError("a class of your own needs `signal: FILE.py:FUNCTION`, and `search` maps keys to lists")
    moving = [ClassAxis(key, UP, 8, 1) for key in listed(keys.get("grow")) if key != "p"]
    moving += [ClassAxis(key, BOTH, 8, 1) for key in listed(keys.get("vary")) if key != "p"]
    names = [axis.name for axis in moving]
    _require_plain_names(names, search)
    return OwnClass(
        signal,
        axes=[ClassAxis("p", UP, 32, 4), *moving, NOISE],
        typed=["p", *names, "lam"],
        limits=[*(f"1e-12 <= {name} <= 1e7" for name in names), "1e-7 <= lam <= 1e8"],
        usual_shapes=_combinations(search),
        description=f"the θ that {signal} gives",
    )


def _require_plain_names(names: list[str], search: Mapping[str, Any]) -> None:
    if not all(str(name).isidentifier() and [*names, *search, "lam"].count(name) == 1 for name in names):
        raise InputError(f"grow and vary must name keys of the signal, once and not in search; they have {names}")
    if len(names) > _MOST_MOVING_KEYS:
        raise InputError(f"a class may move {_MOST_MOVING_KEYS} keys, and this one moves {len(names)}")


def _combinations(search: Mapping[str, Any]) -> list[CellSettings]:
    choices = {f"signal.{key}": listed(values) for key, values in search.items()}
    for key, values in choices.items():
        if not values:
            raise InputError(f"the class has no members, because `search` gives {key} no value")
    if (count := math.prod(map(len, choices.values()))) > _MOST_SHAPES:
        raise InputError(f"a class may search {_MOST_SHAPES} combinations, and this one has {count}")
    return [dict(zip(choices, values)) for values in itertools.product(*choices.values())]


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]
