"""Rows that summarise the others, known by their numbers. `values` has one row for each column of the table."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from simstudy.data.reading.numbers import first_true
from simstudy.validation import Array

CLOSING_ROWS = 8  # As many as pandas's `describe` has.
_DESIGN_LEVELS = 5  # As many as a central composite design has.
_MEANS = "means"
_EXTREMES = ("minima", "maxima")


def total_row(values: Array) -> int | None:
    """The first row, or a closing one, if in most columns it adds up the rows below or above it."""
    height = values.shape[1]
    for row in (0, *range(max(height - CLOSING_ROWS, 1), height)):
        cells = values[:, row]
        terms = values[:, 1:] if row == 0 else values[:, :row]
        with np.errstate(all="ignore"):
            error = np.abs(terms.sum(axis=1, where=~np.isnan(terms)) / cells - 1)
        close = error < 0.003
        cells, terms, error = cells[close], np.nan_to_num(terms[close]), error[close]
        size = np.abs(cells) / np.abs(terms).max(axis=1, initial=0)
        # Terms that were rounded add up only nearly. Small whole numbers, and few terms, add up by chance.
        exact = (error < 1e-6) & ((size > 1) | (cells % 1 != 0) | (row == height - 1))
        sums = (exact | (size > 3)) & (np.count_nonzero(terms, axis=1) > 3)
        # In the last row one sum is enough, since beside it may stand a mean, or a rate.
        is_lone_sum = row == height - 1 and height > 8 and np.any(sums & exact & (size > 3))
        if is_lone_sum or sums.sum() > max(1, np.isfinite(values[:, row]).sum() / 2):
            return row
    return None


class StatisticsRow(NamedTuple):
    """Where closing rows of means or the like begin, what the first holds, and whether chance is ruled out."""

    position: int
    statistic: str
    is_certain: bool


def statistics_row(values: Array, apart: Array) -> StatisticsRow | None:
    """The first of the closing rows that holds a statistic of the rows above it.

    The response comes first in `values`.
    `apart` says, for the closing rows, whether the layout or a label sets each off from the data.
    """
    values, height = values[:20], values.shape[1]
    for start in range(max(height - CLOSING_ROWS, 3), height):
        above, below = values[:, :start], values[:, start:]
        if not _rows_of_statistics(above[:2], below[:2, :1]):  # This spares a long table the work below.
            continue
        found = _rows_of_statistics(above, below)
        statistic = next((name for name, row in found.items() if row == 0), None)
        if statistic is None:
            continue
        most_chance = 1 if apart[start - height] else 1e-3 / (height - start) ** 2
        if _joint_chance(above, below, found) <= most_chance:
            return StatisticsRow(start, statistic, is_certain=True)
        if statistic == _MEANS and start == height - 1 and not np.all(np.any(above == below, axis=1)):
            return StatisticsRow(start, statistic, is_certain=False)
    return None


def _rows_of_statistics(above: Array, below: Array) -> dict[str, int]:
    """Each statistic of `above` that a row of `below` holds, up to rounding, and the first such row."""
    with warnings.catch_warnings(action="ignore"):
        count = np.isfinite(above).sum(axis=1)
        rounded = {_MEANS: np.nanmean(above, axis=1), "standard deviations": np.nanstd(above, axis=1, ddof=1)}
        exact = {"counts": count, "minima": np.nanmin(above, axis=1), "maxima": np.nanmax(above, axis=1)}
        # A spreadsheet saves the digits that it shows, but averages those that it holds.
        slack = last_digit(below) * np.where(below % 1 == 0, 0.5, 0.5 + count[:, None] ** -0.5)
        found = {}
        for name, statistic in (rounded | exact).items():
            tolerance = slack if name in rounded else 0
            agrees = np.abs(below - statistic[:, None]) <= tolerance
            if (row := first_true(agrees.all(axis=0))) is not None:
                found[name] = row
    return found


def _joint_chance(above: Array, below: Array, found: dict[str, int]) -> float:
    """The chance that observations match all these statistics. The last row of sorted data holds extremes anyway."""
    telling = {name: row for name, row in found.items() if name not in _EXTREMES}
    only_means = list(telling) == [_MEANS]
    return math.prod(_chance(above, below[:, row], only_means) for row in telling.values())


def last_digit(values: Array) -> Array:
    """The place of each number's last digit: 0.01 for 5.25, and 1 for 300. Digits past the ninth or so do not count."""
    places = 10.0 ** -np.arange(30)
    size = np.abs(values)[..., None]
    ends = (np.abs(size - np.round(size / places) * places) <= 1e-12 * size) | (places < 1e-8 * size)
    return np.maximum(places[ends.argmax(axis=-1)], 1e-9 * np.abs(values))


def _chance(above: Array, cells: Array, only_means: bool) -> float:
    """Roughly how likely one more observation is to have just these values, if they lie amid the data."""
    above = above[:, -1000:]
    own, usual = last_digit(cells), last_digit(np.where(np.isnan(above), 0, above)).min(axis=1)
    if own[0] < usual[0] / 2:
        return 0  # No response was measured to so many digits.
    # The columns are correlated, so each counts by the spread that the later ones leave unexplained.
    centred = np.nan_to_num(above - cells[:, None])
    centred -= centred.mean(axis=1, keepdims=True)
    q, r = np.linalg.qr(np.pad(centred[::-1].T, ((0, len(cells)), (0, 0))))
    spread = np.median(np.abs(q * np.diag(r))[: above.shape[1]], axis=0)[::-1]
    with np.errstate(divide="ignore", over="ignore"):
        density = 0.4 / spread  # The normal's peak, widened by the slack for rounding.
    chances = np.clip(np.minimum(own, usual) * density, np.mean(above == cells[:, None], axis=1), 1)
    if not only_means:
        return float(chances[0] * np.prod(chances[1:]))
    # A design's centre point is at the predictors' means on purpose, and its response is often near the mean too.
    planned = _at_centre_of_design(above[1:], cells[1:])
    return float(chances[0] * (100 if planned.all() else np.prod(chances[1:][~planned])))


def _at_centre_of_design(predictors: Array, point: Array) -> Array:
    """For each predictor: whether it has few levels, and the point is midway or, as in a mixture, has equal parts."""
    has_few_levels = np.array([len(np.unique(levels)) <= _DESIGN_LEVELS for levels in predictors], bool)
    is_midway = np.isclose(point, (np.nanmin(predictors, axis=1) + np.nanmax(predictors, axis=1)) / 2)
    has_equal_parts = np.sum(point[:, None] == point, axis=1) > 1
    return has_few_levels & (is_midway | has_equal_parts)
