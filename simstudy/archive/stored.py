"""The results within an archive: a results folder with one request and one file of replicates."""

import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from simstudy.engine.plan import require_values_fit
from simstudy.results import parquet
from simstudy.results.records import RARITIES, Record, Request, Stretch, control_columns, strained_columns
from simstudy.results.results import Results
from simstudy.results.store import read_requests
from simstudy.results.values import Values
from simstudy.validation import InputError

REQUEST = "requests/000001.json"
REPLICATES = "replicates/part-archived.parquet"


def lengths(record: Record) -> dict[str, int]:
    """How many values each of the row's stored columns has."""
    columns = dict.fromkeys(record.columns.values(), record.replicates)
    if record.pilot:
        columns |= dict.fromkeys(control_columns(record.control_key), record.replicates)
        columns |= dict.fromkeys(strained_columns(record.control_key), len(RARITIES))
    return columns


def _longest(records: list[Record]) -> dict[tuple[str, str], int]:
    """By series and column. Two rows may share a series."""
    longest: dict[tuple[str, str], int] = {}
    for record in records:
        for column, length in lengths(record).items():
            longest[record.series, column] = max(length, longest.get((record.series, column), 0))
    return longest


def _stretches(results: Results) -> Iterator[Stretch]:
    held = results.held
    for (series, column), length in _longest(results.records).items():
        if not held.gaps(series, [column], length):  # A row with failures has no controls.
            texts = held.errors(series, column, length), held.warnings(series, column, length)
            yield Stretch(series, column, 0, held.first(series, column, length), *texts)


def reworded(results: Results, reword: Callable[[str], str]) -> Values:
    """The values of these rows alone, with each failure and warning in other words."""
    values = Values()
    for stretch in _stretches(results):
        texts = {text: reword(text) for text in {*stretch.errors.values(), *stretch.warnings.values()}}
        errors = {replicate: texts[text] for replicate, text in stretch.errors.items()}
        warnings = {replicate: texts[text] for replicate, text in stretch.warnings.items()}
        values.put(stretch._replace(errors=errors, warnings=warnings))
    return values


def replicate_bytes(results: Results) -> bytes:
    """In the order of the rows, whatever the order in which they were computed."""
    file = io.BytesIO()
    parquet.write(file, _stretches(results), {})
    return file.getvalue()


def request_bytes(request: Request) -> bytes:
    content = {**vars(request), "records": [vars(record) for record in request.records]}
    return json.dumps({"format_version": parquet.FORMAT_VERSION, **content}).encode()


def read_results(folder: Path) -> Results:
    """Of an unpacked archive. A value that no row asks for is refused before it takes any memory."""
    (request,) = read_requests(folder, latest_only=True)
    require_values_fit(request.records)
    longest, values = _longest(request.records), Values()
    for stretch in parquet.read(folder / REPLICATES):
        if not 0 <= stretch.start <= longest.get((stretch.series, stretch.column), 0) - len(stretch.values):
            raise InputError(f"{REPLICATES} holds values that belong to no row")
        if sum(len(part.values) for part in values.put(stretch)) < len(stretch.values):
            raise InputError(f"{REPLICATES} holds some replicates twice")
    return Results(request, values)


def report_choices(folder: Path) -> dict[str, Any]:
    """Those that the folder's report was given."""
    path = folder / "report.json"
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}
