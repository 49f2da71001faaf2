"""A file as a header and rows of cells. The header is the first row that names the response."""

import contextlib
import csv
import io
import itertools
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import pandas as pd
import pyarrow
import pyarrow.csv
from python_calamine import CalamineError, CalamineWorkbook

from simstudy.checks import InputError, unknown

_LARGEST_FILE = 500 * 10**6
_HEADER_WITHIN = 50
_SEPARATORS = ",;\t|"

Cells = list[Any]


class Sheet(NamedTuple):
    """`cells` has a column for each name, and is indexed by the row numbers that the user sees."""

    names: list[str]
    cells: pd.DataFrame
    separator: str = ""

    def find(self, name: str) -> int:
        exact = [i for i, each in enumerate(self.names) if each == name]
        similar = exact or [i for i, each in enumerate(self.names) if _plain(each) == _plain(name)]
        if not similar:
            raise unknown("column", name, filter(None, self.names))
        if len(similar) > 1:
            raise InputError(f"columns {' and '.join(str(i + 1) for i in similar)} are both called {name}; rename one")
        return similar[0]


def _plain(name: Any) -> str:
    """A name without letter case, spaces or underscores."""
    return "".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def _filled(row: Cells) -> int:
    return sum(not _is_blank(cell) for cell in row)


def read_sheet(path: Path, response: str, sheet: str | None = None, decimal: str | None = None) -> Sheet:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is larger than {_LARGEST_FILE // 10**6} MB; use simstudy.regression from Python")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            table = pd.read_parquet(path)
            cells = table.set_axis(range(table.shape[1]), axis=1).set_axis(range(1, len(table) + 1))
            return Sheet([str(name) for name in table.columns], cells)
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
            return _read_workbook(path, response, sheet)
        return _read_text(path, response, decimal)
    except (OSError, csv.Error, CalamineError, pyarrow.ArrowException) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _header_row(rows: list[Cells], response: str) -> int | None:
    named = (i for i, row in enumerate(rows) if _filled(row) > 1 and _plain(response) in map(_plain, row))
    return next(named, None)


def _no_header(path: Path, response: str, readings: Iterable[list[Cells]]) -> InputError:
    def words(row: Cells) -> list[str]:
        return [cell.strip() for cell in row if isinstance(cell, str) and any(map(str.isalpha, cell))]

    likeliest = max((words(row) for rows in readings for row in rows), key=len, default=[])
    if len(likeliest) < 2:
        return InputError(f"{path} has no header row that names the column {response} and at least one predictor")
    return unknown("column", response, likeliest)


def _read_text(path: Path, response: str, decimal: str | None) -> Sheet:
    decoded = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    if decoded is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252")
    text = str(decoded).removeprefix("\ufeff")

    lines = io.StringIO(text, newline="")

    def rows(separator: str) -> Iterator[Cells]:
        lines.seek(0)
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    openings = {each: list(itertools.islice(rows(each), _HEADER_WITHIN)) for each in _SEPARATORS}
    headers = {each: row for each, opening in openings.items() if (row := _header_row(opening, response)) is not None}
    if not headers:
        raise _no_header(path, response, openings.values())
    separator = max(headers, key=lambda each: len(openings[each][headers[each]]))
    header = headers[separator]
    if separator != ";" and decimal != ",":  # Then a table of plain numbers can mean only one thing.
        *_, names = itertools.islice(rows(separator), header + 1)
        with contextlib.suppress(pyarrow.ArrowInvalid):
            cells = _plain_numbers(lines.read(), separator, len(names))
            return Sheet([name.strip() for name in names], cells.set_axis(cells.index + header + 2), separator)
    return _below_header(list(rows(separator)), header, separator)


def _plain_numbers(body: str, separator: str, width: int) -> pd.DataFrame:
    """Arrow reads a clean table ten times faster than cell by cell, and refuses any other."""
    names = [str(column) for column in range(width)]
    table = pyarrow.csv.read_csv(
        io.BytesIO(body.encode()),
        pyarrow.csv.ReadOptions(column_names=names),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.float64()), null_values=[]),
    )
    return table.to_pandas().set_axis(range(width), axis=1)


def _read_workbook(path: Path, response: str, chosen: str | None) -> Sheet:
    workbook = CalamineWorkbook.from_path(str(path))
    if chosen is not None and chosen not in workbook.sheet_names:
        raise unknown("sheet", chosen, workbook.sheet_names)
    names = workbook.sheet_names if chosen is None else [chosen]
    sheets = {name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    headers = {name: _header_row(rows[:_HEADER_WITHIN], response) for name, rows in sheets.items()}
    found = {name: row for name, row in headers.items() if row is not None}
    if not found:
        raise _no_header(path, response, (rows[:_HEADER_WITHIN] for rows in sheets.values()))
    if len(found) > 1:
        raise InputError(f"the sheets {' and '.join(found)} all have a column {response}; choose one with --sheet")
    ((name, row),) = found.items()
    return _below_header(sheets[name], row, "")


def _below_header(rows: list[Cells], header: int, separator: str) -> Sheet:
    names = [str(cell).strip() for cell in rows[header]]
    body = {}
    for number, row in enumerate(rows[header + 1 :], start=header + 2):
        if all(map(_is_blank, row)):
            continue
        if _filled(row[len(names) :]):
            raise InputError(
                f"row {number} has {len(row)} cells and the header has {len(names)}. "
                f"Is a name missing, or is {separator!r} also used inside a number?"
            )
        if separator and any(cell.count(separator) >= len(names) - 1 for cell in row if "\n" in cell):
            raise InputError(f"row {number} opens a quotation mark that swallows the rows after it")
        body[number] = row[: len(names)] + [""] * (len(names) - len(row))
    for number in list(body)[-1:]:
        if labels := {"total", "totals", "sum", "mean", "average"}.intersection(_plain(cell) for cell in body[number]):
            raise InputError(f"row {number} looks like a {labels.pop()} and not an observation; remove it")
    return Sheet(names, pd.DataFrame(list(body.values()), list(body), range(len(names)), dtype=object), separator)
