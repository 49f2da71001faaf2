"""What is stored about a run. It is plain data, so loading it runs no code."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from simstudy.validation import Array

KEPT = ("estimate", "variance", "theta", "lower", "upper")  # What `keep` stores for each of its coordinates.
CONTROLS = 32  # How many control variates are stored for each replicate.
# The first replicates are run again with rare noise put in, of each sign. These are the chances of noise that rare.
RARITIES = tuple(4.0 ** -(3 + number // 2) for number in range(16))
# The keyword that takes a group's functions from memory.
PLURALS = {group: f"{group}s" for group in ("model", "signal", "noise", "estimator", "metric")} | {"loss": "losses"}
_PLAIN_TEXT = re.compile(r"(?!(true|false|null|inf|nan)$)[^\W\d][\w./:\\-]*|[./~][\w./:\\-]*[a-z_]\w*", re.IGNORECASE)


@dataclass(frozen=True)
class Record:
    """One estimator on one cell: a row of the summary."""

    cell: dict[str, Any]
    estimator: dict[str, Any]
    label: str
    form: str
    draws: str  # Records that have this in common saw the same data.
    series: str
    columns: dict[str, str]  # The stored name of the loss, of each metric and of what `keep` stores.
    code: dict[str, str]
    bounds: dict[str, float | None]
    replicates: int  # Under a precision target, the count reached so far.
    precision: float | None
    max_replicates: int
    keep: list[int] = field(default_factory=list)
    heavy_noise: bool = False  # The noise law gives squared errors no variance.
    unrepeatable: dict[str, str] = field(default_factory=dict)  # For a column that did not repeat, the code behind it.
    controls: bool = False
    # What the estimator got from the cell that real data would not give. None if an older version did not record it.
    told: list[str] | None = field(default_factory=list)
    level: float = 0.95  # Of every interval.
    tuned: list[str] = field(default_factory=list)  # The metrics that hold the values which tuning chose.
    # These two follow from the first replicates, so they make no other request of it.
    pilot: int = field(default=0, compare=False)
    control_key: str = field(default="", compare=False)

    def overrides(self) -> list[str]:
        """The overrides that select this row alone."""
        return as_overrides({**self.cell, **self.estimator})


@dataclass(frozen=True)
class Request:
    """What one run asked for. `presentation` holds its `labels` and the choices under `report`."""

    name: str
    records: list[Record]
    skipped: list[dict[str, Any]]
    provenance: dict[str, Any]
    presentation: dict[str, Any] = field(default_factory=dict)


@dataclass
class Trace:
    """What some users' functions read, by name, with a hash of each. `salt` marks the values that rest on them."""

    salt: str = ""
    inputs: dict[str, str] = field(default_factory=dict)
    repeatable: bool = True


class Stretch(NamedTuple):
    """Values of one column from replicate `start` on.

    `errors` is keyed by replicate, whose value is NaN. A NaN without an error is a measure that does not apply.
    `warnings` is keyed by replicate too, and has one line for each distinct warning of users' code.
    """

    series: str
    column: str
    start: int
    values: Array
    errors: dict[int, str]
    warnings: Mapping[int, str] = {}

    def between(self, start: int, stop: int) -> "Stretch":
        start = max(start, self.start)
        values = self.values[start - self.start : stop - self.start]
        errors, warnings = _within(self.errors, start, stop), _within(self.warnings, start, stop)
        return Stretch(self.series, self.column, start, values, errors, warnings)

    def successes(self) -> list["Stretch"]:
        edges = [self.start - 1, *sorted(self.errors), self.start + len(self.values)]
        values = self._replace(errors={})
        return [values.between(before + 1, after) for before, after in pairwise(edges) if before + 1 < after]


def _within(texts: Mapping[int, str], start: int, stop: int) -> dict[int, str]:
    if len(texts) > stop - start:
        return {replicate: texts[replicate] for replicate in range(start, stop) if replicate in texts}
    return {replicate: text for replicate, text in texts.items() if start <= replicate < stop}


def kept_name(what: str, coordinate: int) -> str:
    return f"{what}[{coordinate}]"


def control_columns(key: str) -> list[str]:
    return [f"control[{number}] pilot={key}" for number in range(1, CONTROLS + 1)]


def strained_columns(key: str) -> list[str]:
    """The loss and the controls under rare noise."""
    return [f"strained {name}" for name in (f"loss pilot={key}", *control_columns(key))]


def show(value: Any) -> str:
    """A value as one would type it, with all its digits."""
    if isinstance(value, list):
        return f"[{','.join(map(show, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool) or value is None:
        return json.dumps(value)
    return str(value)


def show_with_point(value: Any) -> str:
    """For a user's function, to which 1 and 1.0 may differ."""
    return repr(float(value)) if isinstance(value, float) else show(value)


def as_overrides(params: Mapping[str, Any]) -> list[str]:
    def typed(value: Any) -> str:
        if isinstance(value, str) and not _PLAIN_TEXT.fullmatch(value):
            return "'" + value.replace("'", "\\'") + "'"
        return f"[{','.join(map(typed, value))}]" if isinstance(value, list) else show(value)

    words = []
    for key, value in params.items():
        keeps_its_point = key.startswith("estimator.") and isinstance(value, float)
        words.append(f"{key}={show_with_point(value) if keeps_its_point else typed(value)}")
    return words


def told_text(record: Record) -> str:
    return "unknown" if record.told is None else ",".join(record.told)


def display_label(label: str, form: str | None) -> str:
    return f"{label} [{form}]" if form else label
