"""One replicate again, exactly as an estimator met it."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.random import Generator

from simstudy._numerics.blas import one_blas_thread
from simstudy.engine.batches import Batch
from simstudy.engine.cells import Job
from simstudy.engine.first_draw import isolated
from simstudy.engine.plan import Plan
from simstudy.engine.sampling import make_sampler
from simstudy.models.draws import stream
from simstudy.usercode.calling import Context
from simstudy.validation import Array, InputError


@dataclass
class Replicate:
    """`entries` is all that the model offers, `arguments` all that the estimator asks for, `rng` its own stream."""

    y: Any
    theta: Array
    noise_var: Any
    rng: Generator
    arguments: dict[str, Any]
    entries: dict[str, Any]


def rebuild(plan: Plan, index: int, run: str) -> Replicate:
    cells = {row.job.cell for row in plan.rows}
    if len(cells) != 1:
        raise InputError(f"these overrides give {len(cells)} cells; a replicate belongs to one")
    job = plan.rows[-1].job
    return isolated(job.cell, run, job.timeout, _rebuild, _inert(job), index)  # type: ignore[no-any-return]


def _inert(job: Job) -> Job:
    """Nothing calls the estimator or the metrics here, so they need not be fit to travel."""
    estimator = job.estimator
    code = estimator.code if estimator.code.portable else replace(estimator.code, live=None)  # type: ignore[arg-type]
    return replace(job, estimator=replace(estimator, code=code), measures={"loss": replace(estimator, code=code)})


def _rebuild(job: Job, index: int, context: Context) -> Replicate:
    with one_blas_thread():
        sampler = make_sampler(job.cell, job.offer, context)
        block, row = divmod(index, job.offer.block_length)
        data = sampler.draw(block, row, row + 1, context)
        if data.errors:
            raise InputError(f"in replicate {index} {data.errors[0]}")
        (call,) = Batch(sampler, data, context, {}).requests(job)
    entries = data.shared | {name: values[0] for name, values in (data.stacked | data.each).items()}
    entries["theta"] = data.theta[0].reshape(data.shape).copy()
    arguments = call.shared | {name: values[0] for name, values in (call.stacked | call.each).items()}
    if job.estimator.interface.takes("rng"):
        arguments["rng"] = stream(*call.key, index)
    return Replicate(
        entries["y"], entries["theta"], entries.get("noise_var"), stream(*call.key, index), arguments, entries
    )
