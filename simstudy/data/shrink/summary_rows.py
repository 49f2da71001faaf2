"""Rows in which a program for meta-analysis has pooled the others. Used as studies, they would count twice."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from simstudy.data.reading.numbers import matches
from simstudy.data.reading.summaries import CLOSING_ROWS, last_digit
from simstudy.data.reading.summary_labels import PERHAPS_SUMMARY, POOLED, summary_at_an_end
from simstudy.data.shrink.faults import refuse_rows
from simstudy.data.shrink.pooled import pool, textbook_answers
from simstudy.validation import Array

MOST_ROWS = 10_000  # A longer table is no meta-analysis, and a gene may have any name.
# A match counts if a study has less chance than this of matching as closely. Most summaries stand last.
_CHANCE_IN_LAST_ROW, _CHANCE_ELSEWHERE = 1 / 20, 1 / 500
_CONVERGENCE = 1e-3  # In standard errors. Other programs stop their search for τ² about this near.
_NEAR = 0.5  # In standard errors. A row that is further from every pooling is not examined.
_REDRAWS = 12
_OPENING_ROWS = 200  # Past these, only the closing rows are examined, since each takes a fit.


class Rounded(NamedTuple):
    """Each has a line for the estimates and one for their standard errors. A value may be off by its `slack`."""

    values: Array
    slack: Array

    def only(self, rows: Any) -> "Rounded":
        return Rounded(self.values[:, rows], self.slack[:, rows])


def half_last_digits(typed: Array) -> Array:
    """For a line of `typed` for each column. A number such as 0.30 has lost its zero, which its row and column show."""
    own = last_digit(typed)
    usual = np.quantile(own, 0.5, axis=1, keepdims=True, method="lower")
    return np.minimum(own, np.maximum(usual, own.min(axis=0))) / 2


def refuse_pooled_rows(table: pd.DataFrame, numeric: Collection[Any], rows: Rounded) -> list[str]:
    """Returns a note if the last row matches a pooling, but has too few digits to rule out chance."""
    columns = [table.index.to_flat_index(), *(cells for name, cells in table.items() if name not in numeric)]
    worded = [cells for cells in columns if cells.dtype.kind == "O"][:3]
    labels = [pa.chunked_array([["" if pd.isna(cell) is True else str(cell) for cell in cells]]) for cells in worded]
    for column in labels:
        _refuse_pooled_labels(column, table.index)

    chances = _chances_of_matches(rows)
    is_match = chances < 1
    is_certain = chances[-1] < _CHANCE_IN_LAST_ROW or chances.min() < _CHANCE_ELSEWHERE
    if np.isfinite(chances[-1]) and labels and _last_stands_apart(labels[0]):  # A later column may hold remarks.
        is_certain = is_match[-1] = True
    finding = "the estimate and its error are those of pooling the rows above"
    if is_certain:
        remedy = "Remove each summary or, if the row is an estimate of its own, move it to the top"
        refuse_rows({finding: is_match}, table.index, remedy)
    if is_match[-1]:
        return [f"in row {table.index[-1]} {finding}, perhaps by chance, and the row is used"]
    return []


def _refuse_pooled_labels(labels: pa.ChunkedArray, index: pd.Index) -> None:
    is_pooled = matches(labels, POOLED).copy()
    if found := summary_at_an_end([labels]):
        is_pooled[found[0]] = True
    if 0 < is_pooled.mean() < 0.5:  # In a table of pooled results, every row has such a label.
        fault = f"a label such as {str(labels[int(is_pooled.argmax())])[:40]!r} marks a summary of other rows"
        refuse_rows({fault: is_pooled}, index, "Remove or rename what is named")


def _last_stands_apart(labels: pa.ChunkedArray) -> bool:
    """Whether the last row alone has no label, or one such as Combined."""
    return np.flatnonzero(matches(labels, PERHAPS_SUMMARY)).tolist() == [len(labels) - 1]


def _chances_of_matches(rows: Rounded) -> Array:
    """For a row that matches a pooling, the chance that a study would. It is infinite for the other rows."""
    height = rows.values.shape[1]
    chances = np.full(height, np.inf)
    subgroup_start = 0
    examined = [row for row in range(2, height) if row < _OPENING_ROWS or row >= height - CLOSING_ROWS]
    for row in examined:
        above = np.arange(row)
        studies = chances[:row] >= 1
        # An earlier match was a subtotal, or else an accident.
        groups = [above] if studies.all() else [above, above[studies], above[subgroup_start:]]
        chances[row] = min(_chance_of_match(rows, row, group) for group in groups)
        if chances[row] < 1:
            subgroup_start = row + 1
    return chances


def _chance_of_match(rows: Rounded, row: int, group: Array) -> float:
    """Infinite unless the row holds a textbook answer for the `group` of rows, up to rounding."""
    if len(group) < 2:
        return np.inf
    (own, own_slack), studies = rows.only(row), rows.only(group)
    if not _is_precise_enough(own[1] - own_slack[1], *studies.values):
        return np.inf
    misses = np.abs(textbook_answers(*studies.values) - own)
    if not np.any(np.all(misses <= own_slack + _NEAR * own[1], axis=1)):
        return np.inf
    own_tolerance = own_slack + _CONVERGENCE * own[1]
    tolerances = own_tolerance + 3 * _sd_from_rounding(studies)
    matching = list(tolerances[np.all(misses <= tolerances, axis=1)])
    # A program rounds all its rows alike. A row with more digits may pool the others as they stand in the table.
    has_more_digits = np.all(own_slack < studies.slack.min(axis=1))
    if has_more_digits and np.any(np.all(misses <= own_tolerance, axis=1)):
        matching.append(own_tolerance)
    return min((_chance_within(tolerance, own[1], *rows.values) for tolerance in matching), default=np.inf)


def _is_precise_enough(own_se: float, y: Array, se: Array) -> bool:
    """A quick bound, which spares most rows the pooling: its variance is at most (mean se² + τ²)/k, and τ² < range²."""
    return bool(own_se**2 <= (np.mean(se**2) + np.ptp(y) ** 2) / len(y))


def _sd_from_rounding(studies: Rounded) -> Array:
    """Of each textbook answer. The program pooled digits that the table no longer shows."""
    errors = np.random.default_rng(0).uniform(-1, 1, (_REDRAWS, *studies.slack.shape)) * studies.slack
    return np.std([textbook_answers(*values) for values in studies.values + errors], axis=0, ddof=1)


def _chance_within(tolerance: Array, own_se: float, y: Array, se: Array) -> float:
    """Roughly, that a study's estimate and standard error both fall so near given values amid the table's.

    The estimate alone is no evidence. So the chance is 1 if most standard errors would do, as when all are 1.
    """
    spreads = np.array([np.sqrt(own_se**2 + pool(y, se**2).tau2), own_se * np.log(se).std()])
    with np.errstate(divide="ignore"):
        of_y, of_se = 2 * tolerance / (np.sqrt(2 * np.pi) * spreads)  # At a normal density's peak.
    of_se = min(of_se, np.mean(se <= own_se + tolerance[1]))  # A pooled row is often the most precise of all.
    return float(min(of_y, 1) * of_se) if of_se < 0.5 else 1.0
