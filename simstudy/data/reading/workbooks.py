"""Excel and OpenDocument workbooks."""

import contextlib
import datetime
import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError

from simstudy.data.reading.layout import HEADER_WITHIN, headers, no_header
from simstudy.data.reading.numbers import EITHER_WAY
from simstudy.data.reading.table import Sheet, listed, plain
from simstudy.validation import InputError, unknown

_HIDDEN_ROW = rb'<row\b(?=[^>]*\bhidden="(?:1|true)")[^>]*\br="(\d+)"'
_FORMULA = rb'<c r="([A-Z]+)(\d+)"[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)'
_NO_RESULT = rb"(?:<v ?/>|<v></v>|<v>0</v>)?</c>"


def read_workbook(path: Path, column: str | None, chosen: str | None) -> Sheet:
    try:
        with CalamineWorkbook.from_path(str(path)) as workbook:
            if chosen is not None and chosen not in workbook.sheet_names:
                raise unknown("sheet", chosen, workbook.sheet_names)
            has_merges = path.suffix.lower() != ".ods"
            loaded = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=has_merges)
                for name in (workbook.sheet_names if chosen is None else [chosen])
            }
            sheets: dict[str, list[list[Any]]] = {
                name: each.to_python(skip_empty_area=False, preserve_errors=True) for name, each in loaded.items()
            }
    except CalamineError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    tops = {name: [list(map(_text, row)) for row in rows[: HEADER_WITHIN + 20]] for name, rows in sheets.items()}
    found = {name: each for name, rows in tops.items() if (each := list(headers(rows, column)))}
    if not found:
        raise no_header(path, column, (row for rows in tops.values() for row in rows))
    if len(found) > 1:
        problem = f"a column {column}; choose one with --sheet" if column else "a table; keep one"
        raise InputError(f"the sheets {' and '.join(found)} all have {problem}")
    ((name, candidates),) = found.items()
    header, rows = max(candidates, key=lambda each: each.merit), sheets[name]
    hidden = _inspect(path, name, rows) if path.suffix.lower() in (".xlsx", ".xlsm") else []
    response = [j for j, each in enumerate(header.names or ()) if column and plain(each) == plain(column)]
    for (top, j), (bottom, _) in loaded[name].merged_cell_ranges if has_merges else ():
        # A label holds for all the rows that it spans. A response was observed once, and an empty row is layout.
        if header.body <= top < len(rows) and j < len(rows[top]) and j not in response:
            for row in rows[top + 1 : bottom + 1]:
                row[j] = rows[top][j] if any(cell != "" for cell in row) else ""
    columns = [_column(cells) for cells in zip(*rows[header.body :])]
    names = header.names or [str(j + 1) for j in range(len(columns))]
    numbers = np.arange(header.body, len(rows)) + 1
    sheet = Sheet([each.strip() for each in names], columns, numbers, headed=bool(header.names)).without_empty_rows()
    if len(hidden := np.intersect1d(hidden, sheet.rows).tolist()):
        sheet.notes.append(f"rows that are hidden or filtered out in the workbook are used: {listed(hidden)}")
    return sheet


def _text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):
        # A stored 1.234 is no thousand, and its last 0 says so.
        return repr(cell).removesuffix(".0") + "0" * bool(re.fullmatch(EITHER_WAY, repr(cell)))
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def _column(cells: tuple[Any, ...]) -> pa.ChunkedArray:
    stored = [None if cell == "" else cell for cell in cells]
    types = set(map(type, stored)) - {type(None)}
    if types in ({bool}, {datetime.timedelta}):
        return pa.chunked_array([stored])
    if types <= {int, float}:
        values = pa.chunked_array([[None if cell is None else float(cell) for cell in stored]], pa.float64())
        with contextlib.suppress(pa.ArrowInvalid):  # So that an identifier is written back with all its digits.
            return values.cast(pa.int64())
        return values
    return pa.chunked_array([list(map(_text, cells))])


def _inspect(path: Path, name: str, rows: list[list[Any]]) -> list[int]:
    """Two things that Calamine does not tell: marks formulas that have no result, and returns the hidden rows."""
    with zipfile.ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == name)
        key = next(value for attribute, value in entry.items() if attribute.endswith("}id"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    # A program that cannot calculate stores 0 or nothing, and asks the spreadsheet to calculate on opening.
    if any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")):
        for letters, number in re.findall(_FORMULA + _NO_RESULT, xml):
            j = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
            if int(number) <= len(rows) and j < len(rows[0]):
                rows[int(number) - 1][j] = "#UNCALCULATED!"
    return [int(number) for number in re.findall(_HIDDEN_ROW, xml)]
