"""Consecutive replicates of a cell, as they were drawn."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simstudy.models.designs import Design
from simstudy.models.draws import padded
from simstudy.validation import Array


@dataclass
class Drawn:
    """Replicates from `first` on. `head` is θ without its trailing zeros, with one row or one for each replicate.

    Entries are `shared` by all, `stacked` along a first axis, or `listed` for each, as in a Call.
    """

    first: int
    count: int
    shape: tuple[int, ...]
    head: Array
    key: tuple[Any, ...]  # Of the estimators' own random streams.
    shared: dict[str, Any]
    stacked: dict[str, Any]
    listed: dict[str, list[Any]] = field(default_factory=dict)
    designs: list[Design] = field(default_factory=list)  # One for all, or one for each.
    errors: dict[int, str] = field(default_factory=dict)  # Rows that could not be drawn.
    warnings: dict[int, str] = field(default_factory=dict)
    labels: dict[int, Any] = field(default_factory=dict)  # Of θ's axes, where a user's model gave some.
    from_our_model: bool = True
    needed: range | None = None  # Of a whole block that is drawn for a batched function, the replicates that count.

    @property
    def theta(self) -> Array:
        size = math.prod(self.shape)
        return np.broadcast_to(padded(self.head, size), (self.count, size))

    def __contains__(self, name: object) -> bool:
        return name in self.shared or name in self.stacked or name in self.listed

    def entry(self, name: str, row: int) -> Any:
        """What one replicate offers under this name."""
        if name in self.stacked:
            return self.stacked[name][row]
        if name in self.listed:
            return self.listed[name][row]
        return self.shared[name]

    def rows(self, start: int, stop: int) -> "Drawn":
        if (start, stop) == (0, self.count):
            return self
        part = slice(start, stop)
        return replace(
            self,
            first=self.first + start,
            count=stop - start,
            head=self.head[part] if len(self.head) > 1 else self.head,
            stacked={name: values[part] for name, values in self.stacked.items()},
            listed={name: values[part] for name, values in self.listed.items()},
            designs=self.designs[part] if len(self.designs) > 1 else self.designs,
            errors=_between(self.errors, start, stop),
            warnings=_between(self.warnings, start, stop),
            labels=_between(self.labels, start, stop),
        )


def _between(by_row: Mapping[int, Any], start: int, stop: int) -> dict[int, Any]:
    return {row - start: value for row, value in by_row.items() if start <= row < stop}
