"""The results of a request, as tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from simstudy.checks import Array, InputError, unknown
from simstudy.engine import statistics
from simstudy.engine.records import Record, show
from simstudy.engine.store import Request
from simstudy.engine.values import Values

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]


def _frame(rows: list[Row], columns: Iterable[str] | None = None) -> pd.DataFrame:
    import pandas as pd  # Imported late: the command line does without it.

    return pd.DataFrame(
        [{key: np.nan if value is None else value for key, value in row.items()} for row in rows], columns=columns
    )


def _grouped_keys(mappings: Iterable[Mapping[str, Any]]) -> list[str]:
    """Every key once, with `signal.s` and the like next to `signal`."""
    keys = list(dict.fromkeys(key for mapping in mappings for key in mapping))
    groups = [key.partition(".")[0] for key in keys]
    return sorted(keys, key=lambda key: groups.index(key.partition(".")[0]))


def _shown(params: Mapping[str, Any], keys: list[str]) -> Row:
    values = (params.get(key) for key in keys)
    return {key: show(value) if isinstance(value, list | dict) else value for key, value in zip(keys, values)}


class Study:
    """`summary`, `replicates`, `failures` and `compare` are DataFrames."""

    def __init__(self, request: Request, values: Values) -> None:
        self.request, self._values = request, values
        self.records = request.records

    @cached_property
    def cell_keys(self) -> list[str]:
        return _grouped_keys(record.cell for record in self.records)

    @cached_property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.records for name in record.columns if name != "loss"))

    @cached_property
    def swept(self) -> list[str]:
        """The keys on which cells differ, leaving out those that merely come with a choice."""
        seen = defaultdict(set)
        for record in self.records:
            for key, value in record.cell.items():
                seen[key, record.cell["signal"] if key.startswith("signal.") else None].add(show(value))
        varying = {key for (key, _), values in seen.items() if len(values) > 1}
        return [key for key in self.cell_keys if key in varying]

    def stored(self, record: Record) -> int:
        """How many of the record's replicates count: all of them, unless its run was interrupted."""
        return self._values.unbroken(record.series, record.columns.values(), record.replicates)

    def values(self, record: Record, name: str = "loss") -> Array:
        """The loss or a metric for each replicate, NaN where it failed."""
        return self._values.first(record.series, record.columns[name], self.stored(record))

    @cached_property
    def rows(self) -> list[Row]:
        """The summary as plain dictionaries. None is an empty cell."""
        estimator_keys = _grouped_keys(record.estimator for record in self.records)
        with_precision = any(record.precision is not None for record in self.records)
        failing_metrics = {failure["metric"] for failure in self.failure_rows}
        rows = []
        for record in self.records:
            losses = self.values(record)
            risk, risk_se = statistics.mean_and_se(losses)
            row = {
                **_shown(record.cell, self.cell_keys),
                **_shown(record.estimator, estimator_keys),
                "label": record.label,
                "form": record.form or None,
                "replicates": len(losses),
                "failures": len(self._values.errors(record.series, "loss", len(losses))),
                "risk": risk,
                "risk_se": risk_se,
            }
            if with_precision:
                row["precision"] = record.precision
                row["precision_met"] = record.precision and statistics.precision_met(losses, record.precision)
            row["oracle_risk"] = record.bounds.get("oracle_risk")
            for name in ("rate", "rate_theorem23"):
                rate = row[name] = record.bounds.get(name)
                row[f"risk_over_{name}"] = risk / rate if rate and risk is not None else None
                row[f"risk_over_{name}_se"] = risk_se / rate if rate and risk_se is not None else None
            row["lower_bound"] = record.bounds.get("lower_bound")
            for name in self.metrics:
                column = record.columns.get(name, "")
                values = self._values.first(record.series, column, len(losses))
                row[name], row[f"{name}_se"] = statistics.mean_and_se(values)
                if name in failing_metrics:
                    row[f"{name}_failures"] = len(self._values.errors(record.series, column, len(losses)))
            rows.append(row | {"series": record.series})
        return rows

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each cell and estimator, as in summary.csv."""
        return _frame(self.rows)

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """One row for each cell, estimator and replicate, with its `loss`, metrics and `error`."""
        import pandas as pd

        counts = [row["replicates"] for row in self.rows]
        described = self.summary.loc[:, :"label"]
        table = described.iloc[np.repeat(np.arange(len(counts)), counts)].reset_index(drop=True)
        table["replicate"] = np.concatenate([np.arange(count) for count in counts])
        for name in ("loss", *self.metrics):
            table[name] = np.concatenate(
                [
                    self.values(record, name) if name in record.columns else np.full(count, np.nan)
                    for record, count in zip(self.records, counts)
                ]
            )
        errors = np.full(len(table), None)
        for record, count, offset in zip(self.records, counts, np.cumsum([0, *counts])):
            for column in reversed(record.columns.values()):
                for replicate, error in self._values.errors(record.series, column, count).items():
                    errors[offset + replicate] = error
        table["error"] = pd.Series(errors, dtype=object)
        return table

    @cached_property
    def failure_rows(self) -> list[Row]:
        rows = []
        for record in self.records:
            for name, column in record.columns.items():
                if not self._values.errors(record.series, column, record.replicates):
                    continue
                if errors := self._values.errors(record.series, column, stored := self.stored(record)):
                    replicate, error = next(iter(errors.items()))
                    arguments = ", ".join(map(repr, record.overrides()))
                    rows.append(
                        {
                            **_shown(record.cell, self.swept),
                            "label": record.label,
                            "metric": name,
                            "failures": len(errors),
                            "replicates": stored,
                            "first_replicate": replicate,
                            "error": error,
                            "rebuild": f"simstudy.replicate({replicate}, {arguments}{self._rebuild_options(record)})",
                        }
                    )
        return rows

    def _rebuild_options(self, record: Record) -> str:
        """Functions that were passed from Python must be passed again, and so must a config folder."""
        provenance = self.request.provenance
        options = "".join(
            f", {group}s={{{name!r}: your_function}}"
            for group, name in provenance.get("functions", [])
            if name in (record.cell["signal"], record.estimator["estimator"])
        )
        return options + (f", config_dir={provenance['config_dir']!r}" if provenance.get("config_dir") else "")

    @property
    def failures(self) -> pd.DataFrame:
        """For each estimator or metric that failed in a cell: how often, the first error, and how to rebuild it."""
        return _frame(self.failure_rows)

    def comparison_rows(self, first: str, second: str) -> list[Row]:
        by_label: dict[str, dict[str, Record]] = {}
        for record in self.records:
            by_label.setdefault(record.label, {})[record.draws] = record
        for label in (first, second):
            if label not in by_label:
                raise unknown("estimator label", label, by_label)
        return [
            {
                **_shown(record.cell, self.cell_keys),
                "first": first,
                "second": second,
                **statistics.paired(self.values(record), self.values(other)),
            }
            for cell, record in by_label[first].items()
            if (other := by_label[second].get(cell))
        ]

    def compare(self, first: str, second: str) -> pd.DataFrame:
        """For each cell, risk(first) − risk(second) and their ratio, paired on the replicates both completed."""
        rows = self.comparison_rows(first, second)
        if not rows:
            raise InputError(f"{first} and {second} share no cell")
        return _frame(rows)
