"""Fitting a table to the page. TeX would not, so widths are reckoned here from Computer Modern's, in points."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from simstudy.reporting.markup import to_latex, to_plain
from simstudy.reporting.tables.layout import Entry, TableLayout, TableRow
from simstudy.results.text import rounded

ARTICLE_WIDTH = 345.0
_PAGE_HEIGHT = 500.0  # `article` has 550, and a caption needs some.
_NARROWEST_LABELS, _WIDEST_HEADING = 8.0, 6.5  # In ems, before they wrap.
_EMS = {"il.,:;'!|[]’": 0.28, " fj-": 0.34, "rst()I": 0.4, "0123456789acegoz/*?$–_": 0.5, "bdhknpquvxy": 0.56}
_EMS |= {"MW—…@%": 1.03, "=<>+×≤≥": 1.0}
_EM = {character: width for characters, width in _EMS.items() for character in characters}
_UNBROKEN = r"(?<!\\)\$[^$]{1,200}\$|\S[\u0300-\u036f]*"  # Maths, or a character with its accents.
_WIDENING = {10: 1.0, 9: 1.03, 8: 1.07, 7: 1.15}  # Small sizes are drawn wider.


@lru_cache(1 << 16)  # Every format and every trial style asks for the same.
def digits_of(entry: Entry, digits: int) -> tuple[str, str, int]:
    """The value, its standard error, and the power of ten that scales them."""
    assert entry.value is not None
    return rounded(entry.value, entry.se, digits, entry.shared_decimals[digits - 1])


class TypeStyle(NamedTuple):
    size: int
    stacked: bool  # Whether the standard error goes under its value.
    digits: int = 2  # Of the standard error.

    @property
    def lines(self) -> int:
        """Of an entry."""
        return 2 if self.stacked else 1

    @property
    def em(self) -> float:
        return self.size * _WIDENING[self.size]

    @property
    def padding(self) -> float:
        """The least on each side of a column."""
        if self.size == 7:
            return 1.5
        return 2.8 if self.stacked else 4


_STYLES = [
    TypeStyle(10, False),
    TypeStyle(9, False),
    TypeStyle(8, False),
    TypeStyle(9, True),
    TypeStyle(8, True),
    TypeStyle(7, True),
]


class Tabular(NamedTuple):
    """One tabular. A label is a list of lines, and each row's cells are a list of one or two lines."""

    headings: list[list[tuple[list[str], int, int]]]
    corner: list[str]
    rows: list[tuple[list[str], list[list[str]]]]  # The lines of a group's heading if one starts here, then the row's.
    padding: float
    width: float
    height: float


@lru_cache(1 << 14)
def ems(label: str) -> float:
    plain, latex = to_plain(label), to_latex(label)
    maths = sum(len(formula) for formula in re.findall(r"(?<!\\)\$([^$]+)\$", re.sub(r"\\[a-zA-Z]+", "x", latex)))
    return sum(_EM.get(character, 0.85) for character in plain) + 4 * latex.count("{[}U+") + 0.12 * maths


@lru_cache(1 << 14)
def wrap(label: str, width: float) -> list[str]:
    """Lines of at most `width` ems. Maths is never broken, and a word or `s = 5` only if it is longer than a line."""
    lines = [""]
    for word in re.findall(f"(?:{_UNBROKEN}| = )+", label):
        space = " "
        for piece in _pieces(word, 1.5 * width):
            if not lines[-1]:
                lines[-1] = piece
            elif ems(lines[-1] + space + piece) > width:
                lines.append(piece)
            else:
                lines[-1] += space + piece
            space = ""
    return lines


def _pieces(word: str, widest: float) -> list[str]:
    if ems(word) <= widest:
        return [word]
    pieces = []
    for piece in re.findall(f"{_UNBROKEN}| ", word):
        if ems(piece) > widest and to_plain(piece) == piece:  # Between dollar signs, but not maths.
            pieces += [character.replace("$", r"\$") for character in piece]
        else:
            pieces.append(piece)
    return pieces


def _number_ems(number: str) -> float:
    return 0.5 * len(number) - 0.22 * number.count(".") + 0.28 * number.count("-")


@lru_cache(1 << 16)
def _cell(entry: Entry | None, stacked: bool, digits: int) -> tuple[list[str], float]:
    """An entry's lines, and their width in ems."""
    if entry is None:
        return ["", ""] if stacked else [""], 0
    marks = f"\\textsuperscript{{{to_latex(entry.marks)}}}" if entry.marks else ""
    if entry.value is None:
        return ["--" + marks, ""] if stacked else ["--" + marks], 1 + 0.5 * len(entry.marks)
    value, error, power = digits_of(entry, digits)
    value_width, error_width = _number_ems(value), _number_ems(error) + 0.78 if error else 0
    value = value.replace("inf", r"\infty")
    if entry.bold:
        value, value_width = f"\\mathbf{{{value}}}", 1.15 * value_width
    value_width += 0.5 * len(entry.marks)
    scale, scale_width = (f"{{\\times}}10^{{{power}}}", 1.85 + 0.55 * len(str(power))) if power else ("", 0)
    if stacked:
        lines = [f"${value}{scale}${marks}", f"$\\pm{error}{scale}$" if error else ""]
        return lines, max(value_width, error_width) + scale_width
    text, width = _on_one_line(value, error, scale), value_width + error_width + 0.45
    return [f"${text}${marks}"], width + scale_width + 0.8 if power else width


def _on_one_line(value: str, error: str, scale: str) -> str:
    if not error:
        return value + scale
    return f"({value} \\pm {error}){scale}" if scale else f"{value} \\pm {error}"


def _widths(layout: TableLayout, style: TypeStyle) -> list[float]:
    """Of the columns, in ems. As in TeX, a heading wider than its columns widens the last."""
    widths = [
        max(_cell(entry, style.stacked, style.digits)[1] for entry in column)
        for column in zip(*(row.entries for row in layout.rows))
    ]
    for level in reversed(range(len(layout.columns[0]))):
        for text, first, count in layout.spans(level):
            spanned = sum(widths[first : first + count])
            widths[first + count - 1] += max(0, max(map(ems, _heading(text, spanned))) - spanned)
    return widths


def _heading(text: str, spanned: float) -> list[str]:
    return wrap(text, max(spanned, _WIDEST_HEADING))


def _room_for_labels(layout: TableLayout, style: TypeStyle, width: float) -> float:
    return (width - 2 * style.padding * len(layout.columns)) / style.em - sum(_widths(layout, style))


def _label_width(layout: TableLayout, room: float) -> float:
    return max(
        ems(line) for label in {layout.corner, *(row.label for row in layout.rows)} for line in wrap(label, room)
    )


def _fits(layout: TableLayout, style: TypeStyle, width: float) -> bool:
    room = _room_for_labels(layout, style, width)
    # A stacked row has a second line for its label.
    return _label_width(layout, max(room, _NARROWEST_LABELS * (1 if style.stacked else 2))) <= room


def whole_style(layout: TableLayout, width: float, digits: int) -> TypeStyle | None:
    """The largest type in which the table needs no splitting by columns."""
    styles = [style._replace(digits=digits) for style in _STYLES] if len(layout.columns) * 8 < width else []
    return next((style for style in styles if _fits(layout, style, width)), None)


def _split(layout: TableLayout, style: TypeStyle, width: float, most: int) -> list[range]:
    """Runs of at most `most` columns that fit, each ending with the highest heading that can end there."""
    parts, start, count = [], 0, len(layout.columns)
    while start < count:
        stop = start + 1
        while stop < min(count, start + most) and _fits(layout.part(range(start, stop + 1)), style, width):
            stop += 1
        if stop < count:
            stop = _end_of_a_heading(layout.columns, start, stop)
        parts.append(range(start, stop))
        start = stop
    return parts


def _end_of_a_heading(columns: Sequence[tuple[str, ...]], start: int, stop: int) -> int:
    """Where the highest heading ends that leaves at least half of these columns, or else `stop`."""
    for level in range(len(columns[0])):
        ends = [i for i in range(start + 1, stop + 1) if columns[i][level] != columns[i - 1][level]]
        if ends and 2 * (ends[-1] - start) >= stop - start:
            return ends[-1]
    return stop


def _blocks(layout: TableLayout, style: TypeStyle, width: float) -> list[Tabular]:
    """The table in pieces no taller than a page, each under the same headings."""
    widths, room = _widths(layout, style), max(_room_for_labels(layout, style, width), 3)
    content = (sum(widths) + _label_width(layout, room)) * style.em
    padding = max(style.padding, min(6, math.floor(10 * (width - content) / (2 * len(widths))) / 10))
    total = content + 2 * padding * len(widths)
    headings = [
        [(_heading(text, sum(widths[first : first + n])), first, n) for text, first, n in layout.spans(level)]
        for level in range(len(layout.columns[0]))
    ]
    corner, line = wrap(layout.corner, room), 1.2 * style.size
    top = 14 + sum(5 + line * max(len(corner), *(len(lines) for lines, _, _ in level)) for level in headings)
    empty = Tabular(headings, corner, [], padding, total, top)
    blocks: list[Tabular] = []
    for group, members in groupby(layout.rows, lambda row: row.group):
        title = wrap(group, max(total / style.em, 15) / 1.05) if group else []
        _add_group(blocks, empty, title, [_row_lines(row, style, room) for row in members], style)
    return blocks


def _row_lines(row: TableRow, style: TypeStyle, room: float) -> list[list[str]]:
    """The cells of each line that the row takes, with the label first."""
    label = list(map(to_latex, wrap(row.label, room)))
    lines = zip(*(_cell(entry, style.stacked, style.digits)[0] for entry in row.entries))
    cells = [list(line) for line in lines if any(line)]
    cells += [[""] * len(row.entries)] * (len(label) - len(cells))
    return [[text, *entries] for text, entries in zip([*label, ""], cells)]


def _add_group(
    blocks: list[Tabular], empty: Tabular, title: list[str], rows: list[list[list[str]]], style: TypeStyle
) -> None:
    """A group that a page can hold stays together. A longer one repeats its title on each page."""
    line, gap = 1.2 * style.size, 2 if style.stacked else 0
    heights, opening = [line * len(row) + gap for row in rows], 6 + line * len(title)
    whole = opening + sum(heights)
    for index, (row, height) in enumerate(zip(rows, heights)):
        needed = whole if index == 0 and empty.height + whole <= _PAGE_HEIGHT else height
        if not blocks or blocks[-1].height + needed > _PAGE_HEIGHT:
            blocks.append(empty._replace(rows=[]))
        if index == 0 or not blocks[-1].rows:
            blocks[-1].rows.append((title, row))
            height += opening
        else:
            blocks[-1].rows.append(([], row))
        blocks[-1] = blocks[-1]._replace(height=blocks[-1].height + height)


def _paginate(
    layout: TableLayout, parts: list[range], style: TypeStyle, width: float, note: float
) -> list[list[Tabular]]:
    filled: list[list[Tabular]] = []
    for block in (block for part in parts for block in _blocks(layout.part(part), style, width)):
        if not filled or _height(filled[-1]) + block.height > _PAGE_HEIGHT:
            filled.append([])
        filled[-1].append(block)
    if _height(filled[-1]) + note > _PAGE_HEIGHT + 25:
        filled.append([])
    return filled


def _height(blocks: list[Tabular]) -> float:
    return sum(block.height for block in blocks)


def pages(
    layout: TableLayout, notes: Sequence[str], width: float, digits: int
) -> tuple[TypeStyle, list[list[Tabular]]]:
    """The tabulars of each page. The notes follow the last."""
    count, note = len(layout.columns), 10 * (2 + sum(map(ems, notes)) * 9 / (0.8 * width))
    if style := whole_style(layout, width, digits):
        return style, _paginate(layout, [range(count)], style, width, note)
    options = []
    for style in (TypeStyle(8, False, digits), TypeStyle(8, True, digits), TypeStyle(7, True, digits)):
        greedy = _split(layout, style, width, count)
        for parts in (_split(layout, style, width, math.ceil(count / len(greedy))), greedy):
            tops = [(layout.columns[part.start - 1][0], layout.columns[part.start][0]) for part in parts[1:]]
            filled = _paginate(layout, parts, style, width, note)
            # Keep groups of columns whole, then take few pages, then large type.
            cost = sum(a == b for a, b in tops), len(filled), -style.size, len(parts) * style.lines
            options.append((cost, style, filled))
    return min(options, key=lambda option: option[0])[1:]
