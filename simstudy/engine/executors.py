"""Where tasks run: on threads here, or on a Dask cluster. Either way, a user's code goes on to a worker process."""

import logging
import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from simstudy.engine.cells import engine_fingerprint
from simstudy.engine.measure import Task, recent_samplers, run_task
from simstudy.usercode import isolation
from simstudy.validation import InputError, Range, checked

# Each worker holds a few arrays of length p. By default their number is kept within this many coordinates.
_COORDINATES_IN_MEMORY = 25_000_000
_WAIT_FOR_WORKERS = 600


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _perform(task: Task, fingerprint: str, run: str, patience: float, remote: bool) -> tuple[Any, str]:
    """The outcome, and the address of the Dask worker that has the task if it is still going."""
    jobs = task.all_jobs
    if jobs[0].trusted:
        return run_task(task, fingerprint, run, any("X" in job.offer.entries for job in jobs)), ""
    arguments = task, fingerprint, run, False
    outcome = isolation.attempt(run, run_task, *arguments, timeout=jobs[0].timeout, patience=patience)
    if remote:
        from distributed import get_worker
    return outcome, get_worker().address if remote else ""


def _revisit(ticket: str, address: str) -> tuple[Any, str]:
    return isolation.revisit(ticket), address


def _in_this_thread(task: Task, run: str) -> tuple[Any, str]:
    """For a function that cannot be sent to a process. Ctrl-C voids the task, even if the function swallows it."""
    interrupts: list[int] = []

    def interrupt(number: int, frame: Any) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGINT, interrupt) if is_main else None
    try:
        return run_task(task, engine_fingerprint(), run, True), ""
    finally:
        if is_main:
            signal.signal(signal.SIGINT, previous)
        if interrupts:
            raise KeyboardInterrupt


class Executor:
    """`jobs` local workers (all cores by default), or those of the Dask scheduler at `scheduler`."""

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        self.jobs = None if jobs in (None, -1) else checked("jobs", jobs, Annotated[int, Range(1, 1024)])
        self.scheduler, self.run = scheduler, uuid.uuid4().hex
        self._client: Any = None
        self._threads = ThreadPoolExecutor(2048)  # It starts a thread only when none is free.
        self._seen_workers = time.monotonic()

    def __enter__(self) -> "Executor":
        if self.scheduler is not None:
            try:
                from distributed import Client
            except ImportError:
                raise InputError("--scheduler needs Dask: install simstudy with its [dask] extra") from None
            try:
                self._client = Client(self.scheduler, timeout=10, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(f"cannot reach the Dask scheduler at {self.scheduler}: {error}") from None
            # They print a traceback where we give a message.
            self._levels = {log: log.level for log in map(logging.getLogger, ("distributed", "distributed.client"))}
            for log in self._levels:
                log.setLevel(logging.CRITICAL + 1)
            if not self._client.nthreads():
                print(f"simstudy: waiting up to ten minutes for a worker to join {self.scheduler}", file=sys.stderr)
        return self

    def __exit__(self, kind: Any, *exception: Any) -> None:
        isolation.abandon(self.run)
        self._threads.shutdown()
        recent_samplers.clear()
        if self._client is not None:
            if kind is not None and self._client.status == "running":
                with suppress(Exception):  # A worker that misses this stops its processes after some minutes.
                    self._client.run(isolation.abandon, self.run, callback_timeout=5)
            self._client.close()
            for log, level in self._levels.items():
                log.setLevel(level)

    def capacity(self, width: int) -> int:
        """How many tasks run at once, when a replicate has `width` coordinates."""
        if self._client is None:
            return self.jobs or min(_cores(), max(2, _COORDINATES_IN_MEMORY // width))
        threads = sum(self._remotely(self._client.nthreads).values())
        self._seen_workers = time.monotonic() if threads else self._seen_workers
        if time.monotonic() - self._seen_workers > _WAIT_FOR_WORKERS:
            raise ConnectionError(f"the Dask scheduler at {self.scheduler} has had no worker for ten minutes")
        return threads + 1 + threads // 4  # The spare ones hide the time on the wire.

    def _remotely(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        from distributed import KilledWorker

        try:
            if self._client.status != "running":
                raise OSError
            return function(*arguments, **options)
        except KilledWorker:
            raise ChildProcessError("Dask's workers keep dying, perhaps for lack of memory") from None
        except Exception as error:
            if (
                self._client.status == "running"
                and not isinstance(error, OSError)
                and "Cancel" not in repr(type(error))
            ):
                raise
            raise ConnectionError(f"the Dask scheduler at {self.scheduler} has gone") from None

    def _submit(self, function: Callable[..., Any], *arguments: Any, address: str = "") -> Any:
        if self._client is None:
            return self._threads.submit(function, *arguments)
        where = {"workers": [address], "allow_other_workers": True} if address else {}
        # Bound in advance, since Dask would search the arguments for tasks of its own.
        return self._remotely(self._client.submit, partial(function, *arguments), key=uuid.uuid4().hex, **where)

    def result(self, future: Any) -> Any:
        return future.result() if isinstance(future, Future) else self._remotely(future.result)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Its value, computed where the tasks run."""
        return self.result(self._submit(function, *arguments))

    def start(self, task: Task, patience: float, alone: bool) -> Any:
        """A future of the outcome and an address. Our own code runs in this thread if it would run `alone`."""
        jobs, remote = task.all_jobs, self._client is not None
        portable = all(each.code.portable for each in jobs[0].components)
        if remote and not portable:
            raise InputError("your function holds something that cannot be sent to a cluster; put it in a file")
        arguments = task, engine_fingerprint(), self.run, patience, remote
        if remote or (portable and not (alone and jobs[0].trusted)):
            return self._submit(_perform, *arguments)
        future: Future[Any] = Future()
        future.set_result(_perform(*arguments) if portable else _in_this_thread(task, self.run))
        return future

    def revisit(self, ticket: str, address: str) -> Any:
        return self._submit(_revisit, ticket, address, address=address)
