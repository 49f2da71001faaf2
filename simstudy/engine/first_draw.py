"""Finding out what a cell offers. Where a user's code makes the data, a worker draws one replicate to see."""

import hashlib
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from simstudy.engine.cells import Cell, Offer
from simstudy.engine.progress import say
from simstudy.engine.signal_in_noise import UsersVectors, signal_in_noise
from simstudy.engine.users_model import declared_entries, model_answers
from simstudy.engine.venues import Venue
from simstudy.results.reliability import tail_shape
from simstudy.usercode import isolation
from simstudy.usercode.call_request import Context
from simstudy.usercode.worker_process import Death, Stalled
from simstudy.validation import Array, InputError

_MOST_TRIES = 40
_MOST_DEATHS = 8
_PATIENCE_SECONDS = 10
_NOISE_VALUES_CHECKED = 10**5
_HEAVY_TAIL_SHAPE = 0.55  # Past 0.5, a generalised Pareto law has no variance.
_is_heavy: dict[tuple[str, int], bool] = {}  # Users' noise laws that have been checked, by identity and length.


def isolated(cell: Cell, run: str, timeout: float | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments, context)`, where the cell's code runs. Calls that kill a worker become failures."""
    context = Context(fatal={})
    if cell.venue is not Venue.OWN_PROCESS:
        return function(*arguments, context)
    names = " or ".join(component.name for component in cell.components if not component.is_ours)
    for _ in range(_MOST_DEATHS):
        outcome = isolation.attempt(run, function, *arguments, context, timeout=timeout, patience=_PATIENCE_SECONDS)
        if isinstance(outcome, Stalled):
            say(f"waiting for replicate {outcome.place.first} of {names}")
            outcome = isolation.resume(outcome.ticket)
        if not isinstance(outcome, Death):
            return outcome
        context.fatal = {**context.fatal, outcome.place: outcome.cause}
    raise InputError(f"{names} cannot be drawn: {outcome.cause}, {_MOST_DEATHS} times over")


def offer_of(cell: Cell, run: str, timeout: float | None) -> Offer:
    look = _offer_of_a_users_model if cell.has_users_model else _offer_of_signal_in_noise
    return isolated(cell, run, timeout, look, cell)  # type: ignore[no-any-return]


def _first_success(who: str, draw: Callable[[int], Any]) -> Any:
    errors: list[str] = []
    for replicate in range(_MOST_TRIES):
        answers = draw(replicate)
        if not answers.errors:
            return answers
        errors += answers.errors.values()
    raise InputError(f"{who} failed in each of its first {_MOST_TRIES} replicates: {errors[0]}")


def _first_vector(who: str, vectors: UsersVectors, context: Context) -> Array:
    return _first_success(who, lambda replicate: vectors.draw(replicate, 1, context)).values  # type: ignore[no-any-return]


def _hash_of(*values: Any) -> str:
    """A hash of the numbers, to seven digits, so that another processor's last bits seldom change it."""
    if not values:
        return ""
    hashed = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray | numbers.Real) and np.asarray(value).dtype.kind in "fiub":
            fractions, powers = np.frexp(np.asarray(value, np.float64))
            hashed.update(np.asarray(fractions, np.float32).tobytes() + np.asarray(powers).tobytes())
    return hashed.hexdigest()[:20]


def _numbers_and_shapes(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value if isinstance(value, numbers.Real) else _shape(value) for name, value in entries.items()}


def _shape(value: Any) -> tuple[int, ...]:
    try:
        return tuple(np.shape(value))
    except ValueError:  # A ragged list.
        return (len(value),)


def _offer_of_signal_in_noise(cell: Cell, context: Context) -> Offer:
    assert cell.signal is not None
    sampler = signal_in_noise(cell, context)
    model, noise, samples = sampler.model, sampler.noise, []
    if sampler.users_thetas:
        samples.append(_first_vector(f"signal {cell.signal.name}, at p={cell.p},", sampler.users_thetas, context))
    elif not cell.signal.is_ours:
        samples.append(model.amplitudes)
    heavy = not noise.squares_have_variance
    if sampler.users_noise:
        who = f"noise {sampler.users_noise.request.component.name}"
        samples.append(_first_vector(who, sampler.users_noise, context))
        heavy = _checked_for_heavy_tails(sampler.users_noise, context)
    entries = {"theta": (cell.p,), "y": (sampler.length,), **_numbers_and_shapes(sampler.facts)}
    bounds = {}
    if sampler.layout.rows:
        entries["X"] = sampler.layout.rows, cell.p
    else:
        if "residual_df" in entries:
            entries["rss"] = ()
        bounds = {"oracle_risk": None if sampler.users_thetas else model.oracle_risk(), **sampler.bounds}
    unequal = np.ndim(sampler.facts["noise_var"]) > 0
    return Offer(
        entries,
        shape=(cell.p,),
        width=sampler.width,
        block_length=sampler.block_length,
        sharing=cell.id if sampler.users_noise or sampler.layout.rows else model.key,
        noise_var=None if unequal else sampler.facts["noise_var"],
        head=model.key.head,
        unequal=unequal,
        bounds=bounds,
        sample=_hash_of(*samples),
        random=model.random or sampler.users_thetas is not None,
        heavy=heavy,
        independent_gaussian=noise.law == "gaussian",
    )


def _checked_for_heavy_tails(noise: UsersVectors, context: Context) -> bool:
    """Whether the squares of a user's noise seem to have no variance. Noise on the wrong scale is refused."""
    law = noise.request.component
    key = law.identity, noise.length
    if key not in _is_heavy:
        answers = noise.draw(0, min(max(_NOISE_VALUES_CHECKED // noise.length, 8), 2000), context)
        values = np.delete(answers.values, list(answers.errors), axis=0)
        _require_unit_variance(law.name, values)
        _is_heavy[key] = values.size > 1000 and tail_shape(np.square(values).ravel()) > _HEAVY_TAIL_SHAPE
    return _is_heavy[key]


def _require_unit_variance(name: str, values: Array) -> None:
    """Estimators are told λ, so noise on another scale would wrong them all. Heavy tails leave the question open."""
    if len(values) < 8:
        return
    with np.errstate(all="ignore"):
        square, square_se = _mean_and_se_by_rows(values**2)
        centre, centre_se = _mean_and_se_by_rows(values)
        # With heavy tails a sample's mean square usually falls short of the law's.
        may_fall_short = square < 1 and (values**4).mean() > 30 * square**2
        is_off_scale = abs(square - 1) > max(0.1, 6 * square_se) and not may_fall_short
    if is_off_scale or abs(centre) > max(0.05, 8 * centre_se):
        raise InputError(
            f"noise {name} has mean {centre:.2g} ± {centre_se:.2g} and mean square {square:.3g} ± {square_se:.2g}. It "
            "must have mean 0 and variance 1, which noise.sigma then scales. For any other noise, write a model"
        )


def _mean_and_se_by_rows(values: Array) -> tuple[float, float]:
    means = values.mean(axis=1)
    return means.mean(), means.std(ddof=1) / math.sqrt(len(means))


def _offer_of_a_users_model(cell: Cell, context: Context) -> Offer:
    answers = _first_success(f"model {cell.model.name}", lambda index: model_answers(cell, index, 1, None, context))
    returned, shape = answers.entries[0], answers.shape
    entries = {"theta": shape, **_numbers_and_shapes(declared_entries(cell, shape) | returned)}
    width = sum(math.prod(entry) if isinstance(entry, tuple) else 1 for entry in entries.values())
    variances: Any = np.unique(returned["noise_var"]) if returned.get("noise_var") is not None else []
    offer = Offer(
        entries,
        shape,
        width,
        block_length=max(1, min(512, 2**20 // width)),
        sharing=cell.id,
        noise_var=float(variances[0]) if len(variances) == 1 else None,
        unequal=len(variances) > 1,
        sample=_hash_of(answers.values, *returned.values()),
    )
    if not _shapes_agree(offer):
        raise InputError(f"the shapes of model {cell.model.name} disagree: it offers {offer}")
    return offer


def _shapes_agree(offer: Offer) -> bool:
    y, X, noise_var = (offer.shape_of(name) for name in ("y", "X", "noise_var"))
    if not math.prod(offer.shape):
        return False
    if len(X) == 2 and len(y) == 1 and X[0] != y[0]:
        return False
    return not (len(noise_var) == len(y) == 1 and noise_var not in (y, offer.shape, (1,)))
