"""Fitting a table to the page. TeX would not, so widths are reckoned here from Computer Modern's, in points."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from simstudy.reporting.markup import to_latex, to_plain
from simstudy.reporting.tables.layout import Entry, Layout, Row
from simstudy.results.text import rounded

ARTICLE_WIDTH = 345.0
_PAGE_HEIGHT = 500.0  # `article` has 550, and a caption needs some.
_NARROWEST_LABELS, _WIDEST_HEADING = 8.0, 6.5  # In ems, before they wrap.
_EMS = {"il.,:;'!|[]’": 0.28, " fj-": 0.34, "rst()I": 0.4, "0123456789acegoz/*?$–_": 0.5, "bdhknpquvxy": 0.56}
_EMS |= {"MW—…@%": 1.03, "=<>+×≤≥": 1.0}
_EM = {character: width for characters, width in _EMS.items() for character in characters}
_WIDENING = {10: 1.0, 9: 1.03, 8: 1.07, 7: 1.15}  # Small sizes are drawn wider.
digits_of = lru_cache(1 << 16)(rounded)  # Every format and every trial style asks for the same.


class Style(NamedTuple):
    size: int
    stacked: bool  # Whether the standard error goes under its value.
    digits: int = 2  # Of the standard error.

    @property
    def em(self) -> float:
        return self.size * _WIDENING[self.size]

    @property
    def padding(self) -> float:
        """The least on each side of a column."""
        return 1.5 if self.size == 7 else 2.8 if self.stacked else 4


_STYLES = [Style(10, False), Style(9, False), Style(8, False), Style(9, True), Style(8, True), Style(7, True)]


class Block(NamedTuple):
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
    unit = r"(?<!\\)\$[^$]{1,200}\$|\S[\u0300-\u036f]*"
    lines = [""]
    for word in re.findall(f"(?:{unit}| = )+", label):
        space = " "
        for piece in [word] if ems(word) <= 1.5 * width else re.findall(f"{unit}| ", word):
            if ems(piece) > 1.5 * width and to_plain(piece) == piece:  # Between dollar signs, but not maths.
                pieces = [character.replace("$", r"\$") for character in piece]
            else:
                pieces = [piece]
            for each in pieces:
                if lines[-1] and ems(lines[-1] + space + each) > width:
                    lines.append("")
                lines[-1] += space * bool(lines[-1]) + each
                space = ""
    return lines


def _number_ems(number: str) -> float:
    return 0.5 * len(number) - 0.22 * number.count(".") + 0.28 * number.count("-")


@lru_cache(1 << 16)
def _cell(entry: Entry | None, stacked: bool, digits: int) -> tuple[list[str], float]:
    """An entry's lines, and their width in ems."""
    if entry is None:
        return [""] * (1 + stacked), 0
    marks = f"\\textsuperscript{{{to_latex(entry.marks)}}}" * bool(entry.marks)
    if entry.value is None:
        return ["--" + marks, ""][: 1 + stacked], 1 + 0.5 * len(entry.marks)
    shown, error, power = digits_of(entry.value, entry.se, digits)
    value = f"\\mathbf{{{shown}}}" if entry.bold else shown
    scale = f"{{\\times}}10^{{{power}}}" * bool(power)
    scale_width = (1.85 + 0.55 * len(str(power))) * bool(power)
    value_width = _number_ems(shown) * (1.15 if entry.bold else 1) + 0.5 * len(entry.marks)
    error_width = (_number_ems(error) + 0.78) * bool(error)
    if stacked:
        lines = [f"${value}{scale}${marks}", f"$\\pm{error}{scale}$" * bool(error)]
        return lines, max(value_width, error_width) + scale_width
    text = value + f" \\pm {error}" * bool(error)
    text = f"({text})" if error and power else text
    return [f"${text}{scale}${marks}"], value_width + error_width + 0.45 + scale_width + 0.8 * bool(power)


def _widths(layout: Layout, style: Style) -> list[float]:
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


def _room_for_labels(layout: Layout, style: Style, width: float) -> float:
    return (width - 2 * style.padding * len(layout.columns)) / style.em - sum(_widths(layout, style))


def _label_width(layout: Layout, room: float) -> float:
    return max(
        ems(line) for label in {layout.corner, *(row.label for row in layout.rows)} for line in wrap(label, room)
    )


def _fits(layout: Layout, style: Style, width: float) -> bool:
    room = _room_for_labels(layout, style, width)
    # A stacked row has a second line for its label.
    return _label_width(layout, max(room, _NARROWEST_LABELS * (1 if style.stacked else 2))) <= room


def whole_style(layout: Layout, width: float, digits: int) -> Style | None:
    """The largest type in which the table needs no splitting by columns."""
    styles = [style._replace(digits=digits) for style in _STYLES] if len(layout.columns) * 8 < width else []
    return next((style for style in styles if _fits(layout, style, width)), None)


def _split(layout: Layout, style: Style, width: float, most: int) -> list[range]:
    """Runs of at most `most` columns that fit, each ending with the highest heading that can end there."""
    parts, start, count = [], 0, len(layout.columns)
    while start < count:
        stop = start + 1
        while stop < min(count, start + most) and _fits(layout.part(range(start, stop + 1)), style, width):
            stop += 1
        for level in range(len(layout.columns[0]) if stop < count else 0):
            ends = [i for i in range(start + 1, stop + 1) if layout.columns[i][level] != layout.columns[i - 1][level]]
            if ends and 2 * (ends[-1] - start) >= stop - start:
                stop = ends[-1]
                break
        parts.append(range(start, stop))
        start = stop
    return parts


def _blocks(layout: Layout, style: Style, width: float) -> list[Block]:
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

    def lines(row: Row) -> list[list[str]]:
        label = list(map(to_latex, wrap(row.label, room)))
        cells = [
            list(line)
            for line in zip(*(_cell(entry, style.stacked, style.digits)[0] for entry in row.entries))
            if any(line)
        ]
        cells += [[""] * len(widths)] * (len(label) - len(cells))
        return [[text, *entries] for text, entries in zip([*label, ""], cells)]

    blocks: list[Block] = []
    for group, members in groupby(layout.rows, lambda row: row.group):
        title, rows = wrap(group, max(total / style.em, 15) / 1.05) if group else [], list(map(lines, members))
        heights = [line * len(row) + 2 * style.stacked for row in rows]
        for index, (row, height) in enumerate(zip(rows, heights)):
            opening = 6 + line * len(title)
            # A group that a page can hold stays together.
            needed = opening + sum(heights) if index == 0 and top + opening + sum(heights) <= _PAGE_HEIGHT else height
            if not blocks or blocks[-1].height + needed > _PAGE_HEIGHT:
                blocks.append(Block(headings, corner, [], padding, total, top))
            opens = index == 0 or not blocks[-1].rows
            blocks[-1].rows.append((title if opens else [], row))
            blocks[-1] = blocks[-1]._replace(height=blocks[-1].height + height + opening * opens)
    return blocks


def _paginate(layout: Layout, parts: list[range], style: Style, width: float, note: float) -> list[list[Block]]:
    filled: list[list[Block]] = []
    for block in (block for part in parts for block in _blocks(layout.part(part), style, width)):
        if not filled or sum(each.height for each in filled[-1]) + block.height > _PAGE_HEIGHT:
            filled.append([])
        filled[-1].append(block)
    return filled + [[]] * (sum(block.height for block in filled[-1]) + note > _PAGE_HEIGHT + 25)


def pages(layout: Layout, notes: Sequence[str], width: float, digits: int) -> tuple[Style, list[list[Block]]]:
    """The tabulars of each page. The notes follow the last."""
    count, note = len(layout.columns), 10 * (2 + sum(map(ems, notes)) * 9 / (0.8 * width))
    if style := whole_style(layout, width, digits):
        return style, _paginate(layout, [range(count)], style, width, note)
    options = []
    for style in (Style(8, False, digits), Style(8, True, digits), Style(7, True, digits)):
        greedy = _split(layout, style, width, count)
        for parts in (_split(layout, style, width, math.ceil(count / len(greedy))), greedy):
            tops = [(layout.columns[part.start - 1][0], layout.columns[part.start][0]) for part in parts[1:]]
            filled = _paginate(layout, parts, style, width, note)
            # Keep groups of columns whole, then take few pages, then large type.
            cost = sum(a == b for a, b in tops), len(filled), -style.size, len(parts) * (1 + style.stacked)
            options.append((cost, style, filled))
    return min(options, key=lambda option: option[0])[1:]
