"""Where the answers of a function are checked and collected, row by row or a batch at a time."""

import copy
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from simstudy._numerics.sums import all_within
from simstudy.usercode import aligning
from simstudy.usercode.failures import Failure, FailureKind, WrongShapeError
from simstudy.validation import Array

Rows = int | slice


def real(answer: Any, what: str = "") -> Array:
    if type(answer) is not np.ndarray:
        if answer is None:
            raise TypeError(f"returned None{what}")
        if np.ma.is_masked(answer):
            raise TypeError(f"returned masked values{what}")
        answer = np.asarray(answer)
    if answer.dtype.kind not in "fiub":
        raise TypeError(f"returned values of type {answer.dtype}{what}, where real numbers are needed")
    return answer  # type: ignore[no-any-return]


def private(value: Any) -> Any:
    """A copy that a function may change or keep."""
    if type(value) is np.ndarray:
        return value.copy()
    return value if is_immutable(value) else copy.deepcopy(value)


def is_immutable(value: Any) -> bool:
    return value is None or isinstance(value, float | int | str | np.generic)


class Answers:
    """An array of `shape` for each of `count` replicates. A row that failed has an entry in `errors`."""

    def __init__(self, count: int, shape: tuple[int, ...] = ()) -> None:
        self.count, self.shape = count, shape
        self.values: Array = np.empty(0)
        self.errors: dict[int, str] = {}
        self.warnings: dict[int, str] = {}  # The distinct texts of a row, one on each line.
        self.seconds: Array | None = None
        self.is_random = False  # Whether it is known to draw from a global generator.

    def reset(self) -> None:
        self.values = np.zeros((self.count, *self.shape))
        self.errors, self.warnings = {}, {}

    def take(self, answer: Any) -> None:
        """The whole batch, from our own code, as it is."""
        self.values = answer

    def put(self, rows: Rows, answer: Any) -> None:
        if type(answer) is not np.ndarray or answer.dtype.kind != "f":
            answer = real(answer)
        shape = self.shape if type(rows) is int else self.values[rows].shape
        if answer.shape != shape:
            raise WrongShapeError(f"returned shape {answer.shape}, where {shape} is needed")
        self.values[rows] = answer

    def finish(self) -> None:
        """Work that is quicker for all rows together, once they have been put."""

    def for_rows(self, rows: list[int]) -> "Answers":
        """An empty collection of the same kind, for just these replicates."""
        part = copy.copy(self)
        part.count = len(rows)
        part.reset()
        return part

    def numbers_of(self, row: int) -> dict[str, Any]:
        """All that was collected for one replicate, by name."""
        return {"answer": self.values[row]}

    def require_finite(self) -> None:
        if not all_within(self.values.reshape(-1), sys.float_info.max):
            is_finite = np.isfinite(self.values.reshape(self.count, -1)).all(axis=1)
            for row in np.flatnonzero(~is_finite).tolist():
                self.errors.setdefault(row, Failure("returned NaN or infinity", FailureKind.NOT_FINITE))
        self.values[list(self.errors)] = 0


def add_warnings(warnings: dict[int, str], more: Mapping[int, str], offset: int = 0) -> None:
    """Join the lines of `more` to those that each row has."""
    for row, text in more.items():
        lines = [*warnings.get(offset + row, "").splitlines(), *text.splitlines()]
        warnings[offset + row] = "\n".join(dict.fromkeys(lines))


class MetricValues(Answers):
    """A number for each replicate. A metric returns None, or masks a row of a batch, where it does not apply."""

    def reset(self) -> None:
        super().reset()
        self.applies = np.ones(self.count, dtype=bool)

    def take(self, answer: Any) -> None:
        super().take(answer)
        self.applies = np.ones(self.count, dtype=bool)

    def put(self, rows: Rows, answer: Any) -> None:
        if answer is None:
            self.applies[rows] = False
        elif isinstance(answer, np.ma.MaskedArray):
            super().put(rows, answer.filled(0))
            self.applies[rows] = ~np.ma.getmaskarray(answer)
        elif type(rows) is slice and aligning.is_labelled(answer):
            super().put(rows, aligning.aligned(answer, []))
        else:
            super().put(rows, answer)


class Entries(Answers):
    """What a model returns. θ, of any shape while `shape` is unknown, is collected like an estimate."""

    def __init__(self, count: int, shape: tuple[int, ...] | None) -> None:
        super().__init__(count, shape or ())
        self.knows_shape = shape is not None
        self.entries: list[dict[str, Any]] = [{}] * count
        self.labels: dict[int, list[aligning.Labels | None]] = {}  # Of θ's axes, in the rows that have any.

    def put(self, rows: Any, answer: Any) -> None:
        if type(answer) is not dict or "theta" not in answer or "y" not in answer:
            _require_theta_and_y(answer)
        theta, are_arrays = answer["theta"], True
        if type(theta) is not np.ndarray or theta.dtype.kind != "f":
            theta, are_arrays = real(theta, " as theta"), False
        if not self.knows_shape:
            self.shape, self.knows_shape = theta.shape, True
            self.values = np.zeros((self.count, *theta.shape))
        if theta.shape != self.shape:
            raise WrongShapeError(f"returned theta of shape {theta.shape}, where {self.shape} is needed")
        self.values[rows] = theta
        # The model may fill the same arrays again in the next replicate, so each entry is copied.
        entries = self.entries[rows] = {}
        for name, value in answer.items():
            if name == "theta":
                continue
            if type(value) is np.ndarray:
                entries[name] = value.copy()
            else:
                entries[name] = private(value)
                are_arrays = are_arrays and name not in ("X", "y")
        if not are_arrays:
            self._note_labels(rows, answer)

    def _note_labels(self, row: int, answer: Mapping[str, Any]) -> None:
        self.labels[row] = aligning.labels_of_theta(answer, self.shape)
        if labels := aligning.labels_of(answer["theta"]):
            entries = self.entries[row]
            if "X" not in entries:
                self.entries[row] = {name: aligning.in_order_of(value, labels) for name, value in entries.items()}
            elif aligning.is_labelled(entries["X"]):
                entries["X"] = aligning.columns_in_order_of(entries["X"], labels)


def _require_theta_and_y(answer: Any) -> None:
    if not isinstance(answer, Mapping):
        raise TypeError(f"returned a {type(answer).__name__}, where a dictionary with theta and y is needed")
    for name in ("theta", "y"):
        if name not in answer:
            raise ValueError(f"returned no {name}; it offers {', '.join(map(str, answer)) or 'nothing'}")
