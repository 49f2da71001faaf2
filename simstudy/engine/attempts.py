"""One attempt at a task, as a joblib worker makes it. A crash or a stall comes back as a value."""

import os
import signal
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from simstudy.engine.cells import engine_fingerprint
from simstudy.engine.measure import Task, TaskResult, run_task
from simstudy.engine.venues import Venue
from simstudy.usercode import isolation
from simstudy.usercode.worker_process import Death, Stalled, Surroundings

Ending = TaskResult | Death | Stalled


@dataclass(frozen=True)
class Caller:
    """The process that runs the study. A cluster is not sent its `surroundings`, which may hold secrets."""

    run: str
    folder: Path
    surroundings: Surroundings | None
    shares_memory: bool
    fingerprint: str = field(default_factory=engine_fingerprint)


class Attempt(NamedTuple):
    """It waits `patience` seconds for one call of a user's function. A `ticket` continues a call that stalled."""

    task: Task
    patience: float
    ticket: str = ""
    stalled_in: str = ""  # The identity of that function. The task's other jobs have gone on without it.


class Order:
    """A numbered attempt. It is no tuple or dataclass, which Dask would search for tasks of its own."""

    def __init__(self, number: int, attempt: Attempt, caller: Caller) -> None:
        self.number, self.attempt, self.caller = number, attempt, caller


def carry_out(order: Order) -> tuple[int, Ending]:
    (task, patience, ticket, _), caller = order.attempt, order.caller
    if task.venue is Venue.JOBLIB_WORKER:
        return order.number, run_task(task, caller.fingerprint, caller.run)
    if ticket:
        return order.number, isolation.resume(ticket, patience)
    ending = isolation.attempt(
        caller.run,
        run_task,
        task,
        caller.fingerprint,
        caller.run,
        timeout=task.jobs[0][0].timeout,
        patience=patience,
        surroundings=caller.surroundings or _surroundings_on_a_cluster(caller.folder),
    )
    if isinstance(ending, Stalled) and not caller.shares_memory:  # The next attempt may go to another worker.
        isolation.cancel(ending.ticket)
        ending = ending._replace(ticket="")
    return order.number, ending


def _surroundings_on_a_cluster(callers_folder: Path) -> Surroundings:
    """Those of the worker, but in the caller's folder if the worker has it."""
    own = Surroundings.here()
    return own._replace(folder=callers_folder) if os.access(callers_folder, os.X_OK) else own


def in_this_thread(task: Task, caller: Caller) -> TaskResult:
    """For a function that cannot be sent to a process. Ctrl-C voids the task, even if the function swallows it."""
    if threading.current_thread() is not threading.main_thread():
        return run_task(task, caller.fingerprint, caller.run)
    interrupts: list[int] = []

    def interrupt(number: int, frame: Any) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        return run_task(task, caller.fingerprint, caller.run)
    finally:
        signal.signal(signal.SIGINT, previous)
        if interrupts:
            raise KeyboardInterrupt
