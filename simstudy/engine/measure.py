"""What a worker does: draw blocks of replicates, run the estimators on them, and measure."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from simstudy.checks import Array, InputError
from simstudy.components.calling import Call, call_guarded
from simstudy.components.catalogue import Component
from simstudy.engine.cells import Cell, Job, Sampler
from simstudy.engine.provenance import SOURCE_HASH
from simstudy.estimators.contract import Estimate
from simstudy.models.draws import Draw, Model, stream
from simstudy.results.records import Stretch

# A task hands back what it has after this long, so that little is lost when a run is killed.
_TASK_SECONDS = 1.0
_DRAWN = ("y", "theta", "counts", "rss")


class Task(NamedTuple):
    """Replicates start:stop of jobs that share their noise. `jobs` has one list for each cell."""

    jobs: list[list[Job]]
    start: int
    stop: int
    source_hash: str = SOURCE_HASH


@lru_cache(maxsize=2)
def samplers(cells: tuple[Cell, ...]) -> list[Sampler]:
    """Cached, because a long θ costs as much to build as a replicate to draw."""
    return [Sampler(cell) for cell in cells]


@cache
def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large it holds on to smaller ones, so batches stop paying for page faults."""
    np.empty(2**25 - 2**16, dtype=np.uint8)


def run_task(task: Task) -> list[Stretch]:
    _keep_freed_memory()
    if task.source_hash != SOURCE_HASH:
        raise InputError("a worker has other versions of simstudy, NumPy, SciPy or numba; its results would differ")
    jobs = [job for cell_jobs in task.jobs for job in cell_jobs]
    limit: Any = nullcontext()
    if not all(job.built_in for job in jobs):
        from threadpoolctl import threadpool_limits

        for component in {id(each.code): each for job in jobs for each in job.components}.values():
            _ = component.code.function  # Loads the libraries whose threads are to be limited.
        limit = threadpool_limits(1)  # The thread count changes the last bits of a dot product.
    with limit:
        return _run_blocks(task, any(job.needs_whole_blocks for job in jobs))


def _run_blocks(task: Task, whole_blocks: bool) -> list[Stretch]:
    cells = samplers(tuple(cell_jobs[0].cell for cell_jobs in task.jobs))
    deadline = time.monotonic() + _TASK_SECONDS
    length = cells[0].model.key.block_length
    results: list[Stretch] = []
    for block in range(task.start // length, (task.stop - 1) // length + 1):
        offset = block * length
        start, stop = max(task.start - offset, 0), min(task.stop - offset, length)
        rows = length if whole_blocks else stop
        noise = cells[0].model.standard_noise(block, rows) if len(cells) > 1 else None
        for sampler, cell_jobs in zip(cells, task.jobs):
            draw = sampler.draw(
                block, 0 if whole_blocks else start, rows, noise, np.inf if whole_blocks else _TASK_SECONDS
            )
            for job in cell_jobs:
                if job.needs_whole_blocks:
                    measured = Batch(sampler.model, draw, offset).measure(job)
                    results += [result.between(offset + start, offset + stop) for result in measured]
                else:
                    batch = Batch(sampler.model, draw.rows(start, min(stop, len(draw.y))), offset + start)
                    results += batch.measure(job, _TASK_SECONDS)
                    del batch
                if time.monotonic() > deadline:
                    return results
            del draw  # At large p, two draws at once would double the memory.
        del noise
    return results


class Batch:
    """Consecutive replicates of a cell, from `first` on."""

    def __init__(self, model: Model, draw: Draw, first: int) -> None:
        self.model, self.draw, self.first = model, draw, first

    def measure(self, job: Job, seconds: float = np.inf) -> list[Stretch]:
        """The loss and each metric. One that runs a user's code stops short after `seconds`."""
        estimate, errors = self._estimate(job.estimator, seconds)
        loss = estimate.loss(self.draw.head, self.draw.counts)
        errors = {row: error for row, error in (errors | self.draw.errors).items() if row < len(loss)}
        if not np.isfinite(loss).all():
            errors = {int(row): "the loss is not finite" for row in np.flatnonzero(~np.isfinite(loss))} | errors
        results = [self._result(job, "loss", loss, errors, list(errors))]
        for metric in job.metrics:
            values, own_errors = self._metric(metric, estimate, seconds)
            own_errors = {row: error for row, error in own_errors.items() if row not in errors}
            results.append(self._result(job, metric.name, values, own_errors, [*errors, *own_errors]))
        return results

    def _result(self, job: Job, name: str, values: Array, errors: dict[int, str], void: list[int]) -> Stretch:
        if void:
            values[[row for row in void if row < len(values)]] = np.nan
        by_replicate = {self.first + row: error for row, error in errors.items()}
        return Stretch(job.series, job.columns[name], self.first, values, by_replicate)

    def call(self, component: Component, extra: Callable[[str], Any] = lambda name: None) -> Call | None:
        """The component's arguments, or None if one that it needs is not defined here."""
        interface, key = component.interface, self.model.key
        per_row, shared = {}, dict(component.params)
        for name in (*interface.leading, *interface.facts):
            if name in shared or name == "rng":
                continue
            if name == "p" or name in self.model.facts:
                shared[name] = self.model.facts.get(name, key.p)
            elif (value := getattr(self.draw, name) if name in _DRAWN else extra(name)) is not None:
                per_row[name] = value
            elif name in interface.required:
                if name != "counts":
                    return None
                per_row[name] = np.ones_like(self.draw.y)
        return Call(component, per_row, shared, self.first, len(self.draw.y), ("own", component.name, *key), ())

    def _call_ours(self, call: Call) -> Any:
        function = call.component.code.function
        rng = {"rng": stream(*call.key, call.first)} if call.component.interface.takes("rng") else {}
        # The plan has checked the arguments, and the draw is clean.
        return getattr(function, "core", function)(**call.per_row, **call.shared, **rng)

    def _estimate(self, estimator: Component, seconds: float) -> tuple[Estimate, dict[int, str]]:
        call = self.call(estimator)
        assert call is not None
        if estimator.built_in:
            return self._call_ours(call), {}
        call.shape = self.draw.y.shape[1:]
        answers = call_guarded(call, seconds)
        self.draw = self.draw.rows(0, answers.done)
        mean, y = answers.values[: answers.done], self.draw.y
        variance = None if answers.variance is None else answers.variance[: answers.done]
        return Estimate(mean, variance, lambda: np.divide(mean, y, out=np.zeros_like(y), where=y != 0)), answers.errors

    def _metric(self, metric: Component, estimate: Estimate, seconds: float) -> tuple[Array, dict[int, str]]:
        call = self.call(metric, lambda name: getattr(estimate, "mean" if name == "estimate" else name, None))
        if call is None:
            return np.full(len(self.draw.y), np.nan), {}
        if metric.built_in:
            return np.array(self._call_ours(call), dtype=np.float64), {}
        answers = call_guarded(call, seconds)
        return answers.values[: answers.done], answers.errors
