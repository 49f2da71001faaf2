"""Cutting the missing replicates into tasks. How they are cut changes the time and never a number."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from simstudy.engine.cells import Job, Offer
from simstudy.engine.measure import Outcome, Task

# Sizes are in coordinates drawn and estimated, at a few nanoseconds each.
SMALLEST_TASK = 2**19
_LARGEST_TASK = 2**25
_COST_OF_A_CALL = 2**14
_COORDINATES_HELD = 2**22  # A task keeps the θ of all its cells.


class Gap(NamedTuple):
    """Replicates start:stop of a job are not stored yet."""

    job: Job
    start: int
    stop: int

    @property
    def size(self) -> int:
        return _cost(self.job.offer, self.stop - self.start)


def _cost(offer: Offer, replicates: int) -> int:
    return replicates * offer.width + _COST_OF_A_CALL * (replicates // offer.block_length + 1)


def cut(gaps: list[Gap], workers: int, unknown_cost: bool) -> Iterator[Task]:
    """Tasks that shrink toward the end, so that all workers finish together.

    With `unknown_cost`, as for a user's code, even a small study is spread over the workers.
    """
    sharing: dict[tuple[Any, ...], dict[str, list[Job]]] = defaultdict(lambda: defaultdict(list))
    for job, start, stop in gaps:
        kind = unknown_cost and (
            job.needs_whole_blocks,
            job.timeout,
            all(each.code.portable for each in job.components),
        )
        sharing[start, stop, job.offer.sharing, kind][job.cell.id].append(job)
    remaining = total = sum(gap.size for gap in gaps)
    smallest = min(SMALLEST_TASK, total // (2 * workers) + 1) if unknown_cost else SMALLEST_TASK

    def budget() -> int:
        return max(smallest, min(_LARGEST_TASK, remaining // (3 * workers)), 1)

    for (first, last, *_), by_cell in sharing.items():
        cells = list(by_cell.values())
        offer = cells[0][0].offer
        length, divisible = offer.block_length, unknown_cost and not cells[0][0].needs_whole_blocks
        while cells:
            one_block = _cost(offer, min(length, last - first)) * len(cells[-1])
            together = max(1, min(budget() // one_block, _COORDINATES_HELD // offer.width))
            jobs, cells = cells[:together], cells[together:]
            cost, start = sum(map(len, jobs)) * _cost(offer, last - first), first
            while start < last:
                replicates = max(1, budget() * (last - first) // cost)
                stop = start + replicates
                if replicates >= length or not divisible:
                    stop = max(stop // length, start // length + 1) * length
                stop = min(stop, last)
                remaining -= cost * (stop - start) // (last - first)
                yield Task(jobs, start, stop)
                start = stop


def left_over(task: Task, outcome: Outcome) -> list[Task]:
    """What a task that ran out of time has not done."""
    parts = [
        task._replace(jobs=task.jobs[outcome.cells :], start=outcome.reached, stop=outcome.further),
        task._replace(start=outcome.further),
    ]
    return [part for part in parts if part.start < part.stop and not task.spans]


def halves(task: Task) -> list[Task]:
    """Two tasks for two workers, where it can be divided."""
    jobs = task.all_jobs
    step = jobs[0].offer.block_length if any(job.needs_whole_blocks for job in jobs) else 1
    if task.start < (middle := (task.start + task.stop) // 2 // step * step):
        return [task._replace(stop=middle), task._replace(start=middle)]
    half = len(task.jobs) // 2
    return [task._replace(jobs=task.jobs[:half]), task._replace(jobs=task.jobs[half:])] if half else [task]


def only(task: Task, wanted: Callable[[Job], bool]) -> list[Task]:
    """The task with just these jobs, if it has any."""
    jobs = [kept for cell_jobs in task.jobs if (kept := list(filter(wanted, cell_jobs)))]
    return [task._replace(jobs=jobs)] if jobs else []
