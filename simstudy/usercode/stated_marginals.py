"""The variances, limits and selections that a user's estimator states: gathered by row, and checked together."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from simstudy.usercode.answers import Rows, real
from simstudy.usercode.failures import WrongShapeError
from simstudy.validation import Array

NAMES = ("variance", "lower", "upper", "selected")


class StatedMarginals:
    def __init__(self, count: int, shape: tuple[int, ...]) -> None:
        self.count, self.shape = count, shape
        self._arrays: dict[str, Array] = {}
        self._names_by_row: list[tuple[str, ...] | None] = [None] * count

    def put(self, rows: Rows, stated: dict[str, Any]) -> None:
        """`stated` has those of NAMES that these rows gave."""
        if ("lower" in stated) != ("upper" in stated):
            raise ValueError("returned only one of lower and upper. For a one-sided interval, make the other infinite")
        if type(rows) is int:
            shape, self._names_by_row[rows] = self.shape, tuple(stated)
        else:
            count = len(range(self.count)[rows])  # type: ignore[arg-type]
            shape, self._names_by_row[rows] = (count, *self.shape), [tuple(stated)] * count  # type: ignore[index,assignment]
        for name, value in stated.items():
            if name not in self._arrays:
                self._arrays[name] = np.zeros((self.count, *self.shape), bool if name == "selected" else np.float64)
            array = self._arrays[name]
            if type(value) is not np.ndarray or value.shape != shape or value.dtype != array.dtype:
                value = for_each_coordinate(name, value, shape)
            array[rows] = value

    def faults(self) -> dict[int, str]:
        """For each row whose numbers are impossible, the first reason."""
        arrays, found = self._arrays, []
        if "variance" in arrays:
            found.append((~np.isfinite(arrays["variance"]), "returned NaN or infinity as variance"))
            found.append((arrays["variance"] < 0, "returned a negative variance"))
        if "lower" in arrays and "upper" in arrays and not np.all(arrays["lower"] <= arrays["upper"]):
            found += [(np.isnan(arrays[name]), f"returned NaN as {name}") for name in ("lower", "upper")]
            found.append((arrays["lower"] > arrays["upper"], "returned a lower limit above its upper limit"))
        faults: dict[int, str] = {}
        for is_faulty, reason in found:
            for row in np.flatnonzero(is_faulty.reshape(self.count, -1).any(axis=1)).tolist():
                faults.setdefault(row, reason)
        return faults

    def groups(self, failed: Collection[int]) -> Iterator[tuple[slice | list[int], dict[str, Array]]]:
        """The rows that stated the same entries, with those entries. Usually that is all of them."""
        rows_by_names = defaultdict(list)
        for row, names in enumerate(self._names_by_row):
            if names is not None and row not in failed:
                rows_by_names[names].append(row)
        for names, listed in rows_by_names.items():
            rows = slice(None) if len(listed) == self.count else listed  # A slice copies nothing.
            yield rows, {name: self._arrays[name][rows] for name in names}


def for_each_coordinate(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """The value, in a form that broadcasts to `shape`. One number will not do for `selected`: it would be an index."""
    values = real(value, f" as {name}")
    if name == "selected":
        if values.shape != shape or not (values.dtype == bool or np.isin(values, (0, 1)).all()):
            raise ValueError("returned selected that is not one true or false for each coordinate")
    elif values.ndim > len(shape) or any(
        own not in (1, needed) for own, needed in zip(values.shape[::-1], shape[::-1])
    ):
        raise WrongShapeError(f"returned {name} of shape {values.shape}, where {shape} is needed")
    return values
