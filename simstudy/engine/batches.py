"""Measuring a job on drawn replicates: its estimates, then their loss and each metric."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simstudy._numerics.sums import energy
from simstudy.engine.cells import Job
from simstudy.engine.drawn import Drawn
from simstudy.engine.estimating import Fitter
from simstudy.engine.sampling import Sampler
from simstudy.engine.scope import ALWAYS_OFFERED, Scope
from simstudy.engine.signal_in_noise import SignalInNoise
from simstudy.engine.tuning import tuned
from simstudy.results.records import Stretch
from simstudy.usercode.answers import MetricValues, add_warnings
from simstudy.usercode.call_request import Context
from simstudy.usercode.calling import call
from simstudy.usercode.component import Component
from simstudy.usercode.estimates import Estimates
from simstudy.validation import Array

# A metric may ask for these, which are not fields of the estimate.
_NOT_FIELDS = {*ALWAYS_OFFERED, "estimate", "y", "counts", "squared_error", "previous_error"}
# A user's model may have entries of these names. Our metrics read the estimator's all the same.
_THE_ESTIMATORS = ("variance", "weights", "lower", "upper", "selected", "covered", "chosen")
_THE_MODELS = ("X", "d", "intercept", "prior_var")  # And these are never the estimator's.


class RowValues(NamedTuple):
    """By row. A value is NaN where there is an error, and where the metric does not apply."""

    values: Array
    errors: dict[int, str]
    warnings: dict[int, str]


class Batch:
    """Consecutive replicates of a cell. `previous` carries each job's last error from one batch to the next."""

    def __init__(self, sampler: Sampler, data: Drawn, context: Context, previous: dict[str, Any]) -> None:
        self.sampler, self.data, self.context, self.previous = sampler, data, context, previous
        self.fitter = Fitter(sampler, data, context)

    def measure(self, job: Job) -> list[Stretch]:
        """The loss and each metric. Where the draw, the estimate or the loss failed, every metric has that error."""
        count, lost, warnings = self.data.count, dict(self.data.errors), dict(self.data.warnings)
        measured: dict[str, RowValues] = {}
        if len(lost) < count:
            estimates = self.estimate(job, _fields_read_by(job.measures.values()))
            lost = estimates.errors | lost
            add_warnings(warnings, estimates.warnings)
        if len(lost) < count:
            loss = measured["loss"] = self._loss(job, estimates, lost)
            lost = loss.errors | lost
            add_warnings(warnings, loss.warnings)
        for name, metric in job.measures.items():
            if name != "loss" and len(lost) < count:
                measured[name] = self._metric(metric, job, estimates, lost)[0]
        stretches = []
        for name, column in job.columns.items():
            values, errors, own_warnings = measured.get(name) or (np.empty(count), {}, {})
            if errors := errors | lost:
                values[list(errors)] = np.nan
            warned = warnings if name == "loss" else own_warnings
            stretches.append(
                Stretch(
                    job.series, column, self.data.first, values, self._by_replicate(errors), self._by_replicate(warned)
                )
            )
        return stretches

    def _by_replicate(self, by_row: dict[int, str]) -> dict[int, str]:
        return {self.data.first + row: text for row, text in by_row.items()}

    def estimate(self, job: Job, wanted: set[str]) -> Estimates:
        """θ̂, and the fields that are `wanted`."""
        if job.tuning and job.tuning.method == "oracle":
            wanted = wanted | _fields_read_by([job.measures["loss"]])
        new_rows = None
        if "new_row_error" in wanted:
            wanted, new_rows = wanted - {"new_row_error"} | {"intercept_", "predictions"}, self._new_rows
        if job.tuning:
            return tuned(self.fitter, job, wanted, new_rows, partial(self._true_loss, job))
        return self.fitter.fit(job, job.estimator, wanted, new_rows)

    def _true_loss(self, job: Job, estimates: Estimates) -> tuple[Array, dict[int, str]]:
        return self._loss(job, estimates, estimates.errors | self.data.errors)[:2]

    def _loss(self, job: Job, estimates: Estimates, lost: dict[int, str]) -> RowValues:
        """Like a metric, but a replicate without a finite value is a failure."""
        (values, errors, warnings), lacking = self._metric(job.measures["loss"], job, estimates, lost)
        errors = {row: f"the loss failed: {error}" for row, error in errors.items()}
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            if row not in lost:
                errors.setdefault(row, lacking.get(row, "the loss is not finite"))
        return RowValues(values, errors, warnings)

    def _metric(
        self, metric: Component, job: Job, estimates: Estimates, lost: dict[int, str]
    ) -> tuple[RowValues, dict[int, str]]:
        """Its values, and for the rows in which it lacks an argument, what a loss would say of that."""
        drawn = replace(self.data, errors=lost) if lost else self.data
        if metric.is_ours and not drawn.from_our_model:
            drawn = replace(drawn, shared=_of_the_model(drawn.shared), listed=_of_the_model(drawn.listed))
        of_the_cell = (*ALWAYS_OFFERED, *_THE_MODELS) if metric.is_ours else ALWAYS_OFFERED
        fields = {
            name: self._field(name, job, estimates, lost)
            for name in _names_read_by(metric)
            if name == "estimate" or not (name in drawn or name in of_the_cell)
        }
        scope = Scope(job, drawn, {name: value for name, value in fields.items() if value is not None})
        request, missing = scope.request(metric)
        asks = ", ".join(missing or metric.interface.asks)
        lack = f"the loss asks for {asks}, which neither the estimator nor the model gave"
        if missing:
            return RowValues(np.full(drawn.count, np.nan), {}, {}), dict.fromkeys(range(drawn.count), lack)
        answers, request.clean = MetricValues(drawn.count), True
        call(request, answers, self.context)
        values = np.where(answers.applies, answers.values, np.nan).astype(np.float64, copy=False)
        values[[*request.skip, *answers.errors]] = np.nan
        errors = {row: error for row, error in answers.errors.items() if row not in request.skip}
        return RowValues(values, errors, answers.warnings), dict.fromkeys(request.skip, lack)

    def _field(self, name: str, job: Job, estimates: Estimates, lost: dict[int, str]) -> Any:
        """What a metric gets under this name, for each replicate, or None."""
        if name == "seconds":
            return estimates.seconds
        if name == "new_row_error":
            return self._new_row_errors(estimates)
        if name == "squared_error":  # Reading the estimate would write it out in full, which this can do without.
            errors = estimates.squared_error(self.data.head, self.data.stacked.get("counts"))
            return estimates.where_there_is_a_mean(errors)
        if name == "previous_error":
            return self._previous_errors(job, estimates, {*lost, *estimates.without_mean})
        return estimates.field(name)

    def _new_rows(self, row: int) -> Array:
        assert isinstance(self.sampler, SignalInNoise)
        cell = self.sampler.cell
        if cell.design:
            return cell.design.matrix
        return self.sampler.layout.new_rows(cell.p, cell.seed, self.data.first + row)

    def _new_row_errors(self, estimates: Estimates) -> Array:
        """E(prediction − xᵀβ)² over a new row x: exact for a linear fit, and otherwise a mean over fresh rows."""
        assert isinstance(self.sampler, SignalInNoise)
        theta, design = self.data.theta, self.sampler.cell.design
        errors = self.sampler.layout.mean_square(estimates.means - theta, estimates.intercepts, design)
        for row, predictions in enumerate(estimates.field("predictions") or []):
            if predictions is not None:
                errors[row] = energy((predictions - self._new_rows(row) @ theta[row])[None])[0] / len(predictions)
        return errors

    def _previous_errors(self, job: Job, estimates: Estimates, lacking: set[int]) -> Array:
        """For each odd replicate, θ̂ − θ in the even one before it. NaN elsewhere."""
        first, count = self.data.first, self.data.count
        errors = estimates.means - self.data.theta
        errors[list(lacking)] = np.nan
        before = np.full_like(errors, np.nan)
        odd = np.arange(1 + first % 2, count, 2)
        before[odd] = errors[odd - 1]
        known = self.previous.get(job.id, {})
        carried = known.get(first - 1)
        if first % 2 and carried is not None:
            before[0] = carried
        # The one from the batch before stays, for the job's other metrics.
        self.previous[job.id] = {first - 1: carried, first + count - 1: errors[-1].copy()}
        return before


def _names_read_by(metric: Component) -> list[str]:
    interface = metric.interface
    aliased = [meaning for name, meaning in interface.aliases.items() if not metric.is_ours]
    return [*interface.asks, *interface.nullable, *aliased]


def _fields_read_by(metrics: Collection[Component]) -> set[str]:
    return {name for metric in metrics for name in _names_read_by(metric)} - _NOT_FIELDS


def _of_the_model(entries: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if name not in _THE_ESTIMATORS}
