"""joblib runs every task. The user's `parallel_config` picks the backend and the number of workers.

Without one, the workers are threads, since our kernels release the GIL and users' code has processes of its own.
"""

import itertools
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext
from typing import Annotated, Any

import joblib
from joblib.parallel import LokyBackend, MultiprocessingBackend, SequentialBackend, ThreadingBackend, get_active_backend

from simstudy.engine import dask_cluster
from simstudy.engine.measure import recent_samplers
from simstudy.usercode import isolation
from simstudy.validation import Range, checked

# Each worker holds a few arrays of length p. By default their number is kept within this many coordinates.
_COORDINATES_IN_MEMORY = 25_000_000
_ON_THIS_MACHINE = (SequentialBackend, ThreadingBackend, LokyBackend, MultiprocessingBackend)
_TASKS_PER_WORKER_IN_A_LIST = 4


class Workers:
    """`jobs` and `scheduler`, where they are given, take the place of the user's `parallel_config`."""

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        self._jobs = jobs if jobs in (None, -1) else checked("jobs", jobs, Annotated[int, Range(1, 1024)])
        self._scheduler = scheduler
        self._running: Any = None
        self.run = uuid.uuid4().hex

    def __enter__(self) -> "Workers":
        with ExitStack() as stack:
            self._client = stack.enter_context(dask_cluster.connected(self._scheduler)) if self._scheduler else None
            stack.callback(recent_samplers.clear)
            stack.callback(isolation.abandon, self.run)
            stack.callback(self._cancel)
            self._backend = get_active_backend(prefer="threads")[0]
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def _cancel(self) -> None:
        """After an error or Ctrl-C, joblib would go on starting tasks. It warns of those that it drops."""
        if self._running is not None:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                self._running.close()

    @property
    def are_local(self) -> bool:
        return isinstance(self._backend, _ON_THIS_MACHINE)

    @property
    def are_threads(self) -> bool:
        return type(self._backend) in (SequentialBackend, ThreadingBackend)

    def count(self, width: int) -> int:
        """How many tasks run at once, when a replicate has `width` coordinates."""
        asked = -1 if self._scheduler else self._jobs or get_active_backend()[1]
        with self._plain_errors():
            available = self._backend.effective_n_jobs(asked or -1)
        if asked is None and self.are_local:
            return min(available, max(2, _COORDINATES_IN_MEMORY // width))
        return max(1, available)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], count: int) -> Iterator[Any]:
        """`function(item)` for each item, on `count` workers, as they finish. Items are taken as they are needed."""
        calls = (joblib.delayed(function)(item) for item in items)
        options = {"n_jobs": count, "prefer": "threads", "batch_size": 1, "max_nbytes": None}
        with self._plain_errors():
            if self._backend.supports_return_generator:
                self._running = joblib.Parallel(return_as="generator_unordered", **options)(calls)
                try:
                    for result in self._running:  # noqa: UP028  `yield from` would close it before `_cancel` can.
                        yield result
                finally:
                    self._cancel()
            else:
                while some := list(itertools.islice(calls, _TASKS_PER_WORKER_IN_A_LIST * count)):
                    yield from joblib.Parallel(**options)(some)

    def call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """`function(argument)`, on a machine where the tasks run."""
        if self.are_local:
            return function(argument)
        (value,) = self.map(function, [argument], count=2)
        return value

    def _plain_errors(self) -> Any:
        return nullcontext() if self._client is None else dask_cluster.plain_errors(self._client, self._scheduler)
