"""Calling a function on consecutive replicates. Whatever goes wrong is a failure of the replicates that are to blame.

This is where a function's being ours or a user's decides how it is called. Ours gets the draws themselves, a batch
at a time. A user's gets copies and seeded generators, so that nothing it does can reach another result.
"""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from simstudy.usercode import generators, r, worker
from simstudy.usercode.answers import Answers, Rows, add_warnings
from simstudy.usercode.batch_check import require_batch_equals_rows
from simstudy.usercode.call_request import EVERY_CALL, Call, Context, Invoke, invoker
from simstudy.usercode.code import OurCode, UserCode
from simstudy.usercode.failures import USER_ERRORS, failure_from, one_line
from simstudy.usercode.loading import Loaded, running
from simstudy.usercode.worker_process import Place

_ALL_ROWS = slice(None)
_TIMED_PARTS = 8


def call(request: Call, answers: Answers, context: Context) -> None:
    """Fill in `answers`."""
    if request.timed:
        answers.seconds = np.zeros(answers.count)
    code = request.component.code
    if isinstance(code, OurCode):
        _call_ours(code, request, answers)
    else:
        _call_users(code, request, answers, context)


def _timing(invoke: Invoke, answers: Answers) -> Invoke:
    seconds = answers.seconds
    if seconds is None:
        return invoke

    def timed(rows: Rows) -> Any:
        start = time.perf_counter()
        answer = invoke(rows)
        getattr(answer, "mean", None)  # An Estimate may put off its work until it is read.
        seconds[rows] = (time.perf_counter() - start) / seconds[rows].size
        return answer

    return timed


def _fail_all(answers: Answers, failure: str) -> None:
    answers.reset()
    answers.errors = dict.fromkeys(range(answers.count), failure)


def _call_ours(code: OurCode, request: Call, answers: Answers) -> None:
    function = getattr(code.function, "core", code.function) if request.clean else code.function
    invoke = _timing(invoker(function, request, copies=False), answers)
    if not request.listed and len(request.skip) < answers.count:
        try:
            answers.take(_timed_in_parts(invoke, answers.count) if request.timed else invoke(_ALL_ROWS))
            return
        except USER_ERRORS as error:
            if request.component.interface.takes("rng"):  # Another attempt would be a redraw.
                _fail_all(answers, failure_from(error))
                return
    answers.reset()
    rows = list(request.rows_in_use(answers.count))
    if request.timed:
        rows = rows[:1] + rows  # A first call loads kernels.
    for row in rows:
        try:
            answers.put(slice(row, row + 1), invoke(slice(row, row + 1)))
        except USER_ERRORS as error:
            answers.errors[row] = failure_from(error)
    answers.finish()


def _timed_in_parts(invoke: Invoke, count: int) -> Any:
    """The answer for all rows. A first call loads kernels, and one timing would have no standard error."""
    invoke(slice(0, 1))
    answer = invoke(_ALL_ROWS)
    if count > 1:
        for part in np.array_split(range(count), min(_TIMED_PARTS, count)):
            invoke(slice(int(part[0]), int(part[-1]) + 1))
    return answer


def _call_users(code: UserCode, request: Call, answers: Answers, context: Context) -> None:
    with running(code, context.copy_name) as (function, loaded):
        loaded.watch.note_named(request.component.params.values())
        calls = _UsersCalls(function, request, answers, context, loaded)
        try:
            with calls.noting_warnings():
                if request.timed and code.fingerprint not in loaded.has_run:  # A first call imports and compiles.
                    calls.make()
                loaded.has_run.add(code.fingerprint)
                calls.make()
        finally:
            worker.place[0] = 0
    context.inputs[code.fingerprint] = dict(loaded.watch.seen)
    answers.is_random = code.fingerprint in loaded.uses_global_generators
    answers.require_finite()


class _UsersCalls:
    def __init__(self, function: Any, request: Call, answers: Answers, context: Context, loaded: Loaded) -> None:
        self.function, self.request, self.answers = function, request, answers
        self.context, self.loaded = context, loaded

    def make(self) -> None:
        is_batched = self.request.component.interface.batched
        if isinstance(self.function, r.RFunction):
            self._in_r()
        elif is_batched:
            self._as_a_batch()
        else:
            self._one_by_one()
        self.answers.finish()
        if is_batched:
            self._check_batch()

    @contextmanager
    def noting_warnings(self) -> Iterator[None]:
        """Each warning that the user's own filters let through is noted for the replicates of its call."""

        def note(message: Warning | str, category: type[Warning], *where: Any, **options: Any) -> None:
            start, text = worker.place[1] - self.request.first, f"{category.__name__}: {one_line(message)}"
            add_warnings(self.answers.warnings, dict.fromkeys(range(start, start + worker.place[2]), text))

        with warnings.catch_warnings():
            warnings.simplefilter("always", append=True)
            warnings.showwarning = note
            yield

    def _announce(self, row: int, rows: int) -> None:
        """Say which call comes next, for the parent to read if this process dies. The site goes last."""
        worker.place[1], worker.place[2] = self.request.first + row, rows
        worker.place[0] = self.request.site

    def _known_death(self, row: int, rows: int = 1) -> str | None:
        fatal, site = self.context.fatal, self.request.site
        return fatal.get(Place(site, self.request.first + row, rows)) or fatal.get(Place(site, EVERY_CALL, 1))

    def _seed(self, row: int) -> int:
        return generators.seed_for(*self.request.key, self.request.first + row)

    def _invoker(self) -> Invoke:
        return _timing(invoker(self.function, self.request, copies=True), self.answers)

    def _rows_to_call(self) -> Sequence[int]:
        """Start afresh, with the calls that killed a worker as failures."""
        self.answers.reset()
        rows = self.request.rows_in_use(self.answers.count)
        if not self.context.fatal:
            return rows
        self.answers.errors = {row: death for row in rows if (death := self._known_death(row))}
        return [row for row in rows if row not in self.answers.errors]

    def _as_a_batch(self) -> None:
        request, answers = self.request, self.answers
        if request.listed or len(request.skip) == answers.count:
            self._one_by_one()
            return
        answers.reset()
        generators.seed_all(self._seed(0))
        self._announce(0, answers.count)
        failure = self._known_death(0, answers.count)
        if failure is None:
            try:
                answers.put(_ALL_ROWS, self._invoker()(_ALL_ROWS))
                return
            except USER_ERRORS as error:
                failure = failure_from(error)
        if request.component.interface.takes("rng") or generators.used_since(self._seed(0)):
            _fail_all(answers, failure)  # Another attempt would be a redraw.
        else:
            self._one_by_one()  # Find the replicates that are to blame.

    def _check_batch(self) -> None:
        """Once in each worker for each cell, on replicates that the function has survived."""
        request, answers = self.request, self.answers
        if request.site in self.loaded.checked_batches or self.context.fatal:
            return
        if rows := [row for row in request.rows_in_use(answers.count) if row not in answers.errors]:
            with warnings.catch_warnings(action="ignore"):
                self._announce(0, answers.count)
                require_batch_equals_rows(self.function, request, answers, rows, self._seed(0))
            self.loaded.checked_batches.add(request.site)

    def _one_by_one(self) -> None:
        # Seeding the global generators costs more than many estimators do. So it is done for every
        # replicate only once the function is seen to touch them.
        fingerprint, users = self.request.component.code.fingerprint, self.loaded.uses_global_generators
        rows = self._rows_to_call()
        if not rows:
            return
        if fingerprint not in users:
            generators.seed_all(generators.SENTINEL)
            self._call_rows(rows, seeded=False)
            if not generators.used_since(generators.SENTINEL):
                return
            users.add(fingerprint)
        self._call_rows(self._rows_to_call(), seeded=True)

    def _call_rows(self, rows: Sequence[int], seeded: bool) -> None:
        request, answers, invoke = self.request, self.answers, self._invoker()
        is_batched, place, first, put = request.component.interface.batched, worker.place, request.first, answers.put
        own_randomness = generators.own_randomness(self.function)
        before = own_randomness()
        self._announce(rows[0], 1)
        for row in rows:
            place[1] = first + row
            if seeded:
                generators.seed_all(self._seed(row))
            part = slice(row, row + 1) if is_batched else row
            try:
                put(part, invoke(part))
            except USER_ERRORS as error:
                answers.errors[row] = failure_from(error)
            if (after := own_randomness()) != before:
                self.context.drew_unseeded.setdefault(request.site, []).append(first + row)
                before = after

    def _in_r(self) -> None:
        request, answers = self.request, self.answers
        rows = list(self._rows_to_call())
        if not rows:
            return
        varying = {
            name: values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]
            for name, values in (request.stacked | request.listed).items()
        }
        self._announce(rows[0], 1)
        replicates = [request.first + row for row in rows]
        # Seeds are consecutive, so that no two replicates share one of the 2³¹ that R has.
        first_seed = generators.seed_for(*request.key) % 2**30
        seeds = [first_seed + replicate for replicate in replicates]
        outcomes, seconds, warned = self.function.map(varying, request.constants, replicates, seeds, request.timed)
        answers.warnings = {rows[position]: one_line(text) for position, text in warned.items()}
        for row, outcome in zip(rows, outcomes):
            try:
                if isinstance(outcome, r.RError):
                    raise outcome
                answers.put(row, r.with_shape(outcome, answers.shape))
            except USER_ERRORS as error:
                answers.errors[row] = failure_from(error)
        if answers.seconds is not None:
            answers.seconds[rows] = seconds
