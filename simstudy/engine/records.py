"""The stored description of one row of a summary. It is plain data, so loading it runs no code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass
class Record:
    cell: dict[str, Any]
    estimator: dict[str, Any]
    label: str
    form: str
    draws: str  # Records that have this in common saw the same data.
    series: str
    columns: dict[str, str]  # The stored name of the loss and of each metric.
    code: dict[str, str]
    bounds: dict[str, float | None]
    replicates: int  # Under a precision target, the count reached so far.
    precision: float | None
    max_replicates: int

    RESERVED_NAMES: ClassVar = {
        *("label", "form", "series", "replicate", "failures", "loss", "error", "risk", "risk_se", "precision_met"),
        *("oracle_risk", "rate", "rate_theorem23", "risk_over_rate", "risk_over_rate_theorem23", "lower_bound"),
    }

    def overrides(self) -> list[str]:
        """The overrides that select this row alone."""
        return as_overrides({**self.cell, **self.estimator})


def show(value: Any) -> str:
    """A value as one would type it, without loss."""
    if isinstance(value, list):
        return f"[{','.join(map(show, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool) or value is None:
        return json.dumps(value)
    return str(value)


def as_overrides(params: Mapping[str, Any]) -> list[str]:
    return [f"{key}={show(value)}" for key, value in params.items()]


def display_label(label: str, form: str | None) -> str:
    return f"{label} [{form}]" if form else label
