"""Where the table lies among a file's rows. Text files and workbooks share these rules."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from simstudy.data.reading.numbers import MISSING, NUMBER
from simstudy.data.reading.table import plain
from simstudy.validation import InputError, unknown

HEADER_WITHIN = 100
Row = list[str]


class Header(NamedTuple):
    """A row that could be the header. Of two such rows, the one with the greater `merit` is."""

    merit: tuple[int, ...]
    names: Row | None  # None if the table has no header.
    body: int  # How many rows lie above the data.


def column_names(header: Header, width: int) -> list[str]:
    """Columns without a header are called by their numbers."""
    if header.names is None:
        return [str(j + 1) for j in range(width)]
    return [name.strip() for name in header.names]


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].lstrip().startswith("#")


def _is_rule(row: Row) -> bool:
    """A line under the header, as Markdown draws it."""
    line = "".join(row)
    return bool(re.fullmatch(r"[-:=+\s]*", line) and re.search("---|-:|:-|==", line))


def _is_value(cell: str) -> bool:
    return cell.strip().lower() in MISSING or _is_number(cell)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell.strip()))


def _usual_width(rows: Iterable[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _first_below(rows: list[Row], header: int) -> int:
    """Where the data begin."""
    if header + 1 < len(rows) and _is_rule(rows[header + 1]):
        return header + 2
    return header + 1


def headers(rows: list[Row], column: str | None, spaced: bool = False) -> list[Header]:
    """The rows that name `column`; without a `column`, the place above the first row of values.

    `spaced` says that the rows were split at spaces.
    """
    content = [i for i, row in enumerate(rows) if filled(row) and not is_comment(row) and not _is_rule(row)]
    if column is None:
        found = [_header_above_values(rows, content, spaced)]
    else:
        found = [_as_header(rows, i, content, column, spaced) for i, row in enumerate(rows) if _names(row, column)]
    return [header for header in found if header is not None]


def _names(row: Row, column: str) -> bool:
    """Whether the row names the column and another. pandas leaves the index beside a single column unnamed."""
    beside_index = len(row) == 2 and not row[0]
    return filled(row) >= (1 if beside_index else 2) and plain(column) in map(plain, row)


def _as_header(rows: list[Row], position: int, content: list[int], column: str, spaced: bool) -> Header | None:
    """How well this row, which names `column`, fits the rows below it."""
    row = rows[position]
    below = [rows[i] for i in content if i > position][:20] or [row]
    width = _usual_width(below)
    if row[0].strip() == "#" and len(row) == width + 1:  # As `numpy.savetxt` writes a header.
        row = row[1:]
    spans_the_table = width - len(row) in (0, 1)  # R leaves out the name of its row names.
    if not is_comment(rows[position]):
        nearness = len(rows)
    elif spans_the_table:
        nearness = position  # A comment may be the header only as the last one.
    else:
        return None
    fits = spans_the_table or (not spaced and width > 1)  # Prose splits at spaces too.
    place = list(map(plain, row)).index(plain(column))
    has_numbers = any(re.search(r"\d", "".join(data[place : place + 2])) for data in below)
    words = len(row) - sum(map(_is_value, row))  # A row of data may hold the same word as a label.
    return Header((fits, not spaced, has_numbers, nearness, words), row, _first_below(rows, position))


def _holds_values(row: Row) -> bool:
    """The first of several cells may be the row's name."""
    return all(map(_is_value, row[1:] if len(row) > 1 else row))


def _holds_names(row: Row, width: int) -> bool:
    return len(row) >= max(width - 1, 1) and not any(map(_is_number, row))


def _counts_the_columns(row: Row, width: int) -> bool:
    """As pandas names the columns of a bare matrix."""
    counting = [str(j) for j in range(width)]
    return width > 2 and row in (counting, ["", *counting[:-1]])


def _header_above_values(rows: list[Row], content: list[int], spaced: bool) -> Header | None:
    numeric = [i for i in content if _holds_values(rows[i])]
    if not numeric:
        return None
    width = _usual_width(rows[i] for i in content)
    merit = (width > 1, not spaced, len(numeric), width)
    above = [i for i in content if i < numeric[0] and _holds_names(rows[i], width)]
    if above:
        return Header(merit, _names_over_units([rows[i] for i in above[-2:]]), _first_below(rows, above[-1]))
    if _counts_the_columns(rows[numeric[0]], width):
        return Header(merit, rows[numeric[0]], _first_below(rows, numeric[0]))
    return Header(merit, None, content[0])


def _names_over_units(worded: list[Row]) -> Row:
    """The last row of words may hold units, and leave a column without one."""
    return max((row for row in worded if len(row) == len(worded[-1])), key=filled)


def no_header(path: Path, column: str | None, rows: Iterable[Row]) -> InputError:
    if column is None:
        return InputError(f"{path} holds no table of numbers")
    words = ([cell.strip() for cell in row if any(map(str.isalpha, cell))] for row in rows if not is_comment(row))
    likeliest = max(words, key=len, default=[])
    if len(likeliest) < 2 or plain(column) in map(plain, likeliest):
        return InputError(f"{path} has no header row that names the column {column} and at least one other")
    return unknown("column", column, likeliest)
