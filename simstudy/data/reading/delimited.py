"""Text with separators. The separator is the one under which the header and the rows below it fit together."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from simstudy.data.reading.layout import HEADER_WITHIN, Header, Row, column_names, filled, headers, no_header
from simstudy.data.reading.numbers import NUMBER, first_true, matches
from simstudy.data.reading.table import Sheet, listed, plain
from simstudy.validation import Array, InputError

_SEPARATORS = ",;\t| "
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
# A whole cell: ="text", the same within a CSV's quotation marks, or any other in those, whose inside is left alone.
_QUOTED_CELL = re.compile(
    r"""(?<![^,;\t|\r\n])(?:=(?P<bare>"[^"]*")|"="(?P<quoted>"[^"]*")""|"(?:[^"]|"")*+")(?![^,;\t|\r\n])"""
)


class _SplitOpening(NamedTuple):
    """The opening lines, split at one separator."""

    rows: list[Row]
    lines_above: list[int]  # For each row, and for the end. A quoted cell may span lines.


class _Body(NamedTuple):
    """The cells below the header. Positions count rows from the first one below it."""

    columns: list[pa.ChunkedArray]
    positions: Array
    comments: Array


def read_delimited(path: Path, content: bytes, column: str | None) -> Sheet:
    """The table in this text, under the row that names `column`."""
    if b"\0" in content[:1000] and not content.startswith((codecs.BOM_LE, codecs.BOM_BE, codecs.BOM_UTF32_BE)):
        raise InputError(f"{path} is no text, workbook or Parquet file by its suffix; unpack it, or save it as UTF-8")
    text, notes = _decoded(content)
    if re.match(r"\s*<(?:!doctype|html|table|\?xml|meta)\b", text, re.IGNORECASE):
        raise InputError(f"{path} holds HTML or XML; open it in a spreadsheet, and save it as CSV or .xlsx")
    text = _without_formulas(text)
    header, separator, start = _find_header(path, _opening(text), column)
    text = text[start:]
    body = _split_regular(text, separator) or _split_ragged(text, separator, header)
    notes += _notes_on_comments(text, body, first_row=header.body + 1)

    names, columns = column_names(header, len(body.columns)), body.columns
    if separator == "|" and _has_markdown_frame(names, columns, text):
        names, columns = names[1:-1], [pc.utf8_trim_whitespace(cells) for cells in columns[1:-1]]
    rows = body.positions + header.body + 1
    sheet = Sheet(names, columns, rows, separator, notes, headed=header.names is not None).without_empty_rows()
    if '"' in text:
        _refuse_open_quotes(sheet)
    return _aligned(sheet, text, column) if len(sheet.rows) else sheet


def _decoded(content: bytes) -> tuple[str, list[str]]:
    """The text, without the mark that DOS puts at its end, and a note if its encoding is a guess."""
    decoded = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "cp1252"])
    text, encoding = (decoded.unicode_markup or "").removesuffix("\x1a"), decoded.original_encoding or ""
    if encoding.startswith("utf"):
        return text, []
    return text, [f"the file is not UTF-8 and is read as {encoding}; if its letters come out wrong, save it as UTF-8"]


def _without_formulas(text: str) -> str:
    """Stata's esttab and other programs write a cell as ="0.52", so that a spreadsheet leaves it as it is."""
    if '="' not in text:
        return text
    return _QUOTED_CELL.sub(lambda cell: cell["bare"] or cell["quoted"] or cell[0], text)


def _find_header(path: Path, lines: list[str], column: str | None) -> tuple[Header, str, int]:
    """The best header under any separator, that separator, and the number of characters above the data."""
    opening = "".join(lines)
    trials = {mark: _try_separator(lines, mark) for mark in _SEPARATORS if mark == "," or mark in opening}
    candidates = [
        (header, separator)
        for separator, trial in trials.items()
        for header in headers(trial.rows, column, spaced=separator == " ")
    ]
    if not candidates:
        raise no_header(path, column, _tidiest_rows(trials))
    header, separator = max(candidates, key=lambda candidate: candidate[0].merit)
    lines_above = trials[separator].lines_above[header.body]
    return header, separator, sum(map(len, lines[:lines_above]))


def _tidiest_rows(trials: dict[str, _SplitOpening]) -> list[Row]:
    """Where an error looks for the names that the file does have. Spaces come last, since prose has them too."""
    rows = [row for separator, trial in trials.items() if separator != " " for row in trial.rows if filled(row) > 1]
    if not rows and " " in trials:
        return trials[" "].rows
    return rows


def _notes_on_comments(text: str, body: _Body, first_row: int) -> list[str]:
    notes = []
    if len(body.comments):
        notes.append(f"comments, which begin with #, are skipped: rows {listed((body.comments + first_row).tolist())}")
    if "\n#" in text and body.columns:
        marked = body.positions[_commented_out(body.columns[0])] + first_row
        if 0 < len(marked) < len(body.positions):
            notes.append(f"rows {listed(marked.tolist())} begin with #, but are too many for comments, and are used")
    return notes


def _has_markdown_frame(names: list[str], columns: list[pa.ChunkedArray], text: str) -> bool:
    return len(names) == len(columns) > 2 and names[0] == names[-1] == "" and text.lstrip().startswith("|")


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


def _try_separator(lines: list[str], separator: str) -> _SplitOpening:
    trial = _SplitOpening(rows=[], lines_above=[0])
    reader = _reader([line.replace('"', "") if line.startswith("# ") else line for line in lines], separator)
    with contextlib.suppress(csv.Error):  # With the wrong separator, a long line is one oversized cell.
        for row in reader:
            trial.rows.append(row)
            trial.lines_above.append(reader.line_num)
    return trial


def _needs_python(text: str, separator: str) -> bool:
    """Whether the text has comments or padding, which Arrow would misread."""
    padding = ("  ", "\t", " \n", " \r", "\n ") if separator == " " else (f'{separator} "',)
    # The search for one character is much the quicker, and usually settles it.
    return text.startswith(("#", " ")) or any(sign[-1] in text and sign in text for sign in ("\n#", "\r#", *padding))


def _split_regular(text: str, separator: str) -> _Body | None:
    """Arrow splits rows of equal length ten times faster than Python does, and refuses any others."""
    if _needs_python(text, separator):
        return None
    has_quotes = '"' in text
    lines = io.StringIO(text[: 10**7], newline="") if has_quotes else _opening(text)
    first: Row = next(_reader(lines, separator), [])
    if not first:
        return None
    names = [str(j) for j in range(len(first))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**24),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return _Body(table.columns, np.arange(len(table)), comments=np.arange(0))


def _commented_out(cells: pa.ChunkedArray) -> Array:
    return matches(cells, "#.*") & ~matches(cells, r"#N/A|#[A-Z/0]+[!?]")


def _split_ragged(text: str, separator: str, header: Header) -> _Body:
    """Rows of any length. Short ones are filled with empty cells."""
    if "#" in text:  # A quotation mark in a comment opens nothing.
        text = re.sub(r"(?m)^#[ #].*", "#", text)
    rows = pa.array(_reader(io.StringIO(text, newline=""), separator), pa.list_(pa.string()))
    lengths = pc.list_value_length(rows).to_numpy()
    cells, starts = pa.concat_arrays([rows.flatten(), pa.array([""])]), rows.offsets.to_numpy()[:-1]

    def column(j: int, among: Array) -> pa.ChunkedArray:
        return pa.chunked_array([cells.take(np.where(lengths[among] > j, starts[among] + j, len(cells) - 1))])

    name_count = len(header.names or ())
    is_comment, usual = _comments_and_usual_length(column(0, np.arange(len(rows))), lengths, name_count)
    kept = np.flatnonzero(~is_comment & (lengths > 0))
    if separator == " " or header.names is None:  # Nothing then shows which cell a short row lacks.
        _refuse_odd_lengths(kept + header.body + 1, lengths[kept], usual, separator)
    width = lengths[kept].max(initial=0)
    if separator != " ":
        width = max(width, name_count)
    if width * len(kept) > 10 * len(cells) + 10**7:
        raise InputError(f"the header or one row has {width} cells, and most rows have {usual}")
    return _Body([column(j, kept) for j in range(width)], kept, np.flatnonzero(is_comment))


def _comments_and_usual_length(first_cells: pa.ChunkedArray, lengths: Array, name_count: int) -> tuple[Array, int]:
    """Among rows of its length, `#N/A,3` is data. So is `#12,5` if many rows begin so, and otherwise commented out."""
    marked = matches(first_cells, "#.*")
    usual = int(np.bincount(lengths[~marked & (lengths > 0)], minlength=1).argmax()) or name_count
    is_usual = lengths == usual
    is_comment = marked & ~is_usual
    if np.sum(marked & is_usual) <= max(np.sum(is_usual) / 5, 1):
        is_comment |= _commented_out(first_cells)
    return is_comment, usual


def _refuse_odd_lengths(rows: Array, lengths: Array, usual: int, separator: str) -> None:
    if (odd := first_true(lengths != usual)) is None:
        return
    advice = "Write NA for a missing value"
    if separator == " ":
        advice += ", and put quotation marks around text that has spaces"
    raise InputError(f"row {rows[odd]} has {lengths[odd]} cells and most rows have {usual}. {advice}")


def _refuse_open_quotes(sheet: Sheet) -> None:
    for cells in sheet.columns:
        broken = np.flatnonzero(pc.match_substring(cells, "\n").to_numpy())
        for i, cell in zip(broken, cells.take(broken).to_pylist()):
            if cell.partition("\n")[2].count(sheet.separator) >= len(sheet.names) - 1:
                raise InputError(f"row {sheet.rows[i]} opens a quotation mark that swallows the rows after it")


def _aligned(sheet: Sheet, text: str, column: str | None) -> Sheet:
    """Gives each column its name, where the rows are longer or shorter than the header."""
    width, spare = len(sheet.names), len(sheet.columns) - len(sheet.names)
    if spare < 0:
        if sheet.separator == " ":
            raise InputError(
                f"the header has {width} names and the rows have {width + spare} cells. Has a name a space?"
            )
        empty = pa.chunked_array([pa.repeat("", len(sheet.rows))])
        return replace(sheet, columns=sheet.columns + [empty] * -spare)

    spare_used = np.array([~matches(cells, r"\s*") for cells in sheet.columns[width:]])
    if spare == 1 and sheet.names[0] and _has_row_names(sheet, text, column, bool(spare_used.any())):
        note = "the header is one cell short, so the first column is taken for R's row names"
        return replace(sheet, names=["", *sheet.names], notes=[*sheet.notes, note])
    if (row := first_true(spare_used.sum(axis=0) > 0)) is not None:
        raise InputError(
            f"row {sheet.rows[row]} has {width + 1 + np.flatnonzero(spare_used[:, row])[-1]} cells and the header "
            f"has {width}. Is a name missing, or is {sheet.separator!r} also used inside a number?"
        )
    return replace(sheet, columns=sheet.columns[:width])


def _has_row_names(sheet: Sheet, text: str, column: str | None, last_is_used: bool) -> bool:
    """Whether the spare cell of each row is its name, as R's `write.table` has it, and not a stray separator."""
    first = sheet.columns[0]
    if pc.count_distinct(first).as_py() < len(first):
        return False
    are_whole, are_words = matches(first, r"\d+").all(), not matches(first, NUMBER).all()
    is_quoted = _quotes_some_cells_from_the_first(text, sheet.separator)
    if is_quoted and (are_whole or (are_words and last_is_used)):
        return True
    if not are_words and not (are_whole and _rises(first)):
        return False
    if last_is_used:
        return not _may_be_decimals(sheet.columns[-1], sheet.separator)
    if column is not None and plain(column) == plain(sheet.names[-1]):
        return False
    raise InputError(
        f"the rows end in {sheet.separator!r} and the header does not, so the first column may be R's row names. "
        f"If it is, begin the header with {sheet.separator!r}; if not, end the header with it"
    )


def _quotes_some_cells_from_the_first(text: str, separator: str) -> bool:
    """R quotes a row's name and not its numbers."""
    line = text.lstrip()[: 10**6].partition("\n")[0].strip()
    return line.startswith('"') and not all(cell.startswith('"') for cell in line.split(separator) if cell)


def _rises(digits: pa.ChunkedArray) -> bool:
    return bool(np.all(np.diff(digits.cast(pa.float64()).to_numpy()) > 0))


def _may_be_decimals(last: pa.ChunkedArray, separator: str) -> bool:
    """Unquoted, `1,2,5` may be 1 and 2.5."""
    return separator == "," and bool(matches(last, r"\d*").all())
