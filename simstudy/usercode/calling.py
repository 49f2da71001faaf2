"""Calling a function on consecutive replicates, so that nothing it does can reach another result."""

import itertools
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from simstudy.config.settings import Vector
from simstudy.models.draws import stream
from simstudy.usercode import generators, r, worker
from simstudy.usercode.answers import Numbers, Rows, private
from simstudy.usercode.catalogue import Component
from simstudy.usercode.code import USER_ERRORS, Loaded, OurCode, error_text, running
from simstudy.usercode.isolation import Place

EVERY_CALL = -1  # As the replicate of a Place.


@dataclass
class Context:
    """What the calls of one task share, and what they find out on the way."""

    fatal: Mapping[Place, str] = field(default_factory=dict)  # Calls that killed a worker fail without being made.
    copy_name: str = ""
    inputs: dict[str, dict[str, str]] = field(default_factory=dict)  # By the fingerprint of the code that read them.
    drew_unseeded: dict[int, list[int]] = field(default_factory=dict)  # By site, where it used a generator of its own.


@dataclass
class Call:
    """Arguments, by parameter, for the replicates first, first + 1, …

    `stacked` and `each` have an entry for each replicate. A batched function gets the former as one array, and is
    called row by row if it asks for any of the latter.
    """

    component: Component
    site: int
    first: int
    key: tuple[Any, ...]  # Of the function's own random stream.
    shared: dict[str, Any]
    stacked: dict[str, Any] = field(default_factory=dict)
    each: dict[str, Sequence[Any]] = field(default_factory=dict)
    skip: Collection[int] = ()  # Rows whose answer will not be used.
    needed: range | None = None  # The replicates that are, if the function is called row by row.
    clean: bool = True  # The arguments come from our own models, so our functions need not check them.
    timed: bool = False
    streams: Callable[..., Callable[[int], np.random.Generator]] = lambda *key: partial(stream, *key)


def call(request: Call, answers: Numbers, context: Context) -> None:
    """Fill in `answers`. Whatever goes wrong is a failure of the replicates that are to blame."""
    code = request.component.code
    if request.timed:
        answers.seconds = np.zeros(answers.count)
    if isinstance(code, OurCode):
        function = code.function
        _Calls(request, answers, context, getattr(function, "core", function) if request.clean else function).batch()
        return
    with running(code, context.copy_name) as (function, loaded):
        loaded.watch.note_named(request.component.params.values())
        calls = _Calls(request, answers, context, function, loaded)
        try:
            # A first call imports and compiles, so it is made again if its time counts.
            for _ in range(1 + (request.timed and code.fingerprint not in loaded.has_run)):
                loaded.has_run.add(code.fingerprint)
                if isinstance(function, r.RFunction):
                    calls.in_r()
                else:
                    calls.batch() if request.component.interface.batched else calls.one_by_one()
        finally:
            worker.place[0] = 0
    context.inputs[code.fingerprint] = dict(loaded.watch.seen)
    answers.is_random = code.fingerprint in loaded.uses_global_generators
    answers.require_finite()


class _Calls:
    def __init__(
        self, request: Call, answers: Numbers, context: Context, function: Any, loaded: Loaded | None = None
    ) -> None:
        self.request, self.answers, self.context = request, answers, context
        self.function, self.loaded, self.interface = function, loaded, request.component.interface
        self.shared = {
            name: np.array(value) if type(value) is Vector else value for name, value in request.shared.items()
        }

    def _fatal(self, row: int, rows: int = 1) -> str | None:
        fatal, site = self.context.fatal, self.request.site
        return fatal.get(Place(site, self.request.first + row, rows)) or fatal.get(Place(site, EVERY_CALL, 1))

    def _seed(self, row: int) -> int:
        return generators.seed_for(*self.request.key, self.request.first + row)

    def _rows_to_call(self) -> Sequence[int]:
        self.answers.reset()
        first, needed = self.request.first, self.request.needed
        rows = range(self.answers.count)[
            slice(None) if needed is None else slice(max(needed.start - first, 0), max(needed.stop - first, 0))
        ]
        if self.context.fatal:
            self.answers.errors = {row: error for row in rows if (error := self._fatal(row))}
        left_out = {*self.answers.errors, *self.request.skip}
        return [row for row in rows if row not in left_out] if left_out else rows

    def _caller(self) -> Callable[[Rows], Any]:
        """A function of the rows to pass. A user's code gets copies."""
        request, interface, function, guarded = self.request, self.interface, self.function, self.loaded is not None
        getters: dict[str, Callable[[Any], Any]] = {}
        for name, value in self.shared.items():
            if guarded and private(value) is not value:
                getters[name] = partial(_copy_of, value)
        for name, values in request.stacked.items():
            if isinstance(values, np.ndarray):
                getters[name] = (np.array(values, order="C") if guarded else values).__getitem__
            else:
                getters[name] = partial(_batch_of if interface.batched else _item_of, values)
        for name, values in request.each.items():
            getters[name] = partial(_first_of if interface.batched else _item_of, values)
        if interface.takes("rng") and "rng" not in self.shared:
            streams, first = request.streams(*request.key), request.first
            getters["rng"] = lambda rows: streams(first + (rows.start or 0 if type(rows) is slice else rows))
        # Constants are put in place once, since this runs for every replicate.
        positions = [self.shared.get(name) for name in interface.positional]
        keywords = {name: value for name, value in self.shared.items() if name not in interface.positional}
        by_position = [(i, getters.pop(name)) for i, name in enumerate(interface.positional) if name in getters]
        by_name = list(getters.items())

        def caller(rows: Rows) -> Any:
            for position, get in by_position:
                positions[position] = get(rows)
            for name, get in by_name:
                keywords[name] = get(rows)
            return function(*positions, **keywords)

        return caller

    def _timed(self, caller: Callable[[Rows], Any]) -> Callable[[Rows], Any]:
        seconds = self.answers.seconds
        if seconds is None:
            return caller

        def timed(rows: Rows) -> Any:
            start = time.perf_counter()
            answer = caller(rows)
            getattr(answer, "mean", None)  # An Estimate may put off its work until it is read.
            seconds[rows] = (time.perf_counter() - start) / seconds[rows].size
            return answer

        return timed

    def batch(self) -> None:
        request, answers = self.request, self.answers
        if request.each or len(request.skip) == answers.count:
            return self.one_by_one()
        caller, guarded = self._timed(self._caller()), self.loaded is not None
        if guarded:
            answers.reset()
            generators.seed_all(self._seed(0))
            worker.place[1], worker.place[2], worker.place[0] = request.first, answers.count, request.site
        error = self._fatal(0, answers.count)
        try:
            if request.timed and not guarded:  # A first call loads kernels.
                caller(slice(0, 1))
            if not error:
                answer = caller(slice(None))
                if request.timed and not guarded and answers.count > 1:  # One timing has no standard error.
                    for part in np.array_split(range(answers.count), min(8, answers.count)):
                        caller(slice(int(part[0]), int(part[-1]) + 1))
                return answers.put(slice(None), answer) if guarded else answers.take(answer)
        except USER_ERRORS as raised:
            error = error_text(raised)
        if self.interface.takes("rng") or (guarded and generators.used_since(self._seed(0))):
            answers.reset()  # Another attempt would be a redraw.
            answers.errors = dict.fromkeys(range(answers.count), error)
        else:
            self.one_by_one()  # Find the replicates that are to blame.

    def one_by_one(self) -> None:
        # Seeding the global generators costs more than many estimators do. So it is done for every
        # replicate only once the function is seen to touch them.
        request, answers, loaded, batched = self.request, self.answers, self.loaded, self.interface.batched
        rows, caller, put = self._rows_to_call(), self._timed(self._caller()), answers.put
        users = loaded.uses_global_generators if loaded else set()
        name, place, first = request.component.code.fingerprint, worker.place, request.first
        seed_each, own_state = name in users, generators.own_randomness(_surroundings(self.function) if loaded else ())
        state = own_state()
        if loaded and rows:
            place[1], place[2], place[0] = first + rows[0], 1, request.site
            generators.seed_all(generators.SENTINEL)
        for row in rows:
            place[1] = first + row
            if seed_each:
                generators.seed_all(self._seed(row))
            try:
                part = slice(row, row + 1) if batched else row
                put(part, caller(part))
            except USER_ERRORS as error:
                answers.errors[row] = error_text(error)
            if state != (state := own_state()):
                self.context.drew_unseeded.setdefault(request.site, []).append(first + row)
        if loaded and rows and not seed_each and generators.used_since(generators.SENTINEL):
            users.add(name)
            self.one_by_one()

    def in_r(self) -> None:
        request, answers = self.request, self.answers
        if not (rows := list(self._rows_to_call())):
            return
        each = {
            name: values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]
            for name, values in itertools.chain(request.stacked.items(), request.each.items())
        }
        worker.place[1], worker.place[2], worker.place[0] = request.first + rows[0], 1, request.site
        # Seeds are consecutive, so that no two replicates share one of the 2³¹ that R has.
        start, replicates = generators.seed_for(*request.key) % 2**30, [request.first + row for row in rows]
        outcomes, seconds, *_ = self.function.map(
            each, self.shared, replicates, [start + i for i in replicates], request.timed
        )
        for row, outcome in zip(rows, outcomes):
            try:
                if isinstance(outcome, r.RError):
                    raise outcome
                answers.put(row, r.with_shape(outcome, answers.shape))
            except USER_ERRORS as error:
                answers.errors[row] = error_text(error)
        if answers.seconds is not None:
            answers.seconds[rows] = seconds


def _copy_of(value: Any, rows: Rows) -> Any:
    return private(value)


def _item_of(values: Sequence[Any], row: int) -> Any:
    return value.copy() if type(value := values[row]) is np.ndarray else private(value)


def _batch_of(values: Sequence[Any], rows: slice) -> Any:
    return np.array(values[rows])


def _first_of(values: Sequence[Any], rows: slice) -> Any:
    return private(values[rows.start])


def _surroundings(function: Any) -> list[Any]:
    """The values within a function's easy reach."""
    function = getattr(function, "func", function)
    cells = [cell.cell_contents for cell in getattr(function, "__closure__", None) or () if "empty" not in repr(cell)]
    namespaces = (getattr(function, name, None) or {} for name in ("__globals__", "__kwdefaults__", "__dict__"))
    return [
        *cells,
        *(getattr(function, "__defaults__", None) or ()),
        *(x for each in namespaces for x in each.values()),
    ]
