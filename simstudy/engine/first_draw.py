"""Finding out what a cell offers. Where a user's code makes the data, a worker draws one replicate to see."""

import hashlib
import math
import numbers
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from simstudy.engine.cells import Cell, Offer
from simstudy.engine.sampling import SignalInNoise, UsersModel
from simstudy.results.reliability import tail_shape
from simstudy.usercode import isolation
from simstudy.usercode.calling import Context
from simstudy.validation import Array, InputError

_MOST_TRIES = 40
_MOST_DEATHS = 8
_PATIENCE = 10
_checked_noise: dict[tuple[Any, ...], bool] = {}  # Whether its tails are heavy.


def isolated(cell: Cell, run: str, timeout: float | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments, context)`, in a worker if the cell has a user's code. Calls that kill it are failures."""
    context, codes = Context(fatal={}), [each.code for each in cell.components]
    if all(code.trusted for code in codes) or not all(code.portable for code in codes):
        return function(*arguments, context)
    names = " or ".join(each.name for each in cell.components if not each.code.trusted)
    for _ in range(_MOST_DEATHS):
        outcome = isolation.attempt(run, function, *arguments, context, timeout=timeout, patience=_PATIENCE)
        if isinstance(outcome, isolation.Stalled):
            print(f"simstudy: waiting for replicate {outcome.place.first} of {names}", file=sys.stderr)
            outcome = isolation.revisit(outcome.ticket, patience=math.inf)
        if not isinstance(outcome, isolation.Death):
            return outcome
        context.fatal = {**context.fatal, outcome.place: outcome.cause}
    raise InputError(f"{names} cannot be drawn: {outcome.cause}, {_MOST_DEATHS} times over")


def survey(cell: Cell, run: str, timeout: float | None) -> Offer:
    return isolated(cell, run, timeout, _signal_in_noise if cell.signal else _users_model, cell)  # type: ignore[no-any-return]


def _first_success(who: str, draw: Callable[[int], Any]) -> Any:
    errors: list[str] = []
    for replicate in range(_MOST_TRIES):
        if not (answers := draw(replicate)).errors:
            return answers
        errors += answers.errors.values()
    raise InputError(f"{who} failed in each of its first {_MOST_TRIES} replicates: {errors[0]}")


def _sample(*values: Any) -> str:
    """A hash of the numbers, to seven digits, so that another processor's last bits seldom change it."""
    hashed = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray | numbers.Real) and np.asarray(value).dtype.kind in "fiub":
            fractions, powers = np.frexp(np.asarray(value, np.float64))
            hashed.update(np.asarray(fractions, np.float32).tobytes() + np.asarray(powers).tobytes())
    return hashed.hexdigest()[:20] if values else ""


def _described(entries: Mapping[str, Any]) -> dict[str, Any]:
    def shape(value: Any) -> Any:
        try:
            return tuple(np.shape(value))
        except ValueError:  # A ragged list.
            return (len(value),)

    return {name: value if isinstance(value, numbers.Real) else shape(value) for name, value in entries.items()}


def _signal_in_noise(cell: Cell, context: Context) -> Offer:
    sampler = SignalInNoise(cell, context)
    model, signal, law, samples = sampler.model, sampler.signal, sampler.law, []
    if sampler.theta_is_drawn_by_user:
        who = f"signal {signal.name}, at p={cell.p},"
        samples.append(_first_success(who, lambda index: sampler.users_thetas(index, 1, context)).values)
    elif not signal.code.trusted:
        samples.append(model.amplitudes)
    heavy = law.name == "student_t" and law.params.get("df", 5) <= 4
    if not law.code.trusted:
        samples.append(_first_success(f"noise {law.name}", lambda index: sampler.users_noise(index, 1, context)).values)
        if (key := (law.identity, sampler.length)) not in _checked_noise:
            answers = sampler.users_noise(0, min(max(10**5 // sampler.length, 8), 2000), context)
            values = np.delete(answers.values, list(answers.errors), axis=0)
            _require_unit_variance(law.name, values)
            _checked_noise[key] = values.size > 1000 and tail_shape(np.square(values).ravel()) > 0.55
        heavy = _checked_noise[key]
    entries = {"theta": (cell.p,), "y": (sampler.length,), **_described(sampler.facts)}
    rows, bounds = sampler.layout.rows, {}
    if rows:
        entries["X"] = rows, cell.p
    else:
        entries |= {"rss": ()} if "residual_df" in entries else {}
        bounds = {"oracle_risk": None if sampler.theta_is_drawn_by_user else model.oracle_risk(), **sampler.bounds}
    sharing = model.key if law.code.trusted and not rows else cell.id
    unequal = np.ndim(sampler.facts["noise_var"]) > 0
    sizes = sampler.width, sampler.block_length
    random = model.random or sampler.theta_is_drawn_by_user
    return Offer(entries, (cell.p,), *sizes, sharing, model.key.head, unequal, bounds, _sample(*samples), random, heavy)


def _require_unit_variance(name: str, values: Array) -> None:
    """Estimators are told λ, so noise on another scale would wrong them all. Heavy tails leave the question open."""
    if len(values) < 8:
        return
    with np.errstate(all="ignore"):
        squares = (values**2).mean(axis=1)
        mean, se = squares.mean(), squares.std(ddof=1) / math.sqrt(len(squares))
        off_scale = abs(mean - 1) > max(0.1, 6 * se) and (mean > 1 or not (values**4).mean() > 30 * mean**2)
        centre, centre_se = values.mean(), values.mean(axis=1).std(ddof=1) / math.sqrt(len(values))
        if off_scale or abs(centre) > max(0.05, 8 * centre_se):
            raise InputError(
                f"noise {name} has mean {centre:.2g} ± {centre_se:.2g} and mean square {mean:.3g} ± {se:.2g}. It must "
                "have mean 0 and variance 1, which noise.sigma then scales. For any other noise, write a model"
            )


def _users_model(cell: Cell, context: Context) -> Offer:
    sampler = UsersModel(cell)
    answers = _first_success(f"model {cell.model.name}", lambda index: sampler.answers(index, 1, context))
    returned, shape = answers.entries[0], answers.shape
    declared = {key: value for key, value in cell.model.params.items() if key in ("s", "R")}
    entries = {"theta": shape, **_described({"p": cell.p or math.prod(shape)} | declared | returned)}
    y, X, noise_var = (each if isinstance(each := entries.get(name), tuple) else () for name in ("y", "X", "noise_var"))
    width = sum(math.prod(each) if isinstance(each, tuple) else 1 for each in entries.values())
    unequal = noise_var != () and np.ptp(np.asarray(returned["noise_var"])) > 0
    sample = _sample(answers.values, *returned.values())
    offer = Offer(entries, shape, width, max(1, min(512, 2**20 // width)), cell.id, None, bool(unequal), {}, sample)
    if (
        not math.prod(shape)
        or (len(X) == 2 and len(y) == 1 and X[0] != y[0])
        or (len(noise_var) == len(y) == 1 and noise_var not in (y, shape, (1,)))
    ):
        raise InputError(f"the shapes of model {cell.model.name} disagree: it offers {offer}")
    return offer
