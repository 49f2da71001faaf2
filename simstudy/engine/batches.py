"""Running an estimator on drawn replicates, and measuring what it gives."""

import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from simstudy.engine.cells import Job, site
from simstudy.engine.sampling import Data, Sampler, UsersModel
from simstudy.models.designs import Design, times
from simstudy.results.records import Stretch
from simstudy.usercode.answers import Estimates, Numbers
from simstudy.usercode.calling import Call, Context, call
from simstudy.usercode.catalogue import Component
from simstudy.validation import Array

_SHAPED_LIKE_THETA = ("estimate", "theta", "variance", "previous_error")


def through_svd(estimator: Component, entries: Collection[str], own_model: bool) -> bool:
    """Whether it is a sequence rule on a model with a design. A user's own model goes to their rules as it is."""
    return "X" in entries and not estimator.interface.takes("X") and (estimator.code.trusted or not own_model)


def canonical(data: Data, design: Design, equal_variances: bool) -> tuple[Data, Array]:
    """Section 3.1's sequence model for replicates that share a design, and the matrix that maps its θ back to β.

    There y = Uᵀy/d has variance λ/d². A rule that needs equal variances gets Uᵀy/√n, of variance λ/n.
    """
    (left, d, right), rows = design.svd, len(design.matrix)
    y, noise_var = np.asarray(data.stacked["y"], np.float64), data.shared.get("noise_var")
    rotated = times(y, left)
    scale = np.full(len(d), np.sqrt(rows)) if equal_variances else d
    shared: dict[str, Any] = {name: data.shared[name] for name in ("s", "R", "beta", "radius") if name in data.shared}
    shared |= {"p": len(d), "n": rows} | ({} if equal_variances else {"d": d})
    if noise_var is not None:
        variances = noise_var @ left**2 if np.ndim(noise_var) and np.ptp(noise_var) else float(np.max(noise_var))
        shared["noise_var"] = variances / rows if equal_variances else variances / d**2
    stacked = {"y": rotated / scale}
    if rows > len(d):
        shared["residual_df"], stacked["rss"] = rows - len(d), ((y - times(rotated, left.T)) ** 2).sum(axis=1)
    head = times(data.theta[: len(data.head)], right.T) * (d / scale)
    back = right * (scale / d)[:, None]
    return replace(data, shape=d.shape, head=head, shared=shared, stacked=stacked, each={}), back


def _without(entries: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if name not in names}


def _is_scalar_for_each(values: Any) -> bool:
    return values is not None and all(np.ndim(each) == 0 for each in values)


class _Scope:
    """All that a function may ask for by name: the data, and for a metric the estimate too."""

    def __init__(self, data: Data, extras: Mapping[str, Any]) -> None:
        self.data, self.extras = data, extras

    def __contains__(self, name: object) -> bool:
        data = self.data
        drawn = name in data.shared or name in data.stacked or name in data.each
        return drawn or name in self.extras or name in ("rng", "theta")

    def request(self, component: Component, job: Job) -> tuple[Call, list[str]]:
        """The call, and the required parameters for which there is nothing."""
        data, trusted = self.data, component.code.trusted
        key = "own", component.name, *data.key
        request = Call(component, site(job.id, component), data.first, key, dict(component.params), clean=data.clean)
        is_estimator, skip = component is job.estimator, set(data.errors)
        sources, missing = component.interface.bind(
            component.params, self, is_estimator and job.cell.signal is not None
        )
        if "counts" in missing and "y" in data.stacked:
            missing.remove("counts")
            request.stacked["counts"] = np.ones((data.count, *data.shape))
        for name, source in sources.items():
            request.shared.pop(name, None)
            if source == "rng":
                continue
            if source in self.extras or source == "theta" or source in data.stacked:
                values = self.extras[source] if source in self.extras else data.stacked.get(source)
                values = data.theta if values is None else values
                if isinstance(values, list) and (lacking := [row for row, each in enumerate(values) if each is None]):
                    skip.update(lacking)
                    present = next(each for each in values if each is not None)
                    values = [present if each is None else each for each in values]
                if len(data.shape) != 1 and (source in _SHAPED_LIKE_THETA or (trusted and source == "y")):
                    values = np.reshape(values, (data.count, -1) if trusted else (data.count, *data.shape))
                request.stacked[name] = values
            elif source in data.each:
                request.each[name] = data.each[source]
            else:
                request.shared[name] = data.shared[source]
        sees_all_rows = any(each.interface.batched and not each.code.trusted for each in job.measures.values())
        request.skip, request.needed = (
            skip,
            None if is_estimator and sees_all_rows and not component.interface.batched else data.needed,
        )
        return request, missing


class Batch:
    """Consecutive replicates of a cell. `previous` carries each job's last error from one batch to the next."""

    def __init__(self, sampler: Sampler, data: Data, context: Context, previous: dict[str, Any]) -> None:
        self.sampler, self.data, self.context, self.previous = sampler, data, context, previous
        self._views: dict[bool, list[tuple[int, Data, Array, float]]] = {}

    def measure(self, job: Job) -> list[Stretch]:
        """The loss and each metric. Where the estimate or the loss failed, every metric has that error too."""
        data, lost = self.data, dict(self.data.errors)
        asked = {name for each in job.measures.values() for name in (*each.interface.asks, *each.interface.nullable)}
        measured = {}
        if len(lost) < data.count:
            estimates = self.estimate(job, asked - {"estimate", "theta", "y", "rng", "counts", "squared_error"})
            lost = estimates.errors | lost
            for name, measure in job.measures.items():
                if len(lost) < data.count:
                    values, errors = measured[name] = self._measure(measure, job, estimates, lost)
                    if name == "loss" and not np.isfinite(values).all():
                        rows = np.flatnonzero(~np.isfinite(values)).tolist()
                        lost = dict.fromkeys(rows, "the loss is not finite") | errors | lost
        stretches = []
        for name, column in job.columns.items():
            values, errors = measured.get(name) or (np.empty(data.count), {})
            if errors := errors | lost:
                values[list(errors)] = np.nan
            by_replicate = {data.first + row: error for row, error in errors.items()}
            stretches.append(Stretch(job.series, column, data.first, values, by_replicate))
        return stretches

    def requests(self, job: Job) -> list[Call]:
        """What the estimator is called with: once, or once for each design if it runs through the SVD."""
        estimator = job.estimator
        if not through_svd(estimator, job.offer.entries, isinstance(self.sampler, UsersModel)):
            return [_Scope(self.data, {}).request(estimator, job)[0]]
        views = self._canonical(estimator.interface.equal_variances)
        return [_Scope(view, {}).request(estimator, job)[0] for _, view, _, _ in views]

    def _canonical(self, equal_variances: bool) -> list[tuple[int, Data, Array, float]]:
        if equal_variances not in self._views:
            data, views = self.data, []
            data.designs = data.designs or self.sampler.designs(data)  # type: ignore[union-attr]
            for start in range(data.count if data.each else 1):
                part = data.rows(start, start + 1) if data.each else data
                part = replace(part, shared=part.shared | {name: values[0] for name, values in part.each.items()})
                design = part.designs[0]
                _, began = design.svd, time.perf_counter()
                view, back = canonical(part, design, equal_variances)
                seconds = (time.perf_counter() - began) / part.count + design.svd_seconds * ("X" in data.each)
                views.append((start, view, back, seconds))
            self._views[equal_variances] = views
        return self._views[equal_variances]

    def estimate(self, job: Job, wanted: set[str]) -> Estimates:
        data, requests = self.data, self.requests(job)
        wanted = wanted | {"variance"} if "principal_variance" in wanted else wanted

        def run(request: Call, view: Data) -> Estimates:
            shape = (int(np.prod(view.shape)),) if job.estimator.code.trusted else view.shape
            observes_theta = not (job.estimator.code.trusted or job.estimator.interface.takes("X"))
            estimates = Estimates(view.count, shape, wanted, view.stacked["y"] if observes_theta else None)
            request.timed = "seconds" in wanted
            call(request, estimates, self.context)
            return estimates

        if not through_svd(job.estimator, job.offer.entries, isinstance(self.sampler, UsersModel)):
            return run(requests[0], data)
        whole = Estimates(data.count, data.head.shape[1:] if len(data.shape) != 1 else data.shape, wanted)
        whole.reset()
        whole.seconds = np.zeros(data.count)
        for request, (start, view, back, seconds) in zip(
            requests, self._canonical(job.estimator.interface.equal_variances)
        ):
            estimates, rows = run(request, view), slice(start, start + view.count)
            whole.values[rows] = times(estimates.field("estimate"), back)
            whole.errors |= {start + row: error for row, error in estimates.errors.items()}
            whole.seconds[rows] = seconds + (0 if estimates.seconds is None else estimates.seconds)
            # Entries for each canonical coordinate would be read beside β, so they stay behind.
            fields = {name: estimates.field(name) for name in wanted}
            fields = {name: each for name, each in fields.items() if name == "weights" or _is_scalar_for_each(each)}
            if "fitted_noise_var" in fields and job.estimator.interface.equal_variances:
                fields["fitted_noise_var"] = np.multiply(fields["fitted_noise_var"], view.shared["n"])
            if (variances := estimates.field("variance") if "variance" in wanted else None) is not None:
                squares = back**2
                if len(back) == back.shape[1]:  # A sequence rule knows nothing of the design's null space.
                    fields["variance"] = [None if each is None else each @ squares for each in variances]
                fields["principal_variance"] = [
                    None if each is None else each * squares.sum(axis=1) for each in variances
                ]
            for name in wanted:
                if fields.get(name) is not None:
                    whole.fields.setdefault(name, [None] * data.count)[rows] = list(fields[name])
        return whole

    def _measure(
        self, measure: Component, job: Job, estimates: Estimates, lost: dict[int, str]
    ) -> tuple[Array, dict[int, str]]:
        data, interface = replace(self.data, errors=lost) if lost else self.data, measure.interface
        if measure.code.trusted and not data.clean:  # A model's entries of these names are not the estimator's.
            shared, each = (_without(entries, "variance", "weights") for entries in (data.shared, data.each))
            data = replace(data, shared=shared, each=each)
        extras: dict[str, Any] = {}
        # Reading the estimate writes it out in full, which a squared error can do without.
        fallbacks = (usual for name, usual in interface.fallbacks.items() if name not in ("squared_error", "seconds"))
        for name in (*interface.asks, *interface.nullable, *fallbacks):
            if name == "squared_error":
                extras[name] = estimates.squared_error(data.head, data.stacked.get("counts"))
            elif name == "previous_error":
                extras[name] = self._previous_errors(job, estimates, lost)
            elif name not in _Scope(data, {}) or name == "estimate":
                extras[name] = estimates.seconds if name == "seconds" else estimates.field(name)
        scope = _Scope(data, {name: value for name, value in extras.items() if value is not None})
        (request, missing), answers = scope.request(measure, job), Numbers(data.count)
        if not missing:
            request.clean = True
            call(request, answers, self.context)
        values = np.full(data.count, np.nan) if missing else np.array(answers.values, dtype=np.float64)
        values[[*request.skip, *answers.errors]] = np.nan
        errors = {row: error for row, error in answers.errors.items() if row not in request.skip}
        if measure is job.measures["loss"]:
            asks = ", ".join(missing or interface.asks)
            errors = {row: f"the loss failed: {error}" for row, error in errors.items()} | dict.fromkeys(
                range(data.count) if missing else request.skip,
                f"the loss asks for {asks}, which neither the estimator nor the model gave",
            )
        return values, errors

    def _previous_errors(self, job: Job, estimates: Estimates, lost: dict[int, str]) -> Array:
        """For each odd replicate, θ̂ − θ in the even one before it. NaN elsewhere."""
        data = self.data
        errors = np.reshape(estimates.field("estimate"), (data.count, -1)) - data.theta
        errors[list(lost)] = np.nan
        before = np.full_like(errors, np.nan)
        odd = np.arange(1 - data.first % 2, data.count, 2)
        before[odd[odd > 0]] = errors[odd[odd > 0] - 1]
        known = self.previous.setdefault(job.id, {})
        if data.first % 2:
            before[0] = known.get(data.first - 1, np.nan)
        kept = {index: error for index, error in known.items() if index == data.first - 1}
        self.previous[job.id] = kept | {data.first + data.count - 1: errors[-1].copy()}
        return before
