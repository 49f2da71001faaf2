"""Opening a results folder. Nothing in it is imported or run."""

from dataclasses import replace
from pathlib import Path

from simstudy.results.records import Record, Request
from simstudy.results.store import read_requests, read_values
from simstudy.results.values import Values


def load_results(directory: Path, everything: bool = False) -> tuple[Request, Values]:
    requests = read_requests(directory, latest_only=not everything)
    records = [record for request in requests for record in request.records]
    values = read_values(directory, {record.series for record in records}, Values())
    request = replace(requests[-1], records=_union(records, values)) if everything else requests[-1]
    return request, values


def _union(records: list[Record], values: Values) -> list[Record]:
    """Each stored series with all its replicates. Those from superseded code say so in their label."""
    current = {name: version for record in records for name, version in record.code.items()}
    by_series: dict[str, list[Record]] = {}
    for record in records:
        by_series.setdefault(record.series, []).append(record)
    return [row for versions in by_series.values() for row in _rows_of_series(versions, current, values)]


def _rows_of_series(versions: list[Record], current: dict[str, str], values: Values) -> list[Record]:
    """`versions` are all the requests for one series, oldest first. `current` has the latest version of each code."""
    latest, label = versions[-1], _label(versions, current)
    replicates = values.unbroken(latest.series, ["loss"], max(record.replicates for record in versions))
    # A metric is shown with the loss only where it covers the same replicates, and comes from its latest code.
    columns = {
        name: column
        for record in versions
        for name, column in record.columns.items()
        if record.code.get(name) == current.get(name) and not values.gaps(latest.series, [column], replicates)
    }
    rows = [replace(latest, label=label, columns=columns, replicates=replicates, precision=None)]
    # Any other keeps the row of the longest request that asked for it.
    shown = set(columns.values())
    for record in sorted(versions, key=lambda record: -record.replicates):
        if not shown.issuperset(record.columns.values()):
            note = f"{record.replicates} replicates" if record.replicates < replicates else "older metrics"
            rows.append(replace(record, label=f"{label} ({note})", precision=None))
            shown.update(record.columns.values())
    return rows


def _label(versions: list[Record], current: dict[str, str]) -> str:
    latest, metrics = versions[-1], {name for record in versions for name in record.columns}
    older = [version[:6] for name, version in latest.code.items() if name not in metrics and version != current[name]]
    return f"{latest.label} (older code {''.join(older)})" if older else latest.label
