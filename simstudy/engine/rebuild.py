"""One replicate again, exactly as an estimator met it."""

from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from simstudy.checks import Array, InputError
from simstudy.engine.cells import Sampler
from simstudy.engine.measure import Batch
from simstudy.engine.plan import Plan
from simstudy.models.draws import stream


@dataclass
class Replicate:
    """`arguments` holds all that the estimator asks for by name, and `rng` is its own stream."""

    y: Array
    theta: Array
    noise_var: float | Array
    rng: Generator
    arguments: dict[str, Any]


def rebuild(plan: Plan, index: int) -> Replicate:
    cells = {row.job.cell for row in plan.rows}
    if len(cells) != 1:
        raise InputError(f"these overrides give {len(cells)} cells; a replicate belongs to one")
    job = plan.rows[-1].job
    sampler = Sampler(job.cell)
    block, row = divmod(index, sampler.model.key.block_length)
    draw = sampler.draw(block, row, row + 1).rows(row, row + 1)
    if draw.errors:
        raise InputError(f"in replicate {index} {draw.errors[0]}")
    call = Batch(sampler.model, draw, index).call(job.estimator)
    assert call is not None
    arguments = {**call.shared, **{name: values[0].copy() for name, values in call.per_row.items()}}
    if job.estimator.interface.takes("rng"):
        arguments["rng"] = stream(*call.key, index)
    noise_var = sampler.model.facts["noise_var"]
    return Replicate(draw.y[0], draw.theta[0].copy(), noise_var, stream(*call.key, index), arguments)
