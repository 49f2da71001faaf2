"""All that the plots show. Under the log scale its values are logarithms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.data.shrink.inputs import Columns, UsableRows
from simstudy.data.shrink.limits import Intervals, Scale
from simstudy.data.shrink.pooled import Pooled
from simstudy.data.shrink.rules import Centre, ShrunkRows
from simstudy.estimators.marginals import critical_value, tail_of
from simstudy.validation import Array


@dataclass(frozen=True)
class Picture:
    raw: Intervals
    shrunk: Intervals
    order: Array | None
    centre: Centre | None
    pooled: Pooled
    level: float
    scale: Scale
    columns: Columns
    axis_title: str
    rows_in_table: int

    @classmethod
    def of(
        cls,
        given: UsableRows,
        fit: ShrunkRows,
        pooled: Pooled,
        level: float,
        scale: Scale,
        columns: Columns,
        axis_title: str | None,
    ) -> "Picture":
        """Limits that were given at this level are drawn as they are."""
        half_length = critical_value(tail_of(level)) * given.se
        raw = given.limits.get(level, Intervals(given.y, given.y - half_length, given.y + half_length))
        shrunk = Intervals(fit.rows.mean, fit.rows.lower, fit.rows.upper)
        if axis_title is None:
            axis_title = f"{columns['estimate']} (log scale)" if scale == "log" else str(columns["estimate"])
        return cls(raw, shrunk, given.order, fit.centre, pooled, level, scale, columns, axis_title, len(given.usable))

    def on_axis(self, values: Any) -> Array:
        """Ratios, under the log scale."""
        return np.exp(np.clip(values, -300, 300)) if self.scale == "log" else np.asarray(values)
