"""What a worker does with a task: draw its replicates a slice at a time, and measure each job on them."""

import math
import time
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from simstudy._numerics.blas import one_blas_thread
from simstudy.engine.batches import Batch
from simstudy.engine.cells import Job, engine_fingerprint
from simstudy.engine.sampling import Sampler, make_sampler
from simstudy.engine.signal_in_noise import SignalInNoise
from simstudy.engine.venues import Venue
from simstudy.models.noise import normal
from simstudy.results.records import Stretch
from simstudy.usercode import generators
from simstudy.usercode.call_request import Context
from simstudy.usercode.code import require_same_version
from simstudy.usercode.worker_process import Place

# A task hands back what it has after this long, so that little is lost when a run is killed.
_TASK_SECONDS = 0.5
# A block of our fastest rules takes little longer than the Python around it, so several go together.
_QUICK_BLOCK_SECONDS = 0.003
_QUICK_BLOCKS_AT_ONCE = 4
_FASTEST_GROWTH = 64  # Of the slices of a user's function.


class Task(NamedTuple):
    """Replicates start:stop of jobs whose cells can be drawn together. `jobs` has one list for each cell.

    A task with `spans` repeats these replicates in that order, on the copy of users' modules called `copy_name`.
    """

    jobs: list[list[Job]]
    start: int
    stop: int
    fatal: Mapping[Place, str] = {}
    spans: tuple[tuple[int, int], ...] = ()
    copy_name: str = ""

    @property
    def all_jobs(self) -> list[Job]:
        return [job for cell_jobs in self.jobs for job in cell_jobs]

    @property
    def venue(self) -> Venue:
        return self.jobs[0][0].venue

    @property
    def users_functions(self) -> set[str]:
        return {function.identity for job in self.all_jobs for function in job.users_functions}


class Reached(NamedTuple):
    """A task is done up to replicate `by_all`, and its first `cells` cells up to `by_some`."""

    by_all: int
    cells: int
    by_some: int


class TaskResult(NamedTuple):
    stretches: list[Stretch]
    reached: Reached
    context: Context
    seconds: float


def warm_up() -> None:
    """A new worker loads its kernels before it takes a task, so that the task can go to one that is ready."""
    generators.seed_all(0)
    normal(np.random.Generator(np.random.SFC64(0)), (2**12,))
    engine_fingerprint()


@cache
def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large it holds on to smaller ones, so batches stop paying for page faults."""
    np.empty(2**25 - 2**16, dtype=np.uint8)


# A long θ costs as much to build as a replicate to draw, so the samplers of the latest two tasks are kept.
recent_samplers: dict[tuple[Any, ...], list[Sampler]] = {}
# The cost of a user's code is unknown, so its slices start at one replicate and grow.
_rows_at_once: dict[tuple[Any, ...], int] = {}


def run_task(task: Task, fingerprint: str, run: str) -> TaskResult:
    require_same_version(engine_fingerprint(), fingerprint)
    _keep_freed_memory()
    began, context = time.monotonic(), Context(task.fatal, task.copy_name)
    with one_blas_thread() if _may_use_threaded_blas(task) else nullcontext():
        slices = _Slices(task, _samplers(task, run, context), context)
        if task.spans:
            for start, stop in task.spans:
                reached = slices.measure(start, stop, deadline=math.inf)
        else:
            reached = slices.measure(task.start, task.stop, deadline=began + _TASK_SECONDS)
    return TaskResult(slices.stretches, reached, context, time.monotonic() - began)


def _may_use_threaded_blas(task: Task) -> bool:
    """A thread count changes the last bits. Our worker processes have one thread from the start."""
    if task.venue is Venue.JOBLIB_WORKER:
        return any("X" in job.offer.entries for job in task.all_jobs)
    return task.venue is Venue.CALLERS_THREAD


def _samplers(task: Task, run: str, context: Context) -> list[Sampler]:
    key = run, task.copy_name, *(jobs[0].cell.id for jobs in task.jobs)
    samplers = recent_samplers.get(key)
    if samplers is None:
        samplers = [make_sampler(jobs[0].cell, jobs[0].offer, context) for jobs in task.jobs]
        for older in list(recent_samplers)[:-1]:
            recent_samplers.pop(older, None)
        recent_samplers[key] = samplers
    return samplers


class _Slices:
    """Measures a task a slice at a time. A slice is part of a block, or for our fastest rules a few blocks."""

    def __init__(self, task: Task, samplers: list[Sampler], context: Context) -> None:
        self.task, self.samplers, self.context = task, samplers, context
        self.block_length = task.jobs[0][0].offer.block_length
        self.whole_blocks = any(job.needs_whole_blocks for job in task.all_jobs)
        self.stretches: list[Stretch] = []
        self._previous_errors: dict[str, Any] = {}
        self._blocks_at_once = 1

    def measure(self, start: int, stop: int, deadline: float) -> Reached:
        """Replicates start:stop, or as many as the deadline allows, but at least one for the first cell."""
        self._previous_errors, pace_key = {}, self._pace_key()
        first = start - start % 2 if self._pairs_replicates() else start
        while first < stop:
            began, last = time.monotonic(), self._end_of_slice(first, stop, pace_key)
            cells = self._measure_slice(first, last, start, deadline if last > start else math.inf)
            if cells < len(self.samplers):
                return Reached(max(first, start), cells, last)
            self._learn_pace(pace_key, last - first, time.monotonic() - began)
            first = last
            if time.monotonic() > deadline and first > start:
                break
        return Reached(first, 0, first)

    def _pairs_replicates(self) -> bool:
        measures = (measure for job in self.task.all_jobs for measure in job.measures.values())
        return any(measure.interface.takes("previous_error") for measure in measures)

    def _pace_key(self) -> tuple[Any, ...] | None:
        """What the time of a replicate depends on, if slices are to be sized by it."""
        if self.whole_blocks or self.task.venue is Venue.JOBLIB_WORKER:
            return None
        jobs = self.task.all_jobs
        identities = {part.identity for job in jobs for part in (*job.components, *job.candidates)}
        return jobs[0].offer.width, frozenset(identities)

    def _end_of_slice(self, first: int, stop: int, pace_key: tuple[Any, ...] | None) -> int:
        last = min(stop, (first // self.block_length + self._blocks_at_once) * self.block_length)
        if pace_key:
            return min(last, first + _rows_at_once.get(pace_key, 1))
        return last

    def _learn_pace(self, pace_key: tuple[Any, ...] | None, rows: int, seconds: float) -> None:
        if pace_key:
            affordable = rows * _TASK_SECONDS / 4 / max(seconds, 1e-9)
            most = min(_FASTEST_GROWTH * _rows_at_once.get(pace_key, 1), self.block_length)
            _rows_at_once[pace_key] = max(1, int(min(affordable, most)))
        elif self._can_join_blocks():
            is_quick = seconds < self._blocks_at_once * _QUICK_BLOCK_SECONDS
            self._blocks_at_once = _QUICK_BLOCKS_AT_ONCE if is_quick else 1

    def _can_join_blocks(self) -> bool:
        sampler, *others = self.samplers
        if others or self.whole_blocks or not isinstance(sampler, SignalInNoise):
            return False
        return sampler.model.is_plain and not sampler.layout.rows

    def _measure_slice(self, first: int, last: int, kept_from: int, deadline: float) -> int:
        """Replicates first:last of one cell after another, until the deadline. It returns how many cells it did."""
        block, start = divmod(first, self.block_length)
        stop = start + last - first
        low, high = (0, self.block_length) if self.whole_blocks else (start, stop)
        leader, noise = self.samplers[0], None
        if len(self.samplers) > 1 and isinstance(leader, SignalInNoise):
            noise = leader.model.standard_noise(block, high)
        for count, (sampler, jobs) in enumerate(zip(self.samplers, self.task.jobs), 1):
            drawn = sampler.draw(block, low, high, self.context, noise)  # type: ignore[arg-type]
            drawn.needed = range(first, last) if self.whole_blocks else None
            whole = part = Batch(sampler, drawn, self.context, self._previous_errors)
            if (low, high) != (start, stop):
                part = Batch(sampler, drawn.rows(start, stop), self.context, self._previous_errors)
            for job in jobs:
                measured = job.measure(whole if job.needs_whole_blocks else part)
                if last > kept_from:
                    self.stretches += [stretch.between(max(first, kept_from), last) for stretch in measured]
            del drawn, whole, part  # At large p, two draws at once would double the memory.
            if time.monotonic() > deadline:
                return count
        return len(self.samplers)
