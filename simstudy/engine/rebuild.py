"""One replicate again, exactly as an estimator met it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from numpy.random import Generator

from simstudy._numerics.blas import one_blas_thread
from simstudy.engine.cells import Job
from simstudy.engine.estimating import Fitter
from simstudy.engine.first_draw import isolated
from simstudy.engine.plan import Plan
from simstudy.engine.sampling import make_sampler
from simstudy.models.draws import stream
from simstudy.usercode import r
from simstudy.usercode.call_request import Context
from simstudy.usercode.code import UserCode
from simstudy.validation import Array, InputError


@dataclass
class Replicate:
    """The data of one replicate.

    Attributes
    ----------
    y, theta, noise_var
        The observations, the truth and the noise variance.
    rng : numpy.random.Generator
        The estimator's own stream.
    arguments : dict
        All that the estimator asks for, so that `estimator(**arguments)` repeats its call.
    entries : dict
        All that the model offers.
    """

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
    return isolated(job.cell, run, job.timeout, _rebuild, _fit_to_travel(job), index)  # type: ignore[no-any-return]


def _fit_to_travel(job: Job) -> Job:
    """Nothing calls the estimator or the metrics here, so those that cannot be sent to a process stay behind."""
    estimator = job.estimator
    if isinstance(estimator.code, UserCode):
        estimator = replace(estimator, code=replace(estimator.code, live=None))
    return replace(job, estimator=estimator, measures={"loss": estimator}, tuning=None)


def _rebuild(job: Job, index: int, context: Context) -> Replicate:
    with one_blas_thread():
        sampler = make_sampler(job.cell, job.offer, context)
        block, row = divmod(index, job.offer.block_length)
        drawn = sampler.draw(block, row, row + 1, context)
        if drawn.errors:
            raise InputError(f"in replicate {index} {drawn.errors[0]}")
        (call,) = Fitter(sampler, drawn, context).requests(job)
    entries = _of_one_replicate(drawn.shared, drawn.stacked | drawn.listed)
    entries["theta"] = drawn.theta[0].reshape(drawn.shape).copy()
    arguments = _of_one_replicate(call.constants, call.stacked | call.listed)
    if job.estimator.interface.takes("rng"):
        arguments["rng"] = stream(*call.key, index)
    return Replicate(
        entries["y"], entries["theta"], entries.get("noise_var"), stream(*call.key, index), arguments, entries
    )


def _of_one_replicate(shared: dict[str, Any], by_row: dict[str, Any]) -> dict[str, Any]:
    values = shared | {name: rows[0] for name, rows in by_row.items()}
    for name, value in values.items():
        with suppress(TypeError):  # An R object without a counterpart stays as it is.
            values[name] = r.for_python(value)
    return values
