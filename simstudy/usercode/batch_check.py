"""A `@batched` function must treat each row as it would alone. One that mixes replicates is refused."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from simstudy.usercode import generators
from simstudy.usercode.answers import Answers
from simstudy.usercode.call_request import Call, invoker
from simstudy.usercode.failures import USER_ERRORS, failure_from
from simstudy.validation import InputError

_ROWS_CHECKED = 5
# Of a typical entry. It allows for single precision, and for iterations that stop when the whole batch has converged.
_TOLERANCE = 1e-4


class _Trial(NamedTuple):
    numbers: dict[str, Any]  # Of the first row.
    generator_states: Any  # After the call.


def require_batch_equals_rows(function: Any, request: Call, answers: Answers, rows: Sequence[int], seed: int) -> None:
    """Check some of `rows`, for which `answers` holds what the function gave."""
    trials = _Trials(function, request, answers, seed)
    checked = sorted({rows[index * (len(rows) - 1) // (_ROWS_CHECKED - 1)] for index in range(_ROWS_CHECKED)})
    by_itself = {row: trials.run([row]) for row in checked}
    if all(isinstance(alone, str) for alone in by_itself.values()):
        raise _refusal(request, f"it works on many rows and fails on one ({by_itself[checked[0]]})")
    for row, alone in by_itself.items():
        if isinstance(alone, str):
            continue
        if alone.generator_states != trials.untouched_states():
            _require_random_rows_apart(request, trials, row, rows)
            continue
        _require_equal(request, row, answers.numbers_of(row), alone.numbers)
        # The answers themselves may have come a row at a time, as they do when the whole batch fails.
        twice = trials.run([row, row])
        if not isinstance(twice, str):
            _require_equal(request, row, twice.numbers, alone.numbers)
        elif not request.listed:
            raise _refusal(request, f"it works on one row and fails on two ({twice})")


def _require_random_rows_apart(request: Call, trials: "_Trials", row: int, rows: Sequence[int]) -> None:
    """A row alone would get other draws. So it is run beside two different rows, on the same draws."""
    other = rows[0] if row != rows[0] else rows[-1]
    beside_itself, beside_other = trials.run([row, row]), trials.run([row, other])
    if isinstance(beside_itself, str) or isinstance(beside_other, str):
        return
    if beside_itself.generator_states == beside_other.generator_states:
        _require_equal(request, row, beside_itself.numbers, beside_other.numbers)


class _Trials:
    def __init__(self, function: Any, request: Call, answers: Answers, seed: int) -> None:
        self.function, self.request, self.answers, self.seed = function, request, answers, seed

    def untouched_states(self) -> Any:
        generators.seed_all(self.seed)
        return generators.state_with(np.random.default_rng(self.seed))

    def run(self, rows: list[int]) -> _Trial | str:
        """The function on a batch of just these rows. If it fails, this is the failure."""
        request, rng = self.request, np.random.default_rng(self.seed)
        part = replace(
            request,
            stacked={name: np.array([values[row] for row in rows]) for name, values in request.stacked.items()},
            listed={name: [values[rows[0]]] for name, values in request.listed.items()},
            streams=lambda *key: lambda replicate: rng,
        )
        answers = self.answers.for_rows(rows)
        generators.seed_all(self.seed)
        try:
            answers.put(slice(0, len(rows)), invoker(self.function, part, copies=True)(slice(0, len(rows))))
        except USER_ERRORS as error:
            return failure_from(error)
        return _Trial(answers.numbers_of(0), generators.state_with(rng))


def _require_equal(request: Call, row: int, in_a_batch: dict[str, Any], alone: dict[str, Any]) -> None:
    for name in in_a_batch.keys() & alone.keys():
        if not _are_close(np.asarray(in_a_batch[name]), np.asarray(alone[name])):
            raise _refusal(request, f"its {name} for replicate {request.first + row} depends on the other replicates")


def _refusal(request: Call, finding: str) -> InputError:
    return InputError(
        f"{request.component.name} is @batched, but {finding}. Each row is one replicate, so use y.shape[-1] for "
        "len(y), and axis=-1 in every sum, mean or sort. Or remove @batched"
    )


def _are_close(first: np.ndarray, second: np.ndarray) -> bool:
    if first.dtype.kind not in "fiub" or second.dtype.kind not in "fiub":
        return True
    if first.shape != second.shape:
        return False
    sizes = np.abs(first[np.isfinite(first) & (first != 0)].astype(np.float64))
    typical = np.median(sizes) if len(sizes) else 0
    return bool(np.allclose(first, second, rtol=_TOLERANCE / 10, atol=_TOLERANCE * typical, equal_nan=True))
