"""Filling a function's parameters from what is on offer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simstudy.engine.cells import Job, site
from simstudy.engine.drawn import Drawn
from simstudy.usercode.call_request import Call
from simstudy.usercode.component import Component
from simstudy.validation import InputError

ALWAYS_OFFERED = ("rng", "theta", "level")  # To estimators and metrics.
_SHAPED_LIKE_THETA = ("estimate", "theta", "variance", "lower", "upper", "selected", "covered", "previous_error")


def cell_arguments(
    group: str, component: Component, offered: Mapping[str, Any], keys: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments of a model, a signal or a noise law, but for `rng`."""
    sources, missing = component.interface.bind(keys, {*offered, "rng"})
    if missing:
        raise InputError(
            f"{group} {component.name} needs a value for {group}.{missing[0]}. If that is the dimension, name it p"
        )
    return {**keys, **{name: offered[source] for name, source in sources.items() if source != "rng"}}


@dataclass(frozen=True)
class Scope:
    """All that an estimator or a metric may ask for: the draws, and for a metric the `fields` of the estimate."""

    job: Job
    drawn: Drawn
    fields: Mapping[str, Any] = field(default_factory=dict)

    def __contains__(self, name: object) -> bool:
        return name in self.drawn or name in self.fields or name in ALWAYS_OFFERED

    def request(self, component: Component) -> tuple[Call, list[str]]:
        """The call, and the required parameters for which there is nothing."""
        drawn = self.drawn
        sources, missing = component.interface.bind(component.params, self, drawn.from_our_model)
        key = "own", component.name, *drawn.key
        request = Call(component, site(self.job.id, component), drawn.first, key, dict(component.params))
        request.clean, request.needed, skip = drawn.from_our_model, drawn.needed, set(drawn.errors)
        if "counts" in missing and "y" in drawn.stacked:
            missing.remove("counts")
            request.stacked["counts"] = np.ones((drawn.count, *drawn.shape))
        for name, source in sources.items():
            request.shared.pop(name, None)
            if source in self.fields or source in drawn.stacked or source == "theta":
                values = _without_gaps(self._stacked(source), skip)
                request.stacked[name] = self._shaped(values, source, component)
            elif source in drawn.listed:
                request.listed[name] = drawn.listed[source]
            elif source != "rng":
                request.shared[name] = drawn.shared.get(source, self.job.level)
        request.skip = skip
        return request, missing

    def _stacked(self, source: str) -> Any:
        if source in self.fields:
            return self.fields[source]
        return self.drawn.theta if source == "theta" else self.drawn.stacked[source]

    def _shaped(self, values: Any, source: str, component: Component) -> Any:
        """Where θ is not a vector, our functions see it as one, and a user's see its own shape."""
        drawn = self.drawn
        if len(drawn.shape) == 1:
            return values
        if component.is_ours and source in (*_SHAPED_LIKE_THETA, "y"):
            return np.reshape(values, (drawn.count, -1))
        if source in _SHAPED_LIKE_THETA:
            return np.reshape(values, (drawn.count, *drawn.shape))
        return values


def _without_gaps(values: Any, skip: set[int]) -> Any:
    """Rows that lack the value join `skip`, and are filled from another so that a batch keeps its shape."""
    if not isinstance(values, list):
        return values
    lacking = [row for row, value in enumerate(values) if value is None]
    if not lacking:
        return values
    skip.update(lacking)
    present = next((value for value in values if value is not None), None)
    return [present if value is None else value for value in values]
