"""Running a sequence rule on a regression, through the SVD of its design (Section 3.1)."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import cycle, groupby, islice
from typing import Any, NamedTuple

import numpy as np

from simstudy.engine.cells import Cell
from simstudy.engine.drawn import Drawn
from simstudy.estimators.contract import Estimate
from simstudy.estimators.marginals import NO_POSTERIOR, NORMAL
from simstudy.models.designs import decompose, stacked, times
from simstudy.usercode.answers import add_warnings
from simstudy.usercode.component import Component
from simstudy.usercode.estimates import AT_A_LEVEL, Estimates
from simstudy.validation import Array

_OF_THE_SIGNAL = ("s", "R", "beta", "radius")
_FROM_THE_VARIANCE = AT_A_LEVEL | {"variance", "posterior_variance", "principal_variance"}


class Rotation(NamedTuple):
    """Replicates from row `start` on, as a sequence model. `back` maps θ to β: one matrix for all, or one for each."""

    start: int
    drawn: Drawn
    back: Array
    seconds: float  # What the rotation cost for each replicate.


def runs_through_svd(estimator: Component, cell: Cell, entries: Collection[str]) -> bool:
    """Whether it is a sequence rule on a model with a design. A user's own model goes to their rules as it is."""
    if "X" not in entries or estimator.interface.takes("X"):
        return False
    return estimator.is_ours or not cell.has_users_model


def needs_replicates_apart(estimator: Component) -> bool:
    """Whether it may draw random numbers for a whole batch, which would then depend on the designs beside its own."""
    interface = estimator.interface
    return interface.batched and (interface.takes("rng") or not estimator.is_ours)


def rotations(drawn: Drawn, equal_variances: bool, apart: bool) -> list[Rotation]:
    """One rotation for each run of replicates whose designs have one shape and rank.

    With `apart`, replicates whose entries differ get one each.
    """
    decompose(drawn.designs)
    if apart and drawn.listed:
        lengths = [1] * drawn.count
    elif len(drawn.designs) == 1:
        lengths = [drawn.count]
    else:
        lengths = [len(list(run)) for _, run in groupby(drawn.designs, key=lambda design: design.svd[0].shape)]
    found, start = [], 0
    for length in lengths:
        began, part = time.perf_counter(), drawn.rows(start, start + length)
        rotated, back = _rotated(part, equal_variances)
        seconds = (time.perf_counter() - began) / length
        if "X" in drawn.listed:
            seconds += part.designs[0].svd_seconds
        found.append(Rotation(start, rotated, back, seconds))
        start += length
    return found


def _rotated(drawn: Drawn, equal_variances: bool) -> tuple[Drawn, Array]:
    """There y = Uᵀy/d has variance λ/d². A rule that needs equal variances gets Uᵀy/√n, of variance λ/n.

    Each factor, and each list of `entries`, has one item for all replicates or one for each.
    """
    left, d, right = map(stacked, zip(*(design.svd for design in drawn.designs)))
    _, rows, rank = left.shape
    y = np.asarray(drawn.stacked["y"], np.float64)
    rotated = times(y, left)
    scale = np.full(d.shape, np.sqrt(rows)) if equal_variances else d
    entries = {name: _values_of(name, drawn) for name in _OF_THE_SIGNAL if name in drawn} | {"p": [rank], "n": [rows]}
    if not equal_variances:
        entries["d"] = list(d)
    if variances := _rotated_variances(drawn, left):
        divisors = [rows] if equal_variances else d**2
        entries["noise_var"] = [variance / divisor for variance, divisor in _paired(variances, divisors)]
    for_each = {"y": rotated / scale}
    if rows > rank:
        entries["residual_df"] = [rows - rank]
        for_each["rss"] = ((y - times(rotated, left.mT)) ** 2).sum(axis=1)
    head = times(drawn.theta[: len(drawn.head)], right.mT) * (d / scale)
    shared = {name: values[0] for name, values in entries.items() if len(values) == 1}
    listed = {name: values for name, values in entries.items() if len(values) > 1}
    in_the_rotation = replace(
        drawn, shape=(rank,), head=head, shared=shared, stacked=for_each, listed=listed, labels={}
    )
    return in_the_rotation, right * (scale / d)[:, :, None]


def _values_of(name: str, drawn: Drawn) -> list[Any]:
    return drawn.listed.get(name) or [drawn.shared.get(name)]


def _paired(first: Any, second: Any) -> Iterator[tuple[Any, Any]]:
    """Like zip, where a single item stands for all."""
    return islice(zip(cycle(first), cycle(second)), max(len(first), len(second)))


def _rotated_variances(drawn: Drawn, lefts: Array) -> list[Any]:
    """Those of Uᵀy, or none if the model gives none."""
    given = _values_of("noise_var", drawn)
    if any(noise_var is None for noise_var in given):
        return []
    noise_vars = [np.asarray(noise_var, np.float64) for noise_var in given]
    if len(noise_vars) == 1 and not np.ptp(noise_vars[0]):
        return [float(np.max(noise_vars[0]))]
    return [
        noise_var @ left**2 if np.ptp(noise_var) else float(np.max(noise_var))
        for noise_var, left in _paired(noise_vars, lefts)
    ]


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
        for row, value in enumerate(values, rotation.start):
            if name == "fitted_noise_var" and equal_variances and value is not None:
                value = value * rotation.drawn.shared["n"]
            whole.store(name, row, value)
    if whole.wanted.fields & _FROM_THE_VARIANCE:
        _map_variances_back(part, rotation, whole)


def _map_variances_back(part: Estimates, rotation: Rotation, whole: Estimates) -> None:
    """Each βᵢ mixes all the rotated coordinates, so its interval is the normal one with their variances."""
    _, rank, p = rotation.back.shape
    variances, posterior_variances = part.field("variance"), part.field("posterior_variance")
    alike = defaultdict(list)
    for row in range(part.count):
        alike[_is_there(variances, row), _is_there(posterior_variances, row)].append(row)
    for (has_variance, has_posterior), rows in alike.items():
        at, variance = [rotation.start + row for row in rows], None
        if has_variance:
            rotated = np.array([variances[row] for row in rows])
            squares = (rotation.back if len(rotation.back) == 1 else rotation.back[rows]) ** 2
            whole.store("principal_variance", at, rotated * squares.sum(axis=2))
            if rank == p:  # A sequence rule knows nothing of the null space.
                variance = times(rotated, squares)
        whole.store("variance", at, variance)
        if has_posterior and variance is None:
            continue  # It selects by its intervals, and here it has none.
        if whole.wanted.fields & (AT_A_LEVEL | {"posterior_variance"}):
            marginals = NORMAL if has_posterior else NO_POSTERIOR
            whole.store_marginals(at, Estimate(whole.values[at], variance, marginals=marginals))


def _is_there(field: Any, row: int) -> bool:
    return field is not None and field[row] is not None
