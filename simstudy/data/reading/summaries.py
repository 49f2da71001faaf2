"""Rows that summarise the others, known by their numbers. `values` has one row for each column of the table."""

import warnings
from collections.abc import Iterator

import numpy as np

from simstudy.validation import Array

CLOSING_ROWS = 8  # As many as pandas's `describe` has.
_DESIGN_LEVELS = 5  # As many as a central composite design has.
_MEANS = "means"
_EXTREMES = ("minima", "maxima")


def total_row(values: Array) -> int | None:
    """The first row, or a closing one, if in most columns it adds up the rows below or above it."""
    height = values.shape[1]
    for row in (0, *range(max(height - CLOSING_ROWS, 1), height)):
        cells, terms = values[:, row], values[:, :row] if row else values[:, 1:]
        with np.errstate(all="ignore"):
            error = np.abs(terms.sum(axis=1, where=~np.isnan(terms)) / cells - 1)
        close = error < 0.003
        cells, terms, error = cells[close], np.nan_to_num(terms[close]), error[close]
        size = np.abs(cells) / np.abs(terms).max(axis=1, initial=0)
        # Terms that were rounded add up only nearly. Small whole numbers, and few terms, add up by chance.
        exact = (error < 1e-6) & ((size > 1) | (cells % 1 != 0) | (row == height - 1))
        sums = (exact | (size > 3)) & (np.count_nonzero(terms, axis=1) > 3)
        lone = row == height - 1 > 7 and np.any(sums & exact & (size > 3))  # Beside it may stand a mean, or a rate.
        if lone or sums.sum() > max(1, np.isfinite(values[:, row]).sum() / 2):
            return row
    return None


def statistics_row(values: Array, apart: Array, pooled: bool) -> tuple[int, str, bool] | None:
    """Where closing rows of means or the like begin, what the first holds, and whether chance is ruled out.

    The response comes first in `values`. If `pooled`, it holds estimates, and their standard errors come next.
    `apart` says, for the closing rows, whether the layout or a label sets each off from the data.
    """
    values, height, doubtful = values[:20], values.shape[1], None
    for start in range(max(height - CLOSING_ROWS, 3), height):
        above, below = values[:, :start], values[:, start:]
        if not any(_agreeing(above[:2], below[:2, :1], pooled)):  # This spares a long table the work below.
            continue
        found = list(_agreeing(above, below, pooled))
        for name in [name for name, row in found if row == 0][:1]:
            # The last row of sorted data holds extremes too.
            telling = {each: below[:, row] for each, row in found if each not in _EXTREMES}
            chance = np.prod([_chance(above, cells, [*telling] == [_MEANS]) for cells in telling.values()])
            if chance <= (1 if apart[start - height] else 1e-3 / (height - start) ** 2):
                return start, name, True
            if name == _MEANS and start == height - 1 and not np.all(np.any(above == below, axis=1)):
                doubtful = start, name, False
    return doubtful


def _agreeing(above: Array, below: Array, pooled: bool) -> Iterator[tuple[str, int]]:
    """Each statistic of `above` that a row of `below` holds, up to rounding, and the first such row."""
    with warnings.catch_warnings(action="ignore"):
        count = np.isfinite(above).sum(axis=1)
        rounded = {_MEANS: np.nanmean(above, axis=1), "standard deviations": np.nanstd(above, axis=1, ddof=1)}
        if pooled:
            weights = above[1] ** -2
            rounded["pooled estimate"] = np.array([weights @ above[0] / weights.sum(), weights.sum() ** -0.5])
        exact = {"counts": count, "minima": np.nanmin(above, axis=1), "maxima": np.nanmax(above, axis=1)}
        # A spreadsheet saves the digits that it shows, but averages those that it holds.
        slack = _last_digit(below) * (0.5 + (below % 1 != 0) * count[:, None] ** -0.5)
        agree = {
            name: np.abs(below[: len(each)] - each[:, None]) <= slack[: len(each)] * (name in rounded)
            for name, each in (rounded | exact).items()
        }
    for name, cells in agree.items():
        yield from ((name, row) for row in np.flatnonzero(cells.all(axis=0))[:1])


def _last_digit(values: Array) -> Array:
    """The place of each number's last digit: 0.01 for 5.25, and 1 for 300. Digits past the ninth or so do not count."""
    places = 10.0 ** -np.arange(30)
    size = np.abs(values)[..., None]
    ends = (np.abs(size - np.round(size / places) * places) <= 1e-12 * size) | (places < 1e-8 * size)
    return np.maximum(places[ends.argmax(axis=-1)], 1e-9 * np.abs(values))


def _chance(above: Array, cells: Array, only_means: bool) -> float:
    """Roughly how likely one more observation is to have just these values, if they lie amid the data."""
    above = above[:, -1000:]
    own, usual = _last_digit(cells), _last_digit(np.where(np.isnan(above), 0, above)).min(axis=1)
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
    # A design's centre point is at the predictors' means on purpose, and its response is often near the mean too.
    middle = np.isclose(cells, (np.nanmin(above, axis=1) + np.nanmax(above, axis=1)) / 2)
    centre = middle | (np.sum(cells[:, None] == cells[1:], axis=1) > 1)  # A mixture's has equal parts.
    planned = (centre & only_means & [len(np.unique(each)) <= _DESIGN_LEVELS for each in above])[1:]
    return float(chances[0] * (100 if only_means and planned.all() else np.prod(chances[1:][~planned])))
