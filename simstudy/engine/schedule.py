"""Cutting the missing replicates into tasks. How they are cut changes the time and never a number."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from simstudy.engine.cells import Job
from simstudy.engine.measure import Task
from simstudy.models.draws import NoiseKey

# Sizes are in coordinates drawn and estimated, at a few nanoseconds each.
SMALLEST_TASK = 2**19
_LARGEST_TASK = 2**25
_COST_OF_A_CALL = 2**14
_COORDINATES_HELD = 2**22  # A task keeps the θ of all its cells.


class Gap(NamedTuple):
    """Replicates start:stop of a job are not stored yet."""

    job: Job
    key: NoiseKey
    start: int
    stop: int

    @property
    def size(self) -> int:
        return _cost(self.key, self.stop - self.start)


def _cost(key: NoiseKey, replicates: int) -> int:
    return replicates * key.width + _COST_OF_A_CALL * (replicates // key.block_length + 1)


def cut(gaps: list[Gap], workers: int, unknown_cost: bool) -> Iterator[Task]:
    """Tasks that shrink toward the end, so that all workers finish together.

    With `unknown_cost`, as for a user's code, even a small study is spread over the workers.
    """
    sharing: dict[tuple[NoiseKey, int, int], dict[str, list[Job]]] = defaultdict(lambda: defaultdict(list))
    for gap in gaps:
        sharing[gap.key, gap.start, gap.stop][gap.job.cell.id].append(gap.job)
    remaining = total = sum(gap.size for gap in gaps)
    smallest = min(SMALLEST_TASK, total // (8 * workers)) if unknown_cost else SMALLEST_TASK

    def budget() -> int:
        return max(smallest, min(_LARGEST_TASK, remaining // (3 * workers)), 1)

    for (key, first, last), by_cell in sharing.items():
        cells, length = list(by_cell.values()), key.block_length
        while cells:
            one_block = _cost(key, min(length, last - first)) * len(cells[-1])
            together = max(1, min(budget() // one_block, _COORDINATES_HELD // key.width))
            jobs, cells = cells[:together], cells[together:]
            count = sum(map(len, jobs))
            divisible = unknown_cost and not any(job.needs_whole_blocks for cell_jobs in jobs for job in cell_jobs)
            start = first
            while start < last:
                replicates = max(1, budget() * (last - first) // (count * _cost(key, last - first)))
                stop = start + replicates
                if replicates >= length or not divisible:
                    stop = max(stop // length, start // length + 1) * length
                stop = min(stop, last)
                remaining -= count * _cost(key, last - first) * (stop - start) // (last - first)
                yield Task(jobs, start, stop)
                start = stop
