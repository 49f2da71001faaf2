"""Rows that summarise the others, known by their labels."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstudy.data.reading.numbers import matches

_ASIDE = r"\W*(?:\(.*\))?"
_TOTAL = r"(?i:total[es]?|sums?|summe|(?:ins)?gesamt|.* total|all (?:studies|trials))|All"  # ALL is a leukaemia.
_WHOLE_YEAR = r"(?i:annual|(?:full |whole )?year(?:ly)?|fy|jahr|année|anual)"
_AVERAGE = r"(?i:means?|averages?|avg|median|mittelwert|moyenne|sd|std|st\w*\W*dev\w*)"
_POOLING = r"(?i:(?:summary|overall|pooled)(?: effect| estimate| es)?|meta\W?analysis)"
_MODEL = r"(?i:[rfce]e model|(?:random|fixed|common|equal)\Weffects?(?: model)?)"
_QUALIFIER = r"(?i:grand|sub|overall|column|weighted|national|d\+l|i-v|m-h)"
_GROUP = r"(?i:overall|sub\W?group|sub\W?total|total|pooled|combined|summary)"
_METHOD = r"\W+(?i:d\W?l|i\W?v|m\W?h|reml|ml|pm|peto|hksj|fixed|random|common)\b"
_STATISTIC = r"\W*\(.*\b(?i:ci\b|i\W?(?:2|²|squared))"

_SUMMARY = rf"\W*(?:{_QUALIFIER}\W*)?(?:{_TOTAL}|{_AVERAGE}|{_POOLING}|{_MODEL}){_ASIDE}"
SUBTOTAL = rf"\W*(?i:sub\W?totals?){_ASIDE}"
# As metan's "Overall, DL", RevMan's "Total (95% CI)", and the lines of R's meta and metafor.
POOLED = rf"\s*(?:{_GROUP}(?:{_METHOD}|{_STATISTIC}).*|{_MODEL}{_ASIDE})|{SUBTOTAL}"
# The next two may name an observation, so the row's numbers decide. Max may be a child.
PERHAPS_TOTAL = rf"\W*(?:{_TOTAL}|{_WHOLE_YEAR}){_ASIDE}"
PERHAPS_SUMMARY = r"\W*|(?i:n|m|ø|count|min\w*|max\w*|combined|all .*)\W*"


def summary_at_an_end(columns: Sequence[pa.ChunkedArray]) -> tuple[int, int] | None:
    """The row and column of a label such as Total, in the first row or the last three, that no other row has."""
    if not columns:
        return None
    height = len(columns[0])
    ends = np.unique(np.clip([0, *range(height - 3, height)], 0, None))
    # One array, since Arrow compiles a pattern anew for each chunk.
    cells = pa.chunked_array([[labels[row].as_py() for labels in columns for row in ends]], pa.string())
    for position in np.flatnonzero(matches(cells, _SUMMARY)):
        column, end = divmod(int(position), len(ends))
        # "average" may be a grade, and SD among other short codes is South Dakota.
        among_codes = matches(columns[column][:100], r"\s*[A-Z]{2,3}\s*").all()
        if pc.sum(pc.equal(columns[column], cells[position])).as_py() == 1 and not among_codes:
            return int(ends[end]), column
    return None
