"""Worker processes for users' code, so that a crash, an exit or a hang costs one replicate.

They are ours and not joblib's, because loky fails every task when one of its workers dies. They outlive a run, and
serve the next one unless the environment or something that they loaded has changed.
"""

import atexit
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from simstudy.usercode import worker as inside
from simstudy.usercode.worker_process import Death, Stalled, Surroundings, WorkerProcess

_IDLE_SECONDS = 300
_IDLE_CHECK_SECONDS = 5
_SPARE_ATTEMPTS = 3


class _Pool:
    def __init__(self) -> None:
        self.changes = threading.Condition()
        self.idle: list[WorkerProcess] = []
        self.starting: list[WorkerProcess] = []
        self.stalled: dict[str, WorkerProcess] = {}  # By ticket.
        self.abandoned_runs: set[str] = set()
        self.waiting_callers = 0

    def start_one(self, surroundings: Surroundings) -> None:
        """Start a worker in the background. Whoever is waiting takes it, or another that is free sooner."""
        worker = WorkerProcess(surroundings)
        self.starting.append(worker)
        threading.Thread(target=self._look_after, args=[worker], daemon=True).start()

    def _look_after(self, worker: WorkerProcess) -> None:
        worker.wait_until_ready()
        with self.changes:
            self.starting.remove(worker)
            self.rest(worker)
        while worker.is_alive:
            time.sleep(_IDLE_CHECK_SECONDS)
            with self.changes:
                if worker in self.idle and time.monotonic() - worker.rested_at > _IDLE_SECONDS:
                    self.idle.remove(worker)
                    worker.end()

    def rest(self, worker: WorkerProcess) -> None:
        with self.changes:
            worker.rested_at = time.monotonic()
            self.idle.append(worker)
            self.changes.notify_all()

    def take(self, run: str, surroundings: Surroundings) -> WorkerProcess:
        """A worker that suits the run. Those that no longer do are ended on the way."""
        for _ in range(len(self.idle) + len(self.starting) + _SPARE_ATTEMPTS):
            worker = self._next_idle(surroundings)
            if worker.suits(surroundings) and worker.is_alive and self._is_current(worker, run, surroundings):
                return worker
            worker.end()
        raise ChildProcessError("no worker process could be started")

    def _next_idle(self, surroundings: Surroundings) -> WorkerProcess:
        with self.changes:
            self.waiting_callers += 1
            try:
                while not self.idle:
                    if len(self.starting) < self.waiting_callers:
                        self.start_one(surroundings)
                    self.changes.wait(1)
            finally:
                self.waiting_callers -= 1
            return self.idle.pop()

    def _is_current(self, worker: WorkerProcess, run: str, surroundings: Surroundings) -> bool:
        if worker.run == run:
            return True
        worker.run = run
        worker.begin(surroundings.folder, inside.is_outdated, ())
        return worker.follow(math.inf, is_wanted=lambda: True) is False

    def follow(self, worker: WorkerProcess, patience: float) -> Any:
        try:
            outcome = worker.follow(patience, is_wanted=lambda: worker.run not in self.abandoned_runs)
        except Exception:  # The function raised it, and the worker is sound.
            self.rest(worker)
            raise
        except BaseException:
            worker.end()
            raise
        if isinstance(outcome, Stalled):
            self.stalled[outcome.ticket] = worker
        elif not isinstance(outcome, Death):
            self.rest(worker)
        return outcome


_pool = _Pool()


def have_one_ready() -> None:
    with _pool.changes:
        if not (_pool.idle or _pool.starting):
            _pool.start_one(Surroundings.here())


def attempt(
    run: str,
    function: Callable[..., Any],
    *arguments: Any,
    timeout: float | None = None,
    patience: float = math.inf,
    surroundings: Surroundings | None = None,
) -> Any:
    """`function(*arguments)` in a worker: its value, a Death, or Stalled. `run` names the caller, for `abandon`."""
    surroundings = surroundings or Surroundings.here()
    worker = _pool.take(run, surroundings)
    worker.begin(surroundings.folder, function, arguments, timeout)
    return _pool.follow(worker, patience)


def resume(ticket: str, patience: float = math.inf) -> Any:
    """Wait again for a stalled call, until it has taken `patience` seconds in all."""
    return _pool.follow(_pool.stalled.pop(ticket), patience)


def cancel(ticket: str) -> None:
    if worker := _pool.stalled.pop(ticket, None):
        worker.end()


def abandon(run: str) -> None:
    """Stop whatever is still running for this caller."""
    _pool.abandoned_runs.add(run)
    for ticket, worker in list(_pool.stalled.items()):
        if worker.run == run:
            cancel(ticket)


@atexit.register
def _end_all() -> None:
    for worker in (*_pool.idle, *_pool.starting, *_pool.stalled.values()):
        worker.end()


def _forget_all() -> None:
    global _pool
    _pool = _Pool()


if sys.platform != "win32":  # A forked child starts workers of its own.
    os.register_at_fork(after_in_child=_forget_all)
