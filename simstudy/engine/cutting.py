"""Cutting the missing replicates into tasks. How they are cut changes the time and never a number."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from simstudy.engine.cells import Job, Offer
from simstudy.engine.measure import Reached, Task
from simstudy.engine.venues import Venue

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
        return _cost(self.job.offer, self.stop - self.start) * len(self.job.candidates)


def _cost(offer: Offer, replicates: int) -> int:
    return replicates * offer.width + _COST_OF_A_CALL * (replicates // offer.block_length + 1)


def cut(gaps: list[Gap], workers: int) -> Iterator[Task]:
    """Tasks of our own rules, and then of users' code. They shrink toward the end, so that workers finish together."""
    ours = [gap for gap in gaps if gap.job.venue is Venue.JOBLIB_WORKER]
    theirs = [gap for gap in gaps if gap.job.venue is not Venue.JOBLIB_WORKER]
    yield from _Cutter(ours, workers, SMALLEST_TASK).tasks()
    # The cost of a user's code is unknown, so even a small study is spread over the workers.
    share = sum(gap.size for gap in theirs) // (2 * workers) + 1
    yield from _Cutter(theirs, workers, min(SMALLEST_TASK, share)).tasks()


class _Cutter:
    def __init__(self, gaps: list[Gap], workers: int, smallest: int) -> None:
        self.gaps, self.workers, self.smallest = gaps, workers, smallest
        self.remaining = sum(gap.size for gap in gaps)

    @property
    def budget(self) -> int:
        return max(self.smallest, min(_LARGEST_TASK, self.remaining // (3 * self.workers)))

    def tasks(self) -> Iterator[Task]:
        for (start, stop, *_), cells in self._cells_that_share_draws().items():
            offer = cells[0][0].offer
            while cells:
                one_block = _cost(offer, min(offer.block_length, stop - start)) * len(cells[-1])
                together = max(1, min(self.budget // one_block, _COORDINATES_HELD // offer.width))
                yield from self._by_replicates(Task(cells[:together], start, stop))
                cells = cells[together:]

    def _cells_that_share_draws(self) -> dict[tuple[Any, ...], list[list[Job]]]:
        groups: dict[tuple[Any, ...], dict[str, list[Job]]] = defaultdict(lambda: defaultdict(list))
        for job, start, stop in self.gaps:
            how_it_runs = () if job.venue is Venue.JOBLIB_WORKER else (job.venue, job.needs_whole_blocks, job.timeout)
            groups[start, stop, job.offer.sharing, how_it_runs][job.cell.id].append(job)
        return {key: list(by_cell.values()) for key, by_cell in groups.items()}

    def _by_replicates(self, whole: Task) -> Iterator[Task]:
        leader, count = whole.jobs[0][0], whole.stop - whole.start
        length, cost = leader.offer.block_length, sum(Gap(job, whole.start, whole.stop).size for job in whole.all_jobs)
        may_end_in_a_block = leader.venue is not Venue.JOBLIB_WORKER and not leader.needs_whole_blocks
        start = whole.start
        while start < whole.stop:
            replicates = max(1, self.budget * count // cost)
            stop = start + replicates
            if replicates >= length or not may_end_in_a_block:
                stop = max(stop // length, start // length + 1) * length
            stop = min(stop, whole.stop)
            self.remaining -= cost * (stop - start) // count
            yield whole._replace(start=start, stop=stop)
            start = stop


def left_over(task: Task, reached: Reached) -> list[Task]:
    """What a task that ran out of time has not done."""
    if task.spans:
        return []
    other_cells = task._replace(jobs=task.jobs[reached.cells :], start=reached.by_all, stop=reached.by_some)
    later_replicates = task._replace(start=reached.by_some)
    return [part for part in (other_cells, later_replicates) if part.start < part.stop]


def halves(task: Task) -> list[Task]:
    """Two tasks in place of one, where it can be divided: at a block's end, between cells, or inside a block."""
    length, middle = task.jobs[0][0].offer.block_length, (task.start + task.stop) // 2
    if task.start < (block_end := middle // length * length):
        return [task._replace(stop=block_end), task._replace(start=block_end)]
    if half := len(task.jobs) // 2:
        return [task._replace(jobs=task.jobs[:half]), task._replace(jobs=task.jobs[half:])]
    if task.start < middle and not any(job.needs_whole_blocks for job in task.all_jobs):
        return [task._replace(stop=middle), task._replace(start=middle)]
    return [task]


def partition(task: Task, is_picked: Callable[[Job], bool]) -> tuple[list[Task], list[Task]]:
    """The task with just the jobs that are picked, and with just the others. A part without jobs is left out."""
    parts = []
    for wanted in (True, False):
        by_cell = [[job for job in jobs if is_picked(job) == wanted] for jobs in task.jobs]
        by_cell = [jobs for jobs in by_cell if jobs]
        parts.append([task._replace(jobs=by_cell)] if by_cell else [])
    return parts[0], parts[1]
