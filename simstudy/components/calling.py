"""Calling a user's function so that nothing it does can reach another result."""

import copy
import random
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simstudy.checks import Array
from simstudy.components.catalogue import Component
from simstudy.components.code import USER_ERRORS, Function, UserCode, error_text
from simstudy.engine.provenance import digest
from simstudy.estimators.contract import Estimate
from simstudy.models.draws import stream
from simstudy.sums import all_within


@dataclass
class Call:
    """Arguments for the replicates first, first + 1, … `per_row` arrays have a row for each."""

    component: Component
    per_row: Mapping[str, Array]
    shared: Mapping[str, Any]
    first: int
    rows: int
    key: tuple[Any, ...]  # Of the function's own random stream.
    shape: tuple[int, ...]  # Of the answer for one replicate.


@dataclass
class Answers:
    """Rows that failed hold zeros and have an entry in `errors`. Only the first `done` rows were tried."""

    values: Array
    done: int = 0
    errors: dict[int, str] = field(default_factory=dict)
    variance: Array | None = None
    used_global_generator: bool = False

    def record(self, rows: int | slice, answer: Any, shape: tuple[int, ...]) -> None:
        if isinstance(answer, Estimate):
            if answer.variance is not None:
                if self.variance is None:
                    self.variance = np.full_like(self.values, np.nan)
                if not np.all(np.asarray(answer.variance) >= 0):
                    raise ValueError("returned a negative or NaN variance")
                self.variance[rows] = answer.variance
            answer = answer.mean
        if type(answer) is not np.ndarray:
            if np.ma.is_masked(answer):
                raise ValueError("returned masked values")
            if answer is None:
                raise TypeError("returned None")
            answer = np.asarray(answer)
        if answer.shape != shape:
            raise ValueError(f"returned shape {answer.shape}, where {shape} is needed")
        if answer.dtype.kind not in "fiub":
            raise TypeError(f"returned values of type {answer.dtype}, where real numbers are needed")
        self.values[rows] = answer


def seed_global_generators(*key: Any) -> None:
    seed = int(digest(*key), 16)
    np.random.seed([seed % 2**32, (seed >> 32) % 2**32])  # noqa: NPY002
    random.seed(seed)


def _global_state() -> tuple[Any, ...]:
    _, words, *rest = np.random.get_state()  # noqa: NPY002
    return np.asarray(words).tobytes(), rest, random.getstate()


def call_guarded(call: Call, seconds: float = np.inf) -> Answers:
    """Run the function on private copies, and turn each bad answer into a failure of that replicate.

    No replicate is begun after `seconds`.
    """
    assert isinstance(call.component.code, UserCode)
    with call.component.code.active() as function:
        if call.component.interface.batched:
            answers = _as_batch(call, function)
        else:
            answers = _one_by_one(call, function, seconds, seed_each=False)
    tried = answers.values[: answers.done].reshape(answers.done, -1)
    if not all_within(tried.reshape(-1), sys.float_info.max):
        for row in np.flatnonzero(~np.isfinite(tried).all(axis=1)):
            answers.errors.setdefault(int(row), "returned NaN or infinity")
    answers.values[list(answers.errors)] = 0
    return answers


def _caller(call: Call, function: Function) -> Callable[[int | slice, int], Any]:
    """A function of the rows to pass and of the replicate that keys `rng`."""
    interface = call.component.interface
    per_row = {name: np.array(values, order="C") for name, values in call.per_row.items()}
    mutable = {name for name, value in call.shared.items() if isinstance(value, np.ndarray | list | dict)}
    if interface.leading == ("y", "noise_var") and len(per_row) == 1 and not mutable and not interface.takes("rng"):
        y, options = per_row["y"], dict(call.shared)  # The usual case, without the cost of the general one.
        noise_var = options.pop("noise_var")
        return lambda rows, replicate: function(y[rows], noise_var, **options)

    def general(rows: int | slice, replicate: int) -> Any:
        arguments = {name: copy.deepcopy(value) if name in mutable else value for name, value in call.shared.items()}
        arguments |= {name: values[rows] for name, values in per_row.items()}
        if interface.takes("rng"):
            arguments["rng"] = stream(*call.key, replicate)
        leading = [arguments[name] for name in interface.leading]
        return function(*leading, **{name: value for name, value in arguments.items() if name not in interface.leading})

    return general


def _one_by_one(call: Call, function: Function, seconds: float, seed_each: bool) -> Answers:
    # Seeding the global generators costs more than many estimators do. So it is done for every
    # replicate only once the function is seen to touch them.
    answers, caller = Answers(np.zeros((call.rows, *call.shape))), _caller(call, function)
    deadline, untouched = time.monotonic() + seconds, None
    for row in range(call.rows):
        if seed_each or row == 0:
            seed_global_generators(*call.key, call.first + row)
            untouched = None if seed_each else _global_state()
        try:
            answers.record(row, caller(row, call.first + row), call.shape)
        except USER_ERRORS as error:
            answers.errors[row] = error_text(error)
        answers.done = row + 1
        if row == 0 and not seed_each:
            seed_each = _global_state() != untouched
        if time.monotonic() > deadline:
            break
    if not seed_each and _global_state() != untouched:
        return _one_by_one(call, function, seconds, seed_each=True)
    answers.used_global_generator = seed_each
    return answers


def _as_batch(call: Call, function: Function) -> Answers:
    answers = Answers(np.zeros((call.rows, *call.shape)), done=call.rows)
    seed_global_generators(*call.key, call.first)
    untouched = _global_state()
    try:
        answers.record(slice(None), _caller(call, function)(slice(None), call.first), answers.values.shape)
    except USER_ERRORS as error:
        if call.component.interface.takes("rng") or _global_state() != untouched:
            # Another attempt would be a redraw.
            answers.errors = dict.fromkeys(range(call.rows), error_text(error))
            return answers
        caller = _caller(call, function)
        for row in range(call.rows):  # Find the replicates that are to blame.
            try:
                answers.record(slice(row, row + 1), caller(slice(row, row + 1), call.first + row), (1, *call.shape))
            except USER_ERRORS as row_error:
                answers.errors[row] = error_text(row_error)
    return answers
