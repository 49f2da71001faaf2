"""Handing tasks to joblib in rounds, until all are done.

A task may come back unfinished, crashed or stalled. What is left of it joins the round if that is still taking tasks,
and otherwise the next. Stalled calls are waited for only when nothing else is left, so a hang holds up no other work.
"""

import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from simstudy.engine import cutting
from simstudy.engine.attempts import Attempt, Caller, Ending, Order, carry_out, in_this_thread
from simstudy.engine.crashes import Crashes
from simstudy.engine.measure import Task, TaskResult
from simstudy.engine.progress import Progress
from simstudy.engine.venues import Venue
from simstudy.engine.workers import Workers
from simstudy.results.records import show
from simstudy.usercode.worker_process import Death, Stalled, Surroundings
from simstudy.validation import InputError

# A call counts as stalled after this long, or after ten times the longest of that function that came back.
_PATIENCE_SECONDS = 5.0
_PATIENCE_GROWTH = 10


class Rounds:
    def __init__(self, workers: Workers) -> None:
        self.workers = workers
        self._crashes = Crashes()
        self._longest_call: dict[str, float] = {}  # Seconds, by the identity of a function that has stalled.

    def run(self, tasks: Iterable[Task], count: int, progress: Progress) -> Iterator[tuple[Task, TaskResult]]:
        """Each task's result as it comes, from `count` workers."""
        self._new, self._count, self._progress = iter(tasks), count, progress
        self._waiting, self._put_off = deque[Task](), list[Task]()
        self._stalls: list[Attempt] = []
        surroundings = Surroundings.here() if self.workers.are_local else None
        self._caller = Caller(self.workers.run, Path.cwd(), surroundings, self.workers.are_threads)
        while attempts := self._next_round():
            for attempt, ending in self._endings(attempts):
                self._carry_on(attempt, ending)
                if isinstance(ending, TaskResult):
                    yield attempt.task, ending

    def _next_round(self) -> Iterator[Attempt] | None:
        self._waiting.extend(self._put_off)
        self._put_off = []
        attempts = self._attempts()
        if first := next(attempts, None):
            return itertools.chain([first], attempts)
        stalls, self._stalls = self._stalls, []
        return iter(stalls) if stalls else None

    def _attempts(self) -> Iterator[Attempt]:
        """joblib takes one whenever a worker is free. A function that is stalled on every worker gets no more."""
        while task := self._waiting.popleft() if self._waiting else next(self._new, None):
            stalled = Counter(stall.stalled_in for stall in self._stalls)
            blocked = {function for function, count in stalled.items() if count >= self._count}
            if not blocked:
                yield Attempt(task, self._patience(task))
                continue
            put_off, free = _with_and_without(task, blocked)
            self._put_off += put_off
            yield from (Attempt(part, self._patience(part)) for part in free)

    def _patience(self, task: Task) -> float:
        longest = max((self._longest_call.get(function, 0) for function in task.users_functions), default=0)
        return max(_PATIENCE_SECONDS, _PATIENCE_GROWTH * longest)

    def _endings(self, attempts: Iterator[Attempt]) -> Iterator[tuple[Attempt, Ending]]:
        sent: dict[int, Attempt] = {}
        kept_here: list[Attempt] = []

        def orders() -> Iterator[Order]:
            for number, attempt in enumerate(attempts):
                if attempt.task.venue is Venue.CALLERS_THREAD:
                    kept_here.append(attempt)
                else:
                    sent[number] = attempt
                    yield Order(number, attempt, self._caller)

        for number, ending in self.workers.map(carry_out, orders(), self._count):
            yield sent.pop(number), ending
        if kept_here and not self.workers.are_local:
            raise InputError("your function holds something that cannot be sent to a cluster; put it in a file")
        for attempt in kept_here:
            yield attempt, in_this_thread(attempt.task, self._caller)

    def _carry_on(self, attempt: Attempt, ending: Ending) -> None:
        task = attempt.task
        if isinstance(ending, Stalled):
            self._note_stall(attempt, ending)
        elif isinstance(ending, Death):
            if not task.spans:
                self._do_next(self._crashes.again(task, ending, self._progress))
        else:
            self._crashes.note_successes(ending)
            if ending.seconds > _PATIENCE_SECONDS:
                for function in task.users_functions & self._longest_call.keys():
                    self._longest_call[function] = max(self._longest_call[function], ending.seconds)
            rests = cutting.left_over(task, ending.reached)
            if attempt.stalled_in:
                rests = [part for rest in rests for part in _with_and_without(rest, {attempt.stalled_in})[0]]
            # Halves let idle workers share what turned out to be slow.
            self._do_next([half for rest in rests for half in cutting.halves(rest)])

    def _do_next(self, tasks: list[Task]) -> None:
        self._waiting.extendleft(reversed(tasks))

    def _note_stall(self, attempt: Attempt, stalled: Stalled) -> None:
        task, site = attempt.task, stalled.place.site
        job = next(job for job in task.all_jobs if site in job.sites)
        culprit = job.sites[site]
        function = job.estimator.identity if culprit in job.candidates else culprit.identity
        self._longest_call.setdefault(function, 0)
        (own_part,), others = _with_and_without(task, {function})
        if function != attempt.stalled_in:
            self._do_next(others)
        where = " ".join(f"{key}={show(value)}" for key, value in job.cell.params.items() if key in ("p", "seed"))
        self._progress.stalled(culprit.name, f"replicate {stalled.place.first} at {where}", stalled.seconds)
        if stalled.ticket:  # Its process goes on with the whole task, and will answer for that.
            self._stalls.append(Attempt(task, stalled.seconds + _PATIENCE_SECONDS, stalled.ticket, function))
        else:  # It was ended, and must start again.
            self._stalls.append(Attempt(own_part, _PATIENCE_GROWTH * stalled.seconds, "", function))


def _with_and_without(task: Task, functions: set[str]) -> tuple[list[Task], list[Task]]:
    return cutting.partition(task, lambda job: any(own.identity in functions for own in job.users_functions))
