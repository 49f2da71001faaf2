"""Which estimators and metrics can run on a cell."""

from typing import Any

from simstudy.checks import InputError
from simstudy.components.catalogue import Component
from simstudy.models.draws import Model

_ALWAYS_DRAWN = {"y", "rng", "theta", "counts", "p"}


def _arguments(estimator: Component, model: Model) -> dict[str, Any]:
    """What the estimator will be called with, with stand-ins for the arrays that are not drawn yet."""
    drawn = {"theta": ..., "rss": ... if "residual_df" in model.facts else None, "residual_df": 0}
    return {**drawn, **model.facts, **estimator.params, "p": model.key.p, "head": model.key.head}


def reason_to_skip(estimator: Component, model: Model) -> str | None:
    """Why the estimator does not apply to the cell, if it does not."""
    given = {*_ALWAYS_DRAWN, *model.facts, *estimator.params, *(["rss"] if "residual_df" in model.facts else [])}
    if missing := sorted(estimator.interface.required - given):
        if {"rss", "residual_df"} & set(missing):
            return "needs a residual sum of squares (rss), which this signal does not have"
        settable = " and ".join(f"estimator.{name}" for name in missing)
        return f"needs {' and '.join(missing)}, which this signal does not define; set {settable}"
    if not estimator.built_in:
        return None
    function: Any = estimator.code.function
    if getattr(function, "equal_variances", False) and "d" in model.facts:
        return "needs the same noise variance in every coordinate"
    return function.unmet(_arguments(estimator, model)) if getattr(function, "unmet", None) else None


def require_exact_when_pooled(kind: str, component: Component, model: Model) -> None:
    reason = None
    if not component.interface.takes("counts"):
        reason = "it reads single coordinates (it takes no `counts`)"
    elif component.built_in and (check := getattr(component.code.function, "not_pooled", None)):
        reason = check(_arguments(component, model))
    if reason:
        raise InputError(f"tail=pooled is not exact for the {kind} {component.name}: {reason}")


def form(estimator: Component) -> str:
    """`printed` or `repaired` for a theorem's estimator, and otherwise empty."""
    describe = getattr(estimator.code.function, "form", None) if estimator.built_in else None
    return describe(estimator.params) if describe else ""
