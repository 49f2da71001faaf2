"""Per-replicate values in memory, with the gaps that are still to be computed."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from simstudy.results.records import Stretch
from simstudy.validation import Array


class _Column:
    def __init__(self) -> None:
        self.values = np.empty(0)
        self.present = np.zeros(0, dtype=bool)
        self.errors: dict[int, str] = {}
        self.warnings: dict[int, str] = {}

    def reserve(self, length: int) -> None:
        if length > len(self.values):
            values, present = np.empty(length), np.zeros(length, dtype=bool)
            values[: len(self.values)], present[: len(self.present)] = self.values, self.present
            self.values, self.present = values, present


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The (start, stop) of each stretch of True."""
    if mask.all():
        return [(0, len(mask))] if len(mask) else []
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2]))


class Values:
    def __init__(self) -> None:
        self._columns: dict[tuple[str, str], _Column] = defaultdict(_Column)

    def put(self, result: Stretch) -> list[Stretch]:
        """Keep the values that are not held yet, and return those."""
        column = self._columns[result.series, result.column]
        first, last = result.start, result.start + len(result.values)
        if last > len(column.values):
            column.reserve(max(last, 2 * len(column.values)))
        new = []
        for start, stop in runs(~column.present[first:last]):
            part = result.between(first + start, first + stop)
            column.values[first + start : first + stop] = part.values
            column.present[first + start : first + stop] = True
            column.errors.update(part.errors)
            column.warnings.update(part.warnings)
            new.append(part)
        return new

    def gaps(self, series: str, columns: Iterable[str], replicates: int) -> list[tuple[int, int]]:
        """The stretches below `replicates` where any of the columns has no value."""
        complete = np.ones(replicates, dtype=bool)
        for name in columns:
            column = self._columns[series, name]
            column.reserve(replicates)
            complete &= column.present[:replicates]
        return [] if complete.all() else runs(~complete)

    def unbroken(self, series: str, columns: Iterable[str], replicates: int) -> int:
        """How many replicates are held before the first gap. Later ones may have finished early for a reason."""
        gaps = self.gaps(series, columns, replicates)
        return gaps[0][0] if gaps else replicates

    def first(self, series: str, column: str, replicates: int) -> Array:
        return self._columns[series, column].values[:replicates]

    def holds(self, series: str, column: str) -> bool:
        return (series, column) in self._columns and bool(self._columns[series, column].present.any())

    def at(self, series: str, column: str, start: int, count: int) -> Array:
        """NaN where there is no value."""
        held, part = self._columns[series, column], slice(start, start + count)
        held.reserve(start + count)
        return np.where(held.present[part], held.values[part], np.nan)

    def succeeded(self, series: str, column: str, replicates: int) -> Array:
        return np.flatnonzero(~np.isnan(self.at(series, column, 0, replicates)))

    def forget_failures(self, series: str, column: str) -> None:
        if (held := self._columns.get((series, column))) and held.errors:
            held.present[list(held.errors)] = False
            held.warnings = {index: text for index, text in held.warnings.items() if index not in held.errors}
            held.errors = {}

    def errors(self, series: str, column: str, replicates: int) -> dict[int, str]:
        return _before(self._columns[series, column].errors, replicates)

    def warnings(self, series: str, column: str, replicates: int) -> dict[int, str]:
        return _before(self._columns[series, column].warnings, replicates)


def _before(texts: dict[int, str], stop: int) -> dict[int, str]:
    return {replicate: texts[replicate] for replicate in sorted(texts) if replicate < stop}
