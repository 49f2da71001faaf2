"""Keeping the workers busy until every task is done, around replicates that crash or hang."""

import queue
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from simstudy.engine import schedule
from simstudy.engine.cells import Job
from simstudy.engine.executors import Executor
from simstudy.engine.measure import Outcome, Task
from simstudy.engine.progress import Progress
from simstudy.results.records import show
from simstudy.usercode.calling import EVERY_CALL
from simstudy.usercode.catalogue import Component
from simstudy.usercode.isolation import Death, Place, Stalled

# A call counts as stalled after this long, or after ten times the longest of that function that came back.
PATIENCE = 5.0
_REVISIT_SECONDS = 0.25
_HOPELESS = 6  # Deaths in a row of a job with no success, after which its other replicates are not tried.


@dataclass(eq=False)
class _Stall:
    task: Task
    culprit: Component
    ticket: str
    address: str
    seconds: float


class Dispatcher:
    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self._longest: Counter[str] = Counter()  # Seconds, by the identity of a function.
        self._deaths: Counter[Any] = Counter()
        self._succeeded: set[str] = set()

    def run(
        self, tasks: Iterable[Task], width: int, progress: Progress, alone: bool = False
    ) -> Iterator[tuple[Task, Outcome]]:
        """Each task's outcome as it comes. A task that comes back unfinished goes on as new ones."""
        self._tasks, self._waiting, self._progress = iter(tasks), deque[Task](), progress
        self._stalls: list[_Stall] = []
        running: dict[Any, Task] = {}
        asked: dict[Any, _Stall] = {}
        finished = queue.SimpleQueue[Any]()
        counted = revisited = -float("inf")
        while True:
            if (now := time.monotonic()) - counted > 2:
                capacity, counted = 1 if alone else self.executor.capacity(width), now
            while len(running) < capacity and (task := self._next(running.values(), capacity)):
                patience = max([PATIENCE, *(10 * self._longest[each.identity] for each in _own(task))])
                running[future := self.executor.start(task, patience, capacity == 1)] = task
                future.add_done_callback(finished.put)
            if not (running or self._stalls):
                return
            if now - revisited > _REVISIT_SECONDS:
                for stall in self._stalls:
                    if stall not in asked.values():
                        asked[future := self.executor.revisit(stall.ticket, stall.address)] = stall
                        future.add_done_callback(finished.put)
                revisited = now
            try:
                future = finished.get(timeout=_REVISIT_SECONDS)
            except queue.Empty:
                continue
            outcome, address = self.executor.result(future)
            if known := asked.pop(future, None):
                self._stalls.remove(known)
                if not isinstance(outcome, Stalled | Death):
                    self._longest[known.culprit.identity] = max(
                        self._longest[known.culprit.identity], int(known.seconds)
                    )
            task = known.task if known else running.pop(future)
            if isinstance(outcome, Stalled):
                self._on_stall(task, outcome, address)
            elif isinstance(outcome, Outcome):
                if not task.all_jobs[0].trusted:
                    self._succeeded.update(
                        each.series for each in outcome.stretches if len(each.errors) < len(each.values)
                    )
                self._waiting.extendleft(reversed(schedule.left_over(task, outcome)))
                yield task, outcome
            elif not task.spans:  # None is a stalled task that was lost with its Dask worker.
                self._waiting.extendleft(reversed([task] if outcome is None else self._after_death(task, outcome)))

    def _next(self, running: Iterable[Task], capacity: int) -> Task | None:
        """A task for a free worker. A stalled function keeps its share of workers, and takes no other's."""
        stalled = {stall.culprit.identity for stall in self._stalls}
        busy = (
            Counter(name for task in (*running, *(s.task for s in self._stalls)) for name in stalled & _names(task))
            if stalled
            else {}
        )
        blocked, passed = {name for name in stalled if busy[name] >= capacity}, []
        while task := self._waiting.popleft() if self._waiting else next(self._tasks, None):
            if blocked:
                passed += schedule.only(task, lambda job: _uses(job, blocked))
                free = schedule.only(task, lambda job: not _uses(job, blocked))
                if not free:
                    continue
                task = free[0]
            if not (self._waiting or task.spans) and len(list(running)) + 1 < capacity:
                self._waiting.extend(filter(None, [next(self._tasks, None)]))
                if not self._waiting:
                    task, *rest = schedule.halves(task) if task.start or not task.all_jobs[0].trusted else [task]
                    self._waiting.extend(rest)
            break
        self._waiting.extendleft(reversed(passed))
        return task

    def _on_stall(self, task: Task, stalled: Stalled, address: str) -> None:
        job = next(job for job in task.all_jobs if stalled.place.site in job.sites)
        culprit = job.sites[stalled.place.site]
        if not task.spans and (others := schedule.only(task, lambda each: not _uses(each, {culprit.identity}))):
            self._waiting.extendleft(others)
            (task,) = schedule.only(task, lambda each: _uses(each, {culprit.identity}))
        where = " ".join(f"{key}={show(value)}" for key, value in job.cell.params.items() if key in ("p", "seed"))
        self._progress.stalled(culprit.name, f"replicate {stalled.place.first} at {where}", stalled.seconds)
        self._stalls.append(_Stall(task, culprit, stalled.ticket, address, stalled.seconds))

    def _after_death(self, task: Task, death: Death) -> list[Task]:
        """The same work, with the call that killed the worker marked as a failure."""
        place, jobs = death.place, task.all_jobs
        key = place if place.site else (task.start, *(job.id for job in jobs))
        self._deaths[key] += 1
        if (death.from_outside or not place.site) and self._deaths[key] == 1:
            self._progress.say("a worker died; its task runs again")
            return [task]
        if not place.site:
            if len(jobs) > 1:
                return [task._replace(jobs=[[job]]) for job in jobs]
            if self._deaths[key] > 2:
                raise ChildProcessError(f"workers keep dying outside any function of yours: {death.cause}")
            sites = [at for at, each in jobs[0].sites.items() if not each.code.trusted]
            return [task._replace(fatal={Place(at, EVERY_CALL, 1): death.cause for at in sites})]
        job = next(job for job in jobs if place.site in job.sites)
        fatal = {**task.fatal, place: f"{job.sites[place.site].name} did not return: {death.cause}"}
        streak = all(self._deaths[place._replace(first=place.first - back)] for back in range(_HOPELESS))
        if streak and not any(each.series in self._succeeded for each in jobs if place.site in each.sites):
            fatal[Place(place.site, EVERY_CALL, 1)] = (
                f"not tried after {_HOPELESS} deaths in a row, such as: {fatal[place]}"
            )
        # The part up to it comes back at once, so that its work is not lost to the next crash.
        middle = task.stop if job.needs_whole_blocks else min(max(place.first + 1, task.start + 1), task.stop)
        parts = task._replace(stop=middle, fatal=fatal), task._replace(start=middle, fatal=fatal)
        return [part for part in parts if part.start < part.stop]


def _own(task: Task) -> list[Component]:
    return [each for job in task.all_jobs if not job.trusted for each in job.components if not each.code.trusted]


def _names(task: Task) -> set[str]:
    return {each.identity for each in _own(task)}


def _uses(job: Job, identities: set[str]) -> bool:
    return any(each.identity in identities for each in job.components)
