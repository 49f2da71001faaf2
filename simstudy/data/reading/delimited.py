"""Text with separators. The separator is the one under which the header and the rows below it fit together."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from simstudy.data.reading.layout import HEADER_WITHIN, Row, filled, headers, no_header
from simstudy.data.reading.numbers import NUMBER, matches
from simstudy.data.reading.table import Sheet, listed, plain
from simstudy.validation import Array, InputError

_SEPARATORS = ",;\t| "
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def read_delimited(path: Path, content: bytes, column: str | None) -> Sheet:
    if b"\0" in content[:1000] and not content.startswith((codecs.BOM_LE, codecs.BOM_BE, codecs.BOM_UTF32_BE)):
        raise InputError(f"{path} is no text, workbook or Parquet file by its suffix; unpack it, or save it as UTF-8")
    text, notes = _decoded(content)
    lines = _opening(text)
    readings = {each: _try_rows(lines, each) for each in _SEPARATORS if each == "," or any(each in s for s in lines)}
    found = [(header, each) for each, (rows, _) in readings.items() for header in headers(rows, column, each == " ")]
    if not found:
        tidy = [row for each, (rows, _) in readings.items() if each != " " for row in rows if filled(row) > 1]
        raise no_header(path, column, tidy or readings.get(" ", ([], []))[0])
    header, separator = max(found, key=lambda pair: pair[0].merit)
    body = text[sum(map(len, lines[: readings[separator][1][header.body]])) :]
    del text
    columns, rows, comments = _regular(body, separator) or _ragged(body, separator, header.names, header.body)
    rows = rows + header.body + 1
    if comments:
        notes.append(
            f"comments, which begin with #, are skipped: rows {listed([i + header.body + 1 for i in comments])}"
        )
    if "\n#" in body and len(columns) and 0 < (marked := _commented_out(columns[0])).sum() < len(rows):
        notes.append(f"rows {listed(rows[marked].tolist())} begin with #, but are too many for comments, and are used")
    names = [name.strip() for name in header.names] if header.names else [str(j + 1) for j in range(len(columns))]
    if separator == "|" and len(names) == len(columns) > 2 and names[0] == names[-1] == "" and body.lstrip()[:1] == "|":
        names, columns = names[1:-1], [pc.utf8_trim_whitespace(cells) for cells in columns[1:-1]]  # Markdown's frame.
    sheet = Sheet(names, columns, rows, separator, notes, headed=header.names is not None).without_empty_rows()
    if '"' in body:
        _refuse_open_quotes(sheet)
    return _aligned(sheet, body, column) if len(sheet.rows) else sheet


def _decoded(content: bytes) -> tuple[str, list[str]]:
    """The text, without the mark that DOS puts at its end, and a note if its encoding is a guess."""
    decoded = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "cp1252"])
    encoding = decoded.original_encoding or ""
    note = f"the file is not UTF-8 and is read as {encoding}; if its letters come out wrong, save it as UTF-8"
    return (decoded.unicode_markup or "").removesuffix("\x1a"), [] if encoding.startswith("utf") else [note]


def _opening(text: str) -> list[str]:
    """The lines among which the header is sought. Comments do not count, and a few long lines are enough."""
    lines, count, size = [], 0, 0
    for match in _LINE.finditer(text):
        lines.append(line := match[0])
        if line.strip() and not line.startswith("#"):
            count, size = count + 1, size + len(line)
        if count > HEADER_WITHIN + 20 or (count > 5 and size > 50_000):
            break
    return lines


def _reader(lines: Iterable[str], separator: str) -> Any:
    cleaned = (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines
    return csv.reader(cleaned, delimiter=separator, skipinitialspace=True)


def _try_rows(lines: list[str], separator: str) -> tuple[list[Row], list[int]]:
    """Rows, and the number of lines above each."""
    rows, ends = [], [0]
    reader = _reader([line.replace('"', "") if line.startswith("# ") else line for line in lines], separator)
    with contextlib.suppress(csv.Error):  # With the wrong separator, a long line is one oversized cell.
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _regular(body: str, separator: str) -> tuple[list[pa.ChunkedArray], Array, list[int]] | None:
    """Arrow splits rows of equal length ten times faster than Python does, and refuses any others."""
    irregular = ("  ", "\t", " \n", " \r", "\n ") if separator == " " else (f'{separator} "',)
    if body.startswith(("#", " ")) or any(each[-1] in body and each in body for each in ("\n#", "\r#", *irregular)):
        return None
    first: Row = next(_reader(io.StringIO(body[: 10**7], newline="") if '"' in body else _opening(body), separator), [])
    names = [str(j) for j in range(len(first))]
    with contextlib.suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**24),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in body, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
        return (table.columns, np.arange(len(table)), []) if names else None
    return None


def _commented_out(cells: pa.ChunkedArray) -> Array:
    return matches(cells, "#.*") & ~matches(cells, r"#N/A|#[A-Z/0]+[!?]")


def _ragged(body: str, separator: str, names: Row | None, above: int) -> tuple[list[pa.ChunkedArray], Array, list[int]]:
    # A quotation mark in a comment opens nothing.
    uncommented = re.sub(r"(?m)^#[ #].*", "#", body) if "#" in body else body
    rows = pa.array(_reader(io.StringIO(uncommented, newline=""), separator), pa.list_(pa.string()))
    lengths = pc.list_value_length(rows).to_numpy()
    cells, starts = pa.concat_arrays([rows.flatten(), pa.array([""])]), rows.offsets.to_numpy()[:-1]

    def column(j: int, among: Array) -> pa.ChunkedArray:
        return pa.chunked_array([cells.take(np.where(lengths[among] > j, starts[among] + j, len(cells) - 1))])

    # Among rows of its length, `#N/A,3` is data. So is `#12,5` if many rows begin so, and otherwise commented out.
    marked = matches(first := column(0, np.arange(len(rows))), "#.*")
    usual = np.bincount(lengths[~marked & (lengths > 0)], minlength=1).argmax() or len(names or ())
    few = np.sum(marked & (lengths == usual)) <= max(np.sum(lengths == usual) / 5, 1)
    comment = marked & ((lengths != usual) | (few & _commented_out(first)))
    kept = np.flatnonzero(~comment & (lengths > 0))
    for i in kept[lengths[kept] != usual][: separator == " " or names is None]:
        raise InputError(
            f"row {i + above + 1} has {lengths[i]} cells and most rows have {usual}. Write NA for a missing value"
            + ", and put quotation marks around text that has spaces" * (separator == " ")
        )
    width = max(lengths[kept].max(initial=0), len(names or ()) * (separator != " "))
    if width * len(kept) > 10 * len(cells) + 10**7:
        raise InputError(f"the header or one row has {width} cells, and most rows have {usual}")
    return [column(j, kept) for j in range(width)], kept, np.flatnonzero(comment).tolist()


def _refuse_open_quotes(sheet: Sheet) -> None:
    for cells in sheet.columns:
        broken = np.flatnonzero(pc.match_substring(cells, "\n").to_numpy())
        for i, cell in zip(broken, cells.take(broken).to_pylist()):
            if cell.partition("\n")[2].count(sheet.separator) >= len(sheet.names) - 1:
                raise InputError(f"row {sheet.rows[i]} opens a quotation mark that swallows the rows after it")


def _aligned(sheet: Sheet, body: str, column: str | None) -> Sheet:
    """Gives each column its name, where the rows are longer or shorter than the header."""
    width, spare = len(sheet.names), len(sheet.columns) - len(sheet.names)
    if spare < 0 and sheet.separator == " ":
        raise InputError(f"the header has {width} names and the rows have {width + spare} cells. Has a name a space?")
    used = [~matches(cells, r"\s*") for cells in sheet.columns[width:]]
    if spare == 1 and sheet.names[0] and _has_row_names(sheet, body, column, used[0]):
        sheet.notes.append("the header is one cell short, so the first column is taken for R's row names")
        sheet.names.insert(0, "")
        return sheet
    for i in np.flatnonzero(np.any(used, axis=0))[:1]:
        raise InputError(
            f"row {sheet.rows[i]} has {width + 1 + max(j for j in range(spare) if used[j][i])} cells and the header "
            f"has {width}. Is a name missing, or is {sheet.separator!r} also used inside a number?"
        )
    sheet.columns[width:] = []
    sheet.columns.extend([pa.chunked_array([pa.repeat("", len(sheet.rows))])] * -spare)
    return sheet


def _has_row_names(sheet: Sheet, body: str, column: str | None, last_used: Array) -> bool:
    """Whether the spare cell of each row is its name, as R's `write.table` has it, and not a stray separator."""
    first, last = sheet.columns[0], sheet.columns[-1]
    if pc.count_distinct(first).as_py() < len(first):
        return False
    whole, words = matches(first, r"\d+").all(), not matches(first, NUMBER).all()
    rising = whole and bool(np.all(np.diff(first.cast(pa.float64()).to_numpy()) > 0))
    line = body.lstrip()[: 10**6].partition("\n")[0].strip()
    quoted = line.startswith('"') and not all(cell.startswith('"') for cell in line.split(sheet.separator) if cell)
    if last_used.any():
        # Unquoted, `1,2,5` may be 1 and 2.5.
        split = sheet.separator == "," and matches(last, r"\d*").all()
        return bool((quoted and (whole or words)) or ((rising or words) and not split))
    if whole and quoted:
        return True
    if (rising or words) and (column is None or plain(column) != plain(sheet.names[-1])):
        raise InputError(
            f"the rows end in {sheet.separator!r} and the header does not, so the first column may be R's row names. "
            f"If it is, begin the header with {sheet.separator!r}; if not, end the header with it"
        )
    return False
