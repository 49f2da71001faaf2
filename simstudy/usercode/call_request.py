"""A request to call a function on consecutive replicates, and how its arguments reach the function."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from simstudy.config.settings import Vector
from simstudy.models.draws import stream
from simstudy.usercode import r
from simstudy.usercode.answers import Rows, is_immutable, private
from simstudy.usercode.component import Component
from simstudy.usercode.worker_process import Place

EVERY_CALL = -1  # As the replicate of a Place.
Streams = Callable[[int], np.random.Generator]
Invoke = Callable[[Rows], Any]


@dataclass
class Context:
    """What the calls of one task share, and what they find out on the way."""

    fatal: Mapping[Place, str] = field(default_factory=dict)  # Calls that killed a worker fail without being made.
    copy_name: str = ""
    inputs: dict[str, dict[str, str]] = field(default_factory=dict)  # By the fingerprint of the code that read them.
    drew_unseeded: dict[int, list[int]] = field(default_factory=dict)  # By site, where it used a generator of its own.


def _keyed_streams(*key: Any) -> Streams:
    return partial(stream, *key)


@dataclass
class Call:
    """Arguments, by parameter, for the replicates first, first + 1, …

    `stacked` and `listed` have an entry for each replicate. A batched function gets the former as one array, and is
    called row by row if it asks for any of the latter.
    """

    component: Component
    site: int
    first: int
    key: tuple[Any, ...]  # Of the function's own random stream.
    shared: dict[str, Any]
    stacked: dict[str, Any] = field(default_factory=dict)
    listed: dict[str, Sequence[Any]] = field(default_factory=dict)
    skip: Collection[int] = ()  # Rows whose answer will not be used.
    needed: range | None = None  # The replicates that are, if the function is called row by row.
    clean: bool = True  # The arguments come from our own models, so our functions need not check them.
    timed: bool = False
    streams: Callable[..., Streams] = _keyed_streams

    @property
    def constants(self) -> dict[str, Any]:
        """The shared arguments, with an array wherever the user gave one."""
        return {name: np.array(value) if type(value) is Vector else value for name, value in self.shared.items()}

    def rows_in_use(self, count: int) -> Sequence[int]:
        rows = range(count)
        if self.needed is not None:
            rows = rows[max(self.needed.start - self.first, 0) : max(self.needed.stop - self.first, 0)]
        if self.skip:
            return [row for row in rows if row not in self.skip]
        return rows


def invoker(function: Any, request: Call, copies: bool) -> Invoke:
    """A function of the rows to pass. With `copies`, no call can change what another sees."""
    constants, getters = request.constants, _getters(request, copies)
    positional = request.component.interface.positional
    # Constants are put in place once, since `invoke` runs for every replicate.
    positions = [constants.get(name) for name in positional]
    keywords = {name: value for name, value in constants.items() if name not in positional}
    by_position = [(position, getters[name]) for position, name in enumerate(positional) if name in getters]
    by_name = [(name, getter) for name, getter in getters.items() if name not in positional]

    def invoke(rows: Rows) -> Any:
        for position, get in by_position:
            positions[position] = get(rows)
        for name, get in by_name:
            keywords[name] = get(rows)
        return function(*positions, **keywords)

    return invoke


def _getters(request: Call, copies: bool) -> dict[str, Callable[[Any], Any]]:
    """For each argument that differs between calls, a function of the rows that gives it."""
    interface = request.component.interface
    getters: dict[str, Callable[[Any], Any]] = {}
    for name, value in request.constants.items():
        if copies and not is_immutable(value):
            getters[name] = partial(_copy_of, value)
    for name, values in request.stacked.items():
        if not isinstance(values, np.ndarray):
            getters[name] = partial(_batch_of if interface.batched else _item_of, values)
        elif copies:
            getters[name] = np.array(values, order="C").__getitem__
        else:
            getters[name] = values.__getitem__
    for name, values in request.listed.items():
        getters[name] = partial(_first_of if interface.batched else _item_of, values)
    if interface.takes("rng") and "rng" not in request.shared:
        getters["rng"] = partial(_stream_of, request.streams(*request.key), request.first)
    return getters


def _copy_of(value: Any, rows: Rows) -> Any:
    if type(value) is np.ndarray:
        return value.copy()
    return private(r.for_python(value))


def _item_of(values: Sequence[Any], row: int) -> Any:
    value = values[row]
    return value.copy() if type(value) is np.ndarray else _copy_of(value, row)


def _batch_of(values: Sequence[Any], rows: slice) -> Any:
    return np.array(values[rows])


def _first_of(values: Sequence[Any], rows: slice) -> Any:
    return _copy_of(values[rows.start], rows)


def _stream_of(streams: Streams, first: int, rows: Rows) -> np.random.Generator:
    row = rows if isinstance(rows, int) else rows.start or 0
    return streams(first + row)
