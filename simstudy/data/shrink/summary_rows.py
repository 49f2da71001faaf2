"""Rows in which a program for meta-analysis has pooled the others. Used as studies, they would count twice."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from simstudy.data.shrink.faults import refuse_rows
from simstudy.data.shrink.pooled import pool
from simstudy.validation import Array

_MOST_ROWS = 10_000  # No meta-analysis is longer, and a gene may have any name.
_ASIDE = r"\W*(?:\(.*\))?"
_WHOLE = r"(?:overall|sub\W?group|sub\W?total|total|pooled|combined|summary)"
_METHOD = r"(?:d\W?l|i\W?v|m\W?h|reml|ml|pm|peto|hksj|fixed|random|common)"
_STATISTIC = r"\W*\(.*\b(?:ci\b|i\W?(?:2|²|squared))"
_MODEL = r"(?:[rfce]e model|(?:random|fixed|common|equal)\Weffects?(?: model)?)"
# As metan's "Overall, DL", RevMan's "Total (95% CI)", and the lines of R's meta and metafor.
_POOLED = rf"(?:{_WHOLE}(?:\W+{_METHOD}\b|{_STATISTIC}).*|(?:{_MODEL}|sub\W?total){_ASIDE})"
# These could name a study's arm or outcome too.
_PERHAPS_POOLED = rf"(?:{_WHOLE}(?: effect| estimate| es)?|theta|all(?: studies| trials)?|meta\W?analysis){_ASIDE}"


def refuse_pooled_rows(table: pd.DataFrame, usable: Array, numeric: Collection[Any], y: Array, se: Array) -> None:
    """The index and the first two columns of text are searched. y and se are those of the `usable` rows."""
    if not 2 < len(y) <= _MOST_ROWS:
        return
    columns = [table.index.to_flat_index(), *(cells for name, cells in table.items() if name not in numeric)]
    worded = [cells for cells in columns if cells.dtype.kind == "O"]
    for cells in worded[:3]:
        labels = pd.Series(np.asarray(cells, dtype=object)[usable]).map(str).str.strip().str.lower()
        is_pooled = labels.str.fullmatch(_POOLED).to_numpy(bool, copy=True)
        is_lone = labels.eq(labels.iloc[-1]).sum() == 1
        if is_lone and labels[-1:].str.fullmatch(_PERHAPS_POOLED).all() and _last_agrees_with_the_rest(y, se):
            is_pooled[-1] = True
        if 0 < is_pooled.mean() < 0.5:  # In a table of pooled results, every row has such a label.
            fault = f"a label such as {labels[is_pooled].iloc[0][:40]!r} marks a summary of other rows"
            refuse_rows({fault: is_pooled}, table.index[usable], "Remove or rename what is named")


def _last_agrees_with_the_rest(y: Array, se: Array) -> bool:
    rest = pool(y[:-1], se[:-1] ** 2)
    return bool(abs(y[-1] - rest.mean) < 3 * max(se[-1], rest.se))
