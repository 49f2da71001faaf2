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
from simstudy.engine.sampling import Sampler, SignalInNoise, make_sampler
from simstudy.models.noise import normal
from simstudy.results.records import Stretch
from simstudy.usercode import generators
from simstudy.usercode.calling import Context
from simstudy.usercode.code import require_same_version
from simstudy.usercode.isolation import Place

# A task hands back what it has after this long, so that little is lost when a run is killed.
_TASK_SECONDS = 0.5
_QUICK_BLOCK_SECONDS = 0.003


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


class Outcome(NamedTuple):
    """The task is done up to replicate `reached`, and its first `cells` cells up to `further`."""

    stretches: list[Stretch]
    reached: int
    cells: int
    further: int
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


# A long θ costs as much to build as a replicate to draw, so the samplers of the latest tasks are kept.
recent_samplers: dict[tuple[Any, ...], list[Sampler]] = {}
_rows_at_once: dict[tuple[Any, ...], int] = {}


def run_task(task: Task, fingerprint: str, run: str, limit_threads: bool) -> Outcome:
    require_same_version(engine_fingerprint(), fingerprint)
    _keep_freed_memory()
    began, context = time.monotonic(), Context(task.fatal, task.copy_name)
    with one_blas_thread() if limit_threads else nullcontext():
        key = run, task.copy_name, *(jobs[0].cell.id for jobs in task.jobs)
        samplers = recent_samplers.get(key) or [
            make_sampler(jobs[0].cell, jobs[0].offer, context) for jobs in task.jobs
        ]
        for older in list(recent_samplers)[:-1] if key not in recent_samplers else ():
            recent_samplers.pop(older, None)
        recent_samplers[key] = samplers
        stretches: list[Stretch] = []
        for start, stop in task.spans or [(task.start, task.stop)]:
            deadline = math.inf if task.spans else began + _TASK_SECONDS
            progress = _measure(task._replace(start=start, stop=stop), samplers, context, stretches, deadline)
    return Outcome(stretches, *progress, context, time.monotonic() - began)


def _measure(
    task: Task, samplers: list[Sampler], context: Context, stretches: list[Stretch], deadline: float
) -> tuple[int, int, int]:
    jobs, offer = task.all_jobs, task.jobs[0][0].offer
    length, whole_blocks = offer.block_length, any(job.needs_whole_blocks for job in jobs)
    # The cost of a user's code is unknown, so its slices start at one replicate and grow.
    pace_key = offer.width, *{each.identity: 0 for job in jobs if not job.trusted for each in job.components}
    paced = len(pace_key) > 1 and not whole_blocks
    in_pairs = any(each.interface.takes("previous_error") for job in jobs for each in job.measures.values())
    first, previous = task.start - (task.start % 2 if in_pairs else 0), dict[str, Any]()
    # A block of our fastest rules takes little longer than the Python around it, so several go together.
    leader, most, blocks = samplers[0], 1, 1
    if isinstance(leader, SignalInNoise) and leader.model.is_plain and not leader.layout.rows:
        most = 4 if len(samplers) == len(pace_key) == 1 and not whole_blocks else 1
    while first < task.stop:
        began, (block, start) = time.monotonic(), divmod(first, length)
        stop = min(blocks * length, start + task.stop - first)
        stop = min(stop, start + _rows_at_once.get(pace_key, 1)) if paced else stop
        low, high = (0, length) if whole_blocks else (start, stop)
        last = first + stop - start
        noise: Any = None
        if len(samplers) > 1 and isinstance(leader, SignalInNoise):
            noise = leader.model.standard_noise(block, high)
        for count, (sampler, cell_jobs) in enumerate(zip(samplers, task.jobs), 1):
            data = sampler.draw(block, low, high, context, noise)
            data.needed = range(first, last) if whole_blocks else None
            whole = Batch(sampler, data, context, previous)
            part = Batch(sampler, data.rows(start, stop), context, previous) if (low, high) != (start, stop) else whole
            for job in cell_jobs:
                measured = job.measure(whole if job.needs_whole_blocks else part)
                stretches += [each.between(max(first, task.start), last) for each in measured if last > task.start]
            del data, whole, part  # At large p, two draws at once would double the memory.
            if time.monotonic() > deadline and last > task.start and count < len(samplers):
                return max(first, task.start), count, last
        del noise
        if paced:
            affordable = (stop - start) * _TASK_SECONDS / 4 / max(time.monotonic() - began, 1e-9)
            _rows_at_once[pace_key] = max(1, int(min(affordable, 64 * _rows_at_once.get(pace_key, 1), length)))
        first, blocks = last, most if time.monotonic() - began < blocks * _QUICK_BLOCK_SECONDS else 1
        if time.monotonic() > deadline and first > task.start:
            break
    return first, 0, first
