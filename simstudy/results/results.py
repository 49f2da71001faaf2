"""The results of a request, as tables."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from simstudy.results import performance, reliability, statistics
from simstudy.results.adjustment import adjusted, adjusted_pair
from simstudy.results.records import (
    KEPT,
    PLURALS,
    RARITIES,
    Record,
    Request,
    control_columns,
    kept_name,
    show,
    strained_columns,
)
from simstudy.results.statistics import Measured
from simstudy.results.values import Values
from simstudy.theory.rates import BOUNDS
from simstudy.validation import Array, InputError, unknown

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
RESERVED_NAMES = {
    *("label", "form", "series", "replicate", "failures", "loss", "error", "risk", "risk_se", "precision_met"),
    *(
        "pilot",
        "variance_ratio",
        "se_usable",
        "repeatable",
        "caveat",
        *BOUNDS,
        *(f"risk_over_{name}" for name in BOUNDS),
    ),
}
_EVENTS_FOR_PRECISION = 30  # With fewer, stopping on a standard error that happens to be small biases the risk.


def _column(name: str) -> str:
    return "loss" if name == "risk" else name


def _frame(rows: list[Row]) -> pd.DataFrame:
    import pandas as pd  # Imported late: the command line does without it.

    return pd.DataFrame([{key: np.nan if value is None else value for key, value in row.items()} for row in rows])


def _grouped_keys(mappings: Iterable[Mapping[str, Any]]) -> list[str]:
    """Every key once, with `signal.s` and the like next to `signal`."""
    keys = list(dict.fromkeys(key for mapping in mappings for key in mapping))
    groups = [key.partition(".")[0] for key in keys]
    return sorted(keys, key=lambda key: groups.index(key.partition(".")[0]))


def _shown(params: Mapping[str, Any], keys: list[str]) -> Row:
    values = (params.get(key) for key in keys)
    return {key: show(value) if isinstance(value, list | dict) else value for key, value in zip(keys, values)}


class Caveat(NamedTuple):
    """What a reader of a number must know. `short` fits a table's cell, and `text` says how to mend it."""

    kind: str
    short: str
    text: str


_DOUBTS = {
    reliability.HEAVY_TAILS: "a few replicates dominate the mean, so the standard error is not usable. "
    "Use more replicates, or a loss with lighter tails such as loss=absolute",
    reliability.RARE_EVENTS: "fewer than 10 replicates differ from the rest, so the standard error is not usable. "
    "Use more replicates",
}


class Results:
    """The values of a request, and every statistic of them. `name` is `risk` or a metric."""

    def __init__(self, request: Request, held: Values) -> None:
        self.request, self.held, self.records = request, held, request.records
        self._controlled: dict[tuple[str, str, int], Array] = {}

    @cached_property
    def cell_keys(self) -> list[str]:
        return _grouped_keys(record.cell for record in self.records)

    @cached_property
    def metrics(self) -> list[str]:
        names = dict.fromkeys(name for record in self.records for name in record.columns)
        kept = {kept_name(what, at) for record in self.records for at in record.keep for what in KEPT}
        return [name for name in names if name != "loss" and name not in kept]

    @cached_property
    def swept(self) -> list[str]:
        """The keys on which cells differ, leaving out those that merely come with a choice."""
        seen = defaultdict(set)
        for record in self.records:
            for key, value in record.cell.items():
                seen[
                    key, record.cell.get(key.partition(".")[0]) if key.startswith(("signal.", "model.")) else None
                ].add(show(value))
        varying = {key for (key, _), values in seen.items() if len(values) > 1}
        return [key for key in self.cell_keys if key in varying]

    def stored(self, record: Record) -> int:
        """How many of the record's replicates count: all of them, unless its run was interrupted."""
        return self.held.unbroken(record.series, record.columns.values(), record.replicates)

    @cached_property
    def unfinished(self) -> bool:
        return any(self.stored(record) < record.replicates for record in self.records)

    def values(self, record: Record, name: str = "risk") -> Array:
        """The loss or a metric for each replicate, NaN where it failed or is not defined."""
        column = record.columns.get(_column(name))
        count = self.stored(record)
        return np.full(count, np.nan) if column is None else self.held.first(record.series, column, count)

    def errors(self, record: Record, name: str = "risk") -> dict[int, str]:
        """Why replicates failed. A metric answers only for those that have a loss."""
        errors = self.held.errors(record.series, record.columns.get(_column(name), ""), record.replicates)
        if errors:
            count, lost = self.stored(record), {} if _column(name) == "loss" else self.errors(record)
            errors = {index: error for index, error in errors.items() if index < count and index not in lost}
        return errors

    def _controls(self, record: Record, name: str = "risk") -> tuple[Array, Array] | None:
        """Those of the risk, with the strained replicates. Given success their means are unknown, so none may fail."""
        if not (record.pilot and _column(name) == "loss") or self.errors(record):
            return None
        key = record.control_key
        wanted = (control_columns(key), self.stored(record)), (strained_columns(key), len(RARITIES))
        if not self.stored(record) or any(self.held.gaps(record.series, *each) for each in wanted):
            return None
        controls, strained = ([self.held.first(record.series, at, count) for at in names] for names, count in wanted)
        return np.array(controls), np.array(strained)

    def _averaged(self, record: Record, name: str = "risk") -> Array:
        """The values whose mean is reported: less what the controls explain, where there are some."""
        values = self.values(record, name)
        if not (record.pilot and _column(name) == "loss"):
            return statistics.in_eighths(values) if name == "seconds" else values
        if (key := (record.series, record.control_key, len(values))) not in self._controlled:
            controls = self._controls(record)
            self._controlled[key] = adjusted(values, *controls) if controls else values
        return self._controlled[key]

    def variance_ratio(self, record: Record) -> float:
        """How many plain replicates one is worth under `controls`."""
        plain, se = statistics.mean_and_se(self.values(record)).se, self.estimate(record).se
        return max(1.0, round((plain / se) ** 2, 9)) if plain and se else 1.0

    def estimate(self, record: Record, name: str = "risk") -> Measured:
        mean, se = statistics.mean_and_se(self._averaged(record, name))
        return Measured(mean, None if name == "seconds" and not se else se)  # One batch is timed once.

    def paired(self, record: Record, other: Record, name: str = "risk") -> Row:
        """The difference and the ratio of two records with the same `draws`, each with its standard error."""
        first, second = self.values(record, name), self.values(other, name)
        usable = not (self.doubt(record, name) or self.doubt(other, name))
        reduce: Any = (lambda values, *_: statistics.in_eighths(values)) if name == "seconds" else None
        if usable and (ours := self._controls(record, name)) and (theirs := self._controls(other, name)):
            reduce = partial(adjusted_pair, ours, theirs)
        return statistics.paired(first, second, reduce) | {"se_usable": usable}

    def doubt(self, record: Record, name: str = "risk") -> str | None:
        """Why the standard error is not usable, if it is not."""
        values, is_loss = self.values(record, name), _column(name) == "loss"
        if name == "seconds" or not len(values):
            return None
        # A constant metric is exact, as the trace of a linear rule is, unless it says that something never happens.
        ends_agree = math.isclose(values[0], values[-1], rel_tol=1e-9)  # It spares most rows the slower test.
        if not is_loss and ends_agree and values[0] not in (0, 1) and np.allclose(values, values[0], 1e-9, 0):
            return None
        return reliability.doubt(values, record.heavy_noise and is_loss)

    def precision_met(self, record: Record) -> bool:
        (risk, se), losses = self.estimate(record), self.values(record)
        if record.precision is None or risk is None or not se or se > record.precision * abs(risk):
            return False
        return reliability.events(losses[~np.isnan(losses)]) >= _EVENTS_FOR_PRECISION and not self.doubt(record)

    def caveats(self, record: Record, name: str = "risk") -> list[Caveat]:
        """Everything that must be shown beside this number."""
        found = []
        if (stored := self.stored(record)) < record.replicates:
            text = "the run is unfinished, and the same command resumes it"
            found.append(Caveat("unfinished", f"{stored} of {record.replicates} replicates", text))
        if failures := len(self.errors(record) | self.errors(record, name)):
            found.append(Caveat("failures", f"{failures} failed", "some replicates failed, and are left out"))
        if code := record.unrepeatable.get("loss") or record.unrepeatable.get(name):
            text = (
                f"{code} gave other numbers when replicates were repeated. "
                "Draw only from a parameter named rng, keep no state between calls, and edit no data during a run"
            )
            found.append(Caveat("unrepeatable", "not repeatable", text))
        if doubt := self.doubt(record, name):
            found.append(Caveat("unusable_se", f"± not usable: {doubt}", _DOUBTS[doubt]))
        if record.pilot and not np.array_equal(self._averaged(record, name), self.values(record, name), True):
            found.append(Caveat("controls", "control variates", "estimated with control variates"))
        return found

    @cached_property
    def rows(self) -> list[Row]:
        """The summary as plain dictionaries. None is an empty cell."""
        estimator_keys = _grouped_keys(record.estimator for record in self.records)
        with_precision = any(record.precision is not None for record in self.records)
        with_controls = any(record.controls for record in self.records)
        failing_metrics = {failure["metric"] for failure in self.failure_rows}
        rows = []
        for record in self.records:
            risk, risk_se = self.estimate(record)
            row = {
                **_shown(record.cell, self.cell_keys),
                **_shown(record.estimator, estimator_keys),
                "label": record.label,
                "form": record.form or None,
                "replicates": self.stored(record),
                "failures": len(self.errors(record)),
                "risk": risk,
                "risk_se": risk_se,
            }
            if with_precision:
                row["precision"] = record.precision
                row["precision_met"] = record.precision and self.precision_met(record)
            if with_controls:
                row["pilot"] = record.pilot if record.controls else None
                row["variance_ratio"] = self.variance_ratio(record) if record.controls else None
            for name in BOUNDS:
                bound = row[name] = record.bounds.get(name)
                if name.startswith("rate"):
                    row[f"risk_over_{name}"] = risk / bound if bound and risk is not None else None
                    row[f"risk_over_{name}_se"] = risk_se / bound if bound and risk_se is not None else None
            caveats = self.caveats(record)
            row |= {"se_usable": all(each.kind != "unusable_se" for each in caveats)}
            row |= {"repeatable": not record.unrepeatable}
            notes = [f"risk: {each.text}" for each in caveats]
            for name in self.metrics:
                row[name], row[f"{name}_se"] = self.estimate(record, name)
                if name in failing_metrics:
                    row[f"{name}_failures"] = len(self.errors(record, name))
                own = (each for each in self.caveats(record, name) if each.kind == "unusable_se" or each not in caveats)
                notes += [f"{name}: {each.text}" for each in own]
            rows.append(row | {"caveat": "; ".join(notes) or None, "series": record.series})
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
        described = self.summary.loc[:, :"label"].rename(columns={"loss": "loss_function"})
        table = described.iloc[np.repeat(np.arange(len(counts)), counts)].reset_index(drop=True)
        table["replicate"] = np.concatenate([np.arange(count) for count in counts])
        for name in dict.fromkeys(name for record in self.records for name in record.columns):
            table[name] = np.concatenate([self.values(record, name) for record in self.records])
        errors = np.full(len(table), None)
        for record, count, offset in zip(self.records, counts, np.cumsum([0, *counts])):
            for column in reversed(record.columns.values()):
                for replicate, error in self.held.errors(record.series, column, count).items():
                    errors[offset + replicate] = error
        table["error"] = pd.Series(errors, dtype=object)
        return table

    @cached_property
    def failure_rows(self) -> list[Row]:
        rows = []
        for record in self.records:
            for name in record.columns:
                if errors := self.errors(record, name):
                    replicate, error = next(iter(errors.items()))
                    arguments = ", ".join(map(repr, record.overrides()))
                    rows.append(
                        {
                            **_shown(record.cell, self.swept),
                            "label": record.label,
                            "metric": name,
                            "failures": len(errors),
                            "replicates": self.stored(record),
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
            f", {PLURALS[group]}={{{name!r}: your_function}}"
            for group, name in provenance.get("functions", [])
            if name in (record.cell.get(group), record.estimator.get(group))
        )
        return options + (f", config_dir={provenance['config_dir']!r}" if provenance.get("config_dir") else "")

    @property
    def failures(self) -> pd.DataFrame:
        """For each estimator or metric that failed in a cell: how often, the first error, and how to rebuild it."""
        return _frame(self.failure_rows)

    def comparison_rows(self, first: str, second: str, metric: str = "risk") -> list[Row]:
        if metric not in (known := ("risk", *self.metrics)):
            raise unknown("metric", metric, known)
        by_label: dict[str, dict[str, Record]] = {}
        for record in self.records:
            by_label.setdefault(record.label, {})[record.draws] = record
        for label in (first, second):
            if label not in by_label:
                raise unknown("estimator label", label, by_label)
        return [
            {**_shown(record.cell, self.cell_keys), "first": first, "second": second}
            | self.paired(record, other, metric)
            | {"repeatable": not (record.unrepeatable or other.unrepeatable)}
            for cell, record in by_label[first].items()
            if (other := by_label[second].get(cell))
        ]

    def compare(self, first: str, second: str, metric: str = "risk") -> pd.DataFrame:
        """For each cell, first − second and their ratio, paired on the replicates that both completed."""
        rows = self.comparison_rows(first, second, metric)
        if not rows:
            raise InputError(f"{first} and {second} share no cell")
        return _frame(rows)

    def kept(self, record: Record, coordinate: int) -> tuple[Array, Array, Array]:
        """The estimate, its standard deviation and the truth in each replicate, for a coordinate named in `keep`."""
        estimate, variance, theta = (self.values(record, kept_name(what, coordinate)) for what in KEPT[:3])
        return estimate, np.sqrt(variance), theta

    @cached_property
    def performance_rows(self) -> list[Row]:
        rows = []
        for record in self.records:
            for coordinate in record.keep:
                estimate, sd, theta = self.kept(record, coordinate)
                row = {**_shown(record.cell, self.cell_keys), "label": record.label, "coordinate": coordinate}
                row["replicates"] = int(np.count_nonzero(~np.isnan(estimate)))
                for name, measured in performance.measures(estimate, sd, theta).items():
                    row[name], row[f"{name}_se"] = measured
                row["se_usable"] = not reliability.doubt((estimate - theta) ** 2, record.heavy_noise)
                rows.append(row | {"repeatable": not record.unrepeatable})
        return rows

    @property
    def performance(self) -> pd.DataFrame:
        """For each coordinate in `keep`: `bias`, `empirical_se`, `model_se`, `mse` and `coverage`, each with `_se`."""
        if not self.performance_rows:
            raise InputError("this study kept no coordinate; run it with keep=[1,2], counting from 1")
        return _frame(self.performance_rows)
