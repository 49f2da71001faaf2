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
    checked = _rows_to_check(request, rows)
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


def _rows_to_check(request: Call, rows: Sequence[int]) -> list[int]:
    """They range evenly from the least to the largest data, since a pooled statistic wrongs the extreme rows most."""
    ranked = list(rows)
    values = next(iter(request.stacked.values()), None)
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        sizes = np.abs(values).reshape(len(values), -1).max(axis=1)
        ranked.sort(key=lambda row: sizes[row])
    return sorted({ranked[index * (len(ranked) - 1) // (_ROWS_CHECKED - 1)] for index in range(_ROWS_CHECKED)})


def _require_random_rows_apart(request: Call, trials: "_Trials", row: int, rows: Sequence[int]) -> None:
    """In a batch a row gets other draws than alone. So it is compared only between calls that gave it the same."""
    draws_alone, draws_twice = _DrawsByCall(trials.seed), _DrawsByCall(trials.seed)
    alone, twice = trials.run([row], draws_alone), trials.run([row, row], draws_twice)
    if isinstance(alone, _Trial) and isinstance(twice, _Trial):
        drew_only_these = alone.generator_states == trials.untouched_states()
        if drew_only_these and draws_alone.are_the_first_row_of(draws_twice):
            _require_equal(request, row, twice.numbers, alone.numbers)
    other = rows[0] if row != rows[0] else rows[-1]
    beside_itself, beside_other = trials.run([row, row]), trials.run([row, other])
    if isinstance(beside_itself, str) or isinstance(beside_other, str):
        return
    if beside_itself.generator_states == beside_other.generator_states:
        _require_equal(request, row, beside_itself.numbers, beside_other.numbers)


class _DrawsByCall:
    """Stands for `rng`. Each call has a stream of its own, so its first row does not depend on how many follow."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._draws: list[np.ndarray] = []

    def __getattr__(self, method: str) -> Any:
        def draw(*arguments: Any, **options: Any) -> Any:
            values = getattr(np.random.default_rng([self._seed, len(self._draws)]), method)(*arguments, **options)
            self._draws.append(np.array(values))
            return values

        return draw

    def are_the_first_row_of(self, other: "_DrawsByCall") -> bool:
        if len(self._draws) != len(other._draws):
            return False
        return all(
            own.dtype.kind in "fiub"
            and (np.array_equal(own, full) or (full.ndim > 0 and np.array_equal(own, full[:1])))
            for own, full in zip(self._draws, other._draws)
        )


class _Trials:
    def __init__(self, function: Any, request: Call, answers: Answers, seed: int) -> None:
        self.function, self.request, self.answers, self.seed = function, request, answers, seed

    def untouched_states(self) -> Any:
        generators.seed_all(self.seed)
        return generators.state_with(np.random.default_rng(self.seed))

    def run(self, rows: list[int], draws: Any = None) -> _Trial | str:
        """The function on a batch of just these rows. If it fails, this is the failure."""
        request, rng = self.request, np.random.default_rng(self.seed)
        part = replace(
            request,
            stacked={name: np.array([values[row] for row in rows]) for name, values in request.stacked.items()},
            listed={name: [values[rows[0]]] for name, values in request.listed.items()},
            streams=lambda *key: lambda replicate: draws or rng,
        )
        answers = self.answers.for_rows(rows)
        generators.seed_all(self.seed)
        try:
            answers.put(slice(0, len(rows)), invoker(self.function, part, copies=True)(slice(0, len(rows))))
        except USER_ERRORS as error:
            return failure_from(error)
        answers.finish()
        if answers.errors:
            return answers.errors[min(answers.errors)]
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
