"""Excel and OpenDocument workbooks."""

import contextlib
import datetime
import io
import posixpath
import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError

from simstudy.data.reading.layout import HEADER_WITHIN, Header, Row, column_names, headers, no_header
from simstudy.data.reading.numbers import EITHER_WAY
from simstudy.data.reading.table import Sheet, listed, plain
from simstudy.validation import InputError, unknown

_HIDDEN_ROW = rb'<row\b(?=[^>]*\bhidden="(?:1|true)")[^>]*\br="(\d+)"'
_FORMULA = rb'<c r="([A-Z]+)(\d+)"[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)'
_NO_RESULT = rb"(?:<v ?/>|<v></v>|<v>0</v>)?</c>"

Cells = list[list[Any]]
CellRange = tuple[tuple[int, int], tuple[int, int]]  # The row and column of two corners.


class _Page(NamedTuple):
    """A sheet of a workbook as it is stored."""

    rows: Cells
    merged: list[CellRange]


def read_workbook(path: Path, content: bytes, column: str | None, chosen: str | None) -> Sheet:
    """The table under the row that names `column`, on the `chosen` sheet or on the only one that has such a row."""
    parts = zipfile.ZipFile(io.BytesIO(content)).namelist() if content.startswith(b"PK") else []
    pages = _load(path, content, chosen, has_merges="content.xml" not in parts)  # Calamine lacks OpenDocument's.
    name, header = _find_table(path, pages, column)
    rows, merged = pages[name]
    hidden = []
    if "xl/workbook.xml" in parts:  # Calamine does not tell these two things.
        xml, calculates_on_opening = _sheet_xml(content, name)
        hidden = [int(number) for number in re.findall(_HIDDEN_ROW, xml)]
        if calculates_on_opening:
            _mark_uncalculated(rows, xml)
    _fill_merged(rows, merged, header, column)

    columns = [_column(cells) for cells in zip(*rows[header.body :])]
    numbers = np.arange(header.body, len(rows)) + 1
    sheet = Sheet(column_names(header, len(columns)), columns, numbers, headed=header.names is not None)
    sheet = sheet.without_empty_rows()
    if hidden := np.intersect1d(hidden, sheet.rows).tolist():
        sheet.notes.append(f"rows that are hidden or filtered out in the workbook are used: {listed(hidden)}")
    return sheet


def _load(path: Path, content: bytes, chosen: str | None, has_merges: bool) -> dict[str, _Page]:
    pages = {}
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            if chosen is not None and chosen not in workbook.sheet_names:
                raise unknown("sheet", chosen, workbook.sheet_names)
            for name in workbook.sheet_names if chosen is None else [chosen]:
                page = workbook.get_sheet_by_name(name, load_merged_cells=has_merges)
                rows = page.to_python(skip_empty_area=False, preserve_errors=True)
                pages[name] = _Page(rows, page.merged_cell_ranges if has_merges else [])
    except CalamineError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    return pages


def _find_table(path: Path, pages: dict[str, _Page], column: str | None) -> tuple[str, Header]:
    """The one sheet that has a header, and its best one."""
    tops: list[Row] = []
    found = {}
    for name, page in pages.items():
        top = [list(map(_text, row)) for row in page.rows[: HEADER_WITHIN + 20]]
        tops += top
        if candidates := headers(top, column):
            found[name] = max(candidates, key=lambda header: header.merit)
    if not found:
        raise no_header(path, column, tops)
    if len(found) > 1:
        problem = f"a column {column}; choose one with --sheet" if column else "a table; keep one"
        raise InputError(f"the sheets {' and '.join(found)} all have {problem}")
    return found.popitem()


def _fill_merged(rows: Cells, merged: list[CellRange], header: Header, response: str | None) -> None:
    """A label holds for all the rows that it spans. A response was observed once, and an empty row is layout."""
    observed_once = []
    if response and header.names:
        observed_once = [j for j, name in enumerate(header.names) if plain(name) == plain(response)]
    for (top, j), (bottom, _) in merged:
        if header.body <= top < len(rows) and j < len(rows[top]) and j not in observed_once:
            for row in rows[top + 1 : bottom + 1]:
                if row.count("") < len(row):
                    row[j] = rows[top][j]


def _text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):
        if re.fullmatch(EITHER_WAY, repr(cell)):
            return f"{cell!r}0"  # A stored 1.234 is no thousand, and its last 0 says so.
        return repr(cell).removesuffix(".0")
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


def _sheet_xml(content: bytes, name: str) -> tuple[bytes, bool]:
    """The XML of a sheet, and whether the workbook asks to be calculated on opening."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entries = {entry.get("name"): entry for entry in book.iterfind(".//{*}sheet")}
        targets = {link.get("Id"): link.attrib["Target"] for link in links}
        key = next(value for attribute, value in entries[name].items() if attribute.endswith("}id"))
        xml = archive.read(posixpath.join("/xl", targets[key]).removeprefix("/"))
    return xml, any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in book.iterfind("{*}calcPr"))


def _mark_uncalculated(rows: Cells, xml: bytes) -> None:
    """A program that cannot calculate stores 0 or nothing as a formula's result."""
    for letters, number in re.findall(_FORMULA + _NO_RESULT, xml):
        i = int(number) - 1
        j = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1
        if i < len(rows) and j < len(rows[0]):
            rows[i][j] = "#UNCALCULATED!"
