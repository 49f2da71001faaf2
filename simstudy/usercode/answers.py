"""Where the answers of a function are checked and collected, row by row or a batch at a time."""

import copy
import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from simstudy._numerics.sums import all_within
from simstudy.estimators.contract import Estimate
from simstudy.validation import Array

Rows = int | slice


def _real(answer: Any, what: str = "") -> Array:
    if type(answer) is not np.ndarray:
        if answer is None or np.ma.is_masked(answer):
            raise TypeError(f"returned {'None' if answer is None else 'masked values'}{what}")
        answer = np.asarray(answer)
    if answer.dtype.kind not in "fiub":
        raise TypeError(f"returned values of type {answer.dtype}{what}, where real numbers are needed")
    return answer  # type: ignore[no-any-return]


class Numbers:
    """An array of `shape` for each of `count` replicates. A row that failed has an entry in `errors`."""

    def __init__(self, count: int, shape: tuple[int, ...] = ()) -> None:
        self.count, self.shape = count, shape
        self.errors: dict[int, str] = {}
        self.seconds: Array | None = None
        self.is_random = False  # Whether it is known to draw from a global generator.
        self.values: Array = np.empty(0)

    def reset(self) -> None:
        self.values, self.errors = np.zeros((self.count, *self.shape)), {}

    def take(self, answer: Any) -> None:
        """The whole batch, from our own code, as it is."""
        self.values = answer

    def put(self, rows: Rows, answer: Any) -> None:
        if type(answer) is not np.ndarray or answer.dtype.kind != "f":
            answer = _real(answer)
        if answer.shape != (shape := self.shape if type(rows) is int else self.values[rows].shape):
            raise ValueError(f"returned shape {answer.shape}, where {shape} is needed")
        self.values[rows] = answer

    def require_finite(self) -> None:
        if not all_within(self.values.reshape(-1), sys.float_info.max):
            for row in np.flatnonzero(~np.isfinite(self.values.reshape(self.count, -1)).all(axis=1)):
                self.errors.setdefault(int(row), "returned NaN or infinity")
        self.values[list(self.errors)] = 0


class Estimates(Numbers):
    """Estimates of θ, with whichever of their fields are `wanted`. A row that lacks a field has None."""

    def __init__(self, count: int, shape: tuple[int, ...], wanted: Collection[str], y: Any = None) -> None:
        super().__init__(count, shape)
        self.wanted, self.y = wanted, y
        self.whole: Estimate | None = None
        self.fields: dict[str, list[Any]] = {}

    def take(self, answer: Estimate) -> None:
        self.whole = answer

    def put(self, rows: Rows, answer: Any) -> None:
        if type(answer) is np.ndarray and not self.wanted:
            return Numbers.put(self, rows, answer)
        fields: Mapping[str, Any] = {"mean": answer}
        if isinstance(answer, Estimate):
            fields = {name: getattr(answer, name, None) for name in ("mean", *self.wanted)}
        elif isinstance(answer, Mapping):
            if not answer.keys() & {"mean", "estimate"}:
                raise ValueError(f"returned the entries {', '.join(map(str, answer))}, and none is `mean`")
            fields = {"mean": answer.get("estimate"), **answer}
        super().put(rows, fields["mean"])
        mean = self.values[rows]
        for name in self.wanted:
            value = fields.get(name)
            if name == "weights" and value is None and self.y is not None and np.shape(y := self.y[rows]) == mean.shape:
                value = np.divide(mean, y, out=np.zeros_like(mean), where=np.asarray(y) != 0)
            if value is None:
                continue
            if name in ("variance", "weights"):
                if (value := _real(value, f" as {name}")).ndim > mean.ndim:
                    raise ValueError(f"returned {name} of shape {value.shape}, where {mean.shape} is needed")
                value = np.broadcast_to(value, mean.shape).astype(np.float64)
                if not (np.isfinite(value).all() and (name == "weights" or (value >= 0).all())):
                    raise ValueError(f"returned a negative or NaN {name}")
            else:
                value = copy.deepcopy(value)
            if isinstance(rows, slice):
                if np.ndim(value) and len(value) != len(mean):
                    raise ValueError(f"returned {name} with {len(value)} rows, for a batch of {len(mean)}")
                value = list(value) if np.ndim(value) else [value] * len(mean)
            self.fields.setdefault(name, [None] * self.count)[rows] = value

    def field(self, name: str) -> Any:
        if self.whole is not None:
            return getattr(self.whole, "mean" if name == "estimate" else name, None)
        return self.values if name == "estimate" else self.fields.get(name)

    def squared_error(self, head: Array, counts: Array | None) -> Array:
        return (self.whole or Estimate(self.values.reshape(self.count, -1))).loss(head, counts)


class Entries(Numbers):
    """What a model returns. θ, of any shape while `shape` is unknown, is collected like an estimate."""

    def __init__(self, count: int, shape: tuple[int, ...] | None) -> None:
        super().__init__(count, shape or ())
        self.known = shape is not None
        self.entries: list[dict[str, Any]] = [{}] * count

    def put(self, rows: Any, answer: Any) -> None:
        if type(answer) is not dict and not isinstance(answer, Mapping):
            raise TypeError(f"returned a {type(answer).__name__}, where a dictionary with theta and y is needed")
        if "theta" not in answer or "y" not in answer:
            missing = "y" if "theta" in answer else "theta"
            raise ValueError(f"returned no {missing}; it offers {', '.join(map(str, answer)) or 'nothing'}")
        theta = _real(answer["theta"], " as theta")
        if not self.known:
            self.shape, self.known, self.values = theta.shape, True, np.zeros((self.count, *theta.shape))
        Numbers.put(self, rows, theta)
        self.entries[rows] = entries = {}
        for name, value in answer.items():
            if name != "theta":  # The model may fill the same arrays again in the next replicate.
                entries[name] = value.copy() if type(value) is np.ndarray else private(value)


def private(value: Any) -> Any:
    """A copy that a function may change or keep."""
    if type(value) is np.ndarray:
        return value.copy()
    return value if isinstance(value, float | int | str | np.generic) else copy.deepcopy(value)
