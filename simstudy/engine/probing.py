"""Running one job at many θ on common noise, for a search. Nothing is stored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from simstudy._numerics.blas import one_blas_thread
from simstudy.engine.batches import Batch
from simstudy.engine.cells import Job
from simstudy.engine.drawn import Drawn
from simstudy.engine.signal_in_noise import SignalInNoise, signal_in_noise
from simstudy.engine.venues import Venue
from simstudy.models.draws import StandardNoise, stream
from simstudy.usercode import isolation
from simstudy.usercode.call_request import Context
from simstudy.usercode.estimates import Estimates
from simstudy.usercode.worker_process import Death
from simstudy.validation import Array, InputError


class ProbeFailedError(InputError):
    """The estimator or a metric failed at one of the θ, so no mean there can be trusted."""


class NoValueError(ProbeFailedError):
    """A metric does not apply at one of the θ, as power does not at θ = 0."""


class ProbeRequest(NamedTuple):
    """`replicates` from the start of `block` on. The value of one is the sum of its `measures`.

    If `stratified`, Gaussian noise is a Latin hypercube. Otherwise the draws are those of a study.
    """

    thetas: Sequence[Array]
    block: int
    replicates: int
    measures: Sequence[str] = ("loss",)
    stratified: bool = True


class Probe(NamedTuple):
    """Means over the replicates at one θ. The arrays have an entry for each coordinate, with eᵢ = θ̂ᵢ − θᵢ.

    The score uᵢ is the derivative of the log likelihood in θᵢ, so that ∂E f(y)/∂θᵢ = E f(y)·uᵢ.
    """

    value: float
    error: Array  # eᵢ
    square: Array  # eᵢ²
    fourth_power: Array  # eᵢ⁴
    slope: Array  # eᵢ·uᵢ, which estimates ∂Eθ̂ᵢ/∂θᵢ
    own_change: Array  # eᵢ²·uᵢ
    total_change: Array  # (‖e‖² − its mean)·uᵢ
    total_change_variance: Array  # The variance of one replicate's term in the line above.


def probe(job: Job, run: str, request: ProbeRequest) -> list[Probe]:
    """A Probe for each θ, which takes the place of the key `theta` of the job's signal."""
    if job.venue is not Venue.OWN_PROCESS:
        outcome = _probes_or_cause(job, request)
    else:
        outcome = isolation.attempt(run, _probes_or_cause, job, request, timeout=job.timeout)
    if isinstance(outcome, Death):
        raise ProbeFailedError(outcome.cause)
    if isinstance(outcome, ProbeFailedError):
        raise outcome
    return outcome


def _probes_or_cause(job: Job, request: ProbeRequest) -> list[Probe] | ProbeFailedError:
    try:
        return _probe_here(job, request)
    except NoValueError as error:
        return error
    except InputError as error:
        return ProbeFailedError(str(error))


def _probe_here(job: Job, request: ProbeRequest) -> list[Probe]:
    context, length = Context(), job.offer.block_length
    samplers = [_sampler_at(job, theta, context) for theta in request.thetas]
    totals: list[list[Any]] = [[0.0] * len(Probe._fields) for _ in samplers]
    with one_blas_thread():
        for block, done in enumerate(range(0, request.replicates, length), request.block):
            rows = min(length, request.replicates - done)
            noise = None
            if request.stratified and samplers[0].noise.iid_gaussian:
                noise = _latin_hypercube(stream("probe", job.cell.seed, block), rows, samplers[0].length)
            for theta, sampler, total in zip(request.thetas, samplers, totals):
                data = sampler.draw(block, 0, rows, context, _mirrored(noise, theta, sampler))
                batch = _RememberingBatch(sampler, data, context, {})
                means: tuple[Any, ...] = _means(job, batch, request.measures)
                for field, mean in enumerate(means):
                    total[field] += mean * rows / request.replicates
    return [Probe(*total) for total in totals]


def _sampler_at(job: Job, theta: Array, context: Context) -> SignalInNoise:
    signal = job.cell.signal
    assert signal is not None
    return signal_in_noise(replace(job.cell, signal=replace(signal, params=signal.params | {"theta": theta})), context)


def _latin_hypercube(rng: np.random.Generator, rows: int, columns: int) -> StandardNoise:
    """Each row is standard normal, and each column has one value in each of `rows` equally likely intervals."""
    uniform = (np.arange(rows) + rng.uniform(1e-12, 1 - 1e-12, (columns, rows))) / rows
    rng.permuted(uniform, axis=1, out=uniform)
    return StandardNoise(np.ascontiguousarray(special.ndtri(uniform).T), None)


def _mirrored(noise: StandardNoise | None, theta: Array, sampler: SignalInNoise) -> StandardNoise | None:
    """With the noise turned round where θᵢ < 0, a rule that ignores signs has the very same loss at θ and at |θ|."""
    if noise is None or sampler.layout.rows or theta.min() >= 0:
        return noise
    return StandardNoise(noise.values * np.where(theta < 0, -1.0, 1.0), None)


class _RememberingBatch(Batch):
    estimates: Estimates

    def estimate(self, job: Job, wanted: set[str]) -> Estimates:
        self.estimates = super().estimate(job, wanted)
        return self.estimates


def _means(job: Job, batch: _RememberingBatch, measures: Sequence[str]) -> Probe:
    data, stretches = batch.data, dict(zip(job.columns, batch.measure(job)))
    for name in measures:
        if errors := stretches[name].errors:
            raise ProbeFailedError(next(iter(errors.values())))
        if np.isnan(stretches[name].values).any():
            raise NoValueError(f"{name} is not defined for it")
    assert isinstance(batch.sampler, SignalInNoise)
    error, score = _error_and_score(batch.sampler, data, batch.estimates.field("estimate"))
    with np.errstate(over="ignore", invalid="ignore"):
        square = error * error
        loss = square.sum(axis=1)
        return Probe(
            value=float(sum(stretches[name].values.mean() for name in measures)),
            error=error.mean(axis=0),
            square=square.mean(axis=0),
            fourth_power=np.einsum("ri,ri->i", square, square) / data.count,
            slope=np.einsum("ri,ri->i", error, score) / data.count,
            own_change=np.einsum("ri,ri->i", square, score) / data.count,
            total_change=(loss - loss.mean()) @ score / data.count,
            total_change_variance=loss.var() * np.einsum("ri,ri->i", score, score) / data.count,
        )


def _error_and_score(sampler: SignalInNoise, data: Drawn, estimate: Array) -> tuple[Array, Array]:
    """Both are (replicates, p), in the coordinates in which the signal is stated."""
    theta, y, noise_var = data.theta, data.stacked["y"], data.shared["noise_var"]
    error = estimate - theta
    if not data.designs:
        score = y - theta
        score /= noise_var
        return error, score
    score = np.empty_like(error)
    for index, design in enumerate(data.designs):
        rows = slice(index, index + 1) if len(data.designs) > 1 else slice(None)
        score[rows] = (y[rows] - theta[rows] @ design.matrix.T) / noise_var @ design.matrix
        if sampler.layout.singular_basis:
            basis = design.svd[2].T
            error[rows], score[rows] = error[rows] @ basis, score[rows] @ basis
    return error, score
