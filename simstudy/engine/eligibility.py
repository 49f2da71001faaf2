"""Which estimators, metrics and methods can run on a cell."""

import math
from collections.abc import Mapping
from typing import Any

from simstudy.engine.canonical import runs_through_svd
from simstudy.engine.cells import Cell, Offer, TuningMethod
from simstudy.engine.scope import ALWAYS_OFFERED
from simstudy.engine.tuning import FOLDS
from simstudy.usercode.arguments import OVERRIDABLE, SD_NAMES, VARIANCE_NAMES, Binding
from simstudy.usercode.component import Component
from simstudy.validation import InputError

_NEVER_KEYS = {"X", "y", "noise_var", "p", "n", "d", "prior_var", "per_group"}


def hook(component: Component, name: str) -> Any:
    """One of the questions that `@estimator` lets our functions answer, or None."""
    return getattr(component.our_function, name, None)


def hook_arguments(component: Component, entries: Mapping[str, Any], offer: Offer) -> dict[str, Any]:
    """What it will be called with, with shapes for the arrays that are not drawn yet."""
    return {"rss": None, "residual_df": 0, **entries, **component.params, "head": offer.head}


def entries_for(estimator: Component, cell: Cell, offer: Offer) -> Mapping[str, Any]:
    """What the estimator is offered, as in an Offer."""
    size = math.prod(offer.shape)
    if not runs_through_svd(estimator, cell, offer.entries):
        return {**offer.entries, "p": size} if estimator.is_ours else offer.entries
    (rows,) = offer.entries["y"]
    rank = len(cell.design.svd[1]) if cell.design else min(rows, size)
    entries = {name: offer.entries[name] for name in ("noise_var", *sorted(OVERRIDABLE)) if name in offer.entries}
    if rows > rank:
        entries |= {"rss": (), "residual_df": rows - rank}
    return entries | {"p": rank, "n": rows} | dict.fromkeys(("y", "theta", "d"), (rank,))


def binding_of(estimator: Component, cell: Cell, offer: Offer) -> Binding:
    offered = {*entries_for(estimator, cell, offer), *ALWAYS_OFFERED, "counts"}
    return estimator.interface.bind(estimator.params, offered, our_model=not cell.has_users_model)


def reason_to_skip(estimator: Component, cell: Cell, offer: Offer) -> str | None:
    """Why the estimator does not apply to the cell, if it does not."""
    if misfit := _misfit_of_shapes(estimator, cell, offer):
        return f"{misfit}. The model offers {offer}"
    if missing := binding_of(estimator, cell, offer).missing:
        return f"{_lack(estimator, missing)}. The model offers {offer}"
    if estimator.interface.equal_variances and offer.unequal:
        return "needs the same noise variance in every coordinate"
    if unmet := hook(estimator, "unmet"):
        return unmet(hook_arguments(estimator, entries_for(estimator, cell, offer), offer))  # type: ignore[no-any-return]
    return None


def _has_a_design(offer: Offer) -> bool:
    y = offer.shape_of("y")
    return len(y) == 1 and offer.shape_of("X") == (*y, math.prod(offer.shape))


def _misfit_of_shapes(estimator: Component, cell: Cell, offer: Offer) -> str | None:
    if runs_through_svd(estimator, cell, offer.entries):
        if not _has_a_design(offer):
            return "needs X with a row for each entry of y and a column for each of theta"
    elif estimator.is_ours and offer.shape_of("y") != offer.shape:
        return "needs y with the shape of theta, or a design X"
    return None


def _lack(estimator: Component, missing: list[str]) -> str:
    """What is missing, with the remedy for each way to read it."""
    if {"rss", "residual_df"} & set(missing):
        return "needs a residual sum of squares (rss), which this model does not have"
    text = f"needs {' and '.join(missing)}, which this model does not define"
    if keys := [name for name in missing if name not in _NEVER_KEYS]:
        text += f". For a value of your own, set {' and '.join(f'estimator.{name}=VALUE' for name in keys)}"
    interface = estimator.interface
    if not estimator.is_ours and "noise_var" not in (*interface.asks, *interface.aliases.values()):
        for name in keys:
            if name in interface.parameters[1:2] or SD_NAMES.fullmatch(name) or VARIANCE_NAMES.fullmatch(name):
                return f"{text}. For the noise, rename {name} to noise_var, which is a variance"
    if "x" in missing:
        return f"{text}. For the design, rename x to X"
    return text


def require_exact_when_pooled(kind: str, component: Component, offer: Offer) -> None:
    reason = None
    if not component.interface.takes("counts"):
        reason = "it reads single coordinates (it takes no `counts`)"
    elif not_pooled := hook(component, "not_pooled"):
        reason = not_pooled(hook_arguments(component, offer.entries, offer))
    if reason:
        raise InputError(f"tail=pooled is not exact for the {kind} {component.name}: {reason}")


def require_new_rows(measure: Component, cell: Cell) -> None:
    if measure.interface.takes("new_row_error") and not cell.is_our_regression:
        raise InputError(f"{measure.name} needs model=regression, which can draw a new row")


def require_valid_tuning(method: TuningMethod, estimator: Component, cell: Cell, offer: Offer) -> None:
    if method == "thinning" and not (offer.independent_gaussian and cell.tail == "full"):
        if cell.noise is None:
            obstacle = f"the noise of model={cell.model.name} is unknown"
        elif cell.tail == "pooled":
            obstacle = "tail=pooled does not draw each coordinate"
        else:
            obstacle = f"noise={cell.noise.name} is not known to be that"
        others = "tune_by=cv or tune_by=oracle" if _has_a_design(offer) else "tune_by=oracle"
        raise InputError(f"tune_by=thinning needs independent Gaussian noise, and {obstacle}. Use {others}")
    if method == "cv":
        _require_rows_can_be_held_out(estimator, cell, offer)


def _require_rows_can_be_held_out(estimator: Component, cell: Cell, offer: Offer) -> None:
    if not _has_a_design(offer):
        raise InputError("tune_by=cv needs a design X whose rows can be held out. Use tune_by=thinning")
    (rows,) = offer.entries["y"]
    if rows < FOLDS:
        raise InputError(f"tune_by=cv needs at least {FOLDS} rows, and the design has {rows}")
    if runs_through_svd(estimator, cell, offer.entries):
        return
    for source in binding_of(estimator, cell, offer).sources.values():
        if source not in ("X", "y", "noise_var", "theta") and offer.shape_of(source)[:1] == (rows,):
            raise InputError(
                f"tune_by=cv holds out rows of X, y and noise_var alone, and {estimator.name} also takes {source}"
            )


def obstacle_to_controls(cell: Cell) -> str | None:
    """Why control variates cannot be used on the cell, if they cannot."""
    if cell.noise is None or cell.is_our_regression:
        return f"model={cell.model.name}: they follow each coordinate's own noise, and so need y = θ + ε"
    if not cell.noise.is_ours:
        return f"noise={cell.noise.name}: their exact means are known only under the built-in noise laws"
    if cell.tail == "pooled":
        return "tail=pooled: it does not draw the noise of each coordinate"
    return None


def form(estimator: Component) -> str:
    """`printed` or `repaired` for a theorem's estimator, and otherwise empty."""
    describe = hook(estimator, "form")
    return describe(estimator.params) if describe else ""
