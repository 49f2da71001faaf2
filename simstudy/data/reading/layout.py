"""Where the table lies among a file's rows. Text files and workbooks share these rules."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from simstudy.data.reading.numbers import MISSING, NUMBER
from simstudy.data.reading.table import plain
from simstudy.validation import InputError, unknown

HEADER_WITHIN = 100
Row = list[str]


class Header(NamedTuple):
    """Of two rows that could be the header, the one with the greater `merit` is."""

    merit: tuple[int, ...]
    names: Row | None
    body: int  # How many rows lie above the data.


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].lstrip().startswith("#")


def _is_rule(row: Row) -> bool:
    """A line under the header, as Markdown draws it."""
    return bool(re.fullmatch(r"[-:=+\s]*", line := "".join(row))) and any(
        each in line for each in ("---", "-:", ":-", "==")
    )


def _is_value(cell: str) -> bool:
    return cell.strip().lower() in MISSING or bool(re.fullmatch(NUMBER, cell.strip()))


def headers(rows: list[Row], column: str | None, spaced: bool = False) -> Iterator[Header]:
    """The rows that name `column`; without a `column`, the place above the first row of values."""
    content = [i for i, row in enumerate(rows) if filled(row) and not is_comment(row) and not _is_rule(row)]
    if column is None:
        yield from _above_values(rows, content, spaced)
        return
    for i, row in enumerate(rows):
        under_index = len(row) == 2 and not row[0]  # As pandas writes one column beside its index.
        if filled(row) < 2 - under_index or plain(column) not in (names := [plain(cell) for cell in row]):
            continue
        below = [rows[j] for j in content if j > i][:20] or [row]
        width = Counter(map(len, below)).most_common(1)[0][0]
        if row[0].strip() == "#" and len(row) == width + 1:  # As `numpy.savetxt` writes a header.
            row, names = row[1:], names[1:]
        place = names.index(plain(column))
        fits = width - len(row) in (0, 1) or (not spaced and width > 1)
        has_numbers = any(re.search(r"\d", cell) for each in below for cell in each[place : place + 2])
        if not is_comment(rows[i]) or width - len(row) in (0, 1):
            # Prose splits at spaces too, and a comment may be the header only as the last one.
            nearness = i if is_comment(rows[i]) else len(rows)
            words = sum(not _is_value(cell) for cell in row)  # A row of data may hold the same word as a label.
            yield Header((fits, not spaced, has_numbers, nearness, words), row, _below(rows, i))


def _below(rows: list[Row], header: int) -> int:
    return header + 1 + any(map(_is_rule, rows[header + 1 : header + 2]))


def _above_values(rows: list[Row], content: list[int], spaced: bool) -> Iterator[Header]:
    if not content:
        return
    width = Counter(len(rows[i]) for i in content).most_common(1)[0][0]
    # The first cell may be a row's name.
    numeric = [i for i in content if all(map(_is_value, rows[i][len(rows[i]) > 1 :]))]
    if not numeric:
        return
    above = [i for i in content if i < numeric[0] and not any(re.fullmatch(NUMBER, cell.strip()) for cell in rows[i])]
    above = [i for i in above if len(rows[i]) >= max(width - 1, 1 + (width > 2))]
    counting = [str(j) for j in range(width)]
    if not above and width > 2 and rows[numeric[0]] in (counting, ["", *counting[:-1]]):
        above = numeric[:1]  # The names that pandas gives to the columns of a bare matrix.
    merit = (width > 1, not spaced, len(numeric), width)
    if not above:
        yield Header(merit, None, content[0])
        return
    # The last row of words may hold units, and leave a column without one.
    alike = [rows[i] for i in above[-2:] if len(rows[i]) == len(rows[above[-1]])]
    yield Header(merit, max(alike, key=filled), _below(rows, above[-1]))


def no_header(path: Path, column: str | None, rows: Iterable[Row]) -> InputError:
    if column is None:
        return InputError(f"{path} holds no table of numbers")
    words = ([cell.strip() for cell in row if any(map(str.isalpha, cell))] for row in rows if not is_comment(row))
    likeliest = max(itertools.chain(words, [[]]), key=len)
    if len(likeliest) < 2 or plain(column) in map(plain, likeliest):
        return InputError(f"{path} has no header row that names the column {column} and at least one other")
    return unknown("column", column, likeliest)
