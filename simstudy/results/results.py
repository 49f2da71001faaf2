"""The values of a request, and every statistic of them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial, wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from simstudy.results import reliability, statistics, tabulation
from simstudy.results.adjustment import adjusted, adjusted_pair
from simstudy.results.performance import Kept
from simstudy.results.records import (
    KEPT,
    RARITIES,
    Record,
    Request,
    control_columns,
    kept_name,
    show,
    strained_columns,
)
from simstudy.results.statistics import NORMAL_975, Measured
from simstudy.results.tabulation import Row
from simstudy.results.values import Values
from simstudy.theory.rates import BOUNDS
from simstudy.validation import Array, InputError

RESERVED_NAMES = {
    *("label", "form", "told", "series", "replicate", "failures", "error", "warnings", "warning"),
    *("loss", "risk", "risk_se", "precision_met", "pilot", "variance_ratio", "se_usable", "repeatable", "caveat"),
    *BOUNDS,
    *(f"risk_over_{name}" for name in BOUNDS),
}
_EVENTS_FOR_PRECISION = 30  # With fewer, stopping on a standard error that happens to be small biases the risk.

Method = TypeVar("Method", bound=Callable[..., Any])


def _column(name: str) -> str:
    return "loss" if name == "risk" else name


def _is_constant(values: Array) -> bool:
    """But for rounding, among the replicates that have a value."""
    return math.isclose(np.fmin.reduce(values), np.fmax.reduce(values), rel_tol=1e-9)


def _remembered(method: Method) -> Method:
    """The summary, tables and plots ask for the same statistics of a record many times."""

    @wraps(method)
    def remembering(results: Results, record: Record, *names: str, **named: str) -> Any:
        key = method.__name__, id(record), *names, *named.items()
        if key not in results._known:  # The record is kept too, so that its id is never another's.
            results._known[key] = method(results, record, *names, **named), record
        return results._known[key][0]

    return cast(Method, remembering)


class Caveat(NamedTuple):
    """What a reader of a number must know. `short` fits a table's cell, and `text` says how to mend it."""

    kind: str
    short: str
    text: str


class Results:
    """It remembers what it has computed, so values that arrive later need a new one.

    In its methods `name` is `risk` or a metric, and `summary` is `mean`, `median` or `rmse`.
    """

    def __init__(self, request: Request, held: Values) -> None:
        self.request, self.held, self.records = request, held, request.records
        self._known: dict[tuple[Any, ...], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": {}}

    @cached_property
    def cell_keys(self) -> list[str]:
        return tabulation.grouped_keys(record.cell for record in self.records)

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
                choice = record.cell.get(key.partition(".")[0]) if key.startswith(("signal.", "model.")) else None
                seen[key, choice].add(show(value))
        varying = {key for (key, _), values in seen.items() if len(values) > 1}
        return [key for key in self.cell_keys if key in varying]

    @cached_property
    def rows(self) -> list[Row]:
        """The summary as plain dictionaries. None is an empty cell."""
        return tabulation.summary_rows(self)

    @cached_property
    def failure_rows(self) -> list[Row]:
        return tabulation.failure_rows(self)

    @cached_property
    def warning_rows(self) -> list[Row]:
        return tabulation.warning_rows(self)

    @cached_property
    def performance_rows(self) -> list[Row]:
        return tabulation.performance_rows(self)

    @_remembered
    def stored(self, record: Record) -> int:
        """How many of the record's replicates count: all of them, unless its run was interrupted."""
        return self.held.unbroken(record.series, record.columns.values(), record.replicates)

    @cached_property
    def unfinished(self) -> bool:
        return any(self.stored(record) < record.replicates for record in self.records)

    def values(self, record: Record, name: str = "risk") -> Array:
        """The loss or a metric for each replicate, NaN where it failed or does not apply."""
        column = record.columns.get(_column(name))
        count = self.stored(record)
        return np.full(count, np.nan) if column is None else self.held.first(record.series, column, count)

    def errors(self, record: Record, name: str = "risk") -> dict[int, str]:
        """Why replicates failed. A metric answers only for those that have a loss."""
        errors = self.held.errors(record.series, record.columns.get(_column(name), ""), self.stored(record))
        if not errors or _column(name) == "loss":
            return errors
        lost = self.errors(record)
        return {index: error for index, error in errors.items() if index not in lost}

    def warnings(self, record: Record, name: str = "risk") -> dict[int, str]:
        """What users' code warned of in each replicate, a line for each warning."""
        return self.held.warnings(record.series, record.columns.get(_column(name), ""), self.stored(record))

    def kept(self, record: Record, coordinate: int) -> Kept:
        kept = Kept(*(self.values(record, kept_name(what, coordinate)) for what in KEPT))
        if kept_name("lower", coordinate) in record.columns:
            return kept
        half = NORMAL_975 * np.sqrt(kept.variance)  # Before format 3, these were the only intervals.
        return kept._replace(lower=kept.estimate - half, upper=kept.estimate + half)

    def controls(self, record: Record, name: str = "risk") -> tuple[Array, Array] | None:
        """Those of the risk, with the strained replicates. Given success their means are unknown, so none may fail."""
        if not (record.pilot and _column(name) == "loss" and self.stored(record)) or self.errors(record):
            return None
        controls = self._whole(record, control_columns(record.control_key), self.stored(record))
        strained = self._whole(record, strained_columns(record.control_key), len(RARITIES))
        return None if controls is None or strained is None else (controls, strained)

    def _whole(self, record: Record, columns: list[str], count: int) -> Array | None:
        if self.held.gaps(record.series, columns, count):
            return None
        return np.array([self.held.first(record.series, column, count) for column in columns])

    @_remembered
    def _controlled_losses(self, record: Record) -> Array:
        controls = self.controls(record)
        return adjusted(self.values(record), *controls) if controls else self.values(record)

    def _averaged(self, record: Record, name: str) -> Array:
        """The values whose mean is reported: less what the controls explain, where there are some."""
        if record.pilot and _column(name) == "loss":
            return self._controlled_losses(record)
        values = self.values(record, name)
        return statistics.in_eighths(values) if name == "seconds" else values

    def variance_ratio(self, record: Record) -> float:
        """How many plain replicates one is worth under `controls`."""
        plain, se = statistics.mean_and_se(self.values(record)).se, self.estimate(record).se
        return max(1.0, round((plain / se) ** 2, 9)) if plain and se else 1.0

    @_remembered
    def estimate(self, record: Record, name: str = "risk", summary: str = "mean") -> Measured:
        if summary == "rmse":
            self._require_squares(record, name)
            return statistics.root(self.estimate(record, name))
        if summary == "median":
            median = statistics.median_and_se(self.values(record, name))
            return median._replace(se=None) if name == "seconds" else median  # Timings are not independent.
        mean, se = statistics.mean_and_se(self._averaged(record, name))
        return Measured(mean, None if name == "seconds" and not se else se)  # One batch is timed once.

    def _require_squares(self, record: Record, name: str) -> None:
        rule = "summary=rmse is the square root of a mean of squared errors"
        if _column(name) == "loss" and record.cell.get("loss") == "absolute":
            raise InputError(f"{rule}, and this study has loss=absolute. Use mean or median")
        if (self.values(record, name) < 0).any():
            raise InputError(f"{rule}, and {name} has negative values. Let it return their squares")

    def paired(self, record: Record, other: Record, name: str = "risk", summary: str = "mean") -> Row:
        """The difference and the ratio of two records with the same `draws`, each with its standard error."""
        first, second = self.values(record, name), self.values(other, name)
        usable = not (self.doubt(record, name, summary) or self.doubt(other, name, summary))
        if summary == "median":
            pair = statistics.paired_medians(first, second)
            usable = usable and name != "seconds"
        else:
            compare = statistics.paired_roots if summary == "rmse" else statistics.paired_means
            pair = compare(first, second, self._reduction(record, other, name) if usable else None)
        return {
            "replicates": pair.replicates,
            "difference": pair.difference.value,
            "difference_se": pair.difference.se,
            "ratio": pair.ratio.value,
            "ratio_se": pair.ratio.se,
            "se_usable": usable,
        }

    def _reduction(self, record: Record, other: Record, name: str) -> statistics.Reduction | None:
        if name == "seconds":
            return lambda values, a, b: statistics.in_eighths(values)
        if (ours := self.controls(record, name)) and (theirs := self.controls(other, name)):
            return partial(adjusted_pair, ours, theirs)
        return None

    @_remembered
    def doubt(self, record: Record, name: str = "risk", summary: str = "mean") -> str | None:
        """Why the standard error is not usable, if it is not."""
        values, is_loss = self.values(record, name), _column(name) == "loss"
        if name == "seconds" or name in record.tuned or not len(values):
            return None
        if summary == "median":
            return reliability.doubt_of_median(values)
        # A constant metric is exact, as the trace of a linear rule is, unless it says that something never happens.
        if not is_loss and _is_constant(values) and np.nanmax(values) not in (0, 1):
            return None
        return reliability.doubt(values, record.heavy_noise and is_loss)

    def precision_met(self, record: Record) -> bool:
        (risk, se), losses = self.estimate(record), self.values(record)
        if record.precision is None or risk is None or not se or se > record.precision * abs(risk):
            return False
        return reliability.events(losses[~np.isnan(losses)]) >= _EVENTS_FOR_PRECISION and not self.doubt(record)

    def caveats(self, record: Record, name: str = "risk", summary: str = "mean") -> list[Caveat]:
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
        if doubt := self.doubt(record, name, summary):
            if doubt == reliability.RARE_EVENTS and _is_constant(self.values(record, name)):
                doubt = reliability.NO_VARIATION
            found.append(Caveat("unusable_se", f"± not usable: {doubt}", reliability.EXPLANATIONS[doubt]))
        if summary != "median" and self._uses_controls(record, name):
            found.append(Caveat("controls", "control variates", "estimated with control variates"))
        return found

    def _uses_controls(self, record: Record, name: str) -> bool:
        if not (record.pilot and _column(name) == "loss"):
            return False
        return not np.array_equal(self._controlled_losses(record), self.values(record), equal_nan=True)

    def own_caveats(self, record: Record, metric: str) -> list[Caveat]:
        """Those of a metric that the risk's do not already say."""
        of_risk, of_metric = self.caveats(record), self.caveats(record, metric)
        return [caveat for caveat in of_metric if caveat.kind == "unusable_se" or caveat not in of_risk]
