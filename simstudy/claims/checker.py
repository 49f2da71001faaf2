"""Checking each of some claims, on one store."""

import functools
import math
import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from simstudy.claims.bounds import check_bound
from simstudy.claims.budget import WorkBudget
from simstudy.claims.classes import listed
from simstudy.claims.findings import Finding
from simstudy.claims.measuring import Simulator, UnmeasuredError
from simstudy.claims.statements import Bound, Claim, read_bound
from simstudy.config.settings import Settings
from simstudy.validation import InputError


class Checked(NamedTuple):
    claim: Claim
    finding: Finding
    estimator: str = ""  # Its label, for a rate claim.
    bound: Bound | None = None


class _Pending(NamedTuple):
    claim: Claim
    run: Callable[[], Finding]
    estimator: str = ""
    bound: Bound | None = None


def check_claims(simulator: Simulator, claims: Sequence[Claim], given: Settings, seconds: float) -> list[Checked]:
    """`given` has the keys `estimator` and `estimator.KEY` that replace a claim's own. `seconds` is for each claim."""
    # Every claim is read before any is checked, so that a mistake costs no work.
    pending = [check for claim in claims for check in _prepared(simulator, claim, given, seconds)]
    simulator.open_store()
    results = []
    for number, (claim, run, estimator, bound) in enumerate(pending, 1):
        _say(f"checking {', '.join(filter(None, [claim.name, claim.form, estimator]))} ({number} of {len(pending)})")
        try:
            finding = run()
        except UnmeasuredError as error:
            finding = Finding("inconclusive", str(error))
        results.append(Checked(claim, finding, estimator, bound))
        simulator.release()
    return results


def _say(text: str) -> None:
    print(f"simstudy: {text}", file=sys.stderr, flush=True)


def _prepared(simulator: Simulator, claim: Claim, given: Settings, seconds: float) -> list[_Pending]:
    """One check for each of the claim's estimators."""
    if claim.target:
        return [_Pending(claim, functools.partial(pkgutil.resolve_name(claim.target), simulator, **claim.keys))]
    try:
        bound = read_bound(_with_functions_named(simulator, claim.keys))
        if not (claim.keys.get("estimator") or "estimator" in given):
            raise InputError("a claim needs `estimator`")
        cell = bound.kind.cell(bound.start, bound.kind.shapes[0]) | bound.settings | {"metrics": bound.quantity.metrics}
        estimators = simulator.estimators(cell, bound.estimator, given)
        if bound.rate.depends_on_theta and simulator.plan(cell | next(iter(estimators.values()))).job.offer.random:
            raise InputError("the rate depends on θ, so the signal must not draw θ at random")
    except InputError as error:
        raise InputError(f"{claim.name}: {error}") from None

    def run(estimator: dict[str, Any]) -> Finding:
        allowed = seconds if claim.is_timed else math.inf
        budget = WorkBudget(simulator.replicates, allowed, lambda text: _say(f"  {text}"), bound.constant is not None)
        return check_bound(simulator, bound, estimator, budget)

    return [_Pending(claim, functools.partial(run, keys), label, bound) for label, keys in estimators.items()]


def _with_functions_named(simulator: Simulator, keys: Mapping[str, Any]) -> dict[str, Any]:
    named = dict(keys)
    for group in ("estimator", "metric"):
        if group in keys:
            named[group] = [simulator.named(group, choice) for choice in listed(keys[group])]
    if isinstance(own := keys.get("class"), Mapping):
        named["class"] = {**own, "signal": simulator.named("signal", own.get("signal"))}
    return named
