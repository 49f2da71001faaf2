"""What a claim bounds: the risk, or the mean or a quantile of other metrics."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simstudy.claims.measuring import CellValues, mean
from simstudy.validation import Array


class BoundedQuantity(NamedTuple):
    """The mean, or a quantile, of the sum of these metrics."""

    names: Sequence[str]
    quantile: float | None = None

    @property
    def metrics(self) -> list[str]:
        """The key `metrics` of a cell."""
        return [name for name in self.names if name != "risk"]

    @property
    def columns(self) -> list[str]:
        return ["loss" if name == "risk" else name for name in self.names]

    def values(self, outcome: CellValues) -> Array:
        return np.sum([outcome[column] for column in self.columns], axis=0)

    def of(self, outcome: CellValues) -> tuple[float, float]:
        """Its estimate and standard error."""
        values, q = self.values(outcome), self.quantile
        if q is None:
            return mean(values)
        values = values[~np.isnan(values)]  # As for a mean, a replicate to which a metric does not apply is left out.
        spread = 2 * math.sqrt(q * (1 - q) / len(values))  # Its error is read from the order statistics.
        low, middle, high = np.quantile(values, np.clip([q - spread, q, q + spread], 0, 1))
        return float(middle), max(float(high - low) / 4, mean(values)[1])

    def __str__(self) -> str:
        names = [name.rpartition(".")[2] if name.startswith("simstudy.") else name for name in self.names]
        total = names[0] if len(names) == 1 else f"sum of {' and '.join(names)}"
        return total if self.quantile is None else f"{self.quantile:.0%} point of {total}"


RISK = BoundedQuantity(["risk"])
NULL_LOSS = BoundedQuantity(["simstudy.claims.metrics.null_loss"])
