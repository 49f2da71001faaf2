"""The text of a forest plot: the rows' names, and their numbers."""

import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.font_manager import findfont, get_font

from simstudy.validation import Array

_LONGEST_NAME = 40


def row_names(table: pd.DataFrame, numeric: Collection[Any]) -> tuple[str, list[str]]:
    """A heading, and names that tell the rows apart in letters that our fonts have. Row numbers are the last resort."""
    letters = get_font(findfont("DejaVu Sans")).get_charmap()
    columns = [(str(name), list(map(_cell_text, cells))) for name, cells in table.items() if name not in numeric]
    for heading, names in _candidates(columns):
        if len(set(names)) == len(names) and set(map(ord, heading + "".join(names))) <= set(letters):
            return _shortened(heading), list(map(_shortened, names))
    return "Row", list(map(str, table.index))


def _candidates(columns: list[tuple[str, list[str]]]) -> Iterator[tuple[str, list[str]]]:
    """Columns of words, then those with the next column, as an author with a year, then the first column."""
    worded = [i for i, (_, cells) in enumerate(columns) if all(map(_has_words, cells))]
    for i in worded:
        yield columns[i]
    for i in worded:
        if i + 1 < len(columns):
            (heading, cells), (next_heading, next_cells) = columns[i : i + 2]
            yield f"{heading}, {next_heading}", [f"{cell}, {more}" for cell, more in zip(cells, next_cells)]
    yield from columns


def _has_words(text: str) -> bool:
    return any(letter.isalpha() for letter in text.replace("e-", "").replace("e+", ""))


def _cell_text(cell: Any) -> str:
    return " ".join((f"{cell:.10g}" if isinstance(cell, float) else str(cell)).split())


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:24]}…{name[-15:]}"


def decimals_for(widths: Array) -> int:
    """Enough to show the narrowest interval's arms to two digits, but one very precise row adds a digit at most."""
    widths = widths[np.isfinite(widths) & (widths > 0)]
    if not len(widths):
        return 2
    arm = max(widths.min(), np.quantile(widths, 0.25) / 10) / 2
    return max(0, 1 - math.floor(math.log10(arm)))


def number_text(value: float, decimals: int, is_ratio: bool = False) -> str:
    """A ratio is never shown as 0."""
    if decimals > 8 or abs(value) >= 1e8 or (is_ratio and value < 10**-decimals):
        text = f"{value:.3g}"
    else:
        text = f"{value:z.{decimals}f}"
    return text.replace("-", "−")


def interval_text(middle: float, lower: float, upper: float, decimals: int, is_ratio: bool) -> str:
    if math.isnan(lower):
        return number_text(middle, decimals, is_ratio)
    return "{} [{}, {}]".format(*(number_text(value, decimals, is_ratio) for value in (middle, lower, upper)))
