"""Running a sequence rule on a regression, through the SVD of its design (Section 3.1)."""

import time
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from simstudy.engine.cells import Cell
from simstudy.engine.drawn import Drawn
from simstudy.estimators.contract import Estimate
from simstudy.estimators.marginals import NO_POSTERIOR, NORMAL
from simstudy.models.designs import Design, times
from simstudy.usercode.answers import add_warnings
from simstudy.usercode.component import Component
from simstudy.usercode.estimates import AT_A_LEVEL, Estimates
from simstudy.validation import Array

_OF_THE_SIGNAL = ("s", "R", "beta", "radius")
_FROM_THE_VARIANCE = AT_A_LEVEL | {"variance", "posterior_variance", "principal_variance"}


class Rotation(NamedTuple):
    """Replicates from row `start` on that share a design, as a sequence model. `back` maps its θ to β."""

    start: int
    drawn: Drawn
    back: Array
    seconds: float  # What the rotation cost for each replicate.


def runs_through_svd(estimator: Component, cell: Cell, entries: Collection[str]) -> bool:
    """Whether it is a sequence rule on a model with a design. A user's own model goes to their rules as it is."""
    if "X" not in entries or estimator.interface.takes("X"):
        return False
    return estimator.is_ours or not cell.has_users_model


def rotations(drawn: Drawn, equal_variances: bool) -> list[Rotation]:
    """One rotation for all replicates, or one for each if their entries differ."""
    parts = [drawn.rows(row, row + 1) for row in range(drawn.count)] if drawn.listed else [drawn]
    found = []
    for start, part in enumerate(parts):
        design, shared = part.designs[0], part.shared | {name: values[0] for name, values in part.listed.items()}
        design.svd  # noqa: B018  It is timed apart, since other replicates may share it.
        began = time.perf_counter()
        rotated, back = _rotated(replace(part, shared=shared), design, equal_variances)
        seconds = (time.perf_counter() - began) / part.count
        if "X" in drawn.listed:
            seconds += design.svd_seconds
        found.append(Rotation(start, rotated, back, seconds))
    return found


def _rotated(drawn: Drawn, design: Design, equal_variances: bool) -> tuple[Drawn, Array]:
    """There y = Uᵀy/d has variance λ/d². A rule that needs equal variances gets Uᵀy/√n, of variance λ/n."""
    (left, d, right), rows = design.svd, len(design.matrix)
    y = np.asarray(drawn.stacked["y"], np.float64)
    rotated = times(y, left)
    scale = np.full(len(d), np.sqrt(rows)) if equal_variances else d
    shared: dict[str, Any] = {name: drawn.shared[name] for name in _OF_THE_SIGNAL if name in drawn.shared}
    shared |= {"p": len(d), "n": rows}
    if not equal_variances:
        shared["d"] = d
    if drawn.shared.get("noise_var") is not None:
        noise_var = np.asarray(drawn.shared["noise_var"], np.float64)
        variances = noise_var @ left**2 if np.ptp(noise_var) else float(np.max(noise_var))
        shared["noise_var"] = variances / rows if equal_variances else variances / d**2
    stacked = {"y": rotated / scale}
    if rows > len(d):
        shared["residual_df"] = rows - len(d)
        stacked["rss"] = ((y - times(rotated, left.T)) ** 2).sum(axis=1)
    head = times(drawn.theta[: len(drawn.head)], right.T) * (d / scale)
    back = right * (scale / d)[:, None]
    return replace(drawn, shape=d.shape, head=head, shared=shared, stacked=stacked, listed={}, labels={}), back


def fields_to_rotate(wanted: frozenset[str]) -> frozenset[str]:
    """What the rule is asked for, so that these fields can be given for β."""
    if wanted & _FROM_THE_VARIANCE:
        return wanted - _FROM_THE_VARIANCE | {"variance", "posterior_variance"}
    return wanted


def map_back(part: Estimates, rotation: Rotation, equal_variances: bool, whole: Estimates) -> None:
    """Enter the estimates of one rotation into those of β."""
    rows = slice(rotation.start, rotation.start + part.count)
    whole.values[rows] = times(part.field("estimate"), rotation.back)
    whole.errors |= {rotation.start + row: error for row, error in part.errors.items()}
    add_warnings(whole.warnings, part.warnings, rotation.start)
    if whole.seconds is not None and part.seconds is not None:
        whole.seconds[rows] = rotation.seconds + part.seconds
    for name in whole.wanted.fields - _FROM_THE_VARIANCE:
        values = part.field(name)
        # Entries for each canonical coordinate would be read beside β, so they stay behind.
        if values is None or (name != "weights" and any(np.ndim(value) for value in values)):
            continue
        if name == "fitted_noise_var" and equal_variances:
            values = np.multiply(values, rotation.drawn.shared["n"])
        for row, value in enumerate(values, rotation.start):
            whole.store(name, row, value)
    if whole.wanted.fields & _FROM_THE_VARIANCE:
        _map_variances_back(part, rotation, whole)


def _map_variances_back(part: Estimates, rotation: Rotation, whole: Estimates) -> None:
    """Each βᵢ mixes all the rotated coordinates, so its interval is the normal one with their variances."""
    squares = rotation.back**2
    spans_all_of_beta = len(rotation.back) == rotation.back.shape[1]  # A sequence rule knows nothing of the null space.
    for row in range(part.count):
        at, rotated, variance = rotation.start + row, part.field_of(row, "variance"), None
        if rotated is not None:
            whole.store("principal_variance", at, rotated * squares.sum(axis=1))
            variance = rotated @ squares if spans_all_of_beta else None
        has_posterior = variance is not None and part.field_of(row, "posterior_variance") is not None
        whole.store("variance", at, variance)
        if whole.wanted.fields & (AT_A_LEVEL | {"posterior_variance"}):
            fit = Estimate(whole.values[at], variance, marginals=NORMAL if has_posterior else NO_POSTERIOR)
            whole.store_marginals(at, fit)
