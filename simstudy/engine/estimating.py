"""Running one estimator on drawn replicates, directly or through the SVD of their design."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from simstudy.engine import canonical
from simstudy.engine.cells import Job
from simstudy.engine.drawn import Drawn
from simstudy.engine.sampling import Sampler
from simstudy.engine.scope import Scope
from simstudy.usercode.call_request import Call, Context
from simstudy.usercode.calling import call
from simstudy.usercode.component import Component
from simstudy.usercode.estimates import Estimates, Wanted
from simstudy.validation import Array

NewRows = Callable[[int], Any]


class Fitter:
    """Fits any estimator to the same replicates. The rotations of a design are shared."""

    def __init__(self, sampler: Sampler, drawn: Drawn, context: Context) -> None:
        self.sampler, self.drawn, self.context = sampler, drawn, context
        self._rotations: dict[tuple[bool, bool], list[canonical.Rotation]] = {}

    def fit(
        self,
        job: Job,
        estimator: Component,
        fields: Collection[str],
        new_rows: NewRows | None = None,
        left_out: Collection[int] = (),
    ) -> Estimates:
        """θ̂ and these `fields`. A fit that is not linear predicts at `new_rows`. Rows `left_out` may stay empty."""
        wanted = self.wanted(job, fields, new_rows)
        if not canonical.runs_through_svd(estimator, job.cell, job.offer.entries):
            return self._fit(job, estimator, self.drawn, wanted, left_out)
        whole = self.empty(wanted)
        equal_variances, rotated_fields = estimator.interface.equal_variances, canonical.fields_to_rotate(wanted.fields)
        for rotation in self._rotations_for(estimator):
            skipped = [row for row in range(rotation.drawn.count) if rotation.start + row in left_out]
            if len(skipped) < rotation.drawn.count:
                in_the_rotation = Wanted(
                    rotated_fields, job.level, _theta_of(rotation.drawn), rotated_for=wanted.fields
                )
                part = self._fit(job, estimator, rotation.drawn, in_the_rotation, skipped)
                canonical.map_back(part, rotation, equal_variances, whole)
        return whole

    def wanted(self, job: Job, fields: Collection[str], new_rows: NewRows | None) -> Wanted:
        drawn = self.drawn
        design = (lambda row: drawn.entry("X", row)) if "X" in drawn else None
        return Wanted(frozenset(fields), job.level, _theta_of(drawn), None, drawn.labels, design, new_rows)

    def empty(self, wanted: Wanted) -> Estimates:
        """Estimates that are to be filled from others, with θ as a vector."""
        estimates = Estimates(self.drawn.count, (math.prod(self.drawn.shape),), wanted)
        estimates.reset()
        if "seconds" in wanted.fields:
            estimates.seconds = np.zeros(self.drawn.count)
        return estimates

    def requests(self, job: Job) -> list[Call]:
        """What the estimator is called with: once, or once for each design if it runs through the SVD."""
        parts = [self.drawn]
        if canonical.runs_through_svd(job.estimator, job.cell, job.offer.entries):
            parts = [rotation.drawn for rotation in self._rotations_for(job.estimator)]
        return [Scope(job, part).request(job.estimator)[0] for part in parts]

    def _rotations_for(self, estimator: Component) -> list[canonical.Rotation]:
        kind = estimator.interface.equal_variances, canonical.needs_replicates_apart(estimator)
        if kind not in self._rotations:
            self.drawn.designs = self.drawn.designs or self.sampler.designs(self.drawn)
            self._rotations[kind] = canonical.rotations(self.drawn, *kind)
        return self._rotations[kind]

    def _fit(
        self, job: Job, estimator: Component, drawn: Drawn, wanted: Wanted, left_out: Collection[int]
    ) -> Estimates:
        request, _ = Scope(job, drawn).request(estimator)
        request.timed = "seconds" in wanted.fields
        request.skip = {*request.skip, *left_out}
        if estimator.is_ours:
            estimates = Estimates(drawn.count, (math.prod(drawn.shape),), wanted)
        else:
            y = None if estimator.interface.takes("X") else drawn.stacked["y"]
            estimates = Estimates(drawn.count, drawn.shape, replace(wanted, y=y))
        if _has_a_users_batched_metric(job) and not estimator.interface.batched:
            request.needed = None  # That metric sees every row of the block.
        call(request, estimates, self.context)
        return estimates


def _theta_of(drawn: Drawn) -> Callable[[], Array]:
    return cache(lambda: drawn.theta)


def _has_a_users_batched_metric(job: Job) -> bool:
    return any(measure.interface.batched and not measure.is_ours for measure in job.measures.values())
