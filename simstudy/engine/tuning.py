"""Tuning: in each replicate, the candidate with the lowest score is the estimator."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simstudy._numerics.sums import energy
from simstudy.engine.cells import Job, Tuning
from simstudy.engine.drawn import Drawn
from simstudy.engine.estimating import Fitter, NewRows
from simstudy.models.designs import Design, times
from simstudy.models.draws import stream
from simstudy.models.noise import normal
from simstudy.usercode import r
from simstudy.usercode.answers import add_warnings
from simstudy.usercode.estimates import Estimates
from simstudy.validation import Array, InputError

THINNING_DRAWS = 5
FOLDS = 5
# With z like the noise, y + az and y − z/a are independent. The first has 1 + a² times the noise variance.
_ADDED_NOISE = 0.5
_INFLATION = 1 + _ADDED_NOISE**2

TrueLoss = Callable[[Estimates], tuple[Array, dict[int, str]]]


class Split(NamedTuple):
    """Data to fit, and independent responses to score on. `rows` has their design, in a regression."""

    training: Drawn
    responses: Any
    rows: NewRows | None


def tuned(fitter: Fitter, job: Job, fields: Collection[str], new_rows: NewRows | None, loss: TrueLoss) -> Estimates:
    """A replicate in which any candidate fails is a failure. Ties go to the candidate that is listed first."""
    tuning = job.tuning
    assert tuning is not None
    fields = set(fields) - {"chosen"}
    result = fitter.empty(fitter.wanted(job, fields, new_rows))
    if tuning.method == "oracle":
        choices = _by_the_true_loss(fitter, job, tuning, new_rows, loss, result)
    else:
        choices = _held_out_scores(fitter, job, tuning, result).argmin(axis=0)
        for index in np.unique(choices).tolist():
            others = set(np.flatnonzero(choices != index).tolist())
            fit = fitter.fit(job, tuning.candidates[index], fields, new_rows, left_out=others)
            rows = np.flatnonzero(choices == index)
            _add_costs(result, fit, rows)
            result.copy_rows(fit, rows)
    result.fields["chosen"] = [tuning.chosen[index] for index in choices]
    return result


def _by_the_true_loss(
    fitter: Fitter, job: Job, tuning: Tuning, new_rows: NewRows | None, loss: TrueLoss, result: Estimates
) -> Array:
    lowest, choices = np.full(result.count, np.inf), np.zeros(result.count, dtype=int)
    for index, candidate in enumerate(tuning.candidates):
        fit = fitter.fit(job, candidate, result.wanted.fields, new_rows)
        _add_costs(result, fit, np.arange(result.count))
        losses, errors = loss(fit)
        result.errors = errors | result.errors
        better = np.flatnonzero(losses < lowest)
        lowest[better], choices[better] = losses[better], index
        result.copy_rows(fit, better)
    return choices


def _held_out_scores(fitter: Fitter, job: Job, tuning: Tuning, result: Estimates) -> Array:
    """The squared error on the held-out responses, for each candidate and replicate, added over the splits."""
    drawn, timing = fitter.drawn, result.wanted.fields & {"seconds"}
    scores, all_rows = np.zeros((len(tuning.candidates), drawn.count)), np.arange(drawn.count)
    splits = _thinned(drawn, job.offer.block_length) if tuning.method == "thinning" else _folds(drawn)
    for split in splits:
        trainer = Fitter(fitter.sampler, split.training, fitter.context)
        fields = timing | {"intercept_"} if split.rows else timing
        for index, candidate in enumerate(tuning.candidates):
            fit = trainer.fit(job, candidate, fields, split.rows)
            _add_costs(result, fit, all_rows)
            if "noise_var" not in drawn and not fit.predicts and len(fit.errors) < fit.count:
                raise InputError(
                    f"tune_by=cv does not know how {candidate.name} predicts y. If y = Xθ + noise, let your model "
                    "return noise_var. Otherwise return the fitted model, or a function `predict` of new rows"
                )
            scores[index] += _score(fit, split)
    return np.where(np.isnan(scores), np.inf, scores)


def _score(fit: Estimates, split: Split) -> Array:
    if split.rows is None:
        return fit.squared_error(split.responses, None)
    if "X" in split.training.shared:
        predictions = times(fit.means, np.asarray(split.rows(0), np.float64).T)
    else:
        designs = (np.asarray(split.rows(row), np.float64) for row in range(fit.count))
        predictions = np.vstack([times(mean[None], design.T) for mean, design in zip(fit.means, designs)])
    predictions += fit.intercepts[:, None]
    for row, of_a_nonlinear_fit in enumerate(fit.field("predictions") or []):
        if of_a_nonlinear_fit is not None:
            predictions[row] = of_a_nonlinear_fit
    return energy(predictions - split.responses)


def _add_costs(result: Estimates, fit: Estimates, rows: Array) -> None:
    """The time, the failures and the warnings of a call count for the tuned estimator."""
    if result.seconds is not None and fit.seconds is not None:
        result.seconds[rows] += fit.seconds[rows]
    if fit.errors or fit.warnings:
        counted = set(rows.tolist())
        result.errors = {row: error for row, error in fit.errors.items() if row in counted} | result.errors
        add_warnings(result.warnings, {row: text for row, text in fit.warnings.items() if row in counted})


def _thinned(drawn: Drawn, block_length: int) -> Iterator[Split]:
    y, noise_var = drawn.stacked["y"], drawn.shared["noise_var"]
    shared = drawn.shared | {"noise_var": _INFLATION * noise_var}
    rows = (lambda row: drawn.entry("X", row)) if "X" in drawn else None
    for standard in _draws_that_sum_to_zero(drawn, block_length):
        z = standard * np.sqrt(noise_var)
        stacked = {"y": y + _ADDED_NOISE * z}
        if "rss" in drawn.stacked:
            stacked["rss"] = _INFLATION * drawn.stacked["rss"]
        yield Split(replace(drawn, shared=shared, stacked=stacked), y - z / _ADDED_NOISE, rows)


def _draws_that_sum_to_zero(drawn: Drawn, block_length: int) -> Iterator[Array]:
    """Each is standard normal. Since they sum to zero, most of their own noise cancels in the sum of the scores."""
    total = np.zeros(drawn.stacked["y"].shape)
    for left in range(THINNING_DRAWS, 1, -1):
        # Its law given the draws so far, and given that the `left` draws to come must make up their total.
        sd = math.sqrt(THINNING_DRAWS / (THINNING_DRAWS - 1) * (left - 1) / left)
        z = sd * _standard_normals(("thinning", *drawn.key, left), drawn, block_length) - total / left
        total += z
        yield z
    yield -total


def _standard_normals(key: tuple[Any, ...], drawn: Drawn, block_length: int) -> Array:
    """Shaped like y. As with the noise, each block has a stream that is read row by row."""
    first, last, parts = drawn.first, drawn.first + drawn.count, []
    for block in range(first // block_length, math.ceil(last / block_length)):
        top = block * block_length
        values = normal(stream(*key, block), (min(last - top, block_length), drawn.stacked["y"].shape[1]))
        parts.append(values[max(first - top, 0) :])
    return np.vstack(parts) if len(parts) > 1 else parts[0]


def _folds(drawn: Drawn) -> Iterator[Split]:
    """Fold k holds out every fifth row from row k on, so a sorted design is covered evenly."""
    y = np.asarray(drawn.stacked["y"], np.float64)
    for fold in range(FOLDS):
        held_out = np.arange(y.shape[1]) % FOLDS == fold
        yield Split(_with_only(drawn, y, ~held_out), y[:, held_out], partial(_design_rows, drawn, held_out))


def _design_rows(drawn: Drawn, rows: Array, replicate: int) -> Any:
    return _entry_for(rows, "X", drawn.entry("X", replicate))


def _with_only(drawn: Drawn, y: Array, rows: Array) -> Drawn:
    shared = {name: _entry_for(rows, name, value) for name, value in drawn.shared.items()}
    listed = {name: [_entry_for(rows, name, value) for value in values] for name, values in drawn.listed.items()}
    designs = [Design(matrix) for matrix in listed.get("X") or [shared["X"]]]
    return replace(drawn, shared=shared, listed=listed, stacked={"y": y[:, rows]}, designs=designs)


def _entry_for(rows: Array, name: str, value: Any) -> Any:
    """An entry of a regression, for just these of its rows."""
    if name == "n" and np.ndim(value) == 0 and value == len(rows):
        return int(rows.sum())
    if name == "X" or (name == "noise_var" and np.size(value) > 1):
        value = r.for_python(value)
        return np.asarray(value)[rows] if isinstance(value, list) else value[rows]
    return value
