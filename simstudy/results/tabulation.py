"""The rows of a study's summary, failures, warnings and performance, as plain dictionaries. None is an empty cell."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from simstudy.results import performance, reliability
from simstudy.results.records import PLURALS, Record, show, told_text
from simstudy.results.statistics import Measured
from simstudy.theory.rates import BOUNDS

if TYPE_CHECKING:
    from simstudy.results.results import Results

Row = dict[str, Any]
FAILURE_COLUMNS = ("label", "metric", "failures", "replicates", "first_replicate", "error", "rebuild")
WARNING_COLUMNS = ("label", "metric", "warnings", "replicates", "first_replicate", "warning")


def grouped_keys(mappings: Iterable[Mapping[str, Any]]) -> list[str]:
    """Every key once, with `signal.s` and the like next to `signal`."""
    keys = list(dict.fromkeys(key for mapping in mappings for key in mapping))
    groups = [key.partition(".")[0] for key in keys]
    return sorted(keys, key=lambda key: groups.index(key.partition(".")[0]))


def key_columns(params: Mapping[str, Any], keys: list[str]) -> Row:
    values = (params.get(key) for key in keys)
    return {key: show(value) if isinstance(value, list | dict) else value for key, value in zip(keys, values)}


def summary_rows(results: Results) -> list[Row]:
    estimator_keys = grouped_keys(record.estimator for record in results.records)
    with_precision = any(record.precision is not None for record in results.records)
    with_controls = any(record.controls for record in results.records)
    failing_metrics = {failure["metric"] for failure in results.failure_rows}
    rows = []
    for record in results.records:
        row = key_columns(record.cell, results.cell_keys) | key_columns(record.estimator, estimator_keys)
        row |= _risk_columns(results, record)
        if with_precision:
            row["precision"] = record.precision
            row["precision_met"] = record.precision and results.precision_met(record)
        if with_controls:
            row["pilot"] = record.pilot if record.controls else None
            row["variance_ratio"] = results.variance_ratio(record) if record.controls else None
        row |= _bound_columns(record, results.estimate(record))
        row["se_usable"] = not results.doubt(record, "risk", "mean")
        row["repeatable"] = not record.unrepeatable
        row |= _metric_columns(results, record, failing_metrics)
        rows.append(row | {"caveat": _caveat(results, record), "series": record.series})
    return rows


def _risk_columns(results: Results, record: Record) -> Row:
    risk, risk_se = results.estimate(record)
    warned = {replicate for name in record.columns for replicate in results.warnings(record, name)}
    return {
        "label": record.label,
        "form": record.form or None,
        "told": told_text(record) or None,
        "replicates": results.stored(record),
        "failures": len(results.errors(record)),
        "warnings": None if record.told is None else len(warned),  # Older versions recorded neither.
        "risk": risk,
        "risk_se": risk_se,
    }


def _bound_columns(record: Record, risk: Measured) -> Row:
    row = {}
    for name in BOUNDS:
        bound = row[name] = record.bounds.get(name)
        if name.startswith("rate"):
            row[f"risk_over_{name}"] = risk.value / bound if bound and risk.value is not None else None
            row[f"risk_over_{name}_se"] = risk.se / bound if bound and risk.se is not None else None
    return row


def _metric_columns(results: Results, record: Record, failing_metrics: set[str]) -> Row:
    row: Row = {}
    for name in results.metrics:
        row[name], row[f"{name}_se"] = results.estimate(record, name)
        if name in failing_metrics:
            row[f"{name}_failures"] = len(results.errors(record, name))
    return row


def _caveat(results: Results, record: Record) -> str | None:
    notes = [f"risk: {caveat.text}" for caveat in results.caveats(record)]
    for name in results.metrics:
        notes += [f"{name}: {caveat.text}" for caveat in results.own_caveats(record, name)]
    return "; ".join(notes) or None


def failure_rows(results: Results) -> list[Row]:
    """A row for each estimator or metric that failed in a cell."""
    rows = []
    for record in results.records:
        for name in record.columns:
            if errors := results.errors(record, name):
                first, error = next(iter(errors.items()))
                rebuild = _rebuilding_call(record, first, results.request.provenance)
                values = record.label, name, len(errors), results.stored(record), first, error, rebuild
                rows.append(key_columns(record.cell, results.swept) | dict(zip(FAILURE_COLUMNS, values)))
    return rows


def _rebuilding_call(record: Record, replicate: int, provenance: Mapping[str, Any]) -> str:
    """Functions that were passed from Python must be passed again, and so must a config folder."""
    arguments = [str(replicate), *map(repr, record.overrides())]
    for group, name in provenance.get("functions", []):
        if name in (record.cell.get(group), record.estimator.get(group)):
            arguments.append(f"{PLURALS[group]}={{{name!r}: your_function}}")
    if provenance.get("config_dir"):
        arguments.append(f"config_dir={provenance['config_dir']!r}")
    return f"simstudy.replicate({', '.join(arguments)})"


@lru_cache(1024)
def wording(warning: str) -> str:
    """The text without its numbers. Two warnings that differ in nothing else are one."""
    return re.sub(r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?", "#", warning)


def warning_rows(results: Results) -> list[Row]:
    """A row for each warning that an estimator or metric gave in a cell, with its first text."""
    rows = []
    for record in results.records:
        for name in record.columns:
            texts: dict[str, dict[int, str]] = {}
            for replicate, lines in results.warnings(record, name).items():
                for line in lines.splitlines():
                    texts.setdefault(wording(line), {}).setdefault(replicate, line)
            for by_replicate in texts.values():
                first, text = next(iter(by_replicate.items()))
                values = record.label, name, len(by_replicate), results.stored(record), first, text
                rows.append(key_columns(record.cell, results.swept) | dict(zip(WARNING_COLUMNS, values)))
    return rows


def performance_rows(results: Results) -> list[Row]:
    """A row for each coordinate in `keep` of each record."""
    rows = []
    for record in results.records:
        for coordinate in record.keep:
            kept = results.kept(record, coordinate)
            row = key_columns(record.cell, results.cell_keys) | {"label": record.label, "coordinate": coordinate}
            row["replicates"] = int(np.count_nonzero(~np.isnan(kept.estimate)))
            for name, measured in performance.measures(kept).items():
                row[name], row[f"{name}_se"] = measured
            row["se_usable"] = not reliability.doubt((kept.estimate - kept.theta) ** 2, record.heavy_noise)
            rows.append(row | {"repeatable": not record.unrepeatable})
    return rows
