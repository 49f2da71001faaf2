"""Which estimators and metrics can run on a cell."""

import math
from typing import Any

from simstudy.engine.batches import through_svd
from simstudy.engine.cells import Cell, Offer
from simstudy.usercode.catalogue import Component
from simstudy.validation import InputError

_SETTABLE = {"s", "R", "beta", "radius"}


def _hook(component: Component, name: str) -> Any:
    """One of the questions that `@estimator` lets our functions answer."""
    return getattr(getattr(component.code, "function", None), name, None)


def _arguments(component: Component, entries: dict[str, Any], offer: Offer) -> dict[str, Any]:
    """What it will be called with, with shapes for the arrays that are not drawn yet."""
    return {"rss": None, "residual_df": 0, **entries, **component.params, "head": offer.head}


def _entries(estimator: Component, cell: Cell, offer: Offer) -> dict[str, Any] | str:
    """What the estimator is offered, or why a sequence rule has nothing to work on."""
    entries, size = dict(offer.entries), math.prod(offer.shape)
    y = entries["y"] if isinstance(entries["y"], tuple) else ()
    if through_svd(estimator, entries, cell.signal is None):
        if len(y) != 1 or entries["X"] != (*y, size):
            return "needs X with a row for each entry of y and a column for each of theta"
        rank = len(cell.design.svd[1]) if cell.design else min(*y, size)
        kept = {name: entries[name] for name in ("noise_var", *_SETTABLE) if name in entries}
        residuals = {"rss": (), "residual_df": y[0] - rank} if y[0] > rank else {}
        return kept | residuals | {"p": rank, "n": y[0]} | dict.fromkeys(("y", "theta", "d"), (rank,))
    if estimator.code.trusted and y != offer.shape:
        return "needs y with the shape of theta, or a design X"
    return entries | ({"p": size} if estimator.code.trusted else {})


def reason_to_skip(estimator: Component, cell: Cell, offer: Offer) -> str | None:
    """Why the estimator does not apply to the cell, if it does not."""
    entries = _entries(estimator, cell, offer)
    if isinstance(entries, str):
        return f"{entries}. The model offers {offer}"
    missing = estimator.interface.bind(estimator.params, {*entries, "rng", "counts"}, cell.signal is not None)[1]
    if {"rss", "residual_df"} & set(missing):
        return f"needs a residual sum of squares (rss), which this model does not have. It offers {offer}"
    if missing:
        settable = " and ".join(f"estimator.{name}" for name in missing if name in _SETTABLE or name not in _FIXED)
        remedy = f"; set {settable}" * bool(settable)
        return f"needs {' and '.join(missing)}, which this model does not define{remedy}. It offers {offer}"
    if estimator.interface.equal_variances and offer.unequal:
        return "needs the same noise variance in every coordinate"
    unmet = _hook(estimator, "unmet")
    return unmet(_arguments(estimator, entries, offer)) if unmet else None


_FIXED = {"X", "y", "noise_var", "p", "n", "d", "prior_var", "per_group"}


def require_exact_when_pooled(kind: str, component: Component, offer: Offer) -> None:
    reason = None
    if not component.interface.takes("counts"):
        reason = "it reads single coordinates (it takes no `counts`)"
    elif not_pooled := _hook(component, "not_pooled"):
        reason = not_pooled(_arguments(component, dict(offer.entries), offer))
    if reason:
        raise InputError(f"tail=pooled is not exact for the {kind} {component.name}: {reason}")


def obstacle_to_controls(cell: Cell) -> str | None:
    """Why control variates cannot be used on the cell, if they cannot."""
    if cell.noise is None or "design" in cell.model.params:
        return f"model={cell.model.name}: they follow each coordinate's own noise, and so need y = θ + ε"
    if not cell.noise.code.trusted:
        return f"noise={cell.noise.name}: their exact means are known only under the built-in noise laws"
    return "tail=pooled: it does not draw the noise of each coordinate" if cell.tail == "pooled" else None


def form(estimator: Component) -> str:
    """`printed` or `repaired` for a theorem's estimator, and otherwise empty."""
    describe = _hook(estimator, "form")
    return describe(estimator.params) if describe else ""
