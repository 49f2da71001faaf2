"""`controls=true` in a run: a pilot for each row, and then the control variates of its replicates."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from simstudy.caching.fingerprints import of_our_code
from simstudy.engine import cutting
from simstudy.engine.batches import Batch
from simstudy.engine.cells import Job
from simstudy.engine.plan import Planned
from simstudy.engine.progress import Progress
from simstudy.engine.rounds import Rounds
from simstudy.engine.signal_in_noise import SignalInNoise, signal_in_noise
from simstudy.models.controls import Controls, Curves, Pilot
from simstudy.models.draws import Model, NoiseKey, padded
from simstudy.models.signals import Signal
from simstudy.results.records import RARITIES, Record, Stretch, control_columns, strained_columns
from simstudy.results.reliability import RARE_EVENTS, doubt
from simstudy.results.statistics import mean_and_se
from simstudy.results.values import Values
from simstudy.usercode.call_request import Context
from simstudy.usercode.component import Component
from simstudy.validation import Array

_PILOT_COORDINATES = 2**22  # Held at once.


@cache
def _version() -> str:
    return of_our_code("simstudy.models.controls", __name__)[:8]


def _controls(job: Job, model: Model) -> Controls:
    """A user's loss gets the controls of squared error, whose means are zero all the same."""
    loss = job.measures["loss"].target
    d = model.facts.get("d", 1.0) if loss == "simstudy.metrics.prediction" else 1.0
    return Controls(model, 1 if loss == "simstudy.metrics.absolute" else 2, d)


def _recast(kind: type[Any], job: Job, **changes: Any) -> Any:
    return kind(**{field.name: getattr(job, field.name) for field in fields(Job)} | changes)


class _PilotJob(Job):
    """Its values are θ, y and the estimate of each replicate. They are never stored."""

    def measure(self, batch: Batch) -> list[Stretch]:
        data = batch.data
        if len(data.errors) == data.count:
            return []
        estimates = batch.estimate(self, set())
        values = np.stack([data.theta, data.stacked["y"], estimates.field("estimate")], axis=1)
        errors = {data.first + row: error for row, error in (estimates.errors | data.errors).items()}
        return [Stretch(self.series, "pilot", data.first, values, errors)]


@dataclass(frozen=True, eq=False, kw_only=True)
class _ControlJob(Job):
    """The controls of a job's replicates. They rest on the draws alone, so the estimator is not called."""

    curves: Curves
    key: str

    @cached_property
    def components(self) -> list[Component]:
        return self.cell.components

    @cached_property
    def columns(self) -> dict[str, str]:
        return {column: column for column in control_columns(self.key)}

    @cached_property
    def needs_whole_blocks(self) -> bool:
        return False

    def measure(self, batch: Batch) -> list[Stretch]:
        assert isinstance(batch.sampler, SignalInNoise)
        data = batch.data
        values = _controls(self, batch.sampler.model).values(
            self.curves, padded(data.head, self.cell.p), data.stacked["y"]
        )
        return [
            Stretch(self.series, name, data.first, column, {})
            for name, column in zip(self.columns, values, strict=True)
        ]


@dataclass(frozen=True, eq=False, kw_only=True)
class _StrainJob(Job):
    """The first replicates again, with noise so rare that a run may never meet it, to see if the controls follow."""

    controls: _ControlJob

    @cached_property
    def columns(self) -> dict[str, str]:
        return {column: column for column in strained_columns(self.controls.key)}

    def measure(self, batch: Batch) -> list[Stretch]:
        assert isinstance(batch.sampler, SignalInNoise)
        data, numbers = batch.data, range(batch.data.first, batch.data.first + batch.data.count)
        y = _controls(self, batch.sampler.model).strained(data.theta, data.stacked["y"], numbers, RARITIES)
        batch = Batch(batch.sampler, replace(data, stacked=data.stacked | {"y": y}), batch.context, {})
        measured = [*batch.measure(_recast(Job, self)), *self.controls.measure(batch)]
        return [stretch._replace(column=name, errors={}) for name, stretch in zip(self.columns, measured, strict=True)]


class Pilots:
    """Runs each row's pilot once, and only when some of its controls are not stored."""

    def __init__(self, rounds: Rounds, values: Values) -> None:
        self.rounds, self.values = rounds, values
        self._jobs: dict[tuple[str, str], _ControlJob | None] = {}

    def sized(self, row: Planned, series: str) -> Planned:
        """The row with the size of its pilot, a small share of what its first losses say a plain run would need."""
        record = row.record
        if not record.controls or record.pilot or record.replicates < 2 * len(RARITIES):
            return row
        if self.values.errors(series, "loss", record.replicates):
            return row
        losses = self.values.first(series, "loss", record.replicates)
        if record.heavy_noise or doubt(losses) == RARE_EVENTS:  # No control would make the standard error usable.
            return row
        size = _pilot_size(record, losses, row.job.offer.random)
        return replace(row, record=replace(record, pilot=size + len(RARITIES), control_key=f"{size}@{_version()}"))

    def gaps(self, row: Planned) -> list[cutting.Gap]:
        """The row's missing controls. With failures there are none: given success, their means are unknown."""
        record = row.record
        if not record.pilot or self.values.errors(record.series, "loss", record.replicates):
            return []
        key = record.series, record.control_key
        missing = self.values.gaps(record.series, control_columns(record.control_key), record.replicates)
        unstrained = self.values.gaps(record.series, strained_columns(record.control_key), len(RARITIES))
        if (missing or unstrained) and key not in self._jobs:
            curves = _controls(row.job, _model(row.job)).fit(self._pilot(row.job, record.pilot - len(RARITIES)))
            self._jobs[key] = curves and _recast(_ControlJob, row.job, curves=curves, key=record.control_key)
        if not (job := self._jobs.get(key)):
            return []
        strain = _recast(_StrainJob, job, controls=job, measures={"loss": job.measures["loss"]})
        return [*(cutting.Gap(job, *gap) for gap in missing), *(cutting.Gap(strain, *gap) for gap in unstrained)]

    def _pilot(self, job: Job, size: int) -> Iterator[Pilot]:
        # No user's seed is negative, so these draws are apart from every study's.
        pilot = _recast(
            _PilotJob, job, cell=replace(job.cell, seed=-1 - job.cell.seed), measures={"loss": job.measures["loss"]}
        )
        width = job.offer.width
        step, workers = max(1, _PILOT_COORDINATES // width), self.rounds.workers.count(width)
        with Progress(f"pilot of {job.estimator.name}", size) as progress:
            for start in range(0, size, step):
                gap = cutting.Gap(pilot, start, min(start + step, size))
                tasks = cutting.cut([gap], workers)
                stretches = [
                    stretch for _, result in self.rounds.run(tasks, workers, progress) for stretch in result.stretches
                ]
                progress.advance(gap.stop - gap.start)
                if successes := [part for stretch in stretches for part in stretch.successes()]:
                    values = np.concatenate([part.values for part in sorted(successes, key=lambda part: part.start)])
                    yield Pilot(*np.ascontiguousarray(values.swapaxes(0, 1)))


def _pilot_size(record: Record, losses: Array, signal_is_random: bool) -> int:
    """A power of two from 16 to 256, which with the strained replicates costs at most a sixth of a plain run."""
    risk, se = mean_and_se(losses)
    plain: float = record.replicates
    if record.precision and risk and se:
        needed = record.replicates * (se / risk / record.precision) ** 2
        plain = max(record.replicates, min(needed, record.max_replicates))
    if record.precision is None:
        wanted = plain / 8
    elif signal_is_random:
        wanted = plain / 40
    else:
        wanted = plain / 64
    affordable = max(plain // 6 - len(RARITIES), plain // 12)
    return int(min(2 ** int(np.log2(np.clip(wanted, 16, 256))), affordable))


def _model(job: Job) -> Model:
    """The cell's model, without running a user's signal in this process. Its θ comes with the pilot."""
    cell: Any = job.cell
    if cell.signal.is_ours:
        return signal_in_noise(cell, Context()).model
    noise, unknown = cell.noise.our_function(**cell.noise.params), Signal(0, lambda: np.zeros(0))
    return Model(unknown, noise, NoiseKey(cell.seed, noise.law, cell.p, None), cell.order == "shuffled")
